#ifndef PASSES_DRIVER_STAGES_H_
#define PASSES_DRIVER_STAGES_H_

#include "absl/status/statusor.h"
#include "ir/graph.h"
#include "passes/driver/optimize.h"
#include "passes/driver/report.h"
#include "passes/driver/verification_runner.h"

namespace lathe {

inline bool HasLayoutChanges(const OptimizeOptions& options) {
  return !options.input_layouts.empty() || !options.output_layouts.empty();
}

// The stages that all pipelines share: cuts the graph, sets shapes, freezes
// weights, converts the opset, changes layouts, then runs and verifies the
// passes. The shapes and inputs in `options` follow the change of layout.
absl::StatusOr<Report> RunOptimizationStages(Graph& graph,
                                             OptimizeOptions& options,
                                             VerificationRunner& runner);

}  // namespace lathe

#endif  // PASSES_DRIVER_STAGES_H_
