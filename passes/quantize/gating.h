#ifndef PASSES_QUANTIZE_GATING_H_
#define PASSES_QUANTIZE_GATING_H_

#include <string>
#include <vector>

#include "ir/graph.h"
#include "passes/manager/gate.h"
#include "passes/manager/remark.h"
#include "passes/quantize/layers.h"
#include "target/target.h"

namespace lathe::quantize {

// Has `gate` cost each variant of the matrix layers alone. Sets `saved_ns`, and
// removes the variants that the gate declines.
void ScreenMatrixVariants(const Gate& gate, std::vector<Layer>& layers);

struct AppliedPlan {
  Graph graph;
  double nanoseconds = 0;  // The predicted time of `graph`.
  // One for each static region, and for the matrix layers of one input.
  std::vector<Remark> remarks;
  // By layer: why the gate declined its variant, or "".
  std::vector<std::string> decline_reasons;
};

// Proposes `plan` to a gate on a copy of `graph`.
AppliedPlan ApplyPlan(const Graph& graph, const Target& target,
                      const std::vector<Layer>& layers, const Plan& plan);

}  // namespace lathe::quantize

#endif  // PASSES_QUANTIZE_GATING_H_
