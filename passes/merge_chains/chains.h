#ifndef PASSES_MERGE_CHAINS_CHAINS_H_
#define PASSES_MERGE_CHAINS_CHAINS_H_

#include <vector>

#include "passes/manager/pass.h"

// The rewrites of the merge-chains pass, by family.

namespace lathe {

// Chains of Reshape, Squeeze, Unsqueeze, Flatten and Transpose.
std::vector<Rewrite> GetLayoutChainRewrites();
// Reshapes together with the nodes between or before them.
std::vector<Rewrite> GetReshapeNeighborRewrites();
std::vector<Rewrite> GetReshapedRegionRewrites();
// Chains of Slice, Split, Concat, Pad and Resize.
std::vector<Rewrite> GetCopyChainRewrites();
// Chains of Clip, Cast, Neg and Not.
std::vector<Rewrite> GetElementwiseChainRewrites();

}  // namespace lathe

#endif  // PASSES_MERGE_CHAINS_CHAINS_H_
