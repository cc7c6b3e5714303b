#ifndef PASSES_RESPELL_KERNELS_REWRITES_H_
#define PASSES_RESPELL_KERNELS_REWRITES_H_

#include <vector>

#include "passes/manager/pass.h"

namespace lathe {

// The rewrites of the pass respell-kernels, by family.

std::vector<Rewrite> GetBranchRewrites();
std::vector<Rewrite> GetSlowOperatorRewrites();
std::vector<Rewrite> GetGatherRewrites();
std::vector<Rewrite> GetConvTransposeRewrites();
std::vector<Rewrite> GetSequenceWinogradRewrites();
Rewrite CreateOverlappingTransposedRewrite();
Rewrite CreateUpsampledConvRewrite();
Rewrite CreatePoolBeforePReluRewrite();
Rewrite CreateFillLanesRewrite();
Rewrite CreateWinogradRewrite();
Rewrite CreatePadAheadRewrite();
Rewrite CreateMergeRecurrentLayersRewrite();

}  // namespace lathe

#endif  // PASSES_RESPELL_KERNELS_REWRITES_H_
