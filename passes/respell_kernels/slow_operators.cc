// Decompositions of operators whose kernels are slow for some shapes.

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "ir/lazy_tensor.h"
#include "ir/ops/op_info.h"
#include "ir/ops/pattern_matcher.h"
#include "ir/ops/views.h"
#include "passes/passes.h"
#include "passes/respell_kernels/rewrites.h"
#include "passes/utils/channel_block_size.h"
#include "passes/utils/clip.h"
#include "passes/utils/convolution.h"
#include "passes/utils/cost_rules.h"
#include "passes/utils/follow_ups.h"
#include "passes/utils/narrowing.h"
#include "passes/utils/reshapes.h"
#include "passes/utils/slices.h"

namespace lathe {
namespace {

// Exp(x - max) / sum along `axis`, on one plane per class.
ValueId AddPlanarSoftmax(Patch& patch, ValueId x, int axis,
                         int64_t class_count) {
  std::vector<ValueId> planes = AddSplit(patch, x, axis, Ints(class_count, 1));
  const auto apply_reduction = [&](Op reduce_op, Op op) {
    ValueId reduced = planes[0];
    for (int64_t i = 1; i < class_count; ++i)
      reduced = patch.Add(reduce_op, {reduced, planes[i]});
    for (ValueId& plane : planes) plane = patch.Add(op, {plane, reduced});
  };
  apply_reduction(Op::kMax, Op::kSub);
  for (ValueId& plane : planes) plane = patch.Add(Op::kExp, {plane});
  apply_reduction(Op::kAdd, Op::kDiv);
  return AddConcat(patch, std::move(planes), axis);
}

// The same along the last axis, on a transposed matrix whose planes are
// contiguous. Returns no value if the shape of `x` cannot be restored.
ValueId AddTransposedSoftmax(Patch& patch, ValueId x, int64_t class_count) {
  const Shape shape = *patch.graph().type(x).shape;
  const Permutation swap({1, 0});
  const ValueId matrix =
      patch.Add(Op::kFlatten, {x}, {{"axis", int64_t{std::ssize(shape) - 1}}});
  const ValueId y = AddPlanarSoftmax(patch, AddTranspose(patch, matrix, swap),
                                     0, class_count);
  return AddReshapeLike(patch, AddTranspose(patch, y, swap), shape, x);
}

// Softmax over a few classes => Exp(x - max) / sum, on whole planes. The
// Softmax kernel has a fixed cost per row.
Proposal DecomposeSoftmax(const Site& site) {
  constexpr int64_t kMaxClassCount = 8;
  const ValueId x = site.node.input(0);
  const Type& type = site.graph.type(x);
  const std::optional<Ints> axes = GetSoftmaxAxes(site.graph, site.node);
  if (type.dtype != DataType::kFloat32 || !axes || axes->size() != 1)
    return NoMatch();
  const int axis = static_cast<int>((*axes)[0]);
  const int64_t class_count = (*type.shape)[axis].constant().value_or(0);
  if (class_count < 2 || class_count > kMaxClassCount) return NoMatch();
  Patch patch = site.NewPatch();
  // Where images are channels-last, sinking a Transpose yields no planes.
  if (KeepsChannelsLast(site) && axis + 1 == type.rank()) {
    const ValueId y = AddTransposedSoftmax(patch, x, class_count);
    if (!y) return NoMatch();
    patch.Replace(site.node.output(), y);
    return patch;
  }
  patch.Replace(site.node.output(),
                AddPlanarSoftmax(patch, x, axis, class_count));
  return Trial{std::move(patch),
               {SelectRewrites(SinkTransposes(), {"sink", "lift"})}};
}

// Softmax along an inner axis => Exp(x - ReduceMax(x)) / ReduceSum. ONNX
// Runtime's kernel would transpose that axis to the end and back.
Proposal DecomposeStridedSoftmax(const Site& site) {
  const ValueId x = site.node.input(0);
  const Type& type = site.graph.type(x);
  const std::optional<Ints> axes = GetSoftmaxAxes(site.graph, site.node);
  if (type.dtype != DataType::kFloat32 || !axes || axes->size() != 1 ||
      axes->back() + 1 == type.rank() ||
      !(*type.shape)[axes->back()].IsAtLeast(1))
    return NoMatch();
  Patch patch = site.NewPatch();
  const ValueId exponentials = patch.Add(
      Op::kExp,
      {patch.Add(Op::kSub, {x, AddWithAxes(patch, Op::kReduceMax, x, *axes)})});
  patch.Replace(
      site.node.output(),
      patch.Add(Op::kDiv, {exponentials, AddWithAxes(patch, Op::kReduceSum,
                                                     exponentials, *axes)}));
  return patch;
}

// HardSigmoid(x) => Clip(alpha * x + beta, 0, 1), for a runtime that fuses only
// the decomposition. The gate of a hard swish becomes Clip(x + 3, 0, 6) / 6,
// the form that such a runtime recognizes.
Proposal DecomposeHardSigmoid(const Site& site) {
  const ValueId x = site.node.input(0);
  if (site.graph.type(x).dtype != DataType::kFloat32) return NoMatch();
  const double alpha = site.node.attributes.GetFloat("alpha", 0.2F),
               beta = site.node.attributes.GetFloat("beta", 0.5F);
  Patch patch = site.NewPatch();
  const auto make_scalar = [](double value) {
    return Tensor::FromScalar(DataType::kFloat32, value);
  };
  const auto add_scalar_op = [&](Op op, ValueId operand, double scalar) {
    return patch.Add(op, {operand, patch.AddConstant(make_scalar(scalar))});
  };
  const bool is_hard_swish_gate =
      beta == 0.5 && IsApproximatelyEqual(alpha, 1.0 / 6, DataType::kFloat32);
  patch.Replace(
      site.node.output(),
      is_hard_swish_gate
          ? add_scalar_op(Op::kMul,
                          AddClip(patch, add_scalar_op(Op::kAdd, x, 3), 0, 6),
                          1.0 / 6)
          : AddClip(patch,
                    add_scalar_op(Op::kAdd, add_scalar_op(Op::kMul, x, alpha),
                                  beta),
                    0, 1));
  return patch;
}

// Whether `type` has at least `min_rank` axes, the last of size 1.
bool EndsWithUnitAxis(const Type& type, int min_rank) {
  return type.rank() >= min_rank && type.shape->back() == Dim(1);
}

// f(x) => Unsqueeze(f(Squeeze(x))), for a last axis of size 1. Some runtimes
// would run an inner loop over that axis.
Proposal SqueezeLastAxis(const Site& site) {
  const Graph& graph = site.graph;
  const Node& node = site.node;
  // The other operands of a batch norm or a reduction are parameters.
  const bool broadcasts = IsBroadcasting(node.op);
  const Type& type = graph.type(broadcasts ? node.output() : node.input(0));
  if (type.dtype != DataType::kFloat32 || !EndsWithUnitAxis(type, 3) ||
      node.outputs.size() != 1 ||
      (node.op == Op::kBatchNormalization &&
       graph.type(node.input(1)).rank() != 1))
    return NoMatch();
  Patch patch = site.NewPatch();
  Node squeezed = node;
  for (size_t i = 0; i < (broadcasts ? node.inputs.size() : 1); ++i) {
    const Type& operand = graph.type(node.input(i));
    if (operand.rank() == 0) continue;
    if (!EndsWithUnitAxis(operand, 1)) return NoMatch();
    squeezed.inputs[i] =
        AddWithAxes(patch, Op::kSqueeze, node.input(i), {*operand.rank() - 1});
  }
  bool keeps_last_axis = true;
  if (IsReduction(node.op)) {
    std::optional<ReduceView> view = ReduceView::FromNode(graph, node);
    if (!view) return NoMatch();
    keeps_last_axis =
        std::erase(view->axes, *type.rank() - 1) == 0 || view->keep_dims;
    if (view->axes.empty()) return NoMatch();
    patch.SetParam(squeezed, Param::kAxes, view->axes);
  }
  ValueId y = patch.Add(std::move(squeezed));
  const std::optional<int> rank = patch.graph().type(y).rank();
  if (!rank) return NoMatch();
  if (keeps_last_axis) y = AddWithAxes(patch, Op::kUnsqueeze, y, {*rank});
  patch.Replace(node.output(), y);
  return patch;
}

// ReduceSum or ReduceMean over one axis => a product with a constant vector. An
// inner axis uses a Conv, because ONNX Runtime's MatMul would reject an empty
// batch.
Proposal ConvertReductionToProduct(const Site& site) {
  constexpr int64_t kMaxAxisSize = 1 << 14;
  const Graph& graph = site.graph;
  const ValueId x = site.node.input(0);
  const std::optional<ReduceView> view = ReduceView::FromNode(graph, site.node);
  const std::optional<Shape>& to = graph.type(site.node.output()).shape;
  if (graph.type(x).dtype != DataType::kFloat32 || !view || !to ||
      view->axes.size() != 1)
    return NoMatch();
  const absl::Span<const Dim> dims = *graph.type(x).shape;
  const int64_t axis = view->axes[0], count = dims[axis].constant().value_or(0);
  const Shape shape = {MultiplyDims(dims.first(axis)), count,
                       MultiplyDims(dims.subspan(axis + 1))};
  if (count < 2 || count > kMaxAxisSize || !shape[2].IsAtLeast(1))
    return NoMatch();
  const Tensor ones = CreateFloatTensor(
      {count, 1}, Floats(count, site.node.op == Op::kReduceMean
                                    ? 1 / static_cast<float>(count)
                                    : 1));
  Patch patch = site.NewPatch();
  ValueId y;
  if (axis + 1 == std::ssize(dims)) {
    y = patch.Add(Op::kMatMul, {x, patch.AddConstant(ones)});
  } else if (const ValueId rows = AddReshape(patch, x, shape)) {
    y = Convolution::FromWeight(ones.WithShape({1, count, 1}))
            .EmitNode(patch, rows);
  }
  if (y) y = AddReshape(patch, y, *to);
  if (!y) return NoMatch();
  patch.Replace(site.node.output(), y);
  return patch;
}

// MatMul(Softmax(MatMul(q, k)), v) => the same for a few queries at a time, so
// that the scores stay in the cache.
Proposal ChunkAttention(const Site& site) {
  const Graph& graph = site.graph;
  const ValueId scores = site.node.input(0), y = site.node.output();
  const int axis = graph.type(y).rank().value_or(0) - 2;
  if (axis < 0 || !graph.Producer(scores, Op::kSoftmax)) return NoMatch();
  const int64_t query_count =
      (*graph.type(y).shape)[axis].constant().value_or(0);
  const SliceHoister hoister(
      graph, y, axis, graph.type(scores).GetSampleElementCount().value_or(0));
  Choice choice;
  for (const int64_t chunk_count : {2, 4, 8, 16}) {
    // Each chunk packs the keys and values again.
    constexpr int64_t kMinQueriesPerChunk = 64;
    if (hoister.size() < 2 || query_count < kMinQueriesPerChunk * chunk_count)
      break;
    Patch patch = site.NewPatch();
    std::vector<ValueId> parts(chunk_count);
    for (int64_t i = 0; i < chunk_count; ++i)
      parts[i] = hoister.EmitSlice(patch, query_count * i / chunk_count,
                                   query_count * (i + 1) / chunk_count);
    if (!parts[0]) break;
    patch.Replace(y, AddConcat(patch, std::move(parts), axis));
    choice.push_back(
        {.patch = std::move(patch), .cost_rule = CheckLayoutSpeedup});
  }
  return choice;
}

// Gelu(x + b) => the same with b reshaped to the rank of x. That prevents the
// runtime's BiasGelu fusion, which is slower than the separate kernels.
Proposal PreventBiasGeluFusion(const Site& site) {
  const Graph& graph = site.graph;
  const int rank = graph.type(site.node.output()).rank().value_or(0);
  bool before_gelu = false;
  for (const Use use : graph.uses(site.node.output())) {
    const Node& user = graph.node(use.node);
    const NodeId next =
        user.op == Op::kDiv ? graph.GetSoleUser(user.output()) : NodeId();
    before_gelu |=
        user.op == Op::kGelu || (next && graph.node(next).op == Op::kErf);
  }
  const auto is_vector = [&](const m::Operand& operand) {
    const Tensor* tensor = graph.constant(operand.value);
    return tensor != nullptr && tensor->rank() == 1;
  };
  ValueId x, bias;
  if (!before_gelu || rank < 2 ||
      !MatchNode(graph, site.node,
                 m::OpAnyOrder(Op::kAdd, m::Capture(&x),
                               m::Capture(&bias, m::Satisfies(is_vector)))))
    return NoMatch();
  Shape shape(rank, 1);
  shape.back() = graph.constant(bias)->size();
  Patch patch = site.NewPatch();
  patch.Replace(
      site.node.output(),
      patch.CloneNode(site.node, {x, AddReshape(patch, bias, shape)}));
  return patch;
}

// x + x * s => x * (s + 1), for an s that is smaller than x.
Proposal ExtractCommonFactor(const Site& site) {
  const Graph& graph = site.graph;
  const Type& y = graph.type(site.node.output());
  const auto is_smaller = [&](const m::Operand& operand) {
    return graph.type(operand.value).GetSampleElementCount() <
           y.GetSampleElementCount();
  };
  ValueId x, factor;
  const auto pattern = m::OpAnyOrder(
      Op::kAdd, m::Capture(&x),
      m::OpAnyOrder(Op::kMul, m::SameAs(&x),
                    m::Capture(&factor, m::Satisfies(is_smaller))));
  if (y.dtype != DataType::kFloat32 || !MatchNode(graph, site.node, pattern))
    return NoMatch();
  Patch patch = site.NewPatch();
  const ValueId one = patch.AddConstant(Tensor::FromScalar(y.dtype, 1));
  patch.Replace(site.node.output(),
                patch.Add(Op::kMul, {x, patch.Add(Op::kAdd, {factor, one})}));
  return patch;
}

}  // namespace

std::vector<Rewrite> GetSlowOperatorRewrites() {
  using enum Op;
  return {MarkChangesRounding({"few-classes", {kSoftmax}, DecomposeSoftmax}),
          MarkChangesRounding({"strided-softmax",
                               {kSoftmax},
                               DecomposeStridedSoftmax,
                               /*late=*/true}),
          MarkChangesRounding(
              {"hard-sigmoid-as-clip", {kHardSigmoid}, DecomposeHardSigmoid}),
          MarkReordersSums(
              {"last-unit-axis",
               {kAdd, kBatchNormalization, kDiv, kMul, kReduceSumSquare, kSub},
               SqueezeLastAxis,
               /*late=*/true}),
          MarkChangesRounding({"reduction-as-product",
                               {kReduceMean, kReduceSum},
                               ConvertReductionToProduct,
                               /*late=*/true}),
          MarkReordersSums({"attention-in-pieces", {kMatMul}, ChunkAttention}),
          {"bias-apart", {kAdd}, PreventBiasGeluFusion},
          MarkAssumesFinite({"common-factor", {kAdd}, ExtractCommonFactor})};
}

}  // namespace lathe
