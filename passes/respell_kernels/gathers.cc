// Replaces indirect forms of element selection with Gathers.

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "ir/ops/op_info.h"
#include "ir/ops/pattern_matcher.h"
#include "ir/ops/schema.h"
#include "ir/ops/views.h"
#include "passes/passes.h"
#include "passes/respell_kernels/rewrites.h"
#include "passes/utils/element_indices.h"
#include "passes/utils/follow_ups.h"
#include "passes/utils/one_hot.h"
#include "passes/utils/reshapes.h"
#include "passes/utils/slices.h"

namespace lathe {
namespace {

// Whether all elements of `x` come from a constant and are in [0, limit).
bool AreIndicesInRange(const Graph& graph, ValueId x, int64_t limit) {
  constexpr int kMaxSearchDepth = 4;
  for (int step = 0; step < kMaxSearchDepth && graph.producer(x); ++step) {
    const Node& node = graph.node(graph.producer(x));
    if (node.op == Op::kGather || IsReshaping(node.op)) x = node.input(0);
  }
  return graph.constant(x) &&
         absl::c_all_of(graph.constant(x)->ToInts(),
                        [&](int64_t i) { return i >= 0 && i < limit; });
}

// rows[r, indices[r, c]].
ValueId AddGatherFromRows(Patch& patch, ValueId rows, ValueId indices,
                          int64_t length) {
  if (IsInOpset(patch.graph(), Op::kGatherElements))
    return patch.Add(Op::kGatherElements, {rows, indices},
                     {{"axis", int64_t{1}}});
  // These opsets also lack Range, so NonZero generates the row indices.
  const ValueId row_count =
      AddSlice(patch, patch.Add(Op::kShape, {rows}), 0, 0, 1);
  const ValueId ones = patch.Add(Op::kConstantOfShape, {row_count},
                                 {{"value", Tensor::FromIntList({1})}});
  const ValueId row_indices =
      patch.Add(Op::kReshape,
                {patch.Add(Op::kNonZero, {ones}), patch.AddIntList({-1, 1})});
  const ValueId starts =
      patch.Add(Op::kMul, {row_indices, patch.AddIntList({length})});
  return patch.Add(Op::kGather,
                   {patch.Add(Op::kReshape, {rows, patch.AddIntList({-1})}),
                    patch.Add(Op::kAdd, {indices, starts})});
}

// ReduceSum(x * OneHot(i)) => the elements of x at i.
Proposal ConvertOneHotSumToGather(const Site& site) {
  const Graph& graph = site.graph;
  const std::optional<ReduceView> sum = ReduceView::FromNode(graph, site.node);
  if (!sum || sum->keep_dims) return NoMatch();
  ValueId x;
  std::optional<OneHot> one_hot;
  const auto is_mask = [&](const m::Operand& mask) {
    one_hot = OneHot::FromOutput(graph, mask.value);
    if (!one_hot || one_hot->has_axis || one_hot->axis == 0 ||
        sum->axes != Ints{one_hot->axis} ||
        graph.type(mask.value).rank() != 3 ||
        graph.type(one_hot->indices).dtype != DataType::kInt64)
      return false;
    Shape shape = *graph.type(mask.value).shape;
    shape[3 - one_hot->axis] = 1;
    return graph.type(x).shape == shape;
  };
  if (!MatchValue(
          graph, site.node.input(0),
          m::OpAnyOrder(Op::kMul, m::Capture(&x), m::Satisfies(is_mask))))
    return NoMatch();
  if (!AreIndicesInRange(graph, one_hot->indices, one_hot->depth))
    return Decline(Why::kIllegal,
                   absl::StrCat("a OneHot index may be outside [0, ",
                                one_hot->depth, ")"));
  Patch patch = site.NewPatch();
  const Node* unsqueeze = graph.Producer(x, Op::kUnsqueeze);
  const ValueId rows = AddReshape(patch, unsqueeze ? unsqueeze->input(0) : x,
                                  {(*graph.type(x).shape)[0], one_hot->depth});
  patch.Replace(
      site.node.output(),
      AddGatherFromRows(patch, rows, one_hot->indices, one_hot->depth));
  return Trial{std::move(patch),
               {SelectRewrites(RemoveRedundancy(), {"common-subexpression"})}};
}

// A small Slice that takes one element at a time => Gather from the flat
// tensor.
Proposal ConvertSliceToGather(const Site& site) {
  constexpr int64_t kMaxElementCount = 512;
  const Graph& graph = site.graph;
  const Type& x = graph.type(site.node.input(0));
  const std::optional<Ints> from = x.GetStaticShape(),
                            to =
                                graph.type(site.node.output()).GetStaticShape();
  if (!IsFloat(x.dtype) || !from || !to || to->size() < 2 || to->back() != 1 ||
      from->back() == 1 ||
      CountElements(*from).value_or(INT64_MAX) > 16 * kMaxElementCount ||
      CountElements(*to) > kMaxElementCount)
    return NoMatch();
  const std::optional<Ints> indices = TraceElementIndices(
      graph, {site.node.output(), site.node.input(0)}, kMaxElementCount);
  if (!indices) return NoMatch();
  Patch patch = site.NewPatch();
  const ValueId flat =
      patch.Add(Op::kReshape, {site.node.input(0), patch.AddIntList({-1})});
  patch.Replace(
      site.node.output(),
      patch.Add(Op::kGather,
                {flat, patch.AddConstant(
                           Tensor::FromIntList(*indices).WithShape(*to))}));
  return Trial{std::move(patch),
               {SelectRewrites(MergeChains(), {"reshape-into-gather"})}};
}

}  // namespace

std::vector<Rewrite> GetGatherRewrites() {
  return {{.name = "one-hot-sum",
           .roots = {Op::kReduceSum},
           .propose = ConvertOneHotSumToGather,
           .assumes_finite = true},
          {"scattered-slice", {Op::kSlice}, ConvertSliceToGather}};
}

}  // namespace lathe
