#include "ir/io/onnx/export.h"

#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "ir/io/onnx/dim_labels.h"
#include "ir/io/onnx/message_encoder.h"
#include "ir/name_uniquer.h"
#include "ir/ops/control_flow.h"
#include "ir/ops/schema.h"
#include "ir/proto/convert.h"

namespace lathe {
namespace {

using onnx::GraphProto;
using onnx::TensorProto;
using onnx::ValueInfoProto;

// Smaller tensors stay inside the model, where shape inference can read them.
constexpr int64_t kSmallTensorBytes = 1024;
// Runtimes map external tensors that start on a page.
constexpr int64_t kPageBytes = 4096;
constexpr int64_t kCacheLineBytes = 64;

std::string_view GetBytes(const OpaqueProto& opaque_proto) {
  return opaque_proto ? *opaque_proto : std::string_view();
}

class Exporter {
 public:
  Exporter(const Graph& graph, std::string external_data_file_name)
      : graph_(graph),
        external_data_file_name_(std::move(external_data_file_name)),
        names_(graph),
        labels_(graph),
        weights_(graph.block_capacity()) {
    for (size_t i = 0; i < graph.value_capacity(); ++i)
      AssignWeightToBlock(ValueId(i));
  }

  ExportedModel EncodeModel() && {
    MessageEncoder model;
    model.AppendField(onnx::ModelProto::kGraphFieldNumber,
                      EncodeBlock(Graph::kMain));
    for (const Function& function : graph_.info().functions) {
      model.AppendField(onnx::ModelProto::kFunctionsFieldNumber,
                        GetBytes(function.definition));
    }
    auto header =
        graph_.info().opaque_proto
            ? ParseOpaqueProto<onnx::ModelProto>(graph_.info().opaque_proto)
            : CreateModelHeader(graph_.info());
    ImportMicrosoftDomain(header);
    return {std::move(model).Encode(header), std::move(external_data_file_)};
  }

 private:
  // A patch may have added the model's first contrib operator.
  void ImportMicrosoftDomain(onnx::ModelProto& header) const {
    if (!uses_microsoft_domain_) return;
    for (const onnx::OperatorSetIdProto& opset : header.opset_import()) {
      if (opset.domain() == kMicrosoftDomain) return;
    }
    onnx::OperatorSetIdProto& opset = *header.add_opset_import();
    opset.set_domain(kMicrosoftDomain);
    opset.set_version(1);
  }

  bool ListsWeightsAsInputs() const { return graph_.info().ir_version < 4; }

  bool IsInlineConstantOutput(const Node& user) const {
    return user.op == Op::kOutput && user.block != Graph::kMain &&
           IsReturnableConstant(graph_, user.input(0));
  }

  // A constant goes into the innermost block that holds all its uses.
  void AssignWeightToBlock(ValueId id) {
    const Value& value = graph_.value(id);
    if (!value.tensor && !value.opaque_proto) return;
    BlockId owner_block = value.block;
    if (value.kind == Value::Kind::kConstant) {
      if (graph_.use_count(id) == 0 || value.externally_referenced)
        owner_block = Graph::kMain;
      for (const Use use : graph_.uses(id)) {
        const Node& user = graph_.node(use.node);
        if (IsInlineConstantOutput(user)) continue;
        if (!owner_block)
          owner_block = ListsWeightsAsInputs() ? Graph::kMain : user.block;
        while (!graph_.EnclosesBlock(owner_block, user.block)) {
          owner_block = graph_.node(graph_.block(owner_block).owner).block;
        }
      }
    }
    if (owner_block) weights_[owner_block.index()].push_back(id);
  }

  void WriteType(const Type& type, onnx::TypeProto& proto) {
    TypeToProto(
        type,
        [&](const Dim& dim, onnx::TensorShapeProto::Dimension& out) {
          out.set_dim_param(labels_.GetLabel(dim));
        },
        proto);
  }

  // A declaration of an input or output, completed from what is known.
  std::string EncodeDeclaration(const OpaqueProto& declaration,
                                const std::string& name, const Type& type,
                                bool update_sizes) {
    auto info = ParseOpaqueProto<ValueInfoProto>(declaration);
    info.set_name(name);
    const bool typed =
        info.type().value_case() != onnx::TypeProto::VALUE_NOT_SET;
    const auto& declared = info.type().tensor_type();
    if (!typed || (update_sizes && type.shape &&
                   (!declared.has_shape() ||
                    declared.shape().dim_size() != type.rank()))) {
      info.clear_type();
      if (type.dtype != DataType::kUndefined || type.container) {
        WriteType(type, *info.mutable_type());
      }
    } else if (update_sizes && type.shape) {
      auto& dims = *info.mutable_type()
                        ->mutable_tensor_type()
                        ->mutable_shape()
                        ->mutable_dim();
      for (int axis = 0; axis < dims.size(); ++axis) {
        if (const auto size = (*type.shape)[axis].constant())
          dims[axis].set_dim_value(*size);
      }
    }
    return info.SerializeAsString();
  }

