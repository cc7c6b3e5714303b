#ifndef PASSES_QUANTIZE_SESSION_H_
#define PASSES_QUANTIZE_SESSION_H_

#include <memory>
#include <utility>

#include "absl/status/statusor.h"
#include "execution/evaluator.h"
#include "ir/graph.h"
#include "passes/quantize/sample_set.h"

namespace lathe::quantize {

// A model that stays loaded in ONNX Runtime, with all its optimizations, in a
// worker process.
class Session {
 public:
  // `limits` apply to each run; the first also loads the model.
  static absl::StatusOr<Session> FromGraph(const Graph& graph,
                                           const ExecutionLimits& limits);

  // Runs on `sample` and `extra_feeds`. An error names the sample.
  absl::StatusOr<Outputs> RunSample(const Sample& sample,
                                    Feeds extra_feeds = {});

 private:
  Session(std::unique_ptr<Evaluator> evaluator, const ExecutionLimits& limits)
      : evaluator_(std::move(evaluator)), limits_(limits) {}

  std::unique_ptr<Evaluator> evaluator_;
  ExecutionLimits limits_;
};

}  // namespace lathe::quantize

#endif  // PASSES_QUANTIZE_SESSION_H_
