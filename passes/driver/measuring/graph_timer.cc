#include "passes/driver/measuring/graph_timer.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/time/clock.h"

namespace lathe {
namespace {

// For each load of a pair. More loads tell more than longer ones.
constexpr double kSecondsPerLoad = 0.02;
constexpr int kMaxLoadCount = 24;
// The time of two loads of two models on one thread count, in units of one
// unoptimized load and run of the original.
constexpr double kRunsPerComparison = 5;

// The speed-up of a graph of which a part with `time_share` has `speedup`.
Speedup ScaleToWholeGraph(Speedup speedup, double time_share) {
  for (double* ratio : {&speedup.ratio, &speedup.low, &speedup.high})
    *ratio = 1 / (1 - time_share + time_share / *ratio);
  return speedup;
}

}  // namespace

absl::StatusOr<std::vector<Speedup>> RuntimeTimer::TimeModels(
    TimedModel before, TimedModel after, double time_share,
    absl::Time deadline) {
  std::vector<SpeedupEstimator> estimators(thread_counts_.size());
  std::vector<Speedup> speedups(thread_counts_.size());
  // Noise must not decide between equal models.
  if (before.program.path == after.program.path &&
      before.program.bytes == after.program.bytes)
    return speedups;
  absl::Duration round_time;
  for (int load_count = 0; load_count < kMaxLoadCount; load_count += 2) {
    const absl::Time round_start = absl::Now();
    if (load_count > 0 && round_start + round_time > deadline) break;
    for (size_t i = 0; i < thread_counts_.size(); ++i) {
      if (load_count > 0 && estimators[i].IsConclusive()) continue;
      ABSL_RETURN_IF_ERROR(estimators[i].TimeInBothOrders(
          client_, before, after, thread_counts_[i], kSecondsPerLoad));
      speedups[i] = ScaleToWholeGraph(estimators[i].GetSpeedup(), time_share);
    }
    round_time = absl::Now() - round_start;
  }
  return speedups;
}

absl::StatusOr<SpeedComparison> RuntimeTimer::CompareRegions(
    const Graph& before, const Graph& after, double max_share,
    absl::Time deadline) {
  if (!samples_) {
    VerificationRunner runner(ExecutionLimits::FromAvailableMemory(
        static_cast<int>(10 * run_.seconds) + 10));
    ABSL_ASSIGN_OR_RETURN(samples_,
                          ValueSamples::FromRun(start_, run_.feeds, runner));
  }
  ABSL_ASSIGN_OR_RETURN(
      const std::optional<RegionPair> regions,
      ExtractChangedRegions(before, after, *samples_, target_, max_share));
  SpeedComparison comparison{std::vector<Speedup>(thread_counts_.size()),
                             /*used_regions=*/true};
  if (!regions) return comparison;
  ABSL_ASSIGN_OR_RETURN(const Program first,
                        Program::FromGraph(regions->first));
  ABSL_ASSIGN_OR_RETURN(const Program second,
                        Program::FromGraph(regions->second));
  ABSL_ASSIGN_OR_RETURN(
      comparison.speedups,
      TimeModels({first, regions->first_feeds}, {second, regions->second_feeds},
                 regions->time_share, deadline));
  return comparison;
}

absl::StatusOr<SpeedComparison> RuntimeTimer::CompareGraphs(
    const Graph& before, const Graph& after, absl::Time deadline) {
  const double affordable_share =
      absl::ToDoubleSeconds(deadline - absl::Now()) /
      (kRunsPerComparison * static_cast<double>(thread_counts_.size()) *
       run_.seconds);
  // A model that loads and runs faster than this gains nothing from regions.
  constexpr double kMinSlowSeconds = 0.1, kMinShare = 0.01;
  if (affordable_share < 1 && run_.seconds > kMinSlowSeconds)
    return CompareRegions(before, after, std::max(affordable_share, kMinShare),
                          deadline);
  ABSL_ASSIGN_OR_RETURN(const Program first,
                        Program::FromSourceOrGraph(before));
  ABSL_ASSIGN_OR_RETURN(const Program second,
                        Program::FromSourceOrGraph(after));
  ABSL_ASSIGN_OR_RETURN(
      std::vector<Speedup> speedups,
      TimeModels({first, run_.feeds}, {second, run_.feeds}, 1, deadline));
  return SpeedComparison{std::move(speedups)};
}

absl::StatusOr<SpeedComparison> MultiShapeTimer::CompareGraphs(
    const Graph& before, const Graph& after, absl::Time deadline) {
  SpeedComparison merged;
  const auto set_count = static_cast<int>(timers_.size());
  for (int set = 0; set < set_count; ++set) {
    const ScopedSampleSet scope(set);
    const absl::Time now = absl::Now();
    ABSL_ASSIGN_OR_RETURN(
        const SpeedComparison comparison,
        timers_[set]->CompareGraphs(
            before, after, now + (deadline - now) / (set_count - set)));
    merged.speedups.insert(merged.speedups.end(), comparison.speedups.begin(),
                           comparison.speedups.end());
    merged.used_regions |= comparison.used_regions;
  }
  return merged;
}

}  // namespace lathe
