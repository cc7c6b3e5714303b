#ifndef IR_EDIT_PATCH_H_
#define IR_EDIT_PATCH_H_

#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ir/graph.h"
#include "ir/ops/params.h"

namespace lathe {

// A proposed edit: new nodes, and values that they replace. It is built on a
// fork of the graph, so dropping it leaves nothing behind. ApplyReplacements()
// finds and removes the code that the patch makes dead.
class Patch {
 public:
  // New nodes go beside `anchor`, in its block. Without one they go at the
  // start of the main block. `graph` must outlive the patch, unchanged.
  explicit Patch(const Graph& graph, NodeId anchor = NodeId());

  // The graph with the new nodes, typed, but without the replacements.
  const Graph& graph() const { return fork_; }
  void SetInsertionPoint(NodeId anchor);
  void SetInsertionBlock(BlockId block) { block_ = block; }

  ValueId AddConstant(Tensor tensor);
  // A constant that is made from another, and named after it.
  ValueId AddConstant(Tensor tensor, ValueId source);
  ValueId AddIntList(absl::Span<const int64_t> values);

  // Adds a node and returns its first result. It gets the same number of
  // results as `node` has, so a changed copy of an old node works, or else one.
  // A node of com.microsoft makes the model import that domain.
  ValueId Add(Node node);
  ValueId Add(Op op, std::vector<ValueId> inputs, Attributes attributes = {});
  NodeId AddNode(Node node);
  // Adds a copy of a node with other operands.
  ValueId CloneNode(const Node& node, std::vector<ValueId> inputs);

  // Gives a node that is yet to be added a parameter, as an attribute or as an
  // operand, as the opset requires.
  void SetParam(Node& node, Param param, const Tensor& value);
  void SetParam(Node& node, Param param, absl::Span<const int64_t> values);

  // The users of `old` will use `replacement`, which must be equal to it.
  void Replace(ValueId old, ValueId replacement);
  // The same for all results of a node.
  void ReplaceNode(const Node& old, NodeId replacement);
  // Removes a node or a weight, if nothing uses it.
  void RemoveIfUnused(NodeId node);
  void RemoveIfUnused(ValueId weight);

  // For edits that the methods above cannot express, such as building
  // subgraphs.
  Graph& mutable_graph() { return fork_; }

  struct Result {
    Graph fork;
    // Nodes that have an operand with a refined type or a constant value.
    std::vector<NodeId> stale_nodes;
  };
  // Applies the replacements and removes what has become unused. Fails if a new
  // node is malformed, if types conflict or if the result is not a valid graph.
  absl::StatusOr<Result> ApplyReplacements() &&;

 private:
  void ReplaceAllUses(ValueId old, ValueId replacement,
                      std::vector<NodeId>& stale);
  void RemoveDeadCode();

  Graph fork_;
  BlockId block_ = Graph::kMain;
  int64_t position_ = 0;
  NodeId first_new_node_;
  ValueId first_new_value_;
  absl::Status status_;
  std::vector<std::pair<ValueId, ValueId>> replacements_;
  std::vector<NodeId> dead_node_candidates_;
  std::vector<ValueId> dead_value_candidates_;
};

// Whether no result of the node is used. Outputs and nodes without results,
// which can only exist for a side effect, are never dead.
bool IsDead(const Graph& graph, const Node& node);
// Whether this is a constant or sparse initializer that nothing needs.
bool IsUnusedWeight(const Graph& graph, ValueId value);

}  // namespace lathe

#endif  // IR_EDIT_PATCH_H_
