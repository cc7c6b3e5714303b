#ifndef PASSES_DRIVER_TYPICAL_RUNS_H_
#define PASSES_DRIVER_TYPICAL_RUNS_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/graph.h"
#include "passes/driver/input_search.h"
#include "passes/driver/optimize.h"
#include "passes/driver/reference.h"
#include "passes/driver/verification_runner.h"

namespace lathe {

// The typical shapes of a decoder, if `options` give no typical shape.
std::vector<ShapeMap> InferTypicalShapes(const Graph& graph,
                                         const OptimizeOptions& options);

// The runs of a model at each of its typical shapes. They are recorded on first
// use, and serve verification, measuring and the sizes that depend on data.
class TypicalRuns {
 public:
  // The arguments must outlive this object.
  TypicalRuns(const Graph& graph, const OptimizeOptions& options,
              VerificationRunner& runner);

  absl::StatusOr<Reference>& GetReference();
  // One run for each sample set of the graph.
  absl::StatusOr<std::vector<RecordedRun>> GetRuns();
  // A sentence for each shape after the first at which the recorded run failed.
  std::vector<std::string> FormatUncheckedShapes() const;

 private:
  InputSearchOptions GetAdditionalSearchOptions(int sample_set) const;
  absl::StatusOr<Reference> RecordReference();

  const Graph& graph_;
  const OptimizeOptions& options_;
  VerificationRunner& runner_;
  std::vector<ShapeMap> shapes_;  // By sample set.
  // The shapes are not the user's, so the model may reject them.
  bool has_inferred_shapes_;
  std::optional<absl::StatusOr<Reference>> reference_;
  std::vector<absl::StatusOr<RecordedRun>> additional_runs_;
};

}  // namespace lathe

#endif  // PASSES_DRIVER_TYPICAL_RUNS_H_
