#ifndef IR_OPS_CONTROL_FLOW_H_
#define IR_OPS_CONTROL_FLOW_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/graph.h"

// Views of the operators with subgraphs.

namespace lathe {

struct IfView {
  static std::optional<IfView> FromNode(const Graph& graph, const Node& node);

  BlockId then_branch, else_branch;
  BlockId taken;  // Absent unless the condition is known.
};

// Loop, and Scan from opset 9. Both carry values from one iteration to the
// next, and stack the body's remaining outputs.
struct LoopView {
  static std::optional<LoopView> FromNode(const Graph& graph, const Node& node);

  bool RunsAtLeastOnce(const Graph& graph, const Node& node) const;

  // Carried value i is the node's operand first_carried + i, the body's input
  // of the same index, the body's output first_carried_output + i, and the
  // node's result i.
  BlockId body;
  int carried;
  int first_carried;
  int first_carried_output;
  // The number of iterations, where nothing can end the loop earlier.
  std::optional<Dim> trip_count;
};

// Whether a subgraph can return this value by a Constant node of its own.
// Otherwise it takes an Identity.
bool IsReturnableConstant(const Graph& graph, ValueId value);

ValueId SkipIdentities(const Graph& graph, ValueId value);

// The values of enclosing blocks, constants included, that a node's subgraphs
// use. Each is listed once.
std::vector<ValueId> GetCaptures(const Graph& graph, const Node& node);
// The operands that are present, then the captures.
std::vector<ValueId> GetDependencies(const Graph& graph, const Node& node);

}  // namespace lathe

#endif  // IR_OPS_CONTROL_FLOW_H_
