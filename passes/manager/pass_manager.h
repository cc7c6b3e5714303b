#ifndef PASSES_MANAGER_PASS_MANAGER_H_
#define PASSES_MANAGER_PASS_MANAGER_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "ir/graph.h"
#include "passes/manager/pass.h"
#include "passes/manager/remark.h"
#include "support/progress.h"
#include "target/target.h"

namespace lathe {

struct PassOptions {
  Target target = Target::Portable();
  // Computes constants. Without one, only shape arithmetic and layout fold.
  Evaluator* evaluator = nullptr;
  std::optional<int> max_rewrites;
  // The bytes that may be added to the weights; by default 10% of the file size
  // plus 32 KB.
  std::optional<int64_t> growth_budget_bytes;
  // Keyed by Remark::GetKey(): rewrites to decline, with the reason, and
  // rewrites to commit once, even if unprofitable.
  std::map<std::string, Declined> disabled_rewrites;
  std::set<std::string> forced_rewrites;
  // Commits every legal patch. Requires `max_rewrites` to terminate.
  bool skip_profitability_check = false;
  ProgressCallback progress;
  // Saves the time of tracking the runtime's bugs. The result then serves only
  // to estimate a gain, and must not be run.
  bool ignore_runtime_bugs = false;
};

struct PassResult {
  // The rewrites applied, in order, then those that the final graph declines.
  std::vector<Remark> remarks;
  int applied_count = 0;
  int64_t growth_budget_bytes = 0;  // The remaining budget.
  double nanoseconds = 0;           // The estimated time of the final graph.
};

// Runs `passes` in order, repeatedly, to a fixed point. Does not verify the
// outputs; Optimize() does. Applies nothing if the target has no profile.
PassResult RunPasses(Graph& graph, absl::Span<const Pass> passes,
                     const PassOptions& options = {});

}  // namespace lathe

#endif  // PASSES_MANAGER_PASS_MANAGER_H_
