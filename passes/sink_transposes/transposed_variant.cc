#include "passes/sink_transposes/transposed_variant.h"

#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "ir/lazy_tensor.h"
#include "ir/op_set.h"
#include "ir/ops/op_info.h"
#include "ir/ops/params.h"
#include "ir/ops/views.h"
#include "passes/sink_transposes/axis_map.h"
#include "passes/utils/reshapes.h"

namespace lathe {
namespace {

bool IsQuantizing(Op op) {
  return op == Op::kQuantizeLinear || op == Op::kDequantizeLinear;
}

// Whether every runtime has a Transpose kernel for `dtype`.
bool IsTransposable(DataType dtype) {
  return IsFloat(dtype) || IsInteger(dtype) || dtype == DataType::kBool;
}

// The indices of `axes` after a Transpose by `order`.
Ints RemapAxes(Ints axes, const Permutation& order) {
  const Permutation inverse = order.Inverse();
  for (int64_t& axis : axes) axis = inverse[axis];
  return axes;
}

Ints SortAxes(Ints axes) {
  absl::c_sort(axes);
  return axes;
}

// Returns nullopt if `node` has no transposed variant.
std::optional<AxisMap> ComputeAxisMap(const Graph& graph, const Node& node) {
  using enum Op;
  static constexpr OpSet kSameAxes = {
      kConcat, kDequantizeLinear, kPad, kQuantizeLinear, kSlice, kSplit, kTile};
  const Type& x = graph.type(node.input(0));
  const Type& y = graph.type(node.output());
  if (!x.shape || !y.shape || !IsTransposable(x.dtype) ||
      !IsTransposable(y.dtype))
    return std::nullopt;
  if (IsPointwise(node.op) || IsBroadcasting(node.op) || IsSoftmax(node.op) ||
      IsResize(node.op) || kSameAxes.Contains(node.op) ||
      (node.op == kDropout && IsPure(graph, node))) {
    return AxisMap::Identity(*y.rank());
  }
  if (const auto view = ReduceView::FromNode(graph, node);
      view && !view->axes.empty()) {
    return AxisMap::FromDroppedAxes(*x.rank(),
                                    view->keep_dims ? Ints() : view->axes);
  }
  if (const std::optional<Ints> axes = GetUnitAxes(graph, node);
      axes && !axes->empty()) {
    return node.op == kSqueeze
               ? AxisMap::FromDroppedAxes(*x.rank(), *axes)
               : AxisMap::FromDroppedAxes(*y.rank(), *axes).Inverse();
  }
  if (node.op == kReshape || node.op == kFlatten)
    return AxisMap::FromReshape(*x.shape, *y.shape);
  if (const auto axis = GetAxis(graph, node); axis && node.op == kGather) {
    return AxisMap::FromExpandedAxis(*x.rank(), *axis,
                                     *y.rank() - *x.rank() + 1);
  }
  return std::nullopt;
}

// Before opset 13, Softmax normalizes over `axis` and all following axes.
bool CanTransposeSoftmax(const Graph& graph, const Node& node,
                         const Permutation& order) {
  const std::optional<Ints> axes = GetSoftmaxAxes(graph, node);
  if (!axes || graph.opset() >= 13) return axes.has_value();
  const Ints remapped = RemapAxes(*axes, order);
  return (node.op == Op::kHardmax ? remapped : SortAxes(remapped)) == *axes;
}

// Runtimes interpolate only along the spatial axes of NCHW, and linearly of
// NHWC.
bool CanTransposeResize(const Graph& graph, const Node& node,
                        const Permutation& order) {
  if (!GetResizedAxes(graph, node) ||
      node.attributes.GetString("coordinate_transformation_mode", "") ==
          "tf_crop_and_resize") {
    return false;
  }
  const Ints axes = *GetResizedAxes(graph, node);
  const auto scales = GetFloatsParam(graph, node, Param::kScales);
  const bool by_sizes = HasParam(graph, node, Param::kSizes);
  if (by_sizes
          ? graph.type(GetParamOperand(graph, node, Param::kSizes)).shape !=
                Shape{std::ssize(axes)}
          : !scales || scales->size() != axes.size()) {
    return false;
  }
  const std::string_view mode = node.attributes.GetString("mode", "nearest");
  if (mode == "nearest") return true;
  const auto is_size_unchanged = [&](int axis) {
    const size_t index = absl::c_find(axes, order[axis]) - axes.begin();
    if (index == axes.size()) return true;
    return by_sizes ? (*graph.type(node.input(0)).shape)[order[axis]] ==
                          (*graph.type(node.output()).shape)[order[axis]]
                    : (*scales)[index] == 1;
  };
  return order.rank() == 4 &&
         graph.type(node.output()).dtype == DataType::kFloat32 &&
         node.attributes.GetInt("antialias", 0) == 0 && is_size_unchanged(0) &&
         (is_size_unchanged(1) || (mode == "linear" && is_size_unchanged(3)));
}

bool IsRunTimeList(const Graph& graph, const Node& node, Param param,
                   int length) {
  return graph.type(GetParamOperand(graph, node, param)).shape ==
             Shape{length} &&
         !HasParam(graph, node, Param::kAxes);
}

// Checks the operator-specific conditions that the axis map does not cover.
bool IsVariantLegal(const Graph& graph, const Node& node,
                    const TransposedVariant& variant) {
  if (IsSoftmax(node.op))
    return CanTransposeSoftmax(graph, node, variant.input_order);
  if (IsResize(node.op))
    return CanTransposeResize(graph, node, variant.input_order);
  if (IsQuantizing(node.op)) {
    const Type& scale = graph.type(node.input(1));
    return node.attributes.GetInt("block_size", 0) == 0 &&
           (scale.IsSingleElement() ||
            (scale.rank() == 1 && GetAxis(graph, node)));
  }
  switch (node.op) {
    case Op::kConcat:
      return GetAxis(graph, node) &&
             absl::c_all_of(node.inputs, [&](ValueId id) {
               return graph.type(id).rank() == variant.input_order.rank();
             });
    case Op::kSplit:
      return GetAxis(graph, node).has_value();
    case Op::kPad:
      return PadView::FromNode(graph, node) ||
             IsRunTimeList(graph, node, Param::kPads,
                           2 * variant.input_order.rank());
    case Op::kSlice:
      return SliceView::FromNode(graph, node).has_value();
    case Op::kTile:
      return graph.type(node.input(1)).shape ==
             Shape{variant.input_order.rank()};
    case Op::kFlatten:
    case Op::kReshape:
      return ComputeReshapeTarget(
                 variant.input_order.Apply(*graph.type(node.input(0)).shape),
                 variant.output_order.Apply(*graph.type(node.output()).shape),
                 GetInferredSize(graph, node))
          .has_value();
    default:
      return true;
  }
}

// The first of the axes that are flattened into a dense layer's inputs.
std::optional<int> FindFirstFlattenedAxis(const Shape& shape, int64_t inputs) {
  Dim size = 1;
  for (int axis = static_cast<int>(shape.size()) - 1; axis >= 0; --axis) {
    size = size * shape[axis];
    if (size == inputs) return axis;
  }
  return std::nullopt;
}

std::optional<TransposedVariant> MatchDenseConsumer(const Graph& graph,
                                                    const Node& node,
                                                    const Permutation& order) {
  const NodeId user = graph.GetSoleUser(node.output());
  const std::optional<Shape>& x = graph.type(node.input(0)).shape;
  const std::optional<Shape>& y = graph.type(node.output()).shape;
  if (!user || !x || !y || y->empty() || graph.node(user).block != node.block)
    return std::nullopt;
  const std::optional<LinearView> dense =
      LinearView::FromNode(graph, graph.node(user));
  if (!dense || dense->x != node.output() || dense->x_transposed ||
      !graph.constant(dense->weight) || y->back() != dense->inputs) {
    return std::nullopt;
  }
  const std::optional<int> first = FindFirstFlattenedAxis(*x, dense->inputs);
  if (!first ||
      !ComputeReshapeTarget(order.Apply(*x), *y, GetInferredSize(graph, node)))
    return std::nullopt;
  for (int axis = 0; axis < *first; ++axis) {
    if (order[axis] != axis) return std::nullopt;
  }
  const int rank = graph.type(graph.node(user).output()).rank().value_or(0);
  return TransposedVariant{order, Permutation::Identity(rank), user};
}

ValueId BuildDenseLayer(Patch& patch, const Node& node, ValueId x,
                        const TransposedVariant& variant) {
  const Graph& graph = patch.graph();
  Node layer = graph.node(variant.dense_consumer);
  const LinearView dense = *LinearView::FromNode(graph, layer);
  const Shape& shape = *graph.type(node.input(0)).shape;
  const int first = *FindFirstFlattenedAxis(shape, dense.inputs);
  // The weight's input axis is split as the operand was flattened.
  Ints dims = GetSampleSizes(absl::MakeSpan(shape).subspan(first));
  Ints order(variant.input_order.axes().begin() + first,
             variant.input_order.axes().end());
  for (int64_t& axis : order) axis += dense.input_axis() - first;
  order.insert(dense.weight_transposed ? order.begin() : order.end(),
               dense.weight_transposed ? 0 : std::ssize(dims));
  dims.insert(dense.weight_transposed ? dims.begin() : dims.end(),
              dense.outputs);
  const Tensor& weight = *graph.constant(dense.weight);
  layer.inputs[1] = patch.AddConstant(
      TransposeTensor(weight.WithShape(dims), Permutation(order))
          .WithShape(weight.dims()),
      dense.weight);
  layer.inputs[0] = AddReshape(patch, x, *graph.type(node.output()).shape,
                               GetInferredSize(graph, node));
  return patch.Add(std::move(layer));
}

// Permutes the list `param`: immediately if it is constant, else with a Gather.
void PermuteParam(Patch& patch, const Node& node, Param param,
                  const Permutation& order, Node& clone) {
  if (const std::optional<Ints> list =
          GetIntsParam(patch.graph(), node, param)) {
    return patch.SetParam(clone, param, order.Apply(*list));
  }
  ValueId& operand =
      clone.inputs[GetParamSlot(patch.graph(), node.op, param).operand];
  operand = patch.Add(Op::kGather, {operand, patch.AddIntList(order.axes())});
}

void PermuteResizeParams(Patch& patch, const Node& node,
                         const Permutation& order, Node& clone) {
  const Graph& graph = patch.graph();
  if (HasParam(graph, node, Param::kAxes)) {
    patch.SetParam(clone, Param::kAxes,
                   RemapAxes(*GetResizedAxes(graph, node), order));
  } else if (HasParam(graph, node, Param::kSizes)) {
    PermuteParam(patch, node, Param::kSizes, order, clone);
  } else {
    patch.SetParam(clone, Param::kScales,
                   Tensor::FromDoubles(DataType::kFloat32, {order.rank()},
                                       order.Apply(*GetFloatsParam(
                                           graph, node, Param::kScales))));
  }
}

// Permutes the per-axis parameters of `clone`, a copy of `node`.
void PermuteParams(Patch& patch, const Node& node,
                   const TransposedVariant& variant, Node& clone) {
  using enum Op;
  static constexpr OpSet kWithAxis = {kArgMax, kArgMin, kConcat, kGather,
                                      kSplit};
  const Graph& graph = patch.graph();
  if (kWithAxis.Contains(node.op) ||
      (IsSoftmax(node.op) && graph.opset() >= 13) ||
      (IsQuantizing(node.op) && !graph.type(node.input(1)).IsSingleElement())) {
    clone.attributes = clone.attributes.CopyWith(
        "axis", RemapAxes({*GetAxis(graph, node)}, variant.input_order)[0]);
  } else if (const std::optional<ReduceView> view =
                 ReduceView::FromNode(graph, node)) {
    patch.SetParam(clone, Param::kAxes,
                   SortAxes(RemapAxes(view->axes, variant.input_order)));
  } else if (const std::optional<Ints> axes = GetUnitAxes(graph, node)) {
    patch.SetParam(
        clone, Param::kAxes,
        SortAxes(RemapAxes(*axes, node.op == kSqueeze ? variant.input_order
                                                      : variant.output_order)));
  } else if (const std::optional<SliceView> slice =
                 SliceView::FromNode(graph, node)) {
    Ints sliced;
    for (const SliceView::Range& range : slice->ranges)
      sliced.push_back(range.axis);
    patch.SetParam(clone, Param::kAxes, RemapAxes(sliced, variant.input_order));
  } else if (const std::optional<PadView> pad =
                 PadView::FromNode(graph, node)) {
    if (clone.inputs.size() > 3) clone.inputs.resize(3);
    patch.SetParam(clone, Param::kPads,
                   PadView{variant.input_order.Apply(pad->before),
                           variant.input_order.Apply(pad->after)}
                       .GetFlatPads());
  } else if (node.op == kPad) {
    Ints pads_order = variant.input_order.axes();
    for (const int64_t axis : variant.input_order.axes())
      pads_order.push_back(axis + variant.input_order.rank());
    PermuteParam(patch, node, Param::kPads, Permutation(pads_order), clone);
  } else if (node.op == kTile) {
    PermuteParam(patch, node, Param::kRepeats, variant.input_order, clone);
  } else if (IsResize(node.op)) {
    PermuteResizeParams(patch, node, variant.input_order, clone);
  }
}

}  // namespace

std::optional<TransposedVariant> TransposedVariant::FromOperandOrder(
    const Graph& graph, const Node& node, int index, const Permutation& order) {
  if (index > 0 && !IsBroadcasting(node.op) && node.op != Op::kConcat)
    return std::nullopt;
  if (node.op == Op::kShape && node.attributes.AsSpan().empty()) {
    return TransposedVariant{order, Permutation::Identity(1)};
  }
  const std::optional<AxisMap> map = ComputeAxisMap(graph, node);
  if (const std::optional<Permutation> out =
          map ? map->PropagatePermutation(order) : std::nullopt) {
    TransposedVariant variant{order, *out};
    if (variant.TransposesOperand(graph, node, index) &&
        IsVariantLegal(graph, node, variant))
      return variant;
  }
  return IsReshaping(node.op) ? MatchDenseConsumer(graph, node, order)
                              : std::nullopt;
}

std::optional<TransposedVariant> TransposedVariant::FromResultOrder(
    const Graph& graph, const Node& node, const Permutation& order) {
  const std::optional<AxisMap> map = ComputeAxisMap(graph, node);
  const std::optional<Permutation> in =
      map ? map->Inverse().PropagatePermutation(order) : std::nullopt;
  if (!in) return std::nullopt;
  TransposedVariant variant{*in, order};
  return IsVariantLegal(graph, node, variant) ? std::optional(variant)
                                              : std::nullopt;
}

bool TransposedVariant::TransposesOperand(const Graph& graph, const Node& node,
                                          int index) const {
  if (IsBroadcasting(node.op))
    return !graph.type(node.input(index)).IsSingleElement();
  return index == 0 || node.op == Op::kConcat;
}

std::vector<std::pair<ValueId, ValueId>> TransposedVariant::EmitNodes(
    Patch& patch, const Node& node, std::vector<ValueId> operands) const {
  const Graph& graph = patch.graph();
  if (dense_consumer)
    return {{graph.node(dense_consumer).output(),
             BuildDenseLayer(patch, node, operands[0], *this)}};
  if (node.op == Op::kReshape || node.op == Op::kFlatten) {
    const Shape to = output_order.Apply(*graph.type(node.output()).shape);
    const Ints target = *ComputeReshapeTarget(
        input_order.Apply(*graph.type(node.input(0)).shape), to,
        GetInferredSize(graph, node));
    return {{node.output(),
             patch.Add(Op::kReshape, {operands[0], patch.AddIntList(target)})}};
  }
  Node clone = node;
  clone.inputs = std::move(operands);
  if (node.op == Op::kShape) {
    return {{node.output(),
             patch.Add(Op::kGather,
                       {patch.Add(std::move(clone)),
                        patch.AddIntList(input_order.Inverse().axes())})}};
  }
  PermuteParams(patch, node, *this, clone);
  const Node& added = graph.node(patch.AddNode(std::move(clone)));
  std::vector<std::pair<ValueId, ValueId>> results;
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i])
      results.emplace_back(node.outputs[i], added.outputs[i]);
  }
  return results;
}

}  // namespace lathe
