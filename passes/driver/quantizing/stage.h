#ifndef PASSES_DRIVER_QUANTIZING_STAGE_H_
#define PASSES_DRIVER_QUANTIZING_STAGE_H_

#include "absl/status/status.h"
#include "ir/graph.h"
#include "passes/driver/optimize.h"
#include "passes/driver/report.h"
#include "passes/manager/pass_manager.h"
#include "passes/quantize/sample_set.h"

namespace lathe {

// Fails if `options.max_error` is set, but the other options do not allow it.
absl::Status CheckQuantizationOptions(const OptimizeOptions& options);

// `graph` is the exact result for `start`, and `report` describes it. Replaces
// both if a quantized model is faster within `options.max_error`. `samples` are
// in the layouts that the model had.
absl::Status RunQuantizationStage(const Graph& start, SampleSet samples,
                                  const OptimizeOptions& options,
                                  const PassOptions& pass_options, Graph& graph,
                                  Report& report);

}  // namespace lathe

#endif  // PASSES_DRIVER_QUANTIZING_STAGE_H_
