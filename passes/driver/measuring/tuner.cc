#include "passes/driver/measuring/tuner.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/time/clock.h"
#include "passes/driver/verified_run.h"

namespace lathe {
namespace {

using Fallback = Measurement::Fallback;

// Of the model's time; a change to a smaller share is below the noise.
constexpr double kMinAffectedTimeShare = 0.02;
constexpr size_t kMaxUncertainTrialCount = 8;
// Of the remaining budget: for a comparison with the original, and for the
// trials if another such comparison has to follow them.
constexpr double kComparisonBudgetShare = 0.5, kTrialBudgetShare = 0.6;
// A trial may take the time of this many, since most end early.
constexpr size_t kMaxTrialsSharingBudget = 3;

bool IsClearlyFaster(const Speedup& speedup) { return speedup.low > 1; }
bool IsClearlySlower(const Speedup& speedup) {
  return speedup.high < 1 && speedup.ratio < 1 - Speedup::kTieMargin / 2;
}
bool IsClearlyNoSlower(const Speedup& speedup) {
  return speedup.low > 1 - Speedup::kTieMargin && !IsClearlySlower(speedup);
}

// Whether a variant gains on some thread count, and on all of them together.
bool IsFasterOverall(const std::vector<Speedup>& speedups) {
  double product = 1;
  for (const Speedup& speedup : speedups) product *= speedup.ratio;
  return product > 1 && absl::c_any_of(speedups, IsClearlyFaster);
}

class Tuner {
 public:
  Tuner(const Graph& original, const Graph& start, const TuningOptions& options,
        GraphTimer& timer)
      : original_(original),
        start_(start),
        options_(options),
        timer_(timer),
        begin_(absl::Now()),
        best_(RunPipeline(result_)) {}

  absl::StatusOr<TuningResult> SelectDecisions() && {
    ABSL_RETURN_IF_ERROR(CompareWithOriginal());
    ABSL_RETURN_IF_ERROR(RunTrials(
        CollectTrials(), GetDeadline(IsConfirmed() ? 1 : kTrialBudgetShare)));
    if (!IsConfirmed()) {
      AdoptTrialsThatFixSlowdowns();
      ABSL_RETURN_IF_ERROR(CompareWithOriginal());
    }
    Measurement& measurement = result_.measurement;
    measurement.conclusive = IsConfirmed() || IsSlower();
    if (!IsConfirmed() && options_.pass_options.target.specific) {
      measurement.fallback = Fallback::kPortable;
      result_.adopted_decisions.clear();
      for (Measurement::Trial& trial : measurement.trials) trial.kept = false;
      best_ = RunPipeline(result_);
      ABSL_RETURN_IF_ERROR(CompareWithOriginal());
    }
    if (IsSlower()) measurement.fallback = Fallback::kOriginal;
    return std::move(result_);
  }

 private:
  struct RejectedTrial {
    size_t index;  // In Measurement::trials.
    InvertedDecision decision;
    std::vector<Speedup> speedups;
  };

  bool IsConfirmed() const {
    return absl::c_all_of(result_.measurement.speedups, IsClearlyNoSlower);
  }
  bool IsSlower() const {
    return absl::c_any_of(result_.measurement.speedups, IsClearlySlower);
  }

  absl::Time GetDeadline(double share_of_remaining_time) const {
    return absl::Now() +
           share_of_remaining_time * (options_.deadline - absl::Now());
  }

  void ReportProgress() const {
    if (!options_.pass_options.progress) return;
    options_.pass_options.progress(
        "Measuring", std::clamp(absl::FDivDuration(absl::Now() - begin_,
                                                   options_.deadline - begin_),
                                0.0, 1.0));
  }

  PipelineRun RunPipeline(const TuningResult& decisions) const {
    ReportProgress();
    PassOptions options = decisions.ApplyToOptions(options_.pass_options);
    options.progress = nullptr;
    return PipelineRun::FromPasses(start_, options_.passes, std::move(options));
  }

