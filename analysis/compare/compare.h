#ifndef ANALYSIS_COMPARE_COMPARE_H_
#define ANALYSIS_COMPARE_COMPARE_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "analysis/compare/discrepancy.h"
#include "analysis/compare/divergence.h"
#include "analysis/compare/user_inputs.h"
#include "execution/speedup.h"
#include "ir/graph.h"
#include "passes/driver/interface.h"

namespace lathe {

// The flags of `graphlathe compare A B`; see docs/compare.md.
struct CompareOptions {
  // Both use the first model's input names. Other inputs get seeded random
  // values.
  std::vector<UserInput> inputs;
  ShapeMap typical_shapes;
  std::optional<double> tolerance;
  bool time = false;
  RuntimeSettings runtime;  // For timing.
};

struct Comparison {
  struct OutputPair {
    std::string name, second_name;
    Discrepancy discrepancy;
  };

  bool HasDifference() const;
  std::string ToText() const;

  std::vector<std::string> notes;
  std::vector<OutputPair> outputs;
  std::optional<Divergence> divergence;
  std::optional<Speedup> speedup;  // Of the second, over the first.
  // What `speedup` was measured with: the runtime, threads and CPU.
  std::string timed_runtime;
};

// Runs both models on the same inputs. Inputs and outputs are matched by name,
// and the remaining ones by position. Their layouts may differ.
absl::StatusOr<Comparison> Compare(Graph first, Graph second,
                                   const CompareOptions& options = {});

}  // namespace lathe

#endif  // ANALYSIS_COMPARE_COMPARE_H_
