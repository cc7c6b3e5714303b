#ifndef PASSES_SINK_TRANSPOSES_REGION_TRANSPOSER_H_
#define PASSES_SINK_TRANSPOSES_REGION_TRANSPOSER_H_

#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/node_hash_set.h"
#include "ir/edit/patch.h"
#include "ir/permutation.h"
#include "passes/sink_transposes/transposed_variant.h"

namespace lathe {

// Builds the patch that replaces nodes with their transposed variants. It is
// correct for any set of nodes: it adds one Transpose for each value and order
// that a user needs.
class RegionTransposer {
 public:
  RegionTransposer(const Graph& graph, Patch& patch)
      : graph_(graph), patch_(patch) {}

  // Call in execution order. Returns the first result of `variant`.
  ValueId TransposeNode(NodeId id, const TransposedVariant& variant);
  // Redirects the remaining users of the transposed nodes to the variants.
  void ReconnectUsers();

 private:
  struct PermutedForm {
    ValueId value;
    const Permutation* order;
  };

  ValueId GetInLayout(ValueId value, const Permutation& order);
  ValueId GetBroadcastableInLayout(ValueId value, const Permutation& order);
  ValueId GetInOriginalLayout(ValueId value);
  // Stores each distinct permutation once.
  const Permutation* InternPermutation(const Permutation& order) {
    return &*orders_.insert(order).first;
  }
  ValueId FindExistingTranspose(ValueId value, const Permutation& order) const;

  const Graph& graph_;
  Patch& patch_;
  absl::node_hash_set<Permutation> orders_;
  BlockId block_;
  absl::flat_hash_set<NodeId> transposed_nodes_;
  std::vector<ValueId> results_;
  absl::flat_hash_map<ValueId, PermutedForm> variants_;
  absl::flat_hash_map<std::pair<ValueId, const Permutation*>, ValueId>
      transpose_cache_;
};

}  // namespace lathe

#endif  // PASSES_SINK_TRANSPOSES_REGION_TRANSPOSER_H_
