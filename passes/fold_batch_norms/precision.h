#ifndef PASSES_FOLD_BATCH_NORMS_PRECISION_H_
#define PASSES_FOLD_BATCH_NORMS_PRECISION_H_

#include <optional>

#include "ir/graph.h"
#include "passes/fold_batch_norms/affine.h"
#include "passes/manager/remark.h"

// Composing the steps of a chain changes the rounding. These checks decline
// where the change is significant.

namespace lathe {

// Declines if a later step cancels a large shift, which rounds intentionally.
std::optional<Declined> CheckCancellation(const Graph& graph,
                                          const AffineChain& chain);
// Also declines if the shift is large, since it would be added after the scale.
std::optional<Declined> CheckShift(const Graph& graph,
                                   const AffineChain& chain);

}  // namespace lathe

#endif  // PASSES_FOLD_BATCH_NORMS_PRECISION_H_
