#ifndef PASSES_DRIVER_MEASURING_MEASURE_H_
#define PASSES_DRIVER_MEASURING_MEASURE_H_

#include "absl/status/statusor.h"
#include "ir/graph.h"
#include "passes/driver/optimize.h"
#include "passes/driver/report.h"
#include "passes/driver/typical_runs.h"
#include "passes/manager/pass_manager.h"

namespace lathe {

// Whether the result is to be timed: on request, and by default for `host`.
inline bool IsMeasuring(const OptimizeOptions& options) {
  return options.measure || (options.target.is_host && options.measure_host);
}

// Times two graphs on `options.verification_inputs`, which must be complete.
absl::StatusOr<Measurement> MeasureGraphs(const Graph& before,
                                          const Graph& after,
                                          const OptimizeOptions& options);

// Returns `pass_options` with the decisions of TuneByMeasurement(), from the
// cache or from timing, and describes them in `report`. `runs` are those of
// `start`, and are recorded only if the cache has no entry. If `start`
// cannot be run, a note says so and nothing is decided.
absl::StatusOr<PassOptions> ApplyMeasuredDecisions(
    const Graph& original, const Graph& start, const OptimizeOptions& options,
    const PassOptions& pass_options, TypicalRuns& runs, Report& report);

}  // namespace lathe

#endif  // PASSES_DRIVER_MEASURING_MEASURE_H_
