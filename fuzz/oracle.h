#ifndef FUZZ_ORACLE_H_
#define FUZZ_ORACLE_H_

#include <optional>
#include <string>
#include <vector>

#include "execution/comparison.h"
#include "execution/evaluator.h"
#include "fuzz/input_kinds.h"
#include "ir/graph.h"
#include "passes/manager/pass_manager.h"

namespace lathe::fuzz {

// How passes are run on a model.
struct OracleOptions {
  std::vector<Pass> passes;
  PassOptions options;  // Its evaluator also runs the models.
  // If set, this evaluator must run the optimized model correctly whenever it
  // runs the original correctly.
  Evaluator* optimizing_evaluator = nullptr;
  Tolerance tolerance = Tolerance::kUnitScale;
  bool transpose_costs_only = false;  // For printing the target.
  // Also run with a batch size of 0.
  bool empty_batch = false;
  // Also run with inputs of this kind.
  InputKind input_kind = InputKind::kUniform;
};

struct OracleResult {
  bool valid = false;  // Whether the runtime ran the original.
  // The error message. The text before the first colon names the failed check.
  std::optional<std::string> failure;
  std::optional<Graph> result;
  std::vector<Remark> remarks;
};

// Runs the passes without the driver's verification and fallback, and checks:
// equal outputs at several input sizes, the IR verifier, ONNX's checker, the
// interface, inferred shapes against actual ones, no increase in cost, and that
// a second run changes nothing. With `skip_profitability_check`, the last two
// do not apply.
OracleResult RunOracle(const std::string& model,
                       const OracleOptions& oracle_options);

}  // namespace lathe::fuzz

#endif  // FUZZ_ORACLE_H_
