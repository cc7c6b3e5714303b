#ifndef PASSES_QUANTIZE_ERROR_METER_H_
#define PASSES_QUANTIZE_ERROR_METER_H_

#include <cstddef>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "execution/evaluator.h"
#include "passes/quantize/sample_set.h"
#include "passes/quantize/session.h"

namespace lathe::quantize {

// The error of a model over several samples: the largest among its outputs.
// That of a float output is |actual - expected| / |expected| in the L2 norm,
// and that of any other the share of elements that differ. It is infinite if a
// shape differs, if only one of two elements is finite, or if no finite element
// was compared.
class ErrorAccumulator {
 public:
  void AddSample(const Outputs& actual, const Outputs& expected);
  double GetError() const;
  // The error of one differing element in the smallest non-float output, or 0.
  double GetResolution() const;

 private:
  struct Sums {
    void AddTensor(const Tensor& actual, const Tensor& expected);

    double squared_difference = 0, squared_norm = 0;
    double mismatch_count = 0, element_count = 0;
    bool has_finite_float = false;
  };

  std::vector<Sums> sums_;  // By output.
};

// The expected outputs on some samples, which it keeps in an unnamed file.
class ErrorMeter {
 public:
  // `extra_feeds` are as for Session::RunSample().
  static absl::StatusOr<ErrorMeter> RecordOutputs(
      Session& reference, SampleSet samples, const Feeds& extra_feeds = {});

  absl::StatusOr<double> MeasureError(Session& candidate,
                                      const Feeds& extra_feeds = {}) const;

  // See ErrorAccumulator::GetResolution().
  double resolution() const { return resolution_; }

 private:
  ErrorMeter(SampleSet samples, std::vector<Outputs> expected,
             double resolution)
      : samples_(std::move(samples)),
        expected_(std::move(expected)),
        resolution_(resolution) {}

  SampleSet samples_;
  std::vector<Outputs> expected_;  // By sample.
  double resolution_;
};

}  // namespace lathe::quantize

#endif  // PASSES_QUANTIZE_ERROR_METER_H_
