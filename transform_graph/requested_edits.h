#ifndef TRANSFORM_GRAPH_REQUESTED_EDITS_H_
#define TRANSFORM_GRAPH_REQUESTED_EDITS_H_

#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "ir/graph.h"
#include "ir/io/tensorflow/graph_def.h"

// The transforms that edit a graph unconditionally, even if that changes its
// outputs or slows it. Each returns the number of changed nodes.

namespace lathe {

// remove_nodes: the users of a node get its first operand. A control edge from
// it moves to the producer of that operand, and one into it is dropped.
struct NodeRemoval {
  int ApplyToGraph(tf::GraphDef& graph) const;
  absl::StatusOr<int> ApplyToGraph(Graph& graph) const;

  std::set<std::string> ops;
  int max_inputs = 1;
  std::set<std::string> protected_nodes;  // The nodes of inputs and outputs.
};

int RemoveDevices(tf::GraphDef& graph);
int RemoveControlEdges(tf::GraphDef& graph);
int RemoveOutputShapes(tf::GraphDef& graph);

}  // namespace lathe

#endif  // TRANSFORM_GRAPH_REQUESTED_EDITS_H_
