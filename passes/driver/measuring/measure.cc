#include "passes/driver/measuring/measure.h"

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "execution/runner_client.h"
#include "passes/driver/measuring/graph_timer.h"
#include "passes/driver/measuring/tuner.h"
#include "passes/driver/measuring/tuning_cache.h"
#include "passes/driver/reference.h"
#include "target/registry.h"

namespace lathe {
namespace {

std::vector<int> ChooseThreadCounts(const OptimizeOptions& options,
                                    const RuntimeDescription& runtime) {
  const int count = options.target.GetThreadCount();
  if (options.target.thread_count || count > 1 || runtime.core_count <= 1)
    return {count};
  return {1, runtime.core_count};
}

// The bundled runtime says nothing about a result that is tuned for another.
absl::Status CheckRuntimeSuitsTarget(const OptimizeOptions& options) {
  const Profile& profile = options.target.profiles[0];
  if (!options.runtime_library.empty() ||
      !profile.runtime.name.starts_with("openvino"))
    return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      "the target '", options.target.name,
      "' is for OpenVINO, so --measure needs its C library in --runtime"));
}

absl::StatusOr<RunnerClient> StartClient(const OptimizeOptions& options) {
  ABSL_RETURN_IF_ERROR(CheckRuntimeSuitsTarget(options));
  return RunnerClient::Start(
      {.library = options.runtime_library,
       .runner_command = options.runner_command,
       .optimize =
           GetRuntimeCapabilities(options.target.profiles[0]).fuses_operators});
}

std::string DescribeRuntime(const RunnerClient& client) {
  const RuntimeDescription& runtime = client.description();
  return absl::StrCat(
      runtime.name, " ", runtime.version,
      client.settings().optimize ? "" : " without its optimizations", " on ",
      runtime.cpu_name);
}

// Moves the speed-ups of a MultiShapeTimer's further shapes to their field.
void SplitSpeedupsByShape(Measurement& measurement) {
  const size_t count = measurement.thread_counts.size();
  for (size_t i = count; i < measurement.speedups.size(); ++i) {
    if (i % count == 0) measurement.additional_speedups.emplace_back();
    measurement.additional_speedups.back().push_back(measurement.speedups[i]);
  }
  measurement.speedups.resize(count);
}

}  // namespace

absl::StatusOr<Measurement> MeasureGraphs(const Graph& before,
                                          const Graph& after,
                                          const OptimizeOptions& options) {
  ABSL_ASSIGN_OR_RETURN(RunnerClient client, StartClient(options));
  const std::vector<int> thread_counts =
      ChooseThreadCounts(options, client.description());
  // With a run time of 0, the timer never restricts itself to regions.
  const RecordedRun run{.feeds = options.verification_inputs};
  ABSL_ASSIGN_OR_RETURN(
      SpeedComparison comparison,
      RuntimeTimer(client, thread_counts, before, run, options.target)
          .CompareGraphs(
              before, after,
              absl::Now() + absl::Seconds(options.measure_budget_seconds)));
  return Measurement{.runtime = DescribeRuntime(client),
                     .thread_counts = thread_counts,
                     .speedups = std::move(comparison.speedups)};
}

absl::StatusOr<PassOptions> ApplyMeasuredDecisions(
    const Graph& original, const Graph& start, const OptimizeOptions& options,
    const PassOptions& pass_options, TypicalRuns& runs, Report& report) {
  ABSL_ASSIGN_OR_RETURN(RunnerClient client, StartClient(options));
  const RuntimeDescription runtime = client.description();
  const std::vector<int> thread_counts = ChooseThreadCounts(options, runtime);
  const TuningCacheEntry cache_entry(start, options, runtime, thread_counts);
  if (const std::optional<TuningResult> cached = cache_entry.Load()) {
    report.measurement = cached->measurement;
    report.measurement->cached = true;
    return cached->ApplyToOptions(pass_options);
  }

  const absl::StatusOr<std::vector<RecordedRun>> recorded = runs.GetRuns();
  if (!recorded.ok()) {
    report.notes.push_back("Not measured: " +
                           FormatRunError("the original", recorded.status()));
    return pass_options;
  }
  std::vector<std::unique_ptr<GraphTimer>> timers;
  for (const RecordedRun& run : *recorded)
    timers.push_back(std::make_unique<RuntimeTimer>(
        client, thread_counts, start, run, options.target));
  MultiShapeTimer timer(std::move(timers));
  absl::StatusOr<TuningResult> result = TuneByMeasurement(
      original, start,
      {.passes = options.passes,
       .pass_options = pass_options,
       .invert_uncertain_decisions = options.measure,
       .deadline = absl::Now() + absl::Seconds(options.measure_budget_seconds)},
      timer);
  if (!result.ok()) {
    if (options.measure || !options.runtime_library.empty() ||
        !options.runner_command.empty())
      return result.status();
    report.notes.push_back(
        absl::StrCat("Not measured, so only portable rewrites were kept: ",
                     result.status().message()));
    return TuningResult{
        .measurement = {.fallback = Measurement::Fallback::kPortable}}
        .ApplyToOptions(pass_options);
  }
  Measurement& measurement = result->measurement;
  measurement.runtime = DescribeRuntime(client);
  measurement.thread_counts = thread_counts;
  SplitSpeedupsByShape(measurement);
  report.measurement = measurement;
  if (const absl::Status stored = measurement.conclusive
                                      ? cache_entry.Store(*result)
                                      : absl::OkStatus();
      !stored.ok())
    report.notes.push_back(
        absl::StrCat("The measurement was not cached: ", stored.message()));
  return result->ApplyToOptions(pass_options);
}

}  // namespace lathe
