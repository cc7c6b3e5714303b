#ifndef PASSES_REDUCE_WORK_REWRITES_H_
#define PASSES_REDUCE_WORK_REWRITES_H_

#include <vector>

#include "passes/manager/pass.h"

namespace lathe {

// The rewrites of the pass reduce-work, by family.

std::vector<Rewrite> GetLayerRewrites();
std::vector<Rewrite> GetRangeRewrites();
std::vector<Rewrite> GetLookupRewrites();
std::vector<Rewrite> GetAttentionRewrites();

}  // namespace lathe

#endif  // PASSES_REDUCE_WORK_REWRITES_H_
