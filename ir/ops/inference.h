#ifndef IR_OPS_INFERENCE_H_
#define IR_OPS_INFERENCE_H_

#include "absl/status/status.h"
#include "ir/graph.h"

// Types are inferred from the main graph's inputs and the constants alone.
// Annotations give only the element type of what no rule covers.

namespace lathe {

// Sets the types of a node's results from those of its operands, keeping what
// was known of them. Loop bodies are inferred too. A node that its operator
// cannot accept becomes opaque, and the reason is returned.
absl::Status InferTypes(Graph& graph, NodeId id);

// The same, but forgets what was known of the results and within all subgraphs.
absl::Status ResetAndInferTypes(Graph& graph, NodeId id);

// Infers all types from scratch. Returns the reason for the first node of the
// main block that became opaque; the others may sit in a branch that never
// runs.
absl::Status InferAllTypes(Graph& graph);

// Adds to `type` what `known` says of the same value.
void RefineType(Type& type, const Type& known);

}  // namespace lathe

#endif  // IR_OPS_INFERENCE_H_