  void AppendValueInfo(ValueId id, MessageEncoder& out) {
    const Value& value = graph_.value(id);
    auto info = ParseOpaqueProto<ValueInfoProto>(value.annotation);
    if (!KeepsAnnotation(graph_, value) || !info.has_type()) {
      if (value.type.dtype == DataType::kUndefined) return;
      info.clear_type();
      WriteType(value.type, *info.mutable_type());
    }
    info.set_name(names_.GetName(id));
    out.AppendField(GraphProto::kValueInfoFieldNumber,
                    info.SerializeAsString());
  }

  void MoveToExternalDataFile(const Tensor& tensor, TensorProto& proto) {
    const int64_t alignment =
        tensor.byte_size() >= 16 * kPageBytes ? kPageBytes : kCacheLineBytes;
    external_data_file_.Append(
        std::string(-external_data_file_.size() & (alignment - 1), '\0'));
    const auto add_entry = [&](const char* key, const std::string& value) {
      onnx::StringStringEntryProto& entry = *proto.add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    };
    add_entry("location", external_data_file_name_);
    add_entry("offset", absl::StrCat(external_data_file_.size()));
    add_entry("length", absl::StrCat(tensor.byte_size()));
    proto.set_data_location(TensorProto::EXTERNAL);
    external_data_file_.Append(tensor);
  }

  void AppendWeight(ValueId id, MessageEncoder& out) {
    const Value& value = graph_.value(id);
    if (!value.tensor) {
      auto sparse =
          ParseOpaqueProto<onnx::SparseTensorProto>(value.opaque_proto);
      sparse.mutable_values()->set_name(names_.GetName(id));
      return out.AppendField(GraphProto::kSparseInitializerFieldNumber,
                             sparse.SerializeAsString());
    }
    const Tensor& tensor = *value.tensor;
    auto proto = ParseOpaqueProto<TensorProto>(value.opaque_proto);
    proto.set_name(names_.GetName(id));
    TensorHeaderToProto(tensor, proto);
    Rope data;
    if (tensor.dtype() == DataType::kString ||
        tensor.byte_size() < kSmallTensorBytes) {
      TensorToProto(tensor, proto);
    } else if (external_data_file_name_.empty()) {
      data.Append(tensor);
    } else {
      MoveToExternalDataFile(tensor, proto);
    }
    MessageEncoder message;
    if (data.size() > 0)
      message.AppendField(TensorProto::kRawDataFieldNumber, data);
    out.AppendField(GraphProto::kInitializerFieldNumber,
                    std::move(message).Encode(proto));
  }

  Rope EncodeAttribute(const Attribute& attribute) {
    onnx::AttributeProto proto;
    AttributeToProto(attribute, proto);
    MessageEncoder out;
    const int field = std::holds_alternative<BlockId>(attribute.value)
                          ? onnx::AttributeProto::kGFieldNumber
                          : onnx::AttributeProto::kGraphsFieldNumber;
    for (const BlockId body : Attributes{attribute}.GetBlocks()) {
      out.AppendField(field, EncodeBlock(body));
    }
    return std::move(out).Encode(proto);
  }

  std::string EmitOperand(const Node& node, ValueId input,
                          MessageEncoder& out) {
    if (!IsListForScalar(graph_, node, input)) return names_.GetName(input);
    onnx::NodeProto squeeze;
    squeeze.set_op_type("Squeeze");
    squeeze.add_input(names_.GetName(input));
    squeeze.add_output(names_.ClaimUniqueName(names_.GetName(input)));
    out.AppendField(GraphProto::kNodeFieldNumber, squeeze.SerializeAsString());
    return squeeze.output(0);
  }

