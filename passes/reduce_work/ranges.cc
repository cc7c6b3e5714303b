// Computes, or copies, only the range of a tensor that is used.

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "ir/ops/views.h"
#include "passes/passes.h"
#include "passes/reduce_work/rewrites.h"
#include "passes/utils/constant_evaluator.h"
#include "passes/utils/follow_ups.h"
#include "passes/utils/narrowing.h"
#include "passes/utils/reshapes.h"
#include "passes/utils/slices.h"

namespace lathe {
namespace {

// Slice(f(x)) => f(Slice(x)).
Proposal HoistSlice(const Site& site) {
  const ValueId x = site.node.input(0);
  // Integer shape computations are left to simplify-shapes.
  if (site.graph.use_count(x) != 1 || !IsFloat(site.graph.type(x).dtype))
    return NoMatch();
  const std::optional<AxisSlice> slice =
      AxisSlice::FromNode(site.graph, site.node);
  if (!slice ||
      (*site.graph.type(x).shape)[slice->axis] == slice->end - slice->begin)
    return NoMatch();
  const SliceHoister hoister(site.graph, x, slice->axis);
  if (hoister.size() == 0) return NoMatch();
  Patch patch = site.NewPatch();
  const ValueId range = hoister.EmitSlice(patch, slice->begin, slice->end);
  if (!range) return NoMatch();
  patch.Replace(site.node.output(), slice->ReshapeToResult(patch, range));
  return patch;
}

// Slice(Concat(a, b)) => a, or the ranges of the parts.
Proposal FoldSliceIntoConcat(const Site& site) {
  const Graph& graph = site.graph;
  const Node* concat = graph.Producer(site.node.input(0), Op::kConcat);
  const std::optional<AxisSlice> slice =
      concat ? AxisSlice::FromNode(graph, site.node) : std::nullopt;
  if (!slice || GetAxis(graph, *concat) != slice->axis ||
      graph.type(slice->x).contents)
    return NoMatch();
  Patch patch = site.NewPatch();
  patch.Replace(
      site.node.output(),
      slice->ReshapeToResult(patch, AddSlice(patch, slice->x, slice->axis,
                                             slice->begin, slice->end)));
  return patch;
}

// The range that ScatterND's indices list in row-major order, if they do.
std::optional<AxisSlice> MatchIndexRange(const Tensor& indices,
                                         const Ints& dims) {
  const int64_t depth = indices.rank() > 0 ? indices.dims().back() : 0;
  if (depth < 1 || depth > std::ssize(dims) || indices.size() == 0)
    return std::nullopt;
  const Ints list = indices.ToInts();
  const Ints first(list.begin(), list.begin() + depth),
      last(list.end() - depth, list.end());
  AxisSlice range{.axis = 0, .begin = 0, .end = dims[0]};
  int partial_axis_count = 0;
  for (int axis = 0; axis < depth; ++axis) {
    if (first[axis] < 0 || first[axis] > last[axis] || last[axis] >= dims[axis])
      return std::nullopt;
    if (last[axis] - first[axis] + 1 == dims[axis]) continue;
    range = {.axis = axis, .begin = first[axis], .end = last[axis] + 1};
    ++partial_axis_count;
  }
  Ints next = first;
  for (auto it = list.begin(); it != list.end(); it += depth) {
    if (!std::equal(next.begin(), next.end(), it)) return std::nullopt;
    int64_t axis = depth - 1;
    for (; axis > 0 && next[axis] == last[axis]; --axis)
      next[axis] = first[axis];
    ++next[axis];
  }
  return partial_axis_count <= 1 ? std::optional(range) : std::nullopt;
}

// The range that a ScatterND of a static tensor overwrites.
std::optional<AxisSlice> GetScatteredRange(const Site& site, const Node& node) {
  std::optional<Ints> dims = site.graph.type(node.input(0)).GetStaticShape();
  if (node.op != Op::kScatterND || !dims ||
      node.attributes.GetString("reduction", "none") != "none")
    return std::nullopt;
  const std::optional<Tensor> indices = ComputeConstant(site, node.input(1));
  const std::optional<AxisSlice> range =
      indices ? MatchIndexRange(*indices, *dims) : std::nullopt;
  if (!range) return std::nullopt;
  (*dims)[range->axis] = range->end - range->begin;
  const std::optional<Ints> updates =
      site.graph.type(node.input(2)).GetStaticShape();
  return updates && CountElements(*updates) == CountElements(*dims) &&
                 CountElements(*dims) > 0
             ? range
             : std::nullopt;
}

ValueId AddRangeUpdate(Patch& patch, ValueId x, const AxisSlice& range,
                       ValueId updates) {
  Shape shape = *patch.graph().type(x).shape;
  const int64_t size =
      std::exchange(shape[range.axis], range.end - range.begin).sample();
  std::vector<ValueId> parts = {AddReshape(patch, updates, shape)};
  if (range.begin > 0)
    parts.insert(parts.begin(), AddSlice(patch, x, range.axis, 0, range.begin));
  if (range.end < size)
    parts.push_back(AddSlice(patch, x, range.axis, range.end, size));
  return AddConcat(patch, std::move(parts), range.axis);
}

// The nodes whose first operand is the result of `scatter`. Empty if that
// result has more than kMaxUserCount uses.
std::vector<NodeId> GetDataUsers(const Graph& graph, const Node& scatter) {
  constexpr int kMaxUserCount = 8;
  std::vector<NodeId> users;
  if (graph.use_count(scatter.output()) > kMaxUserCount) return users;
  for (const Use use : graph.uses(scatter.output())) {
    if (use.index == 0 && graph.node(use.node).block == scatter.block)
      users.push_back(use.node);
  }
  return users;
}

// The site's ScatterND, and the following ones that update the same axis.
std::vector<std::pair<NodeId, AxisSlice>> CollectScatterChain(
    const Site& site) {
  constexpr size_t kMaxChainLength = 16;
  std::vector<std::pair<NodeId, AxisSlice>> chain;
  for (std::vector<NodeId> next = {site.id};
       !next.empty() && chain.size() < kMaxChainLength;) {
    const NodeId id = next.back();
    next.pop_back();
    const std::optional<AxisSlice> range =
        GetScatteredRange(site, site.graph.node(id));
    if (!range || (!chain.empty() && range->axis != chain[0].second.axis))
      continue;
    chain.emplace_back(id, *range);
    next = GetDataUsers(site.graph, site.graph.node(id));
  }
  return chain;
}

// ScatterND(x, a range, u) => Concat(Slice(x), u, Slice(x)). A cache is often
// read and updated one range at a time. One patch rewrites the whole chain,
// because only that removes the intermediate copies.
Proposal ConvertScatterToConcat(const Site& site) {
  const Graph& graph = site.graph;
  const std::vector<std::pair<NodeId, AxisSlice>> chain =
      CollectScatterChain(site);
  if (chain.empty()) return NoMatch();
  Patch patch = site.NewPatch();
  ValueId x = site.node.input(0);
  for (const auto& [id, range] : chain) {
    const Node& scatter = graph.node(id);
    patch.SetInsertionPoint(id);
    x = AddRangeUpdate(patch, x, range, scatter.input(2));
    patch.Replace(scatter.output(), x);
    for (const NodeId user : GetDataUsers(graph, scatter)) {
      const std::optional<AxisSlice> slice =
          AxisSlice::FromNode(graph, graph.node(user));
      if (!slice || slice->axis != range.axis) continue;
      patch.Replace(
          graph.node(user).output(),
          slice->ReshapeToResult(patch, AddSlice(patch, x, slice->axis,
                                                 slice->begin, slice->end)));
    }
  }
  return Trial{
      std::move(patch),
      {SelectRewrites(ReduceWork(), {"range-of-concat"}),
       SelectRewrites(MergeChains(), {"reshapes", "reshape-into-gather"})}};
}

}  // namespace

std::vector<Rewrite> GetRangeRewrites() {
  using enum Op;
  return {{"scatter", {kScatterND}, ConvertScatterToConcat},
          {"range-of-concat", {kGather, kSlice}, FoldSliceIntoConcat},
          MarkReordersSums(
              {"range-first", {kGather, kSlice}, HoistSlice, /*late=*/true})};
}

}  // namespace lathe
