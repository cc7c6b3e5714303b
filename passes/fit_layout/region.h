#ifndef PASSES_FIT_LAYOUT_REGION_H_
#define PASSES_FIT_LAYOUT_REGION_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "passes/fit_layout/step.h"

namespace lathe {

// The images between the dense Convs that produce a set of channels and those
// that consume it. Within a region, channels may be reordered, padded or
// dropped.
struct ChannelRegion {
  struct Image {
    // Nullopt for an external image, which has its original channel order.
    std::optional<ChannelStep> step;
    // By channel: whether any result depends on it.
    std::vector<bool> live;
    // By channel: a hash that is equal for channels with the same consumers.
    std::vector<uint64_t> route;
    bool has_external_use = false;  // A node outside the region reads it.
  };

  // The region that the dense Conv `consumer` reads. Adds its values to
  // `visited`.
  static ChannelRegion FromConsumer(const Graph& graph, NodeId consumer,
                                    absl::flat_hash_set<ValueId>& visited);

  bool HasDeadChannels() const;

  absl::flat_hash_map<ValueId, Image> images;
  std::vector<ValueId> order;      // The keys of `images`, in execution order.
  std::vector<ValueId> consumers;  // The results of the Convs that read them.
};

}  // namespace lathe

#endif  // PASSES_FIT_LAYOUT_REGION_H_