  void AppendNode(const Node& node, MessageEncoder& out) {
    auto proto = ParseOpaqueProto<onnx::NodeProto>(node.opaque_proto);
    for (const ValueId input : node.inputs)
      proto.add_input(EmitOperand(node, input, out));
    for (const ValueId output : node.outputs)
      proto.add_output(names_.GetName(output));
    if (!node.name.empty())
      proto.set_name(node_name_uniquer_.ClaimUniqueName(node.name));
    proto.set_op_type(node.op_type());
    if (!node.domain().empty()) proto.set_domain(node.domain());
    uses_microsoft_domain_ |= GetOpDomain(node.op) == kMicrosoftDomain;
    if (node.other && !node.other->overload.empty()) {
      proto.set_overload(node.other->overload);
    }
    MessageEncoder message;
    for (const Attribute& attribute : node.attributes.AsSpan()) {
      message.AppendField(onnx::NodeProto::kAttributeFieldNumber,
                          EncodeAttribute(attribute));
    }
    out.AppendField(GraphProto::kNodeFieldNumber,
                    std::move(message).Encode(proto));
  }

  // Returns the output's name, adding a Constant or Identity node if its value
  // cannot have that name.
  std::string BindOutput(const Node& output, bool repeated,
                         MessageEncoder& out) {
    const ValueId id = output.input(0);
    const bool main = output.block == Graph::kMain;
    // A file may list one output twice.
    if (main && !bound_outputs_.insert(output.name).second) return output.name;
    if (main ? names_.GetName(id) == output.name
             : graph_.value(id).block == output.block && !repeated) {
      return names_.GetName(id);
    }
    onnx::NodeProto proto;
    proto.add_output(main ? output.name
                          : names_.ClaimUniqueName(
                                output.name.empty() ? "out" : output.name));
    if (IsInlineConstantOutput(output)) {
      proto.set_op_type("Constant");
      AttributeToProto({"value", *graph_.constant(id)}, *proto.add_attribute());
    } else {
      proto.set_op_type("Identity");
      proto.add_input(names_.GetName(id));
    }
    out.AppendField(GraphProto::kNodeFieldNumber, proto.SerializeAsString());
    return proto.output(0);
  }

  Rope EncodeBlock(BlockId id) {
    const Block& block = graph_.block(id);
    const bool update_sizes =
        id == Graph::kMain && graph_.info().shapes_were_fixed;
    const std::vector<NodeId> nodes = graph_.GetNodes(id);
    MessageEncoder out;
    for (const NodeId node : nodes) {
      if (graph_.node(node).op != Op::kOutput)
        AppendNode(graph_.node(node), out);
    }
    const auto declare_input = [&](ValueId input,
                                   const OpaqueProto& declaration) {
      out.AppendField(GraphProto::kInputFieldNumber,
                      EncodeDeclaration(declaration, names_.GetName(input),
                                        graph_.type(input), update_sizes));
    };
    for (const ValueId input : block.inputs) {
      declare_input(input, graph_.value(input).annotation);
    }
    for (const ValueId weight : weights_[id.index()]) {
      AppendWeight(weight, out);
      if (ListsWeightsAsInputs() && graph_.constant(weight))
        declare_input(weight, nullptr);
    }
    absl::flat_hash_set<ValueId> returned;
    for (const NodeId node : block.outputs) {
      const Node& output = graph_.node(node);
      const bool repeated = !returned.insert(output.input(0)).second;
      const std::string name = BindOutput(output, repeated, out);
      out.AppendField(
          GraphProto::kOutputFieldNumber,
          EncodeDeclaration(output.opaque_proto, name,
                            graph_.type(output.input(0)), update_sizes));
    }
    for (const NodeId node : nodes) {
      for (const ValueId result : graph_.node(node).outputs) {
        if (result && !returned.contains(result)) AppendValueInfo(result, out);
      }
    }
    // ONNX's checker requires a name, also for a graph that was built in
    // memory.
    if (!block.opaque_proto)
      out.AppendField(GraphProto::kNameFieldNumber, "graph");
    return std::move(out).Encode(
        ParseOpaqueProto<GraphProto>(block.opaque_proto));
  }

  const Graph& graph_;
  std::string external_data_file_name_;
  ValueNames names_;
  DimLabels labels_;
  NameUniquer node_name_uniquer_;
  absl::flat_hash_set<std::string> bound_outputs_;
  std::vector<std::vector<ValueId>> weights_;  // By block.
  Rope external_data_file_;
  bool uses_microsoft_domain_ = false;
};

}  // namespace

ExportedModel ExportModel(const Graph& graph,
                          const std::string& external_data_file_name) {
  return Exporter(graph, external_data_file_name).EncodeModel();
}

}  // namespace lathe
