// Operators that move elements, or return shapes.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "ir/io/tensorflow/node_importer.h"
#include "ir/ops/views.h"

namespace lathe::tf {
namespace {

constexpr int64_t kMaxResults = 4096;

// Forwards a constant operand, so that its users see a constant.
ValueId ImportIdentity(NodeImporter& ctx) {
  return ctx.graph.constant(ctx.GetOperand(0))
             ? ctx.GetOperand(0)
             : ctx.Add(Op::kIdentity, {ctx.GetOperand(0)});
}

ValueId ImportIdentityN(NodeImporter& ctx) {
  ctx.GetAttr("T", std::vector<DataType>());
  ctx.results = ctx.operands;
  return ctx.GetOperand(0);
}

ValueId ImportShapeOrSize(NodeImporter& ctx) {
  return ctx.AddCast(ctx.Add(FindOpByName(ctx.op), {ctx.GetOperand(0)}),
                     ctx.GetAttr("out_type", DataType::kInt32));
}

ValueId ImportReshape(NodeImporter& ctx) {
  const std::optional<Ints> dims = ctx.GetConstantInts(1);
  if (dims && !absl::c_linear_search(*dims, 0))
    return ctx.AddReshape(ctx.GetOperand(0), *dims);
  return ctx.Add(Op::kReshape,
                 {ctx.GetOperand(0), ctx.CastToInt64(ctx.GetOperand(1))},
                 {{"allowzero", int64_t{1}}});
}

ValueId AddOpWithAxes(NodeImporter& ctx, Op op, ValueId x, const Ints& axes) {
  return axes.empty() ? x : ctx.Add(op, {x, ctx.AddIntList(axes)});
}

ValueId ImportSqueeze(NodeImporter& ctx) {
  const Ints axes = ctx.GetAttr("squeeze_dims", Ints());
  return axes.empty()
             ? ctx.Add(Op::kSqueeze, {ctx.GetOperand(0)})
             : AddOpWithAxes(ctx, Op::kSqueeze, ctx.GetOperand(0), axes);
}

ValueId ImportExpandDims(NodeImporter& ctx) {
  const std::optional<int64_t> axis = ctx.GetConstantScalar(1);
  if (!axis) return ctx.Reject("at an unknown axis");
  return AddOpWithAxes(ctx, Op::kUnsqueeze, ctx.GetOperand(0), {*axis});
}

ValueId ImportTranspose(NodeImporter& ctx) {
  const std::optional<Permutation> order =
      Permutation::FromAxes(ctx.GetConstantInts(1).value_or(Ints{-1}));
  if (!order) return ctx.Reject("into an unknown order");
  return order->IsIdentity() ? ctx.GetOperand(0)
                             : ctx.AddTranspose(ctx.GetOperand(0), *order);
}

// The axis is the first operand of a Concat, and the last of a ConcatV2.
ValueId ImportConcat(NodeImporter& ctx) {
  std::vector<ValueId> parts = ctx.operands;
  const int64_t axis_index = ctx.op == "Concat" ? 0 : std::ssize(parts) - 1;
  const std::optional<int64_t> axis = ctx.GetConstantScalar(axis_index);
  if (!axis) return ctx.Reject("along an unknown axis");
  parts.erase(parts.begin() + axis_index);
  return ctx.Add(Op::kConcat, std::move(parts), {{"axis", *axis}});
}

ValueId ImportPack(NodeImporter& ctx) {
  const int64_t axis = ctx.GetIntAttr("axis", 0);
  std::vector<ValueId> parts;
  for (const ValueId operand : ctx.operands) {
    const Tensor* tensor = ctx.graph.constant(operand);
    parts.push_back(tensor && tensor->rank() == 0
                        ? ctx.AddReshape(operand, {1})
                        : AddOpWithAxes(ctx, Op::kUnsqueeze, operand, {axis}));
  }
  return ctx.Add(Op::kConcat, parts, {{"axis", axis}});
}

ValueId AddSplit(NodeImporter& ctx, std::vector<ValueId> inputs,
                 std::optional<int64_t> axis, int64_t count) {
  if (!axis || count < 1 || count > kMaxResults)
    return ctx.Reject("along an unknown axis");
  return ctx.ForwardAllResults(ctx.Add(Op::kSplit, std::move(inputs),
                                       {{"axis", *axis}},
                                       static_cast<int>(count)));
}

// Lists the sizes where they are static: ONNX Runtime 1.32 merges Splits of one
// tensor that differ only in their result count.
ValueId AddEvenSplit(NodeImporter& ctx, ValueId x, std::optional<int64_t> axis,
                     int64_t count) {
  const Type& type = ctx.graph.type(x);
  const auto index =
      NormalizeAxis(axis.value_or(INT32_MAX), type.rank().value_or(0));
  const int64_t size = index ? (*type.shape)[*index].constant().value_or(0) : 0;
  if (count < 1 || count > kMaxResults || size == 0 || size % count != 0)
    return AddSplit(ctx, {x}, axis, count);
  return AddSplit(ctx, {x, ctx.AddIntList(Ints(count, size / count))}, axis,
                  count);
}

ValueId ImportSplit(NodeImporter& ctx) {
  return AddEvenSplit(ctx, ctx.GetOperand(1), ctx.GetConstantScalar(0),
                      ctx.GetIntAttr("num_split", 0));
}

ValueId ImportSplitV(NodeImporter& ctx) {
  std::optional<Ints> sizes = ctx.GetConstantInts(1);
  if (!sizes) return ctx.Reject("into unknown sizes");
  if (const auto rest = absl::c_find(*sizes, -1); rest != sizes->end()) {
    const auto axis =
        NormalizeAxis(ctx.GetConstantScalar(2).value_or(INT32_MAX),
                      ctx.input_type().rank().value_or(0));
    if (!axis || !(*ctx.input_type().shape)[*axis].is_constant())
      return ctx.Reject("into unknown sizes");
    Dim remaining = (*ctx.input_type().shape)[*axis] - 1;
    for (const int64_t size : *sizes) remaining = remaining - size;
    *rest = remaining.sample();
  }
  return AddSplit(ctx, {ctx.GetOperand(0), ctx.AddIntList(*sizes)},
                  ctx.GetConstantScalar(2), ctx.GetIntAttr("num_split", 0));
}

ValueId ImportUnpack(NodeImporter& ctx) {
  const int64_t axis = ctx.GetIntAttr("axis", 0),
                count = ctx.GetIntAttr("num", 0);
  if (count < 1 || count > kMaxResults) return {};
  // The elements of a list of sizes stay known through a Gather.
  if (ctx.input_type().contents) {
    for (int64_t i = 0; i < count; ++i)
      ctx.results.push_back(
          ctx.Add(Op::kGather,
                  {ctx.GetOperand(0), ctx.AddReshape(ctx.AddIntList({i}), {})},
                  {{"axis", axis}}));
    return ctx.results[0];
  }
  if (!AddSplit(ctx, {ctx.GetOperand(0), ctx.AddIntList(Ints(count, 1))}, axis,
                count))
    return {};
  for (ValueId& part : ctx.results)
    part = AddOpWithAxes(ctx, Op::kSqueeze, part, {axis});
  return ctx.results[0];
}

ValueId ImportGather(NodeImporter& ctx) {
  const std::optional<int64_t> axis =
      ctx.op == "Gather" ? 0 : ctx.GetConstantScalar(2);
  if (!axis || ctx.GetIntAttr("batch_dims", 0) != 0)
    return ctx.Reject("along an unknown axis, or with batch_dims");
  return ctx.Add(Op::kGather, {ctx.GetOperand(0), ctx.GetOperand(1)},
                 {{"axis", *axis}});
}

ValueId ImportSlice(NodeImporter& ctx) {
  const std::optional<Ints> begin = ctx.GetConstantInts(1),
                            size = ctx.GetConstantInts(2);
  const auto& sizes = ctx.graph.type(ctx.GetOperand(2)).contents;
  if (begin && size && begin->size() == size->size()) {
    Ints ends;
    for (size_t i = 0; i < size->size(); ++i)
      ends.push_back((*size)[i] < 0 ? INT64_MAX
                                    : (Dim((*begin)[i]) + (*size)[i]).sample());
    return ctx.Add(Op::kSlice, {ctx.GetOperand(0), ctx.AddIntList(*begin),
                                ctx.AddIntList(ends)});
  }
  // A size of -1 means "to the end".
  if (!sizes || !absl::c_all_of(*sizes, [](const Dim& dim) {
        return dim.IsAtLeast(0) || dim == -1;
      }))
    return ctx.Reject("to unknown sizes");
  Ints end_offsets;
  for (const Dim& dim : *sizes)
    end_offsets.push_back(dim == -1 ? INT32_MAX : 0);
  const ValueId starts = ctx.CastToInt64(ctx.GetOperand(1));
  ValueId ends =
      ctx.Add(Op::kAdd, {starts, ctx.CastToInt64(ctx.GetOperand(2))});
  if (end_offsets != Ints(end_offsets.size()))
    ends = ctx.Add(Op::kAdd, {ends, ctx.AddIntList(end_offsets)});
  return ctx.Add(Op::kSlice, {ctx.GetOperand(0), starts, ends});
}

// StridedSlice's entries, classified by effect.
struct SliceEntries {
  // Of those that limit an axis: the entry, its axis, its step, and its bounds
  // where they are masked.
  Ints entries, axes, steps;
  std::vector<std::optional<int64_t>> starts, ends;
  Ints dropped;  // Among the operand's axes.
  Ints added;    // Among the result's.
};

std::optional<SliceEntries> ClassifyEntries(NodeImporter& ctx,
                                            const Ints& strides) {
  const auto read_mask = [&](const char* name) {
    return [bits = ctx.GetIntAttr(name, 0)](int64_t i) {
      return i < 32 && (bits >> i & 1) != 0;
    };
  };
  const auto is_start_masked = read_mask("begin_mask"),
             is_end_masked = read_mask("end_mask"),
             is_ellipsis = read_mask("ellipsis_mask"),
             is_new_axis = read_mask("new_axis_mask"),
             is_shrunk = read_mask("shrink_axis_mask");
  const int64_t count = std::ssize(strides);
  SliceEntries classified;
  for (int64_t i = 0, axis = 0; i < count; ++i) {
    if (is_ellipsis(i)) {
      if (!ctx.input_type().shape) return std::nullopt;
      axis = *ctx.input_type().rank();
      for (int64_t later = i + 1; later < count; ++later)
        axis -= is_new_axis(later) ? 0 : 1;
    } else if (is_new_axis(i)) {
      classified.added.push_back(axis + std::ssize(classified.added) -
                                 std::ssize(classified.dropped));
    } else if (!is_shrunk(i) && is_start_masked(i) && is_end_masked(i) &&
               strides[i] == 1) {
      ++axis;
    } else {
      const bool forwards = is_shrunk(i) || strides[i] > 0;
      if (is_shrunk(i)) classified.dropped.push_back(axis);
      classified.entries.push_back(i);
      classified.axes.push_back(axis++);
      classified.steps.push_back(is_shrunk(i) ? 1 : strides[i]);
      classified.starts.push_back(
          is_start_masked(i) && !is_shrunk(i)
              ? std::optional<int64_t>(forwards ? 0 : -1)
              : std::nullopt);
      classified.ends.push_back(
          is_end_masked(i) && !is_shrunk(i)
              ? std::optional(forwards ? INT64_MAX : INT64_MIN)
              : std::nullopt);
    }
  }
  return classified;
}

// Each bound comes from `masked` if set there, else from that entry of the
// operand at index `operand`.
ValueId AddSliceBounds(NodeImporter& ctx, size_t operand, const Ints& entries,
                       std::vector<std::optional<int64_t>> masked) {
  const auto& contents = ctx.graph.type(ctx.GetOperand(operand)).contents;
  Ints known, unknown;
  for (size_t i = 0; i < entries.size(); ++i) {
    if (!masked[i] && contents) masked[i] = (*contents)[entries[i]].constant();
    known.push_back(masked[i].value_or(0));
    unknown.push_back(masked[i] ? 0 : 1);
  }
  if (unknown == Ints(entries.size())) return ctx.AddIntList(known);
  const ValueId given = ctx.Add(
      Op::kGather,
      {ctx.CastToInt64(ctx.GetOperand(operand)), ctx.AddIntList(entries)});
  if (unknown == Ints(entries.size(), 1)) return given;
  return ctx.Add(Op::kWhere,
                 {ctx.AddConstant(Tensor::FromInts(
                      DataType::kBool, {std::ssize(unknown)}, unknown)),
                  given, ctx.AddIntList(known)});
}

ValueId ImportStridedSlice(NodeImporter& ctx) {
  const std::optional<Ints> strides = ctx.GetConstantInts(3),
                            begin = ctx.GetConstantInts(1);
  if (!strides || absl::c_linear_search(*strides, 0))
    return ctx.Reject("by unknown strides");
  std::optional<SliceEntries> classified = ClassifyEntries(ctx, *strides);
  const Shape length = {std::ssize(*strides)};
  if (!classified || ctx.graph.type(ctx.GetOperand(1)).shape != length ||
      ctx.graph.type(ctx.GetOperand(2)).shape != length)
    return ctx.Reject("in an unknown rank");
  ValueId y = ctx.GetOperand(0);
  if (classified->axes.size() == 1 && classified->dropped.size() == 1) {
    const ValueId index = ctx.AddReshape(
        AddSliceBounds(ctx, 1, classified->entries, classified->starts), {});
    // Elsewhere, an index from a GraphDef is taken to count from the start.
    if (!ctx.graph.constant(index)) return ctx.Reject("at an unknown index");
    y = ctx.Add(Op::kGather, {y, index}, {{"axis", classified->axes[0]}});
    return AddOpWithAxes(ctx, Op::kUnsqueeze, y, classified->added);
  }
  for (size_t i = 0; i < classified->axes.size(); ++i) {
    const bool dropped =
        absl::c_linear_search(classified->dropped, classified->axes[i]);
    if (!dropped && (classified->steps[i] > 0 || classified->starts[i]))
      continue;
    if (!begin) return ctx.Reject("at an unknown index");
    const int64_t start = std::clamp<int64_t>((*begin)[classified->entries[i]],
                                              -INT32_MAX, INT32_MAX);
    if (dropped) classified->ends[i] = start == -1 ? INT64_MAX : start + 1;
    // Backwards from before the beginning, ONNX takes one element and
    // TensorFlow none.
    const auto axis =
        NormalizeAxis(classified->axes[i], ctx.input_type().rank().value_or(0));
    if (!dropped && start < -1 &&
        !(axis && (*ctx.input_type().shape)[*axis].IsAtLeast(-start)))
      return ctx.Reject("backwards from an unknown index");
  }
  if (!classified->axes.empty()) {
    y = ctx.Add(
        Op::kSlice,
        {y, AddSliceBounds(ctx, 1, classified->entries, classified->starts),
         AddSliceBounds(ctx, 2, classified->entries, classified->ends),
         ctx.AddIntList(classified->axes), ctx.AddIntList(classified->steps)});
  }
  return AddOpWithAxes(ctx, Op::kUnsqueeze,
                       AddOpWithAxes(ctx, Op::kSqueeze, y, classified->dropped),
                       classified->added);
}

ValueId ImportPad(NodeImporter& ctx) {
  const std::optional<Ints> pairs = ctx.GetConstantInts(1);
  if (!pairs || pairs->size() % 2 != 0) return ctx.Reject("by unknown amounts");
  PadView pad;
  for (size_t i = 0; i < pairs->size(); ++i)
    (i % 2 == 0 ? pad.before : pad.after).push_back((*pairs)[i]);
  std::vector<ValueId> inputs = {ctx.GetOperand(0),
                                 ctx.AddIntList(pad.GetFlatPads())};
  if (ctx.op == "PadV2") inputs.push_back(ctx.GetOperand(2));
  if (ctx.op != "MirrorPad") return ctx.Add(Op::kPad, inputs);
  if (ctx.GetStringAttr("mode", "") != "REFLECT")
    return ctx.Reject("in mode SYMMETRIC");
  return ctx.Add(Op::kPad, inputs, {{"mode", std::string("reflect")}});
}

ValueId ImportFill(NodeImporter& ctx) {
  const Tensor* value = ctx.graph.constant(ctx.GetOperand(1));
  if (!value || value->size() != 1 || !value->IsNumeric())
    return ctx.Add(Op::kExpand,
                   {ctx.GetOperand(1), ctx.CastToInt64(ctx.GetOperand(0))});
  return ctx.Add(Op::kConstantOfShape, {ctx.CastToInt64(ctx.GetOperand(0))},
                 {{"value", value->WithShape({1})}});
}

ValueId ImportZerosOrOnesLike(NodeImporter& ctx) {
  if (!IsFloat(ctx.input_type().dtype) && !IsInteger(ctx.input_type().dtype))
    return ctx.Reject("on these types");
  return ctx.Add(
      Op::kConstantOfShape, {ctx.Add(Op::kShape, {ctx.GetOperand(0)})},
      {{"value",
        Tensor::FromScalar(ctx.input_type().dtype, ctx.op == "OnesLike" ? 1 : 0)
            .WithShape({1})}});
}

}  // namespace

std::optional<ValueId> ImportArrayOp(NodeImporter& importer) {
  static const auto* const kRules =
      new absl::flat_hash_map<std::string_view, ValueId (*)(NodeImporter&)>{
          {"BroadcastTo",
           [](NodeImporter& ctx) {
             return ctx.Add(Op::kExpand, {ctx.GetOperand(0),
                                          ctx.CastToInt64(ctx.GetOperand(1))});
           }},
          {"Concat", ImportConcat},
          {"ConcatV2", ImportConcat},
          {"ExpandDims", ImportExpandDims},
          {"Fill", ImportFill},
          {"Gather", ImportGather},
          {"GatherV2", ImportGather},
          {"Identity", ImportIdentity},
          {"IdentityN", ImportIdentityN},
          {"MirrorPad", ImportPad},
          {"OnesLike", ImportZerosOrOnesLike},
          {"Pack", ImportPack},
          {"Pad", ImportPad},
          {"PadV2", ImportPad},
          {"Range",
           [](NodeImporter& ctx) { return ctx.Add(Op::kRange, ctx.operands); }},
          {"Reshape", ImportReshape},
          {"Shape", ImportShapeOrSize},
          {"Size", ImportShapeOrSize},
          {"Slice", ImportSlice},
          {"Snapshot", ImportIdentity},
          {"Split", ImportSplit},
          {"SplitV", ImportSplitV},
          {"Squeeze", ImportSqueeze},
          {"StopGradient", ImportIdentity},
          {"StridedSlice", ImportStridedSlice},
          {"Tile",
           [](NodeImporter& ctx) {
             return ctx.Add(Op::kTile, {ctx.GetOperand(0),
                                        ctx.CastToInt64(ctx.GetOperand(1))});
           }},
          {"Transpose", ImportTranspose},
          {"Unpack", ImportUnpack},
          {"ZerosLike", ImportZerosOrOnesLike}};
  const auto it = kRules->find(importer.op);
  return it == kRules->end() ? std::nullopt
                             : std::optional(it->second(importer));
}

}  // namespace lathe::tf
