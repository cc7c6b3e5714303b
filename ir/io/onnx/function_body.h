#ifndef IR_IO_ONNX_FUNCTION_BODY_H_
#define IR_IO_ONNX_FUNCTION_BODY_H_

#include "absl/status/statusor.h"
#include "ir/graph.h"

namespace lathe {

// The body of the function that `call` invokes, as a separate graph with the
// call's attributes bound and further calls expanded. It has an input for each
// operand that is present, and an output for each result that is.
absl::StatusOr<Graph> ExpandCall(const Graph& graph, const Node& call);

// The same for a standard operator that ONNX defines by a function. Fails if it
// has none, or if the body loses precision that runtimes' kernels keep.
absl::StatusOr<Graph> ExpandStandardOperator(const Graph& graph,
                                             const Node& node);

}  // namespace lathe

#endif  // IR_IO_ONNX_FUNCTION_BODY_H_
