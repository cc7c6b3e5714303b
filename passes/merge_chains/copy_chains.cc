// Merges operators that only copy elements, so that each is copied once.

#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_set.h"
#include "ir/ops/op_info.h"
#include "ir/ops/params.h"
#include "ir/ops/views.h"
#include "passes/manager/wide_nodes.h"
#include "passes/merge_chains/chains.h"
#include "passes/utils/upsampling.h"

namespace lathe {
namespace {

using Range = SliceView::Range;

// A Slice's constant ranges, without those that take a whole axis.
std::optional<std::vector<Range>> GetConstantRanges(const Graph& graph,
                                                    const Node& node) {
  std::optional<SliceView> slice = SliceView::FromNode(graph, node);
  const auto is_constant = [](const Range& r) {
    return r.start.is_constant() && r.end.is_constant();
  };
  if (!slice || !absl::c_all_of(slice->ranges, is_constant))
    return std::nullopt;
  const Shape& shape = *graph.type(node.input(0)).shape;
  std::erase_if(slice->ranges, [&](const Range& r) {
    return r.step > 0 && r.GetLength(shape[r.axis]) == shape[r.axis];
  });
  return slice->ranges;
}

// The range that equals slicing by `inner`, then `outer`, on an axis of `size`.
std::optional<Range> ComposeRange(const Range& inner, const Range& outer,
                                  const Dim& size) {
  if (inner.step < 0 || outer.step < 0 || !size.is_constant())
    return std::nullopt;
  const Dim inner_length = *inner.GetLength(size);
  const Dim first = *inner.GetFirstIndex(size) +
                    *outer.GetFirstIndex(inner_length) * inner.step;
  const int64_t step = inner.step * outer.step;
  const Dim end = first + *outer.GetLength(inner_length) * step;
  if (!first.is_constant() || !end.is_constant()) return std::nullopt;
  return Range{inner.axis, first, end, step};
}

ValueId AddSlice(Patch& patch, ValueId x, const std::vector<Range>& ranges) {
  Ints starts, ends, axes, steps;
  for (const Range& range : ranges) {
    starts.push_back(range.start.sample());
    ends.push_back(range.end.sample());
    axes.push_back(range.axis);
    steps.push_back(range.step);
  }
  Node slice{.op = Op::kSlice, .inputs = {x}};
  patch.SetParam(slice, Param::kStarts, starts);
  patch.SetParam(slice, Param::kEnds, ends);
  patch.SetParam(slice, Param::kAxes, axes);
  if (steps != Ints(steps.size(), 1))
    patch.SetParam(slice, Param::kSteps, steps);
  return patch.Add(std::move(slice));
}

std::optional<std::vector<Range>> ComposeRanges(std::vector<Range> inner,
                                                const std::vector<Range>& outer,
                                                const Shape& shape) {
  for (const Range& range : outer) {
    const auto same_axis = absl::c_find_if(
        inner, [&](const Range& r) { return r.axis == range.axis; });
    if (same_axis == inner.end()) {
      inner.push_back(range);
    } else if (const std::optional<Range> composed =
                   ComposeRange(*same_axis, range, shape[range.axis])) {
      *same_axis = *composed;
    } else {
      return std::nullopt;
    }
  }
  return inner;
}

// Slice(Slice(x)) => Slice(x). One patch rewrites all Slices of the inner
// Slice, so that it becomes dead.
Proposal MergeSlices(const Site& site) {
  const Graph& graph = site.graph;
  const std::optional<std::vector<Range>> inner =
      GetConstantRanges(graph, site.node);
  if (!inner || inner->empty()) return NoMatch();
  const ValueId x = site.node.input(0);
  Patch patch = site.NewPatch();
  bool found = false;
  for (const Use use : graph.uses(site.node.output())) {
    const Node& user = graph.node(use.node);
    auto ranges =
        use.index == 0 ? GetConstantRanges(graph, user) : std::nullopt;
    if (ranges) ranges = ComposeRanges(*inner, *ranges, *graph.type(x).shape);
    if (!ranges) continue;
    patch.SetInsertionPoint(use.node);
    patch.Replace(user.output(), AddSlice(patch, x, *ranges));
    found = true;
  }
  if (!found) return NoMatch();
  return patch;
}

// Slices of x that tile one of its axes => Split(x).
class SliceToSplitRewriter {
 public:
  Proposal operator()(const Site& site) {
    const Graph& graph = site.graph;
    const std::optional<Segment> root_segment = GetSegment(graph, site.node);
    if (!root_segment ||
        !seen_.emplace(site.node.input(0), root_segment->axis).second)
      return NoMatch();
    std::vector<Segment> segments;
    for (const Use use : graph.uses(site.node.input(0))) {
      const Node& user = graph.node(use.node);
      const auto segment = use.index == 0 && user.block == site.node.block
                               ? GetSegment(graph, user)
                               : std::nullopt;
      if (segment && segment->axis == root_segment->axis)
        segments.push_back(*segment);
    }
    absl::c_sort(segments, [](const Segment& a, const Segment& b) {
      return std::tuple(a.first, a.length, a.result) <
             std::tuple(b.first, b.length, b.result);
    });
    Node split{.op = Op::kSplit,
               .inputs = {site.node.input(0)},
               .attributes = {{"axis", int64_t{root_segment->axis}}}};
    Ints lengths;
    int64_t covered = 0;
    for (const Segment& segment : segments) {
      if (segment.first != covered) continue;
      covered += lengths.emplace_back(segment.length);
      split.outputs.push_back(segment.result);
    }
    if (lengths.size() < 2 ||
        (*graph.type(site.node.input(0)).shape)[root_segment->axis] != covered)
      return NoMatch();
    Patch patch = site.NewPatch();
    patch.SetParam(split, Param::kSplit, lengths);
    patch.ReplaceNode(split, patch.AddNode(split));
    return patch;
  }

