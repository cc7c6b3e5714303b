#include "passes/manager/wide_nodes.h"

#include <memory>
#include <string>
#include <tuple>
#include <vector>

namespace lathe {
namespace {

// The address identifies a barrier and its copies. The proto is empty, so it
// adds nothing to a file.
const OpaqueProto& GetBarrierMarker() {
  static const auto* const kMarker =
      new OpaqueProto(std::make_shared<std::string>());
  return *kMarker;
}

std::vector<Use> CollectUses(const Graph& graph, ValueId value) {
  std::vector<Use> uses;
  for (const Use use : graph.uses(value)) uses.push_back(use);
  return uses;
}

// Cannot create a cycle, since `replacement` equals the old operand.
void RedirectUses(Graph& graph, const std::vector<Use>& uses,
                  ValueId replacement) {
  for (const Use use : uses) std::ignore = graph.SetOperand(use, replacement);
}

void AddBarrier(Graph& graph, ValueId value, BlockId block,
                const std::vector<Use>& uses) {
  if (uses.empty() || graph.constant(value) || graph.type(value).container)
    return;
  const NodeId barrier = graph.AddNode({.op = Op::kIdentity,
                                        .inputs = {value},
                                        .opaque_proto = GetBarrierMarker(),
                                        .block = block},
                                       /*result_count=*/1);
  const ValueId result = graph.node(barrier).output();
  graph.GetMutableValue(result).type = graph.type(value);
  RedirectUses(graph, uses, result);
}

}  // namespace

std::vector<NodeId> FindWideNodes(const Graph& graph) {
  std::vector<NodeId> nodes;
  for (size_t i = 0; i < graph.node_capacity(); ++i) {
    if (IsWide(graph.node(NodeId(i)))) nodes.emplace_back(i);
  }
  graph.SortByPosition(nodes);
  return nodes;
}

void InsertBarriers(Graph& graph, NodeId wide) {
  const Node& node = graph.node(wide);
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    if (node.inputs[i])
      AddBarrier(graph, node.inputs[i], node.block, {{wide, i}});
  }
  for (const ValueId result : node.outputs) {
    std::vector<Use> uses = CollectUses(graph, result);
    std::erase_if(
        uses, [&](Use use) { return graph.node(use.node).op == Op::kOutput; });
    AddBarrier(graph, result, node.block, uses);
  }
}

bool IsBarrier(const Node& node) {
  return node.op == Op::kIdentity && node.opaque_proto == GetBarrierMarker();
}

void RemoveBarriers(Graph& graph) {
  for (const NodeId id : graph.GetAllNodes()) {
    const Node& node = graph.node(id);
    if (!IsBarrier(node)) continue;
    RedirectUses(graph, CollectUses(graph, node.output()), node.input(0));
    graph.RemoveNode(id);
  }
}

}  // namespace lathe
