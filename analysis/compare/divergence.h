#ifndef ANALYSIS_COMPARE_DIVERGENCE_H_
#define ANALYSIS_COMPARE_DIVERGENCE_H_

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "analysis/compare/discrepancy.h"
#include "execution/evaluator.h"
#include "ir/graph.h"

namespace lathe {

struct ModelWithInputs {
  const Graph& graph;
  Feeds feeds;
};

// The first value of one model that the other does not compute.
struct Divergence {
  std::string ToString() const;

  std::string value, op;  // In the first model.
  // Against the second model's value of that name, if it has one.
  std::optional<Discrepancy> discrepancy;
  // How the two nodes differ, or "" if unknown.
  std::string cause;
  // The last value on which the models agree, by its name in each.
  std::string last_matching_value, last_matching_value_in_second;
};

// Traces the differing `outputs` back to the last value on which the models
// agree. Values are matched by content, in any channel order, so names may
// differ. An intermediate value that differs is not reported if later values
// agree again. A node with subgraphs counts as one node. Empty if no output
// depends on an input.
absl::StatusOr<std::optional<Divergence>> FindFirstDivergence(
    const ModelWithInputs& first, const ModelWithInputs& second,
    absl::Span<const ValueId> outputs, std::optional<double> tolerance);

}  // namespace lathe

#endif  // ANALYSIS_COMPARE_DIVERGENCE_H_
