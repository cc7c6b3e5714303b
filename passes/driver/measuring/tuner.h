#ifndef PASSES_DRIVER_MEASURING_TUNER_H_
#define PASSES_DRIVER_MEASURING_TUNER_H_

#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "ir/graph.h"
#include "passes/driver/measuring/graph_timer.h"
#include "passes/driver/measuring/inverted_decisions.h"
#include "passes/driver/report.h"
#include "passes/manager/pass_manager.h"

namespace lathe {

// What measuring decided. With the same graph and passes, it reproduces the
// result.
struct TuningResult {
  PassOptions ApplyToOptions(PassOptions options) const;

  std::vector<InvertedDecision> adopted_decisions;
  Measurement measurement;
};

struct TuningOptions {
  absl::Span<const Pass> passes;
  PassOptions pass_options;
  // Besides the machine-dependent rewrites, inverts the decisions of other
  // passes that were within the cost model's error.
  bool invert_uncertain_decisions = false;
  absl::Time deadline;
};

// Runs the passes on `start`, times the result against `original` and without
// each family of machine-dependent rewrites, and keeps the fastest variant.
// Unless that is shown to be no slower on every thread count, falls back to the
// portable result, or to no rewrite at all.
absl::StatusOr<TuningResult> TuneByMeasurement(const Graph& original,
                                               const Graph& start,
                                               const TuningOptions& options,
                                               GraphTimer& timer);

}  // namespace lathe

#endif  // PASSES_DRIVER_MEASURING_TUNER_H_
