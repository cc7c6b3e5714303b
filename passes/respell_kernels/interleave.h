#ifndef PASSES_RESPELL_KERNELS_INTERLEAVE_H_
#define PASSES_RESPELL_KERNELS_INTERLEAVE_H_

#include <cstdint>
#include <vector>

#include "ir/edit/patch.h"

namespace lathe {

// Depth-to-space: `x` has rows * columns channels per result channel, of which
// channel i * columns + j holds position (i, j) of each tile. `x` must not be
// empty at sample sizes.
ValueId AddInterleave(Patch& patch, ValueId x, int64_t rows, int64_t columns);

// Depth-to-space into a channels-last image of `channel_count` channels. The
// channels of the images `rows[i]`, one after another, hold row i of each tile,
// position by position. The runtime merges the Transposes into its own layout
// conversions. Returns no value if they are empty at sample sizes.
ValueId AddChannelsLastInterleave(Patch& patch,
                                  const std::vector<std::vector<ValueId>>& rows,
                                  int64_t channel_count);

// Transposes the channels-last image `x`. If `needs_blocked_result`, the
// runtime converts it directly to the blocked layout.
ValueId AddChannelsFirst(Patch& patch, ValueId x, int64_t channel_count,
                         bool needs_blocked_result);

}  // namespace lathe

#endif  // PASSES_RESPELL_KERNELS_INTERLEAVE_H_
