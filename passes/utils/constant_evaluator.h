#ifndef PASSES_UTILS_CONSTANT_EVALUATOR_H_
#define PASSES_UTILS_CONSTANT_EVALUATOR_H_

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "execution/evaluator.h"
#include "passes/manager/pass.h"

namespace lathe {

// The maximum node count of one evaluation. docs/command-line.md states it.
inline constexpr size_t kMaxEvaluatedNodes = 64;

// Returns `root` and its ancestors in execution order. Stops once the count
// exceeds kMaxEvaluatedNodes.
std::vector<NodeId> CollectAncestors(const Graph& graph, NodeId root);

// Computes `results` from the constant `nodes`. Copies share a cache of
// failures.
class ConstantEvaluator {
 public:
  absl::StatusOr<Outputs> Evaluate(const Site& site,
                                   const std::vector<NodeId>& nodes,
                                   const std::vector<ValueId>& results);

 private:
  // Keyed by serialized program and shared between sweeps, so that each timeout
  // occurs only once.
  using Failures = absl::flat_hash_map<std::string, absl::Status>;
  std::shared_ptr<Failures> failures_ = std::make_shared<Failures>();
};

// Returns the contents of `value` if it is a constant, or depends only on
// constants but was too large to store. Returns nullopt if that exceeds the
// evaluation limits.
std::optional<Tensor> ComputeConstant(const Site& site, ValueId value);

}  // namespace lathe

#endif  // PASSES_UTILS_CONSTANT_EVALUATOR_H_
