#ifndef IR_EDIT_VERIFIER_H_
#define IR_EDIT_VERIFIER_H_

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "ir/graph.h"

namespace lathe {

// Checks that each operand of these nodes exists, is in scope and is computed
// first, and that their results and subgraphs point back at them.
absl::Status VerifyNodes(const Graph& graph, absl::Span<const NodeId> nodes);

// Checks every node, and recounts every use from scratch.
absl::Status VerifyGraph(const Graph& graph);

}  // namespace lathe

#endif  // IR_EDIT_VERIFIER_H_
