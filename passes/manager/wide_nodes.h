#ifndef PASSES_MANAGER_WIDE_NODES_H_
#define PASSES_MANAGER_WIDE_NODES_H_

#include <vector>

#include "ir/graph.h"

// An edit of a node's operand copies, verifies and costs that node, which takes
// quadratic time for a Concat of 100,000 branches. So while passes run, each
// operand and result of a wide node goes through a barrier: an Identity at
// which no rewrite is invoked, and which is edited instead of the wide node.

namespace lathe {

inline bool IsWide(const Node& node) {
  constexpr size_t kMaxNodeWidth = 256;
  return node.inputs.size() + node.outputs.size() > kMaxNodeWidth;
}
// In order of execution.
std::vector<NodeId> FindWideNodes(const Graph& graph);

void InsertBarriers(Graph& graph, NodeId wide);
bool IsBarrier(const Node& node);
void RemoveBarriers(Graph& graph);

}  // namespace lathe

#endif  // PASSES_MANAGER_WIDE_NODES_H_
