#ifndef PASSES_DRIVER_MEASURING_GRAPH_TIMER_H_
#define PASSES_DRIVER_MEASURING_GRAPH_TIMER_H_

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "execution/runner_client.h"
#include "execution/speedup.h"
#include "ir/graph.h"
#include "passes/driver/input_search.h"
#include "passes/driver/measuring/changed_regions.h"
#include "target/target.h"

namespace lathe {

// The speed of one graph over another, for each thread count.
struct SpeedComparison {
  std::vector<Speedup> speedups;
  bool used_regions = false;  // Only the regions that differ were timed.
};

// Compares the speed of rewritten forms of one graph.
class GraphTimer {
 public:
  virtual ~GraphTimer() = default;

  // Times the graphs until the comparison is conclusive, or until `deadline`.
  virtual absl::StatusOr<SpeedComparison> CompareGraphs(
      const Graph& before, const Graph& after, absl::Time deadline) = 0;
};

// Runs the graphs in a real runtime.
class RuntimeTimer final : public GraphTimer {
 public:
  // `run` is a run of `start`, the graph before any pass. All arguments must
  // outlive the timer.
  RuntimeTimer(RunnerClient& client, std::vector<int> thread_counts,
               const Graph& start, const RecordedRun& run, const Target& target)
      : client_(client),
        thread_counts_(std::move(thread_counts)),
        start_(start),
        run_(run),
        target_(target) {}

  absl::StatusOr<SpeedComparison> CompareGraphs(const Graph& before,
                                                const Graph& after,
                                                absl::Time deadline) override;

 private:
  // `time_share` is the share of the whole graph's time that the models stand
  // for.
  absl::StatusOr<std::vector<Speedup>> TimeModels(TimedModel before,
                                                  TimedModel after,
                                                  double time_share,
                                                  absl::Time deadline);
  absl::StatusOr<SpeedComparison> CompareRegions(const Graph& before,
                                                 const Graph& after,
                                                 double max_share,
                                                 absl::Time deadline);

  RunnerClient& client_;
  std::vector<int> thread_counts_;
  const Graph& start_;
  const RecordedRun& run_;
  const Target& target_;
  std::optional<ValueSamples> samples_;  // Recorded on first use.
};

// Compares graphs at several typical shapes. The speed-ups are those of the
// first timer, then those of the second, and so on.
class MultiShapeTimer final : public GraphTimer {
 public:
  // One timer for each sample set.
  explicit MultiShapeTimer(std::vector<std::unique_ptr<GraphTimer>> timers)
      : timers_(std::move(timers)) {}

  absl::StatusOr<SpeedComparison> CompareGraphs(const Graph& before,
                                                const Graph& after,
                                                absl::Time deadline) override;

 private:
  std::vector<std::unique_ptr<GraphTimer>> timers_;
};

}  // namespace lathe

#endif  // PASSES_DRIVER_MEASURING_GRAPH_TIMER_H_