  std::vector<InvertedDecision> CollectTrials() const {
    const std::vector<Remark>& remarks = best_.result.remarks;
    const double min_affected_ns =
        kMinAffectedTimeShare * best_.result.nanoseconds;
    std::vector<InvertedDecision> trials = CollectMachineDependentRewrites(
        remarks, options_.passes, min_affected_ns);
    if (!options_.invert_uncertain_decisions) return trials;
    const size_t max_trial_count = trials.size() + kMaxUncertainTrialCount;
    for (InvertedDecision& decision :
         CollectInvertedDecisions(remarks, min_affected_ns)) {
      const bool is_covered =
          decision.was_applied &&
          absl::c_any_of(trials, [&](const InvertedDecision& trial) {
            return trial.keys.contains(decision.rewrite);
          });
      if (decision.within_model_error && !is_covered &&
          trials.size() < max_trial_count)
        trials.push_back(std::move(decision));
    }
    return trials;
  }

  absl::Status RunTrials(std::vector<InvertedDecision> decisions,
                         absl::Time deadline) {
    std::vector<Measurement::Trial>& trials = result_.measurement.trials;
    for (size_t i = 0; i < decisions.size() && absl::Now() < deadline; ++i) {
      InvertedDecision& decision = decisions[i];
      TuningResult variant{result_.adopted_decisions};
      variant.adopted_decisions.push_back(decision);
      PipelineRun alternative = RunPipeline(variant);
      const auto sharing_count = static_cast<int>(
          std::min(decisions.size() - i, kMaxTrialsSharingBudget));
      ABSL_ASSIGN_OR_RETURN(
          SpeedComparison comparison,
          timer_.CompareGraphs(
              best_.graph, alternative.graph,
              absl::Now() + (deadline - absl::Now()) / sharing_count));
      trials.push_back({decision.rewrite, decision.was_applied,
                        decision.location_count, comparison.speedups.front(),
                        IsFasterOverall(comparison.speedups)});
      if (trials.back().kept) {
        result_.adopted_decisions = std::move(variant.adopted_decisions);
        best_ = std::move(alternative);
        std::vector<Speedup>& speedups = result_.measurement.speedups;
        absl::c_transform(speedups, comparison.speedups, speedups.begin(),
                          std::mem_fn(&Speedup::ComposeWith));
      } else {
        rejected_trials_.push_back({trials.size() - 1, std::move(decision),
                                    std::move(comparison.speedups)});
      }
    }
    return absl::OkStatus();
  }

  absl::Status CompareWithOriginal() {
    ReportProgress();
    ABSL_ASSIGN_OR_RETURN(
        SpeedComparison comparison,
        timer_.CompareGraphs(original_, best_.graph,
                             GetDeadline(kComparisonBudgetShare)));
    result_.measurement.speedups = std::move(comparison.speedups);
    result_.measurement.used_regions = comparison.used_regions;
    return absl::OkStatus();
  }

  // A rewrite that gains overall may still lose on one thread count.
  void AdoptTrialsThatFixSlowdowns() {
    Measurement& measurement = result_.measurement;
    const size_t previous_count = result_.adopted_decisions.size();
    for (const RejectedTrial& trial : rejected_trials_) {
      bool& kept = measurement.trials[trial.index].kept;
      for (size_t i = 0; i < trial.speedups.size(); ++i)
        kept |= IsClearlyFaster(trial.speedups[i]) &&
                !IsClearlyNoSlower(measurement.speedups[i]);
      if (kept) result_.adopted_decisions.push_back(trial.decision);
    }
    if (result_.adopted_decisions.size() > previous_count)
      best_ = RunPipeline(result_);
  }

  const Graph& original_;
  const Graph& start_;
  const TuningOptions& options_;
  GraphTimer& timer_;
  absl::Time begin_;
  TuningResult result_;
  PipelineRun best_;
  std::vector<RejectedTrial> rejected_trials_;
};

}  // namespace

PassOptions TuningResult::ApplyToOptions(PassOptions options) const {
  for (const InvertedDecision& decision : adopted_decisions)
    options = decision.ApplyToOptions(std::move(options));
  if (measurement.fallback == Fallback::kPortable)
    options.target = Target::Portable();
  if (measurement.fallback == Fallback::kOriginal) options.max_rewrites = 0;
  return options;
}

absl::StatusOr<TuningResult> TuneByMeasurement(const Graph& original,
                                               const Graph& start,
                                               const TuningOptions& options,
                                               GraphTimer& timer) {
  return Tuner(original, start, options, timer).SelectDecisions();
}

}  // namespace lathe
