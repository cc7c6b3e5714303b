#ifndef PASSES_FIT_LAYOUT_REWRITES_H_
#define PASSES_FIT_LAYOUT_REWRITES_H_

#include <vector>

#include "passes/manager/pass.h"

namespace lathe {

// The rewrites of the pass fit-layout, by family.

Rewrite CreatePlanChannelsRewrite();
std::vector<Rewrite> GetSequenceRewrites();
std::vector<Rewrite> GetBlockedFormRewrites();

}  // namespace lathe

#endif  // PASSES_FIT_LAYOUT_REWRITES_H_
