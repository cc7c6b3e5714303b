#ifndef PASSES_UTILS_CHANNEL_BLOCK_SIZE_H_
#define PASSES_UTILS_CHANNEL_BLOCK_SIZE_H_

#include <algorithm>
#include <cstdint>

#include "cost/cost_model.h"
#include "passes/manager/pass.h"

namespace lathe {

// The channels per block of the target's blocked layout, or 1 if it has none.
inline int64_t GetChannelBlockSize(const Site& site) {
  return std::max(
      site.cost_model.runtime_model(0).GetCapabilities().channel_block_size, 1);
}

// Whether the target's runtime keeps images in the channels-last layout.
inline bool KeepsChannelsLast(const Site& site) {
  return site.cost_model.runtime_model(0).GetCapabilities().keeps_channels_last;
}

}  // namespace lathe

#endif  // PASSES_UTILS_CHANNEL_BLOCK_SIZE_H_
