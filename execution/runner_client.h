#ifndef EXECUTION_RUNNER_CLIENT_H_
#define EXECUTION_RUNNER_CLIENT_H_

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "execution/evaluator.h"
#include "execution/server/runtime_description.h"

namespace lathe {

// Which runtime runs a model, where, and how.
struct RuntimeSettings {
  // ONNX Runtime or OpenVINO's C library, as a path on the device that runs it.
  // By default, the bundled ONNX Runtime, or the one beside the runner.
  std::string library;
  // A shell command that starts graphlathe-runner. By default, models run in a
  // forked worker on this machine.
  std::string runner_command;
  // With all of ONNX Runtime's optimizations, or none. OpenVINO ignores it.
  bool optimize = true;
  int thread_count = 1;
};

struct TimedModel {
  const Program& program;
  const Feeds& feeds;
};

// The time of each run. The two have the same size.
struct PairTimes {
  std::vector<double> first_ns, second_ns;
};

// Times models in another process, on this machine or on another device.
//
// A model that the runtime rejects fails with an ExecutionError. A runner that
// exits, hangs or sends anything else fails with kUnavailable. After that, a
// crash or a timeout, the next call starts a new process. Timeouts exclude the
// upload of models, the last few of which stay on the device.
class RunnerClient {
 public:
  static absl::StatusOr<RunnerClient> Start(const RuntimeSettings& settings);

  RunnerClient(RunnerClient&&) noexcept;
  RunnerClient& operator=(RunnerClient&&) noexcept;
  ~RunnerClient();

  const RuntimeSettings& settings() const { return settings_; }
  const RuntimeDescription& description() const { return description_; }

  // Loads and warms `first`, then `second`, alternates runs for about `seconds`
  // (at least `min_run_count` each), and unloads them. Fails with
  // ExecutionError::kTimeout after `timeout`.
  absl::StatusOr<PairTimes> TimePair(TimedModel first, TimedModel second,
                                     int thread_count, double seconds,
                                     int min_run_count, absl::Duration timeout);

  struct TimingOptions {
    bool optimize = true;
    int thread_count = 1;
    double seconds = 0;
    int min_run_count = 3;
    // This many other bytes pass through the caches before each run.
    size_t evicted_bytes = 0;
    absl::Duration timeout = absl::Minutes(10);
  };
  // The same for one model. Returns the nanoseconds of each run.
  absl::StatusOr<std::vector<double>> TimeModel(TimedModel model,
                                                const TimingOptions& options);

  // The result of ONNX Runtime's own optimizations on `graph`.
  absl::StatusOr<Graph> GetOptimizedGraph(const Graph& graph);

 private:
  class Connection;

  explicit RunnerClient(RuntimeSettings settings);

  // Starts the process, unless it is running.
  absl::Status Connect();
  absl::StatusOr<std::vector<std::vector<double>>> TimeModels(
      const std::vector<TimedModel>& models, const TimingOptions& options);

  RuntimeSettings settings_;
  RuntimeDescription description_;
  std::unique_ptr<Connection> connection_;
};

}  // namespace lathe

#endif  // EXECUTION_RUNNER_CLIENT_H_
