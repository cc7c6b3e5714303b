#ifndef CALIBRATION_FIT_H_
#define CALIBRATION_FIT_H_

#include <vector>

#include "absl/types/span.h"
#include "calibration/workload_builder.h"
#include "cost/cost_model.h"
#include "cost/profile.h"

namespace lathe::calibration {

// One timed run.
struct TimingSample {
  std::vector<KernelCost> kernels;
  int64_t model_bytes = 0;
  CacheState cache_state = CacheState::kWarm;
  double nanoseconds = 0;
};

// Fits the rates of `profile` to `samples` by non-negative least squares on the
// relative errors, regularized towards the initial rates. Returns the relative
// error of each sample.
std::vector<double> FitRates(absl::Span<const TimingSample> samples,
                             Profile& profile);

}  // namespace lathe::calibration

#endif  // CALIBRATION_FIT_H_
