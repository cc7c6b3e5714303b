#ifndef FUZZ_REFERENCE_RUNS_H_
#define FUZZ_REFERENCE_RUNS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "execution/evaluator.h"
#include "fuzz/oracle.h"
#include "ir/graph.h"

// Runs the original on generated inputs, and compares other models with it.

namespace lathe::fuzz {

inline constexpr ExecutionLimits kExecutionLimits = {
    .timeout_seconds = 20, .memory_bytes = int64_t{2} << 30};

struct ReferenceRun {
  Feeds feeds;
  Outputs outputs;
};

template <typename... Parts>
absl::Status MakeFailure(const Parts&... parts) {
  return absl::InternalError(absl::StrCat(parts...));
}

// Prepends "`check`: " to the message of an error, and keeps its payloads.
absl::Status PrefixCheckName(std::string_view check,
                             const absl::Status& status);

// Runs `model`, which is `graph` serialized, and returns the successful runs.
std::vector<ReferenceRun> RecordReferenceRuns(
    const Graph& graph, const std::string& model,
    const OracleOptions& oracle_options, bool empty_batch);

// Removes the runs with a non-finite input if a Conv of `graph` fills a partial
// block of channels. ONNX Runtime's blocked layout pads its weights with zeros,
// which turn an infinity into a NaN that spreads through the next blocked Conv.
void RemoveRunsThatPadInfinities(const Graph& graph,
                                 std::vector<ReferenceRun>& runs);

// Fails unless `model` reproduces the outputs of each of `runs`.
absl::Status CheckOutputs(const std::string& model,
                          const std::vector<ReferenceRun>& runs,
                          const OracleOptions& oracle_options,
                          bool has_subgraphs);

}  // namespace lathe::fuzz

#endif  // FUZZ_REFERENCE_RUNS_H_
