#include "ir/io/tensorflow/node_exporter.h"

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "ir/io/tensorflow/channels_last.h"
#include "ir/io/tensorflow/signatures.h"

namespace lathe::tf {
namespace {

bool FitsInt32(int64_t value) { return value == static_cast<int32_t>(value); }

Tensor CreateIndexTensor(Ints dims, const Ints& values) {
  return Tensor::FromInts(
      absl::c_all_of(values, FitsInt32) ? DataType::kInt32 : DataType::kInt64,
      std::move(dims), values);
}

// TensorFlow 1.14 has almost no kernels for the wide unsigned types.
bool IsExportableType(DataType dtype) {
  return HasDataType(dtype) && dtype != DataType::kUint32 &&
         dtype != DataType::kUint64;
}

}  // namespace

absl::Status ExportNode(const Graph& graph, const Node& node,
                        NodeDefSequence& sequence) {
  std::optional<UnpinnedNode> unpinned;
  if (IsPinned(node)) unpinned.emplace(graph, node);
  NodeExporter exporter(unpinned ? unpinned->graph : graph,
                        unpinned ? unpinned->node : node, sequence);
  exporter.first_operand_ = node.input(0);
  std::optional<TensorRef> result;
  for (const auto export_op : {ExportArithmeticOp, ExportArrayOp,
                               ExportWindowOp, ExportImageOp, ExportLayerOp}) {
    if (!result && node.output()) result = export_op(exporter);
  }
  if (!result) return absl::UnimplementedError("");
  if (!*result) exporter.Reject("in this form");
  ABSL_RETURN_IF_ERROR(exporter.status_);
  for (size_t i = 0; i < node.outputs.size(); ++i, ++result->port) {
    if (graph.use_count(node.outputs[i]) > 0 && i > 0 &&
        node.op != Op::kSplit) {
      return absl::UnimplementedError("with several results");
    }
    if (node.outputs[i]) sequence.values[node.outputs[i]] = *result;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<PendingNodeDef>> ExportSingleNode(const Graph& graph,
                                                             const Node& node) {
  NodeDefSequence sequence{.dry_run = true};
  ABSL_RETURN_IF_ERROR(ExportNode(graph, node, sequence));
  return std::move(sequence.nodes);
}

TensorRef NodeExporter::Reject(std::string_view reason) {
  status_.Update(absl::UnimplementedError(reason));
  return {};
}

bool NodeExporter::AllowsOperator(std::string_view op) const {
  return FindAllowedSynonym(graph, op).has_value();
}

TensorRef NodeExporter::GetTensorRef(ValueId value) {
  const Type& type = graph.type(value);
  if (!IsExportableType(type.dtype)) {
    return Reject(type.dtype == DataType::kUndefined
                      ? "on values that are no known tensors"
                      : absl::StrCat("on ", GetDataTypeName(type.dtype)));
  }
  if (const Tensor* tensor = graph.constant(value)) {
    TensorRef& cached = sequence_.values[value];
    if (!cached) cached = EmitConstant(*tensor, graph.value(value).name);
    return cached;
  }
  const auto it = sequence_.values.find(value);
  TensorRef ref = it == sequence_.values.end() ? TensorRef() : it->second;
  ref.dtype = type.dtype;
  ref.is_activation = !type.contents;
  return ref;
}

TensorRef NodeExporter::EmitWeight(
    ValueId value, const std::string& form,
    absl::FunctionRef<Tensor(const Tensor&)> transform) {
  if (sequence_.dry_run) return GetTensorRef(value);
  TensorRef& cached = sequence_.weights[std::pair(value, form)];
  if (!cached)
    cached = EmitConstant(transform(*graph.constant(value)),
                          graph.value(value).name);
  return cached;
}

TensorRef NodeExporter::EmitIndices(ValueId value) {
  const Type& type = graph.type(value);
  if (const std::optional<Ints> known = type.GetStaticContents())
    return EmitConstant(CreateIndexTensor(*type.GetStaticShape(), *known));
  const Node* cast = graph.Producer(value, Op::kCast);
  return GetTensorRef(cast && graph.type(cast->input(0)).dtype ==
                                  DataType::kInt32
                          ? cast->input(0)
                          : value);
}

TensorRef NodeExporter::EmitConstant(const Tensor& tensor, std::string name) {
  if (sequence_.dry_run) return {.dtype = tensor.dtype()};
  sequence_.nodes.push_back(
      {{.name = std::move(name),
        .op = "Const",
        .attrs = {{"dtype", {tensor.dtype()}}, {"value", {tensor}}}}});
  return {.node_index = static_cast<int>(sequence_.nodes.size()) - 1,
          .dtype = tensor.dtype()};
}

TensorRef NodeExporter::EmitIndex(int64_t value) {
  return EmitConstant(CreateIndexTensor({}, {value}));
}

TensorRef NodeExporter::EmitIntList(const Ints& values) {
  return EmitConstant(CreateIndexTensor({std::ssize(values)}, values));
}

TensorRef NodeExporter::EmitPaddings(const Ints& before, const Ints& after) {
  Ints pairs;
  for (size_t i = 0; i < before.size(); ++i)
    pairs.insert(pairs.end(), {before[i], after[i]});
  return EmitConstant(CreateIndexTensor({std::ssize(before), 2}, pairs));
}

TensorRef NodeExporter::EmitOp(std::string_view op,
                               std::vector<TensorRef> inputs, Attrs attrs,
                               DataType result) {
  if (const auto synonym = FindAllowedSynonym(graph, op)) {
    op = *synonym;
  } else if (const auto substitute = EmitSubstitute(*this, op, inputs)) {
    return *substitute;
  }
  bool is_activation = false;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const OperandType type = GetOperandType(op, i, inputs.size());
    const DataType expected =
        type.attribute.empty()
            ? type.default_type
            : std::get<DataType>(
                  attrs.try_emplace(type.attribute, Attr{inputs[i].dtype})
                      .first->second.value);
    if (!inputs[i] || inputs[i].dtype != expected)
      return Reject("on these types");
    if (result == DataType::kUndefined && type.attribute == "T")
      result = expected;
    is_activation |= inputs[i].is_activation;
  }
  if (result == DataType::kUndefined) result = inputs[0].dtype;
  if (op == "Shape" || op == "Size") is_activation = false;
  if (op == "Fill" || op == "BroadcastTo" || op == "Tile")
    is_activation = !output_type().contents;
  sequence_.nodes.push_back({{.op = std::string(op), .attrs = std::move(attrs)},
                             std::move(inputs),
                             is_activation});
  return {static_cast<int>(sequence_.nodes.size()) - 1, 0, result,
          is_activation};
}

TensorRef NodeExporter::EmitCast(TensorRef value, DataType to) {
  if (!IsExportableType(to) || to == DataType::kString ||
      value.dtype == DataType::kString)
    return Reject("on these types");
  return value.dtype == to ? value
                           : EmitOp("Cast", {value}, {{"DstT", {to}}}, to);
}

TensorRef NodeExporter::EmitConcat(std::vector<TensorRef> parts, int64_t axis) {
  const int64_t count = std::ssize(parts);
  if (count == 1) return parts[0];
  parts.push_back(EmitIndex(axis));
  return EmitOp("ConcatV2", std::move(parts), {{"N", {count}}});
}

TensorRef NodeExporter::EmitShape(TensorRef value, DataType dtype) {
  return EmitOp("Shape", {value}, {{"out_type", {dtype}}}, dtype);
}

TensorRef NodeExporter::EmitTranspose(TensorRef value,
                                      const Permutation& order) {
  return order.IsIdentity()
             ? value
             : EmitOp("Transpose", {value, EmitIntList(order.axes())});
}

TensorRef NodeExporter::EmitListSlice(TensorRef list, int64_t begin,
                                      int64_t end) {
  return EmitOp("StridedSlice", {list, EmitIntList({begin}), EmitIntList({end}),
                                 EmitIntList({1})});
}

TensorRef NodeExporter::EmitCrop(TensorRef value, const Ints& before,
                                 const Ints& after, Ints steps) {
  const size_t rank = before.size();
  steps.resize(rank, 1);
  if (before == Ints(rank) && after == Ints(rank) && steps == Ints(rank, 1))
    return value;
  Ints ends;
  int64_t end_mask = 0;
  for (size_t axis = 0; axis < rank; ++axis) {
    ends.push_back(-after[axis]);
    if (after[axis] == 0) end_mask |= int64_t{1} << axis;
  }
  return EmitOp(
      "StridedSlice",
      {value, EmitIntList(before), EmitIntList(ends), EmitIntList(steps)},
      {{"end_mask", {end_mask}}});
}

TensorRef NodeExporter::EmitPad(TensorRef value, const Ints& before,
                                const Ints& after, double fill) {
  if (before == Ints(before.size()) && after == before) return value;
  if (fill == 0) return EmitOp("Pad", {value, EmitPaddings(before, after)});
  return EmitOp("PadV2",
                {value, EmitPaddings(before, after), EmitScalar(fill)});
}

}  // namespace lathe::tf
