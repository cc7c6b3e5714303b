#ifndef IR_IO_TENSORFLOW_CHANNELS_LAST_H_
#define IR_IO_TENSORFLOW_CHANNELS_LAST_H_

#include <optional>

#include "absl/status/status.h"
#include "ir/graph.h"
#include "ir/permutation.h"

// TensorFlow runs a Conv, a pool and the like only with their channels last. A
// *pinned* node is such an operator on an operand, and with a result, in that
// order. It is an Op::kOther, so no view accepts it and no rewrite matches it.
// Graphs hold pinned nodes only while they are assigned a layout, costed or
// exported.

namespace lathe::tf {

// The axis order that TensorFlow requires of `node`'s first operand, if any.
std::optional<Permutation> GetRequiredPermutation(const Graph& graph,
                                                  const Node& node);

bool IsPinned(const Node& node);

// These convert between the two forms throughout the main block, and insert
// Transposes to preserve semantics. Pinning cancels adjacent inverse
// Transposes, so it undoes unpinning.
absl::Status PinChannelsLast(Graph& graph);
absl::Status UnpinChannelsLast(Graph& graph);

// A pinned node as views need it: with its operator, and its types in ONNX's
// order. The first operand and the result are placeholder values.
struct UnpinnedNode {
  UnpinnedNode(const Graph& pinned_graph, const Node& pinned);

  Graph graph;  // A fork.
  Node node;
};

}  // namespace lathe::tf

#endif  // IR_IO_TENSORFLOW_CHANNELS_LAST_H_
