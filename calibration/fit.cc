#include "calibration/fit.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"

namespace lathe::calibration {
namespace {

// The typical magnitude of each term's rate, in nanoseconds.
constexpr Terms kTypicalRates = {500,  0.02, 0.02, 0.3,  3,   30,
                                 0.02, 0.02, 0.03, 0.02, 1000};
// Changing a rate by that magnitude is penalized like a 10% error in one
// sample.
constexpr double kRegularization = 0.01;
// Larger errors count linearly (Huber loss), since most are timing noise.
constexpr double kHuberThreshold = 0.1;
constexpr int kIterationCount = 2000;

struct Variable {
  double rate, prior, regularization;
  // By sample: the derivative of its relative error with respect to `rate`.
  std::map<size_t, double> coefficients;
};

// The last two terms belong to the memory, and have one rate for all kinds.
size_t GetVariableIndex(size_t kind, size_t term) {
  return term + 2 >= kTermCount ? term : kind * kTermCount + term;
}

// Rounds to three significant digits; further digits are noise.
double RoundRate(double rate) {
  return absl::SimpleAtod(absl::StrFormat("%.3g", rate), &rate) ? rate : 0;
}

}  // namespace

std::vector<double> FitRates(absl::Span<const TimingSample> samples,
                             Profile& profile) {
  std::vector<Variable> variables;
  for (const Terms& rates : profile.rates) {
    for (size_t term = 0; term < kTermCount; ++term) {
      const double scale = std::max(rates[term], kTypicalRates[term]);
      variables.push_back(
          {rates[term], rates[term], kRegularization / scale / scale});
    }
  }
  // The fixed overhead of a run belongs to no kernel, and has one variable per
  // CacheState.
  const size_t first_overhead_index = variables.size();
  variables.resize(first_overhead_index + 3);
  for (size_t i = 0; i < samples.size(); ++i) {
    const TimingSample& sample = samples[i];
    variables[first_overhead_index + static_cast<size_t>(sample.cache_state)]
        .coefficients[i] = 1 / sample.nanoseconds;
    for (const KernelCost& cost : sample.kernels) {
      const Terms counts = profile.CountTerms(cost.kernel, sample.model_bytes);
      for (size_t term = 0; term < kTermCount; ++term) {
        if (counts[term] == 0) continue;
        variables[GetVariableIndex(static_cast<size_t>(cost.kernel.kind), term)]
            .coefficients[i] +=
            cost.run_count * counts[term] / sample.nanoseconds;
      }
    }
  }
  std::vector<double> errors(samples.size(), -1);
  for (const Variable& variable : variables) {
    for (const auto& [i, coefficient] : variable.coefficients)
      errors[i] += variable.rate * coefficient;
  }
  // Coordinate descent.
  for (int iteration = 0; iteration < kIterationCount; ++iteration) {
    for (Variable& variable : variables) {
      if (variable.coefficients.empty()) continue;
      double gradient =
                 variable.regularization * (variable.rate - variable.prior),
             curvature = variable.regularization;
      for (const auto& [i, coefficient] : variable.coefficients) {
        const double weight =
            kHuberThreshold / std::max(std::abs(errors[i]), kHuberThreshold);
        gradient += weight * coefficient * errors[i];
        curvature += weight * coefficient * coefficient;
      }
      const double step = std::max(-gradient / curvature, -variable.rate);
      variable.rate += step;
      for (const auto& [i, coefficient] : variable.coefficients)
        errors[i] += step * coefficient;
    }
  }
  for (size_t i = 0; i < kKernelKindCount * kTermCount; ++i)
    profile.rates[i / kTermCount][i % kTermCount] = RoundRate(
        variables[GetVariableIndex(i / kTermCount, i % kTermCount)].rate);
  return errors;
}

}  // namespace lathe::calibration
