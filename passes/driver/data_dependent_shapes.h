#ifndef PASSES_DRIVER_DATA_DEPENDENT_SHAPES_H_
#define PASSES_DRIVER_DATA_DEPENDENT_SHAPES_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ir/graph.h"
#include "ir/ops/assumed_sizes.h"
#include "passes/driver/input_search.h"
#include "passes/driver/interface.h"
#include "passes/driver/report.h"
#include "passes/driver/verification_runner.h"

namespace lathe {

// The sizes that a model's values had in one run for each sample set.
class ObservedSizes {
 public:
  static absl::StatusOr<ObservedSizes> FromRuns(
      const Graph& graph, absl::Span<const RecordedRun> runs,
      VerificationRunner& runner);

  // Makes them the samples of `graph`, the same model with the same names, at
  // its inputs and wherever sizes were assumed. `skipped_inputs` keep theirs.
  void ApplyToGraph(Graph& graph,
                    const LayoutChangeMap& skipped_inputs = {}) const;

 private:
  std::vector<ShapeMap> input_shapes_;
  std::vector<ObservedValues> values_;
};

// The values at which assumed sizes enter the shapes, even once constants are
// folded. `evaluator` may be null.
std::vector<ValueId> FindDataDependentValues(const Graph& graph,
                                             Evaluator* evaluator);

std::vector<DataDependentShape> GetDataDependentShapes(
    const Graph& graph, absl::Span<const ValueId> values);

// Sentences that state `shapes`, and the trip counts assumed in `graph`.
std::vector<std::string> FormatSizeNotes(
    const Graph& graph, absl::Span<const DataDependentShape> shapes);

}  // namespace lathe

#endif  // PASSES_DRIVER_DATA_DEPENDENT_SHAPES_H_