 private:
  struct Segment {
    int axis;
    int64_t first, length;
    ValueId result;
  };

  static std::optional<Segment> GetSegment(const Graph& graph,
                                           const Node& node) {
    const std::optional<std::vector<Range>> ranges =
        GetConstantRanges(graph, node);
    const Type& x = graph.type(node.input(0));
    // Runtimes split fewer types than they slice.
    if (!ranges || ranges->size() != 1 || ranges->front().step != 1 ||
        (x.dtype != DataType::kFloat32 && x.dtype != DataType::kInt64)) {
      return std::nullopt;
    }
    const Range& range = ranges->front();
    const Dim& size = (*x.shape)[range.axis];
    if (!size.is_constant() || *range.GetLength(size) == 0) return std::nullopt;
    return Segment{range.axis, range.GetFirstIndex(size)->sample(),
                   range.GetLength(size)->sample(), node.output()};
  }

  absl::flat_hash_set<std::pair<ValueId, int>> seen_;
};

// Concat(Concat(a, b), c) => Concat(a, b, c). Also drops empty operands, and
// replaces all results of a Split, in order, with the Split's operand.
Proposal MergeConcats(const Site& site) {
  const Graph& graph = site.graph;
  const std::optional<int> axis = GetAxis(graph, site.node);
  if (!axis) return NoMatch();
  const absl::Span<const ValueId> inputs = site.node.inputs;
  std::vector<ValueId> parts;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Node* concat = graph.use_count(inputs[i]) == 1
                             ? graph.Producer(inputs[i], Op::kConcat)
                             : nullptr;
    const Node* split = graph.Producer(inputs[i], Op::kSplit);
    const std::optional<Shape>& shape = graph.type(inputs[i]).shape;
    // Growing a wide node step by step would take quadratic time.
    if (concat && !IsWide(*concat) && GetAxis(graph, *concat) == axis) {
      parts.insert(parts.end(), concat->inputs.begin(), concat->inputs.end());
    } else if (split && GetAxis(graph, *split) == axis &&
               inputs.subspan(i, split->outputs.size()) == split->outputs) {
      parts.push_back(split->input(0));
      i += split->outputs.size() - 1;
    } else if (!shape || std::ssize(*shape) <= *axis || (*shape)[*axis] != 0) {
      parts.push_back(inputs[i]);
    }
  }
  if (parts == site.node.inputs || parts.empty()) return NoMatch();
  if (parts.size() == 1) return site.ReplaceWith(parts[0]);
  Patch patch = site.NewPatch();
  patch.Replace(site.node.output(),
                patch.CloneNode(site.node, std::move(parts)));
  return patch;
}

// Pad(Pad(x)) => Pad(x), where both only add the same constant.
Proposal MergePads(const Site& site) {
  const Graph& graph = site.graph;
  const Node* inner = graph.Producer(site.node.input(0), Op::kPad);
  const std::optional<PadView> first =
      inner ? PadView::FromNode(graph, *inner) : std::nullopt;
  const std::optional<PadView> second = PadView::FromNode(graph, site.node);
  if (!first || !second) return NoMatch();
  if (!first->AddsConstant() || !second->AddsConstant() ||
      first->fill != second->fill || std::abs(*first->fill) >= 0x1p53) {
    return Decline(Why::kIllegal,
                   "the Pads crop, or do not add the same constant");
  }
  Ints pads = first->GetFlatPads();
  absl::c_transform(pads, second->GetFlatPads(), pads.begin(), std::plus());
  Patch patch = site.NewPatch();
  Node pad = *inner;
  if (pad.inputs.size() > 3) pad.inputs.resize(3);
  patch.SetParam(pad, Param::kPads, pads);
  patch.Replace(site.node.output(), patch.Add(std::move(pad)));
  return patch;
}

// Two nearest-neighbor upsamplings by integer factors => one.
Proposal MergeUpsamplings(const Site& site) {
  const Graph& graph = site.graph;
  const NodeId inner = graph.producer(site.node.input(0));
  std::optional<Ints> factors =
      inner ? GetRepeatFactors(graph, graph.node(inner)) : std::nullopt;
  const std::optional<Ints> outer_factors =
      factors ? GetRepeatFactors(graph, site.node) : std::nullopt;
  if (!outer_factors || outer_factors->size() != factors->size())
    return NoMatch();
  absl::c_transform(*factors, *outer_factors, factors->begin(),
                    std::multiplies());
  Patch patch = site.NewPatch();
  patch.Replace(site.node.output(),
                AddRepeat(patch, graph.node(inner).input(0), *factors));
  return patch;
}

}  // namespace

std::vector<Rewrite> GetCopyChainRewrites() {
  return {
      {"slices", {Op::kSlice}, MergeSlices},
      {"concats", {Op::kConcat}, MergeConcats},
      {"pads", {Op::kPad}, MergePads},
      {"upsamplings", OpSet::FromPredicate(IsResize), MergeUpsamplings},
      // Late, since a Slice can merge with adjacent nodes and a Split
      // cannot.
      {"slices-as-split", {Op::kSlice}, SliceToSplitRewriter(), /*late=*/true}};
}

}  // namespace lathe
