#include "ir/ops/schema.h"

#include <exception>
#include <memory>
#include <optional>
#include <ranges>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "ir/limits.h"
#include "ir/ops/schema_attributes.h"
#include "ir/ops/schema_changes.h"
#include "ir/ops/schema_table.h"
#include "ir/proto/convert.h"
#include "onnx/defs/schema.h"
#include "onnx/shape_inference/implementation.h"

namespace lathe {
namespace {

// Larger constants are weights, which no inference reads.
constexpr int64_t kMaxParameterElements = 4096;

std::unique_ptr<onnx::OpSchema> CreateSchema(std::string_view op, int opset) {
  for (const SchemaFactory& factory :
       std::views::reverse(GetSchemaFactories())) {
    if (factory.since_version > opset || factory.op != op) continue;
    auto schema = std::make_unique<onnx::OpSchema>(factory.make());
    schema->Finalize();
    return schema;
  }
  return nullptr;
}

const onnx::OpSchema* FindSchema(const Graph& graph, const Node& node) {
  if (IsContribOp(node.op) ||
      (node.other && graph.info().FindFunction(*node.other)))
    return nullptr;
  if (node.domain().empty()) {
    if (!IsLinkedSchemaApplicable(graph, node)) return nullptr;
    using ByName =
        absl::flat_hash_map<std::string, std::unique_ptr<onnx::OpSchema>>;
    thread_local absl::flat_hash_map<int, ByName> cache;
    const auto [it, added] = cache[graph.opset()].try_emplace(node.op_type());
    if (added) it->second = CreateSchema(node.op_type(), graph.opset());
    return it->second.get();
  }
  const int version = graph.info().GetOpsetVersion(node.domain());
  const auto& ranges =
      onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map();
  const auto range = ranges.find(std::string(node.domain()));
  if (range == ranges.end() || version > range->second.second) return nullptr;
  return onnx::OpSchemaRegistry::Schema(std::string(node.op_type()), version,
                                        range->first);
}

onnx::NodeProto ConvertToNodeProto(const Node& node) {
  onnx::NodeProto proto;
  proto.set_op_type(node.op_type());
  for (const ValueId input : node.inputs) proto.add_input(input ? "x" : "");
  for (const ValueId output : node.outputs) proto.add_output(output ? "y" : "");
  for (const Attribute& attribute : node.attributes.AsSpan()) {
    onnx::AttributeProto& added = *proto.add_attribute();
    AttributeToProto(attribute, added);
    if (added.type() == onnx::AttributeProto::GRAPH) added.mutable_g();
  }
  return proto;
}

// ONNX reports by exception.
template <typename Action>
absl::Status CatchExceptions(const Action& action) {
  try {
    action();
    return absl::OkStatus();
  } catch (const std::exception& error) {
    return absl::InvalidArgumentError(error.what());
  }
}

// Presents one node to ONNX's inference. Symbolic sizes travel as dim_params
// that index `symbols_`.
class NodeContext final : public onnx::InferenceContext {
 public:
  NodeContext(const Graph& graph, const Node& node, SizeMode sizes)
      : graph_(graph),
        node_(node),
        sizes_(sizes),
        signature_(ConvertToNodeProto(node)),
        inputs_(node.inputs.size()),
        outputs_(node.outputs.size()),
        data_(node.inputs.size()) {
    for (size_t i = 0; i < inputs_.size(); ++i) {
      TypeToProto(
          graph.type(node.inputs[i]),
          [&](const Dim& dim, auto& proto) { ExportDynamicDim(dim, proto); },
          inputs_[i]);
      if (IsListForScalar(graph, node, node.inputs[i])) {
        inputs_[i].mutable_tensor_type()->mutable_shape()->clear_dim();
      }
    }
  }

  const onnx::NodeProto& signature() const { return signature_; }

  void InferFunctionCall(const onnx::FunctionProto& function) {
    const size_t count = outputs_.size();
    outputs_ = onnx::shape_inference::InferFunctionOutputTypes(
        function, inputs_,
        {signature_.attribute().begin(), signature_.attribute().end()});
    outputs_.resize(count);
  }

