#ifndef PASSES_QUANTIZE_SENSITIVITY_H_
#define PASSES_QUANTIZE_SENSITIVITY_H_

#include <vector>

#include "absl/status/status.h"
#include "execution/evaluator.h"
#include "ir/graph.h"
#include "passes/quantize/layers.h"
#include "passes/quantize/sample_set.h"
#include "support/progress.h"

namespace lathe::quantize {

// Sets the error of each variant of `layers`, by running `graph` with only that
// variant quantized. It uses as many of `samples` as runs of `run_ns` allow.
absl::Status MeasureSensitivities(const Graph& graph, SampleSet samples,
                                  double run_ns, const ExecutionLimits& limits,
                                  const ProgressCallback& progress,
                                  std::vector<Layer>& layers);

}  // namespace lathe::quantize

#endif  // PASSES_QUANTIZE_SENSITIVITY_H_
