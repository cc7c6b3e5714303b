#ifndef PASSES_SINK_TRANSPOSES_REGION_H_
#define PASSES_SINK_TRANSPOSES_REGION_H_

#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "cost/cost_model.h"
#include "ir/graph.h"
#include "ir/permutation.h"
#include "passes/sink_transposes/transposed_variant.h"

namespace lathe {

// A value, and the permutation to apply to it.
using PermutedValue = std::pair<ValueId, Permutation>;

// A set of PermutedValues that stores each distinct permutation once.
class PermutedValueSet {
 public:
  bool Contains(const PermutedValue& permuted) const {
    const auto it = values_.find(permuted.second);
    return it != values_.end() && it->second.contains(permuted.first);
  }
  // Returns whether `permuted` was absent.
  bool Insert(const PermutedValue& permuted) {
    return values_[permuted.second].insert(permuted.first).second;
  }

 private:
  absl::flat_hash_map<Permutation, absl::flat_hash_set<ValueId>> values_;
};

// Finds the region of `block` that can be transposed together with `seed`, and
// returns the nodes to transpose for minimum cost, in execution order. Adds the
// region's values to `explored`. Returns nullopt if `seed` is already in
// `explored` or has no transposable node.
std::optional<std::vector<std::pair<NodeId, TransposedVariant>>>
SelectNodesToTranspose(const Graph& graph, const CostModel& cost_model,
                       BlockId block, const PermutedValue& seed,
                       PermutedValueSet& explored);

}  // namespace lathe

#endif  // PASSES_SINK_TRANSPOSES_REGION_H_