  // The schema compares types as strings, slowly, so successes are cached.
  void CheckElementTypes(const onnx::OpSchema& schema) {
    thread_local absl::flat_hash_set<std::pair<const void*, Ints>>
        valid_signatures;
    constexpr size_t kMaxCachedValueCount = 16;
    std::pair<const void*, Ints> key = {&schema, {std::ssize(inputs_)}};
    bool cacheable = inputs_.size() + outputs_.size() <= kMaxCachedValueCount;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      key.second.push_back(inputs_[i].tensor_type().elem_type());
      cacheable &= !node_.inputs[i] || key.second.back() != 0;
    }
    // The check also fills in results that inference left without a type.
    for (const onnx::TypeProto& output : outputs_) {
      key.second.push_back(output.tensor_type().elem_type());
      cacheable &= key.second.back() != 0;
    }
    if (cacheable && valid_signatures.contains(key)) return;
    schema.CheckInputOutputType(*this);
    if (cacheable) valid_signatures.insert(std::move(key));
  }

  std::vector<Type> GetResultTypes() const {
    std::vector<Type> types;
    types.reserve(outputs_.size());
    for (const onnx::TypeProto& output : outputs_) {
      types.push_back(TypeFromProto(output, [&](int, const std::string& label) {
        size_t index = 0;
        return absl::SimpleAtoi(label, &index) && index < symbols_.size()
                   ? symbols_[index]
                   : GetUnresolvedDim();
      }));
    }
    return types;
  }

  const onnx::AttributeProto* getAttribute(
      const std::string& name) const override {
    for (const onnx::AttributeProto& attribute : signature_.attribute()) {
      if (attribute.name() == name) return &attribute;
    }
    return nullptr;
  }
  size_t getNumInputs() const override { return inputs_.size(); }
  size_t getNumOutputs() const override { return outputs_.size(); }
  const onnx::TypeProto* getInputType(size_t index) const override {
    const onnx::TypeProto& type = inputs_.at(index);
    return node_.inputs[index] ? &type : nullptr;
  }
  onnx::TypeProto* getOutputType(size_t index) override {
    return &outputs_.at(index);
  }
  const onnx::TensorProto* getInputData(size_t index) const override {
    if (!data_.at(index)) {
      std::optional<Tensor> tensor = GetConstantData(node_.inputs[index]);
      if (!tensor) return nullptr;
      if (IsListForScalar(graph_, node_, node_.inputs[index]))
        tensor = tensor->WithShape({});
      data_[index] = std::make_unique<onnx::TensorProto>();
      TensorToProto(*tensor, *data_[index]);
    }
    return data_[index].get();
  }
  onnx::GraphInferencer* getGraphAttributeInferencer(
      const std::string&) override {
    return nullptr;
  }
  const onnx::SparseTensorProto* getInputSparseData(size_t) const override {
    return nullptr;
  }
  const onnx::TensorShapeProto* getSymbolicInput(size_t) const override {
    return nullptr;
  }

 private:
  void ExportDynamicDim(const Dim& dim,
                        onnx::TensorShapeProto::Dimension& proto) {
    if (sizes_ == SizeMode::kSamples) {
      return proto.set_dim_value(std::max<int64_t>(dim.sample(), 0));
    }
    const auto [it, added] = symbol_indices_.try_emplace(dim, symbols_.size());
    if (added) symbols_.push_back(dim);
    proto.set_dim_param(absl::StrCat(it->second));
  }

  std::optional<Tensor> GetConstantData(ValueId value) const {
    const Tensor* tensor = graph_.constant(value);
    if (tensor && tensor->size() <= kMaxParameterElements) return *tensor;
    const Type& type = graph_.type(value);
    const std::optional<Ints> dims = type.GetStaticShape();
    if (!type.contents || !dims ||
        (sizes_ == SizeMode::kSymbolic && !type.GetStaticContents())) {
      return std::nullopt;
    }
    return Tensor::FromInts(type.dtype, *dims, GetSampleSizes(*type.contents));
  }

  const Graph& graph_;
  const Node& node_;
  SizeMode sizes_;
  onnx::NodeProto signature_;
  std::vector<onnx::TypeProto> inputs_, outputs_;
  mutable std::vector<std::unique_ptr<onnx::TensorProto>> data_;
  std::vector<Dim> symbols_;
  absl::flat_hash_map<Dim, size_t> symbol_indices_;
};

absl::Status MakeMissingSchemaError(const Node& node) {
  return absl::NotFoundError(
      absl::StrCat("the model's opset has no operator ", node.op_type()));
}

}  // namespace

