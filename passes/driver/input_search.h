#ifndef PASSES_DRIVER_INPUT_SEARCH_H_
#define PASSES_DRIVER_INPUT_SEARCH_H_

#include <vector>

#include "absl/status/statusor.h"
#include "execution/evaluator.h"
#include "ir/graph.h"
#include "passes/driver/interface.h"
#include "passes/driver/verification_runner.h"

namespace lathe {

struct InputSearchOptions {
  Feeds user_inputs;
  ShapeMap shapes;  // Of seeded inputs.
  // Adds a run with positive floats and a batch of two. There is one in any
  // case if an output of the first run has no finite element.
  bool add_second_run = false;
};

struct RecordedRun {
  Feeds feeds;
  Outputs outputs;
  double seconds = 0;  // To load the model and run it once.
};

// Searches for small seeded inputs that `program`, the executable form of
// `graph`, accepts, and returns one or two runs on them. If there are none, it
// returns the error of the first attempt.
absl::StatusOr<std::vector<RecordedRun>> FindAcceptedInputs(
    const Graph& graph, const Program& program,
    const InputSearchOptions& options, VerificationRunner& runner);

// Whether `output` has elements, and all are NaN or infinite.
bool IsAllNonFinite(const Output& output);

}  // namespace lathe

#endif  // PASSES_DRIVER_INPUT_SEARCH_H_
