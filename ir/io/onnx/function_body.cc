#include "ir/io/onnx/function_body.h"

#include <exception>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "ir/io/onnx/import.h"
#include "ir/limits.h"
#include "ir/ops/schema.h"
#include "ir/ops/schema_attributes.h"
#include "ir/proto/convert.h"
#include "onnx/defs/schema.h"
#include "onnx/inliner/inliner.h"

namespace lathe {
namespace {

constexpr int kMaxExpandedNodes = 20000;

// Whether a function's operators of one domain are the same in the model's
// version of it.
bool HasCompatibleOpset(const Graph& graph, const Function& function,
                        const std::string& domain, int version) {
  const Graph function_graph(ModelInfo{.opsets = {{domain, version}}});
  return graph.info().GetOpsetVersion(domain) == version ||
         absl::c_all_of(function.callees, [&](const OpId& id) {
           const Node node{.other = std::make_shared<OpId>(id)};
           const int since = GetSinceVersion(function_graph, node);
           return id.domain != domain ||
                  (since > 0 && since == GetSinceVersion(graph, node));
         });
}

// Adds the functions that a call needs to `model`, and counts the nodes that it
// expands to. The limits also stop a function that calls itself.
absl::Status AddFunctions(const Graph& graph, const OpId& id, int depth,
                          int& node_count, std::set<OpId>& added,
                          onnx::ModelProto& model) {
  if (++node_count > kMaxExpandedNodes || depth > kMaxNesting) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the call expands to too many nodes at '", id.type,
                     "'; the limits are ", kMaxExpandedNodes, " nodes and ",
                     kMaxNesting, " levels"));
  }
  const Function* function = graph.info().FindFunction(id);
  if (function == nullptr) return absl::OkStatus();
  if (added.insert(id).second) {
    auto& proto = *model.add_functions() =
        ParseOpaqueProto<onnx::FunctionProto>(function->definition);
    if (depth > 0 && proto.attribute_proto_size() > 0) {
      return absl::FailedPreconditionError(absl::StrCat(
          "nested function '", id.type, "' has attributes with defaults"));
    }
    for (onnx::OperatorSetIdProto& opset : *proto.mutable_opset_import()) {
      const std::string domain = CanonicalizeDomain(opset.domain());
      if (!HasCompatibleOpset(graph, *function, domain,
                              static_cast<int>(opset.version()))) {
        return absl::FailedPreconditionError(absl::StrCat(
            "function '", id.type, "' imports opset ", opset.version(),
            " of domain '", domain,
            "', whose operators differ from those in the model's opset"));
      }
      opset.set_version(graph.info().GetOpsetVersion(domain));
    }
  }
  for (const OpId& callee : function->callees) {
    ABSL_RETURN_IF_ERROR(
        AddFunctions(graph, callee, depth + 1, node_count, added, model));
  }
  return absl::OkStatus();
}

// The bodies of the first two overflow, those of the next two cancel, and that
// of Range accumulates rounding errors.
constexpr std::string_view kInexactBodies[] = {
    "ReduceLogSumExp", "Softplus", "LayerNormalization",
    "MeanVarianceNormalization", "Range"};

std::optional<onnx::FunctionProto> BuildStandardFunction(const Graph& graph,
                                                         const Node& node) {
  const onnx::OpSchema* schema = onnx::OpSchemaRegistry::Schema(
      std::string(node.op_type()), graph.opset());
  if (schema == nullptr) return std::nullopt;
  if (const onnx::FunctionProto* body = schema->GetFunction(graph.opset()))
    return *body;
  std::vector<int> opsets = schema->context_dependent_function_opset_versions();
  std::erase_if(opsets, [&](int opset) { return opset > graph.opset(); });
  if (opsets.empty()) return std::nullopt;
  onnx::NodeProto proto;
  std::vector<onnx::TypeProto> types;
  for (const ValueId input : node.inputs) {
    proto.add_input(input ? "x" : "");
    TypeToProto(
        graph.type(input), [](const Dim&, auto&) {}, types.emplace_back());
  }
  for (const ValueId output : node.outputs) proto.add_output(output ? "y" : "");
  for (const Attribute& attribute : node.attributes.AsSpan())
    AttributeToProto(attribute, *proto.add_attribute());
  onnx::FunctionProto body;
  if (!schema->BuildContextDependentFunction(
          onnx::FunctionBodyBuildContextImpl(proto, types), body,
          opsets.back()))
    return std::nullopt;
  return body;
}

}  // namespace

