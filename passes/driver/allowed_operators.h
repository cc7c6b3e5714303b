#ifndef PASSES_DRIVER_ALLOWED_OPERATORS_H_
#define PASSES_DRIVER_ALLOWED_OPERATORS_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "ir/graph.h"
#include "passes/driver/optimize.h"
#include "passes/manager/remark.h"
#include "target/target.h"

// The driver's part of --allowed-operators. Types are TensorFlow's if `target`
// runs GraphDefs, and otherwise ONNX's.

namespace lathe {

struct OperatorUse {
  std::string type, node;
};

// Sets ModelInfo::allowed_operators from the values of --allowed-operators, or
// clears it if there are none. `graph` must be as it was read.
absl::Status ResolveAllowedOperators(Graph& graph, const Target& target,
                                     absl::Span<const std::string> lists);

// The operators outside the allowed set: in the file that `graph` was read
// from, and in the file that it would be written to.
std::vector<OperatorUse> FindInputViolations(const Graph& graph,
                                             const Target& target);
std::vector<OperatorUse> FindOutputViolations(const Graph& graph,
                                              const Target& target);

// Fails with kFailedPrecondition if `result` has operators outside the allowed
// set. The error names their nodes, and where to cut `source`.
absl::Status CheckAllowedOperators(const Graph& source, const Graph& result,
                                   const OptimizeOptions& options,
                                   absl::Span<const Remark> remarks);

// The NodeDefs of a source GraphDef that are in the allowed set, but whose
// imported form would be written with operators outside it.
std::vector<std::string> FindNodeDefsToPassThrough(const Graph& graph,
                                                   const Target& target);

}  // namespace lathe

#endif  // PASSES_DRIVER_ALLOWED_OPERATORS_H_
