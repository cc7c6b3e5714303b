#ifndef CALIBRATION_CALIBRATE_H_
#define CALIBRATION_CALIBRATE_H_

#include <string>

#include "absl/status/statusor.h"
#include "cost/profile.h"
#include "execution/runner_client.h"
#include "support/progress.h"

namespace lathe {

struct CalibrationOptions {
  std::string name = "calibrated";
  RuntimeSettings runtime;
  double seconds = 60;
  ProgressCallback progress;
};

struct Calibration {
  Profile profile;
  int workload_count = 0;
  // The relative error of the profile's predictions for the workloads.
  double median_error = 0;
};

// Times short chains of kernels of random sizes with `options.runtime`, and
// fits the rates of a profile to them.
absl::StatusOr<Calibration> Calibrate(const CalibrationOptions& options);

}  // namespace lathe

#endif  // CALIBRATION_CALIBRATE_H_
