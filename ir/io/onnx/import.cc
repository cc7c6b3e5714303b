#include "ir/io/onnx/import.h"

#include <limits>
#include <optional>
#include <ranges>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "ir/io/onnx/node_order.h"
#include "ir/limits.h"
#include "ir/ops/inference.h"
#include "ir/ops/sample_sizes.h"
#include "ir/proto/convert.h"

namespace lathe {
namespace {

using onnx::AttributeProto;

template <typename... Parts>
absl::Status MakeError(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// What a TensorProto holds besides its name, shape and data.
OpaqueProto ExtractTensorMetadata(onnx::TensorProto& proto) {
  onnx::TensorProto rest;
  if (proto.has_doc_string()) rest.set_doc_string(proto.doc_string());
  rest.mutable_metadata_props()->Swap(proto.mutable_metadata_props());
  rest.mutable_unknown_fields()->MergeFrom(proto.unknown_fields());
  return SerializeOpaqueProto(rest);
}

// The tensor that a Constant node's attribute holds, unless it is sparse.
std::optional<Tensor> GetConstantValue(const Attribute& attribute) {
  const Attributes one = {attribute};
  if (const auto* tensor = one.Get<Tensor>("value")) return *tensor;
  if (const auto* number = one.Get<int64_t>("value_int")) {
    return Tensor::FromIntList({*number}).WithShape({});
  }
  if (const auto* list = one.Get<Ints>("value_ints"))
    return Tensor::FromIntList(*list);
  if (const auto* number = one.Get<float>("value_float")) {
    return Tensor::FromScalar(DataType::kFloat32, *number);
  }
  if (const auto* list = one.Get<std::vector<float>>("value_floats")) {
    return Tensor::FromDoubles(DataType::kFloat32, {std::ssize(*list)},
                               std::vector<double>(list->begin(), list->end()));
  }
  if (const auto* text = one.Get<std::string>("value_string")) {
    return Tensor::FromStrings({}, {*text});
  }
  if (const auto* list = one.Get<std::vector<std::string>>("value_strings")) {
    return Tensor::FromStrings({std::ssize(*list)}, *list);
  }
  return std::nullopt;
}

// Each dynamic axis of an input gets a symbol of its own, whatever its label.
absl::StatusOr<Type> ImportInputType(const onnx::ValueInfoProto& input) {
  const auto& dims = input.type().tensor_type().shape().dim();
  if (dims.size() > kMaxRank) {
    return MakeError("input '", input.name(), "' has rank ", dims.size(),
                     "; the limit is ", kMaxRank);
  }
  return TypeFromProto(input.type(), [&](int axis, const std::string& label) {
    // One label on two axes of a tensor is a placeholder, such as "None".
    const auto count = absl::c_count_if(
        dims, [&](const auto& dim) { return dim.dim_param() == label; });
    return Dim::CreateSymbol(GetDefaultSampleSize(dims.size(), axis, label),
                             count == 1 ? label : "");
  });
}

// The contrib operator that `id` means in `graph`, or Op::kOther.
Op RecognizeContribOp(const Graph& graph, const OpId& id) {
  const bool has_known_version =
      graph.opset() >= kMinOpset &&
      (id.domain.empty() || graph.info().GetOpsetVersion(id.domain) == 1);
  return has_known_version && id.overload.empty() &&
                 !graph.info().FindFunction(id)
             ? FindContribOp(id.domain, id.type)
             : Op::kOther;
}

// Reads one graph into one block.
class BlockImporter {
 public:
  BlockImporter(Graph& graph, TensorLoader& loader, BlockId block,
                BlockImporter* outer)
      : graph_(graph),
        loader_(loader),
        block_(block),
        outer_(outer),
        depth_(outer ? outer->depth_ + 1 : 0) {}

  absl::Status ImportBlock(onnx::GraphProto& proto) {
    if (depth_ > kMaxNesting) {
      return MakeError("subgraphs are nested more than ", kMaxNesting, " deep");
    }
    ABSL_RETURN_IF_ERROR(ImportWeights(proto));
    for (const auto& input : proto.input()) {
      ABSL_RETURN_IF_ERROR(ImportInput(input));
    }
    ABSL_ASSIGN_OR_RETURN(const std::vector<int> order,
                          ComputeExecutionOrder(proto));
    for (const int index : order) {
      ABSL_RETURN_IF_ERROR(ImportNode(*proto.mutable_node(index)));
    }
    for (const auto& info : proto.value_info()) AnnotateValue(info);
    for (const auto& output : proto.output()) {
      const ValueId value = FindValue(output.name());
      if (!value)
        return MakeError("output '", output.name(), "' is never computed");
      AnnotateValue(output);
      graph_.AddOutput(block_, value, output.name(),
                       SerializeOpaqueProto(output));
    }
    MarkQuantizationParameters(proto);
    proto.clear_node();
    proto.clear_initializer();
    proto.clear_sparse_initializer();
    proto.clear_input();
    proto.clear_output();
    proto.clear_value_info();
    graph_.GetMutableBlock(block_).opaque_proto = SerializeOpaqueProto(proto);
    return absl::OkStatus();
  }

 private:
  ValueId FindValue(const std::string& name) const {
    const auto it = names_.find(name);
    if (it != names_.end()) return it->second;
    return outer_ ? outer_->FindValue(name) : ValueId();
  }

  absl::Status DefineValue(const std::string& name, ValueId value) {
    graph_.GetMutableValue(value).name = name;
    if (names_.emplace(name, value).second) return absl::OkStatus();
    return MakeError("value '", name, "' is defined twice");
  }

  absl::Status ImportWeights(onnx::GraphProto& proto) {
    for (onnx::TensorProto& initializer : *proto.mutable_initializer()) {
      ABSL_ASSIGN_OR_RETURN(Tensor tensor, loader_.LoadTensor(initializer));
      const ValueId id =
          graph_.AddConstant(std::move(tensor), initializer.name());
      graph_.GetMutableValue(id).opaque_proto =
          ExtractTensorMetadata(initializer);
      // Of two with one name, ONNX Runtime takes the last.
      const ValueId earlier = std::exchange(names_[initializer.name()], id);
      if (earlier) graph_.RemoveValue(earlier);
    }
    for (onnx::SparseTensorProto& sparse :
         *proto.mutable_sparse_initializer()) {
      ABSL_RETURN_IF_ERROR(loader_.EmbedTensorData(sparse));
      if (sparse.dims_size() > kMaxRank || !CountElements(sparse.dims())) {
        return MakeError("tensor '", sparse.values().name(),
                         "' has an impossible shape");
      }
      const Type type{static_cast<DataType>(sparse.values().data_type()),
                      ToShape(sparse.dims())};
      ABSL_RETURN_IF_ERROR(DefineValue(
          sparse.values().name(),
          graph_.AddValue({.kind = Value::Kind::kSparse,

                           .block = block_,
                           .type = type,
                           .opaque_proto = SerializeOpaqueProto(sparse)})));
    }
    return absl::OkStatus();
  }

  absl::Status ImportInput(const onnx::ValueInfoProto& input) {
    if (input.name().empty()) return MakeError("an input has no name");
    const auto it = names_.find(input.name());
    const bool has_default =
        it != names_.end() &&
        graph_.value(it->second).kind != Value::Kind::kInput;
    const ValueId id = has_default ? it->second : graph_.AddValue({});
    if (!has_default) ABSL_RETURN_IF_ERROR(DefineValue(input.name(), id));
    Value& value = graph_.GetMutableValue(id);
    value.annotation = SerializeOpaqueProto(input);
    // IR 3 lists every initializer as an input, and callers cannot override it.
    if (value.tensor && graph_.info().ir_version < 4) return absl::OkStatus();
    value.kind = Value::Kind::kInput;
    value.block = block_;
    if (outer_ != nullptr) {
      value.type = UnshapedTypeFromProto(input.type());
      value.declared_scalar = input.type().tensor_type().has_shape() &&
                              input.type().tensor_type().shape().dim().empty();
    } else {
      ABSL_ASSIGN_OR_RETURN(value.type, ImportInputType(input));
    }
    graph_.GetMutableBlock(block_).inputs.push_back(id);
    return absl::OkStatus();
  }

  absl::StatusOr<BlockId> ImportSubgraph(onnx::GraphProto& proto) {
    const BlockId block = graph_.AddBlock({});
    ABSL_RETURN_IF_ERROR(
        BlockImporter(graph_, loader_, block, this).ImportBlock(proto));
    return block;
  }

  absl::StatusOr<Attribute> ImportAttribute(AttributeProto& proto,
                                            bool constant) {
    if (constant && proto.type() == AttributeProto::TENSOR) {
      ABSL_ASSIGN_OR_RETURN(Tensor tensor, loader_.LoadTensor(proto.t()));
      return Attribute{proto.name(), std::move(tensor)};
    }
    if (proto.has_t() || proto.has_sparse_tensor() ||
        proto.tensors_size() > 0 || proto.sparse_tensors_size() > 0) {
      ABSL_RETURN_IF_ERROR(loader_.EmbedTensorData(proto));
    }
    ABSL_ASSIGN_OR_RETURN(Attribute attribute, AttributeFromProto(proto));
    if (auto* block = std::get_if<BlockId>(&attribute.value)) {
      ABSL_ASSIGN_OR_RETURN(*block, ImportSubgraph(*proto.mutable_g()));
    } else if (auto* list =
                   std::get_if<std::vector<BlockId>>(&attribute.value)) {
      for (onnx::GraphProto& graph : *proto.mutable_graphs()) {
        ABSL_ASSIGN_OR_RETURN(list->emplace_back(), ImportSubgraph(graph));
      }
    } else if (proto.has_g() || proto.graphs_size() > 0) {
      return MakeError("attribute '", proto.name(),
                       "' holds a graph but has another type");
    }
    return attribute;
  }

  absl::Status ImportNode(onnx::NodeProto& proto) {
    Node node{.name = proto.name(), .block = block_};
    OpId id = GetOpId(proto);
    if (id.type.empty())
      return MakeError("node '", proto.name(), "' has no operator");
    if (id.domain.empty() && graph_.opset() >= kMinOpset &&
        !graph_.info().FindFunction(id)) {
      node.op = FindOpByName(id.type);
    }
    if (node.op == Op::kOther) node.op = RecognizeContribOp(graph_, id);
    if (node.op == Op::kOther)
      node.other = std::make_shared<OpId>(std::move(id));
    for (const std::string& name : proto.input()) {
      node.inputs.push_back(name.empty() ? ValueId() : FindValue(name));
      if (!name.empty() && !node.inputs.back()) {
        return MakeError(proto.op_type(), " node '", proto.name(), "' uses '",
                         name, "', which is not defined");
      }
    }
    const bool constant =
        node.op == Op::kConstant && proto.output_size() == 1 &&
        proto.attribute_size() == 1 && !proto.output(0).empty();
    std::vector<Attribute> attributes;
    for (AttributeProto& attribute : *proto.mutable_attribute()) {
      ABSL_ASSIGN_OR_RETURN(attributes.emplace_back(),
                            ImportAttribute(attribute, constant));
    }
    if (auto tensor =
            constant ? GetConstantValue(attributes[0]) : std::nullopt) {
      return DefineValue(proto.output(0),
                         graph_.AddConstant(*std::move(tensor)));
    }
    node.attributes = Attributes(std::move(attributes));
    return AddNode(std::move(node), proto);
  }

  absl::Status AddNode(Node node, onnx::NodeProto& proto) {
    google::protobuf::RepeatedPtrField<std::string> results;
    results.Swap(proto.mutable_output());
    proto.clear_input();
    proto.clear_attribute();
    proto.clear_name();
    proto.clear_op_type();
    proto.clear_overload();
    // An alias of the default domain is written back unchanged.
    if (proto.domain() == node.domain()) proto.clear_domain();
    node.opaque_proto = SerializeOpaqueProto(proto);
    node.position =
        static_cast<int64_t>(graph_.node_capacity() + 1) * kPositionGap;
    const NodeId id = graph_.AddNode(std::move(node), results.size());
    for (int i = 0; i < results.size(); ++i) {
      if (results[i].empty()) {
        graph_.DropResult(id, i);
      } else {
        ABSL_RETURN_IF_ERROR(
            DefineValue(results[i], graph_.node(id).outputs[i]));
      }
    }
    return absl::OkStatus();
  }

  void AnnotateValue(const onnx::ValueInfoProto& info) {
    const auto it = names_.find(info.name());
    if (it == names_.end() || !graph_.producer(it->second)) return;
    Value& value = graph_.GetMutableValue(it->second);
    value.type = UnshapedTypeFromProto(info.type());
    value.annotation = SerializeOpaqueProto(info);
  }

  void MarkQuantizationParameters(const onnx::GraphProto& proto) {
    for (const auto& annotation : proto.quantization_annotation()) {
      for (const auto& parameter : annotation.quant_parameter_tensor_names()) {
        if (const ValueId id = FindValue(parameter.value())) {
          graph_.GetMutableValue(id).externally_referenced = true;
        }
      }
    }
  }

  Graph& graph_;
  TensorLoader& loader_;
  BlockId block_;
  BlockImporter* outer_;
  int depth_;
  absl::flat_hash_map<std::string, ValueId> names_;
};

void CollectCallees(
    const google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes,
    std::vector<OpId>& callees) {
  for (const onnx::NodeProto& node : nodes) {
    callees.push_back(GetOpId(node));
    ForEachSubgraph(node, [&](const onnx::GraphProto& graph) {
      CollectCallees(graph.node(), callees);
    });
  }
}

absl::StatusOr<ModelInfo> ImportInfo(onnx::ModelProto& model,
                                     TensorLoader& loader) {
  ModelInfo info{.ir_version = model.ir_version(),
                 .has_training_info = model.training_info_size() > 0};
  if (info.ir_version < kMinIrVersion) {
    return MakeError("the model's IR version is ", info.ir_version,
                     "; the oldest supported is ", kMinIrVersion);
  }
  if (model.opset_import().empty())
    return MakeError("the model imports no opset");
  // Of two imports of one domain, ONNX Runtime takes the last.
  for (const auto& opset : std::views::reverse(model.opset_import())) {
    const std::string domain = CanonicalizeDomain(opset.domain());
    const auto version = static_cast<int>(std::clamp<int64_t>(
        opset.version(), 0, std::numeric_limits<int>::max()));
    info.opsets.emplace_back(domain, version);
  }
  for (onnx::FunctionProto& proto : *model.mutable_functions()) {
    ABSL_RETURN_IF_ERROR(loader.EmbedTensorData(proto));
    Function& function = info.functions.emplace_back(
        Function{.id = {CanonicalizeDomain(proto.domain()), proto.name(),
                        proto.overload()},
                 .definition = SerializeOpaqueProto(proto)});
    CollectCallees(proto.node(), function.callees);
    for (const AttributeProto& fallback : proto.attribute_proto()) {
      CollectCallees(fallback.g().node(), function.callees);
    }
  }
  model.clear_functions();
  for (onnx::TrainingInfoProto& training : *model.mutable_training_info()) {
    ABSL_RETURN_IF_ERROR(loader.EmbedTensorData(training));
  }
  info.opaque_proto = SerializeOpaqueProto(model);
  return info;
}

}  // namespace

absl::StatusOr<Graph> ImportModel(onnx::ModelProto& model,
                                  TensorLoader& loader) {
  const std::unique_ptr<onnx::GraphProto> main(model.release_graph());
  if (!main) return MakeError("the model has no graph");
  ABSL_ASSIGN_OR_RETURN(ModelInfo info, ImportInfo(model, loader));
  absl::flat_hash_set<std::string_view> inputs;
  for (const auto& input : main->input()) inputs.insert(input.name());
  info.has_unlisted_initializers = absl::c_any_of(
      main->initializer(),
      [&](const auto& tensor) { return !inputs.contains(tensor.name()); });
  Graph graph(std::move(info));
  ABSL_RETURN_IF_ERROR(
      BlockImporter(graph, loader, Graph::kMain, nullptr).ImportBlock(*main));
  InferAllTypes(graph).IgnoreError();
  return graph;
}

}  // namespace lathe
