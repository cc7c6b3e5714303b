#ifndef ANALYSIS_COMPARE_RUNNER_H_
#define ANALYSIS_COMPARE_RUNNER_H_

#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "execution/evaluator.h"
#include "ir/graph.h"

namespace lathe {

ExecutionLimits GetExecutionLimits();

// The model with `probes`, values of its main graph, as further outputs.
absl::StatusOr<Program> CreateProgram(const Graph& graph,
                                      absl::Span<const ValueId> probes = {});

// Runs `graph` once in a worker process, with the runtime's optimizations off.
absl::StatusOr<Outputs> RunGraphOnce(const Graph& graph, const Feeds& feeds,
                                     absl::Span<const ValueId> probes = {});

// Runs one program many times, and loads it only once. All runs must feed the
// same inputs.
class ProgramRunner {
 public:
  explicit ProgramRunner(Program program);

  absl::StatusOr<Outputs> Run(const Feeds& feeds);

 private:
  std::unique_ptr<Evaluator> worker_;
};

}  // namespace lathe

#endif  // ANALYSIS_COMPARE_RUNNER_H_