const Dim& GetUnresolvedDim() {
  static const auto* const kUnresolved = new Dim(Dim::CreateSymbol());
  return *kUnresolved;
}

int GetNewestOpset() { return kMaxOpset; }

bool IsInOpset(const Graph& graph, Op op) {
  if (IsContribOp(op)) return true;
  const onnx::OpSchema* schema = FindSchema(graph, Node{.op = op});
  return schema != nullptr && !schema->Deprecated();
}

bool IsListForScalar(const Graph& graph, const Node& node, ValueId operand) {
  return node.op == Op::kRange && graph.type(operand).IsSingleElement() &&
         graph.type(operand).rank() > 0;
}

int GetSinceVersion(const Graph& graph, const Node& node) {
  const onnx::OpSchema* schema = FindSchema(graph, node);
  return schema ? schema->SinceVersion() : 0;
}

Attributes GetSchemaAttributes(const Graph& graph, const Node& node) {
  const onnx::OpSchema* schema = FindSchema(graph, node);
  if (schema == nullptr) return {};
  std::vector<Attribute> attributes;
  for (const auto& [name, declaration] : schema->attributes()) {
    const absl::StatusOr<Attribute> fallback =
        AttributeFromProto(declaration.default_value);
    attributes.push_back(
        {name, fallback.ok() ? fallback->value : Attribute::Value()});
  }
  return Attributes(std::move(attributes));
}

bool IsStandardOperator(const Graph& graph, const Node& node) {
  // The training domain is the only other one with schemas. An operator with
  // an enumerator is opaque only because it is malformed.
  const bool standard = node.domain() == "ai.onnx.ml" ||
                        (node.domain().empty() && graph.opset() >= kMinOpset &&
                         FindOpByName(node.op_type()) == Op::kOther);
  return standard && CheckSignature(graph, node).ok();
}

absl::Status CheckSignature(const Graph& graph, const Node& node) {
  const onnx::OpSchema* schema = FindSchema(graph, node);
  if (schema == nullptr) return MakeMissingSchemaError(node);
  return CatchExceptions([&] { schema->Verify(ConvertToNodeProto(node)); });
}

absl::StatusOr<std::vector<Type>> InferTypesFromSchema(const Graph& graph,
                                                       const Node& node,
                                                       SizeMode sizes) {
  const onnx::OpSchema* schema = FindSchema(graph, node);
  if (schema == nullptr) return MakeMissingSchemaError(node);
  NodeContext context(graph, node, sizes);
  ABSL_RETURN_IF_ERROR(
      CatchExceptions([&] { schema->Verify(context.signature()); }));
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const ValueId input = node.inputs[i];
    // The check above lets an absent operand in a variadic list pass, which
    // inference then reads.
    const auto& formal =
        schema->inputs()[std::min(i, schema->inputs().size() - 1)];
    if (!input && formal.GetOption() != onnx::OpSchema::Optional) {
      return absl::InvalidArgumentError(
          absl::StrCat("required operand ", i, " is left out"));
    }
    const Type& type = graph.type(input);
    if (input && type.dtype == DataType::kUndefined && !type.container) {
      return std::vector<Type>(node.outputs.size());
    }
  }
  ABSL_RETURN_IF_ERROR(CatchExceptions([&] {
    // ONNX's inference of Einsum crashes on a malformed equation, and we have
    // our own.
    if (node.op == Op::kEinsum) {
      onnx::propagateElemTypeFromInputToOutput(context, 0, 0);
    } else if (schema->has_type_and_shape_inference_function()) {
      schema->GetTypeAndShapeInferenceFunction()(context);
    }
    context.CheckElementTypes(*schema);
  }));
  return context.GetResultTypes();
}

std::vector<Type> InferCallTypes(const Graph& graph, const Node& node,
                                 const Function& function) {
  NodeContext context(graph, node, SizeMode::kSymbolic);
  CatchExceptions([&] {
    context.InferFunctionCall(
        ParseOpaqueProto<onnx::FunctionProto>(function.definition));
  }).IgnoreError();
  // Our rules do not check ONNX's inference inside a function, so its sizes are
  // only samples.
  std::vector<Type> types = context.GetResultTypes();
  for (Type& type : types) {
    for (int axis = 0; axis < type.rank().value_or(0); ++axis) {
      (*type.shape)[axis] = (*type.shape)[axis].CreateSymbolWithSameSamples();
    }
  }
  return types;
}

}  // namespace lathe