absl::StatusOr<Graph> ExpandStandardOperator(const Graph& graph,
                                             const Node& node) try {
  std::optional<onnx::FunctionProto> body;
  if (node.domain().empty() && CheckSignature(graph, node).ok() &&
      !absl::c_linear_search(kInexactBodies, node.op_type()))
    body = BuildStandardFunction(graph, node);
  if (!body) {
    return absl::NotFoundError(
        absl::StrCat(node.op_type(), " has no exact function body"));
  }
  // Expands a call of the body, in a model that has it as its only function.
  Node call = node;
  call.other = std::make_shared<OpId>(OpId{"graphlathe.body", body->name()});
  body->set_domain(call.other->domain);
  body->clear_opset_import();
  body->add_opset_import()->set_version(graph.opset());
  const Attributes defaults = GetSchemaAttributes(graph, node);
  for (const Attribute& attribute : defaults.AsSpan()) {
    if (!node.attributes.Find(attribute.name) &&
        !std::holds_alternative<std::monostate>(attribute.value))
      call.attributes =
          call.attributes.CopyWith(attribute.name, attribute.value);
  }
  return ExpandCall(
      Graph({.ir_version = graph.info().ir_version,
             .opsets = {{"", graph.opset()}, {call.other->domain, 1}},
             .functions = {{.id = *call.other,
                            .definition = SerializeOpaqueProto(*body)}}}),
      call);
} catch (const std::exception& error) {
  return absl::InvalidArgumentError(error.what());
}

absl::StatusOr<Graph> ExpandCall(const Graph& graph, const Node& call) {
  if (!call.other || !graph.info().FindFunction(*call.other) ||
      !call.attributes.GetBlocks().empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat("node '", call.name, "' (", call.op_type(),
                     ") is not a function call, or has subgraph attributes"));
  }
  auto model = CreateModelHeader(graph.info());
  int node_count = 0;
  std::set<OpId> added;
  ABSL_RETURN_IF_ERROR(
      AddFunctions(graph, *call.other, 0, node_count, added, model));
  onnx::GraphProto& body = *model.mutable_graph();
  onnx::NodeProto& node = *body.add_node();
  node.set_domain(call.other->domain);
  node.set_op_type(call.other->type);
  node.set_overload(call.other->overload);
  for (const Attribute& attribute : call.attributes.AsSpan())
    AttributeToProto(attribute, *node.add_attribute());
  // ONNX's inliner does not apply defaults.
  for (const onnx::AttributeProto& fallback :
       model.functions(0).attribute_proto()) {
    if (!call.attributes.Find(fallback.name()))
      *node.add_attribute() = fallback;
  }
  for (const ValueId input : call.inputs) {
    node.add_input(input ? absl::StrCat("operand", node.input_size()) : "");
    if (input) body.add_input()->set_name(*node.input().rbegin());
  }
  for (const ValueId output : call.outputs) {
    node.add_output(output ? absl::StrCat("result", node.output_size()) : "");
    if (output) body.add_output()->set_name(*node.output().rbegin());
  }
  try {
    onnx::inliner::InlineLocalFunctions(model);
  } catch (const std::exception& error) {
    return absl::InvalidArgumentError(error.what());
  }
  TensorLoader loader;
  return ImportModel(model, loader);
}

}  // namespace lathe
