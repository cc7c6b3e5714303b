// Operators that move elements, or return shapes.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "ir/io/tensorflow/node_exporter.h"
#include "ir/io/tensorflow/rank_limits.h"
#include "ir/io/tensorflow/source.h"
#include "ir/ops/op_info.h"
#include "ir/ops/params.h"
#include "ir/ops/views.h"

namespace lathe::tf {
namespace {

// TensorFlow's kernels for slices stop at this rank, those for pads at one
// less.
constexpr int kMaxSlicedRank = 7;

// A target for Reshape with at most one -1, beside which no axis is empty.
std::optional<Ints> ComputeConstantTarget(const Type& type) {
  if (!type.shape || type.GetStaticShape()) return type.GetStaticShape();
  Ints target;
  for (const Dim& dim : *type.shape)
    target.push_back(dim.constant().value_or(-1));
  return absl::c_count(target, -1) == 1 && !absl::c_linear_search(target, 0)
             ? std::optional(target)
             : std::nullopt;
}

TensorRef ExportReshape(NodeExporter& ctx) {
  const TensorRef x = ctx.GetOperand(0);
  const std::optional<Shape> specified =
      GetDimsParam(ctx.graph, ctx.node, Param::kShape);
  const bool literal =
      ctx.node.attributes.GetInt("allowzero", 0) != 0 ||
      (specified && !absl::c_linear_search(*specified, Dim(0)));
  const std::optional<Ints> target = ComputeConstantTarget(ctx.output_type());
  if (target && !(literal && specified && GetConstantSizes(*specified)))
    return ctx.EmitOp("Reshape", {x, ctx.EmitIntList(*target)});
  if (literal)
    return ctx.EmitOp("Reshape", {x, ctx.EmitIndices(ctx.node.input(1))});
  if (!specified) return ctx.Reject("to an unknown shape");
  // In ONNX a zero copies the operand's axis.
  Ints axes, copies;
  for (const Dim& dim : *specified) {
    axes.push_back(dim == 0 ? std::ssize(axes) : 0);
    copies.push_back(dim == 0 ? 1 : 0);
  }
  const TensorRef sizes = ctx.EmitIndices(ctx.node.input(1));
  const TensorRef copied = ctx.EmitOp(
      "Mul", {ctx.EmitOp("GatherV2", {ctx.EmitShape(x, sizes.dtype),
                                      ctx.EmitIntList(axes), ctx.EmitIndex(0)}),
              ctx.EmitConstant(Tensor::FromInts(
                  sizes.dtype, {std::ssize(copies)}, copies))});
  return ctx.EmitOp("Reshape", {x, ctx.EmitOp("Add", {sizes, copied})});
}

TensorRef ExportFlatten(NodeExporter& ctx) {
  const TensorRef x = ctx.GetOperand(0);
  if (const std::optional<Ints> target =
          ComputeConstantTarget(ctx.output_type()))
    return ctx.EmitOp("Reshape", {x, ctx.EmitIntList(*target)});
  const int64_t axis = ctx.node.attributes.GetInt("axis", 1);
  const TensorRef shape = ctx.EmitShape(x);
  const auto emit_product = [&](int64_t begin, int64_t end) {
    return ctx.EmitOp(
        "Prod", {ctx.EmitListSlice(shape, begin, end), ctx.EmitIntList({0})},
        {{"keep_dims", {true}}});
  };
  return ctx.EmitOp(
      "Reshape",
      {x, ctx.EmitConcat({emit_product(0, axis), emit_product(axis, INT32_MAX)},
                         0)});
}

TensorRef ExportSqueeze(NodeExporter& ctx) {
  const std::optional<Ints> axes =
      HasParam(ctx.graph, ctx.node, Param::kAxes)
          ? GetIntsParam(ctx.graph, ctx.node, Param::kAxes)
          : Ints();
  if (!axes) return ctx.Reject("over unknown axes");
  return ctx.EmitOp("Squeeze", {ctx.GetOperand(0)},
                    {{"squeeze_dims", {*axes}}});
}

TensorRef ExportUnsqueeze(NodeExporter& ctx) {
  std::optional<Ints> axes = GetUnitAxes(ctx.graph, ctx.node);
  const bool ascending = axes.has_value();
  if (!axes) axes = GetIntsParam(ctx.graph, ctx.node, Param::kAxes);
  if (!axes || (!ascending && axes->size() > 1))
    return ctx.Reject("over unknown axes");
  TensorRef result = ctx.GetOperand(0);
  for (const int64_t axis : *axes)
    result = ctx.EmitOp("ExpandDims", {result, ctx.EmitIndex(axis)});
  return result;
}

TensorRef ExportShapeOrSize(NodeExporter& ctx) {
  if (ctx.node.op == Op::kSize)
    return ctx.EmitOp("Size", {ctx.GetOperand(0)},
                      {{"out_type", {DataType::kInt64}}}, DataType::kInt64);
  const TensorRef shape = ctx.EmitShape(ctx.GetOperand(0), DataType::kInt64);
  const auto get_bound = [&](const char* name, int64_t default_value) {
    return std::clamp<int64_t>(ctx.node.attributes.GetInt(name, default_value),
                               INT32_MIN, INT32_MAX);
  };
  return ctx.node.attributes.AsSpan().empty()
             ? shape
             : ctx.EmitListSlice(shape, get_bound("start", 0),
                                 get_bound("end", INT32_MAX));
}

TensorRef ExportSplit(NodeExporter& ctx) {
  const Attrs count = {{"num_split", {std::ssize(ctx.node.outputs)}}};
  const TensorRef x = ctx.GetOperand(0),
                  axis = ctx.EmitIndex(ctx.node.attributes.GetInt("axis", 0));
  Ints sizes =
      GetIntsParam(ctx.graph, ctx.node, Param::kSplit).value_or(Ints());
  if (sizes.empty() && HasParam(ctx.graph, ctx.node, Param::kSplit))
    return ctx.EmitOp("SplitV", {x, ctx.EmitIndices(ctx.node.input(1)), axis},
                      count);
  // From opset 18 the last part may be smaller.
  if (ctx.node.attributes.Find("num_outputs")) {
    const std::optional<int> split_axis = GetAxis(ctx.graph, ctx.node);
    if (!split_axis || !(*ctx.input_type().shape)[*split_axis].is_constant())
      return ctx.Reject(kDynamicSizeReason);
    const int64_t axis_size = (*ctx.input_type().shape)[*split_axis].sample(),
                  part_count = std::ssize(ctx.node.outputs);
    sizes.assign(part_count, (axis_size + part_count - 1) / part_count);
    sizes.back() = axis_size - sizes[0] * (part_count - 1);
  }
  if (sizes.empty() ||
      (sizes == Ints(sizes.size(), sizes[0]) &&
       (ctx.AllowsOperator("Split") || !ctx.AllowsOperator("SplitV"))))
    return ctx.EmitOp("Split", {axis, x}, count);
  return ctx.EmitOp("SplitV", {x, ctx.EmitIntList(sizes), axis}, count);
}

// As a Slice, which has no steps and takes a size for every axis. Empty unless
// the sliced ranges are static.
std::optional<TensorRef> ExportContiguousSlice(NodeExporter& ctx) {
  const std::optional<SliceView> view =
      SliceView::FromNode(ctx.graph, ctx.node);
  if (!view || !ctx.input_type().shape) return std::nullopt;
  const Shape& shape = *ctx.input_type().shape;
  Ints begins(shape.size()), sizes(shape.size(), -1);
  for (const SliceView::Range& range : view->ranges) {
    const std::optional<Dim> first = range.GetFirstIndex(shape[range.axis]),
                             length = range.GetLength(shape[range.axis]);
    if (range.step != 1 || !first || !first->is_constant() || !length ||
        !length->is_constant())
      return std::nullopt;
    begins[range.axis] = first->sample();
    sizes[range.axis] = length->sample();
  }
  return ctx.EmitOp("Slice", {ctx.GetOperand(0), ctx.EmitIntList(begins),
                              ctx.EmitIntList(sizes)});
}

// StridedSlice requires an entry for each axis up to the last that it slices.
TensorRef ExportSlice(NodeExporter& ctx) {
  const auto length = [&]() -> int64_t {
    if (const auto starts = GetDimsParam(ctx.graph, ctx.node, Param::kStarts))
      return std::ssize(*starts);
    const std::optional<Ints> shape =
        ctx.graph.type(ctx.node.input(1)).GetStaticShape();
    return shape && shape->size() == 1 ? (*shape)[0] : 0;
  }();
  const int rank = ctx.input_type().rank().value_or(kMaxSlicedRank);
  if (length < 1 || length > rank || rank > kMaxSlicedRank)
    return ctx.Reject("in this rank");
  if (!ctx.AllowsOperator("StridedSlice") && ctx.AllowsOperator("Slice")) {
    if (const auto slice = ExportContiguousSlice(ctx)) return *slice;
  }
  const auto get_param = [&](Param param, const Ints& default_value) {
    return HasParam(ctx.graph, ctx.node, param)
               ? GetIntsParam(ctx.graph, ctx.node, param).value_or(Ints())
               : default_value;
  };
  const Ints specified = get_param(
      Param::kAxes, Permutation::Identity(static_cast<int>(length)).axes());
  const Ints axes = NormalizeAxes(specified, rank).value_or(Ints()),
             steps = get_param(Param::kSteps, Ints(length, 1));
  if (std::ssize(axes) != length || std::ssize(steps) != length ||
      (!ctx.input_type().shape && axes != specified))
    return ctx.Reject("over unknown axes");
  std::optional<Ints> starts =
                          GetIntsParam(ctx.graph, ctx.node, Param::kStarts),
                      ends = GetIntsParam(ctx.graph, ctx.node, Param::kEnds);
  if (ends && std::ssize(*ends) != length) return {};
  const int64_t entries = *absl::c_max_element(axes) + 1;
  Ints entry_indices(entries), strides(entries, 1);
  int64_t unsliced_mask = (int64_t{1} << entries) - 1;
  for (int64_t i = 0; i < length; ++i) {
    entry_indices[axes[i]] = i;
    strides[axes[i]] = std::clamp<int64_t>(steps[i], -INT32_MAX, INT32_MAX);
    unsliced_mask &= ~(int64_t{1} << axes[i]);
    if (steps[i] > 0) continue;
    // Backwards from before the beginning, ONNX takes one element and
    // TensorFlow none.
    const Dim size = ctx.input_type().shape ? (*ctx.input_type().shape)[axes[i]]
                                            : Dim::CreateSymbol();
    if (!starts || !ends || (*ends)[i] >= INT32_MAX)
      return ctx.Reject("backwards between unknown bounds");
    if ((*starts)[i] < -1 && !size.is_constant())
      return ctx.Reject(kDynamicSizeReason);
    if ((*starts)[i] < -1)
      (*starts)[i] = std::max((*starts)[i], -size.sample());
  }
  const bool is_int32 =
      (starts ||
       ctx.EmitIndices(ctx.node.input(1)).dtype == DataType::kInt32) &&
      (ends || ctx.EmitIndices(ctx.node.input(2)).dtype == DataType::kInt32);
  const DataType dtype = is_int32 ? DataType::kInt32 : DataType::kInt64;
  const auto emit_bounds = [&](const std::optional<Ints>& known,
                               size_t operand) {
    if (!known) {
      const TensorRef values_tensor =
          is_int32 ? ctx.EmitIndices(ctx.node.input(operand))
                   : ctx.GetOperand(operand);
      return length == entries && absl::c_is_sorted(axes)
                 ? values_tensor
                 : ctx.EmitOp("GatherV2",
                              {values_tensor, ctx.EmitIntList(entry_indices),
                               ctx.EmitIndex(0)});
    }
    Ints values;
    for (const int64_t entry_index : entry_indices)
      values.push_back(
          std::clamp<int64_t>((*known)[entry_index], -INT32_MAX, INT32_MAX));
    return ctx.EmitConstant(Tensor::FromInts(dtype, {entries}, values));
  };
  return ctx.EmitOp(
      "StridedSlice",
      {ctx.GetOperand(0), emit_bounds(starts, 1), emit_bounds(ends, 2),
       ctx.EmitConstant(Tensor::FromInts(dtype, {entries}, strides))},
      {{"begin_mask", {unsliced_mask}}, {"end_mask", {unsliced_mask}}});
}

TensorRef ExportGather(NodeExporter& ctx) {
  const TensorRef x = ctx.GetOperand(0);
  const int64_t axis = GetAxis(ctx.graph, ctx.node)
                           .value_or(ctx.node.attributes.GetInt("axis", 0));
  const Type& type = ctx.graph.type(ctx.node.input(1));
  const std::optional<Ints> static_indices = type.GetStaticContents();
  if (static_indices && type.rank() == 0 && axis >= 0 &&
      (ctx.AllowsOperator("StridedSlice") || !ctx.AllowsOperator("GatherV2")) &&
      std::max<int64_t>(axis + 1, ctx.input_type().rank().value_or(0)) <=
          kMaxSlicedRank &&
      (*static_indices)[0] < INT32_MAX) {
    Ints begin(axis + 1), end(axis + 1);
    end[axis] = (begin[axis] = (*static_indices)[0]) + 1;
    const int64_t bit = int64_t{1} << axis;
    return ctx.EmitOp("StridedSlice",
                      {x, ctx.EmitIntList(begin), ctx.EmitIntList(end),
                       ctx.EmitIntList(Ints(axis + 1, 1))},
                      {{"begin_mask", {bit - 1}},
                       {"end_mask", {bit - 1}},
                       {"shrink_axis_mask", {bit}}});
  }
  TensorRef indices = ctx.EmitIndices(ctx.node.input(1));
  const Tensor* values_tensor = ctx.graph.constant(ctx.node.input(1));
  const std::optional<Ints> known =
      values_tensor ? values_tensor->ToInts() : static_indices;
  // TensorFlow takes no negative index, so none comes from a GraphDef's run.
  if (known ? absl::c_any_of(*known, [](int64_t i) { return i < 0; })
            : !IsFromGraphDef(ctx.graph)) {
    const std::optional<int64_t> size =
        GetAxis(ctx.graph, ctx.node)
            ? (*ctx.input_type().shape)[axis].constant()
            : std::nullopt;
    const auto emit_constant = [&](int64_t value) {
      return ctx.EmitConstant(Tensor::FromInts(indices.dtype, {}, {value}));
    };
    // ONNX Runtime rejects a divisor of 0 even if there are no indices.
    const TensorRef divisor =
        size ? emit_constant(std::max<int64_t>(*size, 1))
             : ctx.EmitOp("Maximum",
                          {ctx.EmitOp("StridedSlice",
                                      {ctx.EmitShape(x, indices.dtype),
                                       ctx.EmitIntList({axis}),
                                       ctx.EmitIntList({axis + 1}),
                                       ctx.EmitIntList({1})},
                                      {{"shrink_axis_mask", {int64_t{1}}}}),
                           emit_constant(1)});
    indices = ctx.EmitOp("FloorMod", {indices, divisor});
  }
  return ctx.EmitOp("GatherV2", {x, indices, ctx.EmitIndex(axis)});
}

TensorRef ExportPad(NodeExporter& ctx) {
  std::optional<PadView> pad = PadView::FromNode(ctx.graph, ctx.node);
  if (const auto pads = GetIntsParam(ctx.graph, ctx.node, Param::kPads);
      !ctx.input_type().shape && pads && pads->size() % 2 == 0 &&
      !HasParam(ctx.graph, ctx.node, Param::kAxes)) {
    const auto middle = pads->begin() + std::ssize(*pads) / 2;
    pad = {{pads->begin(), middle},
           {middle, pads->end()},
           ctx.node.attributes.GetString("mode", "constant"),
           GetScalarParam(ctx.graph, ctx.node, Param::kFill, 0)};
  }
  if (!pad) return ctx.Reject("by unknown amounts");
  if (pad->before.size() >= kMaxSlicedRank ||
      ctx.input_type().dtype == DataType::kString)
    return ctx.Reject("in this rank or type");
  const auto select_amounts = [](Ints amounts, int sign) {
    for (int64_t& amount : amounts)
      amount =
          std::max<int64_t>(sign * std::max<int64_t>(amount, -INT32_MAX), 0);
    return amounts;
  };
  const auto emit_crop = [&](TensorRef x) {
    return ctx.EmitCrop(x, select_amounts(pad->before, -1),
                        select_amounts(pad->after, -1));
  };
  const TensorRef x = ctx.GetOperand(0);
  const Ints before = select_amounts(pad->before, 1),
             after = select_amounts(pad->after, 1);
  if (pad->mode == "reflect" && before.size() <= kMaxKernelRank)
    return ctx.EmitOp("MirrorPad",
                      {emit_crop(x), ctx.EmitPaddings(before, after)},
                      {{"mode", {std::string("REFLECT")}}});
  if (pad->mode != "constant")
    return ctx.Reject(absl::StrCat("in mode ", pad->mode));
  // A crop may reach into what the other side adds.
  // `fill` is a double, which rounds an int64 from 2^53.
  if (pad->fill && (!IsInteger(x.dtype) || std::abs(*pad->fill) < 0x1p53))
    return emit_crop(ctx.EmitPad(x, before, after, *pad->fill));
  const Tensor* fill = ctx.graph.constant(ctx.node.input(2));
  return emit_crop(ctx.EmitOp(
      "PadV2",
      {x, ctx.EmitPaddings(before, after),
       fill && fill->size() == 1
           ? ctx.EmitConstant(fill->WithShape({}))
           : ctx.EmitOp("Reshape", {ctx.GetOperand(2), ctx.EmitIntList({})})}));
}

TensorRef ExportExpand(NodeExporter& ctx) {
  const TensorRef x = ctx.GetOperand(0);
  const std::optional<Ints> dims = ctx.output_type().GetStaticShape();
  const TensorRef shape =
      dims ? ctx.EmitIntList(*dims) : ctx.EmitIndices(ctx.node.input(1));
  if (ctx.input_type().rank() == 0) return ctx.EmitOp("Fill", {shape, x});
  if (ctx.output_type().rank() > kMaxKernelRank)
    return ctx.Reject("in this rank");
  if (dims || (ctx.output_type().shape &&
               GetDimsParam(ctx.graph, ctx.node, Param::kShape) ==
                   ctx.output_type().shape))
    return ctx.EmitOp("BroadcastTo", {x, shape});
  // ONNX broadcasts both ways.
  if (x.dtype == DataType::kString) return ctx.Reject(kDynamicSizeReason);
  return ctx.EmitOp(x.dtype == DataType::kBool ? "LogicalAnd" : "Mul",
                    {x, ctx.EmitOp("Fill", {shape, ctx.EmitScalar(1)})});
}

TensorRef ExportConstantOfShape(NodeExporter& ctx) {
  const auto* value = ctx.node.attributes.Get<Tensor>("value");
  if (!ctx.EmitCast({.dtype = ctx.output_type().dtype},
                    ctx.output_type().dtype) ||
      (value && value->size() != 1))
    return {};
  return ctx.EmitOp(
      "Fill",
      {ctx.EmitIndices(ctx.node.input(0)),
       ctx.EmitConstant(value ? value->WithShape({})
                              : Tensor::FromScalar(DataType::kFloat32, 0))});
}

std::vector<TensorRef> GetAllOperands(NodeExporter& ctx) {
  std::vector<TensorRef> operands;
  operands.reserve(ctx.node.inputs.size());
  for (size_t i = 0; i < ctx.node.inputs.size(); ++i)
    operands.push_back(ctx.GetOperand(i));
  return operands;
}

// TensorFlow fails where ONNX gives an empty range, so `limit` is moved to
// `start` if it lies on the wrong side of it.
TensorRef ClampRangeLimit(NodeExporter& ctx, TensorRef start, TensorRef limit,
                          TensorRef delta) {
  const Tensor* constant = ctx.graph.constant(ctx.node.input(2));
  if (const auto step = constant ? constant->GetSplatValue() : std::nullopt)
    return ctx.EmitOp(*step > 0 ? "Maximum" : "Minimum", {start, limit});
  const TensorRef is_ascending =
      ctx.EmitOp("Greater", {delta, ctx.EmitScalar(0)}, {}, DataType::kBool);
  return ctx.EmitOp("SelectV2",
                    {is_ascending, ctx.EmitOp("Maximum", {start, limit}),
                     ctx.EmitOp("Minimum", {start, limit})});
}

TensorRef ExportRange(NodeExporter& ctx) {
  const DataType dtype = ctx.input_type().dtype;
  if (GetBitWidth(dtype) < 32) return ctx.Reject("on 16 bits");
  std::vector<TensorRef> operands = GetAllOperands(ctx);
  for (size_t i = 0; i < operands.size(); ++i) {
    if (ctx.graph.type(ctx.node.input(i)).rank() > 0)
      operands[i] = ctx.EmitOp("Reshape", {operands[i], ctx.EmitIntList({})});
  }
  if (!IsFromGraphDef(ctx.graph))
    operands[1] = ClampRangeLimit(ctx, operands[0], operands[1], operands[2]);
  if (dtype != DataType::kFloat32) return ctx.EmitOp("Range", operands);
  // ONNX Runtime computes the length in float64, and TensorFlow in the element
  // type.
  for (TensorRef& operand : operands)
    operand = ctx.EmitCast(operand, DataType::kFloat64);
  return ctx.EmitCast(ctx.EmitOp("Range", operands), dtype);
}

}  // namespace

std::optional<TensorRef> ExportArrayOp(NodeExporter& ctx) {
  switch (ctx.node.op) {
    case Op::kConcat:
      return ctx.EmitConcat(GetAllOperands(ctx),
                            ctx.node.attributes.GetInt("axis", 0));
    case Op::kConstantOfShape:
      return ExportConstantOfShape(ctx);
    case Op::kDropout:
      return IsRandomOrTraining(ctx.graph, ctx.node)
                 ? ctx.Reject("in training mode")
                 : ctx.GetOperand(0);
    case Op::kExpand:
      return ExportExpand(ctx);
    case Op::kFlatten:
      return ExportFlatten(ctx);
    case Op::kGather:
      return ExportGather(ctx);
    case Op::kIdentity:
      return ctx.EmitOp("Identity", {ctx.GetOperand(0)});
    case Op::kPad:
      return ExportPad(ctx);
    case Op::kRange:
      return ExportRange(ctx);
    case Op::kReshape:
      return ExportReshape(ctx);
    case Op::kShape:
    case Op::kSize:
      return ExportShapeOrSize(ctx);
    case Op::kSlice:
      return ExportSlice(ctx);
    case Op::kSplit:
      return ExportSplit(ctx);
    case Op::kSqueeze:
      return ExportSqueeze(ctx);
    case Op::kTile:
      return ctx.EmitOp(
          "Tile", {ctx.GetOperand(0), ctx.EmitIndices(ctx.node.input(1))});
    case Op::kTranspose: {
      const std::optional<Permutation> order =
          GetPermutation(ctx.graph, ctx.node);
      return order ? ctx.EmitTranspose(ctx.GetOperand(0), *order)
                   : ctx.Reject("in an unknown rank");
    }
    case Op::kUnsqueeze:
      return ExportUnsqueeze(ctx);
    default:
      return std::nullopt;
  }
}

}  // namespace lathe::tf
