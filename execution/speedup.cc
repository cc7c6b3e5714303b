#include "execution/speedup.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_format.h"

namespace lathe {
namespace {

constexpr int kMinRunCount = 2;
constexpr absl::Duration kTimeout = absl::Minutes(10);

double ComputeMedian(std::vector<double> numbers) {
  const auto middle = numbers.begin() + std::ssize(numbers) / 2;
  std::nth_element(numbers.begin(), middle, numbers.end());
  return *middle;
}

// The quantile of Student's t for a 95% interval.
double GetStudentQuantile(size_t degrees_of_freedom) {
  constexpr double kQuantiles[] = {12.71, 4.30, 3.18, 2.78, 2.57,
                                   2.45,  2.36, 2.31, 2.26, 2.23};
  return kQuantiles[std::min(degrees_of_freedom, std::size(kQuantiles)) - 1];
}

}  // namespace

Speedup Speedup::ComposeWith(const Speedup& next) const {
  const double product = ratio * next.ratio;
  const double margin =
      std::hypot(std::log(high / ratio), std::log(next.high / next.ratio));
  return {product, product * std::exp(-margin), product * std::exp(margin),
          before_ms, after_ms / next.ratio};
}

std::string Speedup::ToString() const {
  return IsMeasurable()
             ? absl::StrFormat("%.2fx as fast (%.2f to %.2f)", ratio, low, high)
             : absl::StrFormat("no measurable difference (%.2fx to %.2fx)", low,
                               high);
}

absl::Status SpeedupEstimator::TimeInBothOrders(RunnerClient& client,
                                                TimedModel before,
                                                TimedModel after,
                                                int thread_count,
                                                double seconds) {
  ABSL_ASSIGN_OR_RETURN(PairTimes times,
                        client.TimePair(before, after, thread_count, seconds,
                                        kMinRunCount, kTimeout));
  AddLoad(times.first_ns, times.second_ns);
  ABSL_ASSIGN_OR_RETURN(
      times, client.TimePair(after, before, thread_count, seconds, kMinRunCount,
                             kTimeout));
  AddLoad(times.second_ns, times.first_ns);
  return absl::OkStatus();
}

void SpeedupEstimator::AddLoad(const std::vector<double>& before_ns,
                               const std::vector<double>& after_ns) {
  std::vector<double> ratios = before_ns;
  for (size_t i = 0; i < ratios.size(); ++i) ratios[i] /= after_ns[i];
  before_ns_.push_back(ComputeMedian(before_ns));
  after_ns_.push_back(ComputeMedian(after_ns));
  log_ratios_.push_back(std::log(ComputeMedian(ratios)));
}

Speedup SpeedupEstimator::GetSpeedup() const {
  // A few loads say little about their own spread, so the estimate starts from
  // the spread that is usual on an idle machine, with the weight of two loads.
  constexpr double kPriorDeviation = 0.015, kPriorWeight = 2;
  const auto count = static_cast<double>(log_ratios_.size());
  const double mean = absl::c_accumulate(log_ratios_, 0.0) / count;
  double squares = kPriorWeight * kPriorDeviation * kPriorDeviation;
  for (const double log_ratio : log_ratios_)
    squares += (log_ratio - mean) * (log_ratio - mean);
  const double degrees_of_freedom = count - 1 + kPriorWeight;
  const double margin =
      GetStudentQuantile(static_cast<size_t>(degrees_of_freedom)) *
      std::sqrt(squares / degrees_of_freedom / count);
  return {std::exp(mean), std::exp(mean - margin), std::exp(mean + margin),
          ComputeMedian(before_ns_) / 1e6, ComputeMedian(after_ns_) / 1e6};
}

bool SpeedupEstimator::IsConclusive() const {
  const Speedup speedup = GetSpeedup();
  return speedup.IsMeasurable() ||
         speedup.high - speedup.low < Speedup::kTieMargin;
}

absl::StatusOr<Speedup> MeasureSpeedup(RunnerClient& client, TimedModel before,
                                       TimedModel after, double seconds) {
  constexpr int kLoadCount = 6;
  SpeedupEstimator estimator;
  for (int load = 0; load < kLoadCount; load += 2) {
    ABSL_RETURN_IF_ERROR(estimator.TimeInBothOrders(
        client, before, after, client.settings().thread_count,
        seconds / kLoadCount));
  }
  return estimator.GetSpeedup();
}

}  // namespace lathe
