#ifndef PASSES_DRIVER_MEASURING_INVERTED_DECISIONS_H_
#define PASSES_DRIVER_MEASURING_INVERTED_DECISIONS_H_

#include <set>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "passes/manager/pass_manager.h"

namespace lathe {

// Similar decisions of one rewrite, inverted. One alone is seldom large enough
// to measure.
struct InvertedDecision {
  PassOptions ApplyToOptions(PassOptions options) const;

  std::string rewrite;  // As pass/rewrite.
  bool was_applied = false;
  // The predicted times were within the model's error of each other.
  bool within_model_error = false;
  // Remark keys, or `rewrite` alone for all locations.
  std::set<std::string> keys;
  int location_count = 0;
  double affected_time_ns = 0;  // The time of the kernels concerned.
};

// The groups that affect at least `min_affected_ns`, the largest first.
std::vector<InvertedDecision> CollectInvertedDecisions(
    absl::Span<const Remark> remarks, double min_affected_ns);

// The same for the rewrites of target-specific passes that were applied. Each
// group disables its rewrite at all locations.
std::vector<InvertedDecision> CollectMachineDependentRewrites(
    absl::Span<const Remark> remarks, absl::Span<const Pass> passes,
    double min_affected_ns);

}  // namespace lathe

#endif  // PASSES_DRIVER_MEASURING_INVERTED_DECISIONS_H_
