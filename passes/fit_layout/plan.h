#ifndef PASSES_FIT_LAYOUT_PLAN_H_
#define PASSES_FIT_LAYOUT_PLAN_H_

#include <cstdint>

#include "passes/fit_layout/region.h"
#include "passes/manager/pass.h"

namespace lathe {

// Options for laying out the channels of a region.
struct ChannelPlan {
  // Tensors are padded to a multiple of this many channels.
  int64_t alignment = 1;
  // Splits a Conv into one Conv per group of channels with the same route.
  bool split_convs = false;
  // Computes an image that takes half of each of two others as their masked
  // sum.
  bool use_overlays = false;
};

// Rebuilds `region` without its dead channels. Its Concats, Slices, shuffles
// and Pads become permutations of weights. Unused lanes are multiplied by zero
// weights, so this assumes finite activations.
Patch RebuildRegion(const Site& site, const ChannelRegion& region,
                    const ChannelPlan& plan);

}  // namespace lathe

#endif  // PASSES_FIT_LAYOUT_PLAN_H_
