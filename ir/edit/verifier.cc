#include "ir/edit/verifier.h"

#include <string_view>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"

namespace lathe {
namespace {

// The invariant that node `id` violates, or "".
std::string_view FindViolation(const Graph& graph, NodeId id) {
  const Node& node = graph.node(id);
  for (const ValueId input : node.inputs) {
    if (!input) continue;
    const Value& value = graph.value(input);
    if (value.kind == Value::Kind::kRemoved) return "uses a removed value";
    if (value.block && !graph.EnclosesBlock(value.block, node.block)) {
      return "uses a value that is out of its scope";
    }
    if (value.producer &&
        graph.node(value.producer).position >= node.position) {
      return "comes before one of its operands";
    }
  }
  for (const ValueId output : node.outputs) {
    if (output && (graph.producer(output) != id ||
                   graph.value(output).block != node.block)) {
      return "has a result that belongs elsewhere";
    }
  }
  for (const BlockId body : node.attributes.GetBlocks()) {
    if (graph.block(body).owner != id) return "shares a subgraph";
  }
  if (node.op == Op::kOutput && !node.input(0)) return "has no value";
  if (node.block == Graph::kMain) return "";
  const NodeId owner = graph.block(node.block).owner;
  if (!owner || graph.node(owner).removed) return "is in an orphaned subgraph";
  if (graph.node(owner).position <= node.position)
    return "comes after its owner";
  return "";
}

}  // namespace

absl::Status VerifyNodes(const Graph& graph, absl::Span<const NodeId> nodes) {
  for (const NodeId id : nodes) {
    if (graph.node(id).removed) continue;
    const std::string_view violation = FindViolation(graph, id);
    if (violation.empty()) continue;
    return absl::InternalError(absl::StrCat(graph.node(id).op_type(), " '",
                                            GetNodeLabel(graph, id), "' ",
                                            violation));
  }
  return absl::OkStatus();
}

absl::Status VerifyGraph(const Graph& graph) {
  const std::vector<NodeId> nodes = graph.GetAllNodes();
  ABSL_RETURN_IF_ERROR(VerifyNodes(graph, nodes));
  std::vector<int> counts(graph.value_capacity());
  for (const NodeId id : nodes) {
    for (const ValueId input : graph.node(id).inputs) {
      if (input) ++counts[input.index()];
    }
  }
  for (size_t i = 0; i < counts.size(); ++i) {
    const ValueId id(i);
    int listed_count = 0;
    bool has_stale_use = false;
    for (const Use use : graph.uses(id)) {
      ++listed_count;
      has_stale_use |= graph.node(use.node).input(use.index) != id;
    }
    if (has_stale_use || listed_count != counts[i] ||
        listed_count != graph.use_count(id)) {
      return absl::InternalError(absl::StrCat(
          "the uses of '", graph.value(id).name, "' are miscounted"));
    }
  }
  return absl::OkStatus();
}

}  // namespace lathe
