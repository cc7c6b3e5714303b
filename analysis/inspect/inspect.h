#ifndef ANALYSIS_INSPECT_INSPECT_H_
#define ANALYSIS_INSPECT_INSPECT_H_

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "analysis/inspect/findings.h"
#include "ir/graph.h"
#include "passes/driver/allowed_operators.h"
#include "passes/driver/interface.h"
#include "passes/driver/report.h"
#include "target/target.h"

namespace lathe {

struct InspectOptions {
  Target target = Target::Host();
  ShapeMap typical_shapes;
  std::vector<std::string> allowed_operators;  // As in OptimizeOptions.
};

// What `graphlathe inspect` shows.
struct Inspection {
  struct Port {
    std::string name;
    Type type;
    std::string layout;  // As InferLikelyLayout() gives it.
  };

  struct OperatorCheck {
    std::vector<OperatorUse> violations;
    // What Optimize() fails with; empty if it replaces all violations.
    std::string error;
  };

  std::string ToText() const;
  // docs/inspect.md describes the format.
  std::string ToJson() const;

  int64_t ir_version = 0;
  std::vector<std::pair<std::string, int>> opsets;
  // Inputs with a default count as weights.
  std::vector<Port> inputs, outputs;
  int64_t parameter_count = 0, weight_bytes = 0;
  std::string target;
  Snapshot snapshot;
  Findings findings;
  std::optional<OperatorCheck> operator_check;  // With `allowed_operators`.
  std::vector<DataDependentShape> assumed_shapes;
  std::vector<std::string> notes;  // On what the predicted times assume.
};

absl::StatusOr<Inspection> Inspect(Graph graph,
                                   const InspectOptions& options = {});

}  // namespace lathe

#endif  // ANALYSIS_INSPECT_INSPECT_H_
