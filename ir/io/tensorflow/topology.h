#ifndef IR_IO_TENSORFLOW_TOPOLOGY_H_
#define IR_IO_TENSORFLOW_TOPOLOGY_H_

#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/io/tensorflow/graph_def.h"

namespace lathe::tf {

// The nodes of a GraphDef to import, their order, and which pass through.
struct Topology {
  // One node, or all nodes of a while loop.
  struct NodeGroup {
    std::vector<int> nodes;
    bool passthrough = false;
  };

  // Keeps the nodes that `outputs` depend on. The producers of `inputs` never
  // run, but are kept to infer their types. Removes redundant control edges
  // from `graph`.
  static absl::StatusOr<Topology> FromGraphDef(
      GraphDef& graph, const std::vector<std::string>& inputs,
      const std::vector<std::string>& outputs);

  // As given, or else the sinks outside loops.
  std::vector<std::string> outputs;
  std::vector<NodeGroup> groups;  // In order of execution.
  // By node index: one output port for each use by another group, by `inputs`
  // or by `outputs`.
  std::vector<std::multiset<int>> ports;
};

// The nodes without users, except Placeholders: the default outputs.
std::vector<std::string> FindSinkNodes(const GraphDef& graph);

}  // namespace lathe::tf

#endif  // IR_IO_TENSORFLOW_TOPOLOGY_H_
