#include <iterator>

#include "absl/algorithm/container.h"
#include "passes/merge_chains/chains.h"
#include "passes/passes.h"
#include "passes/utils/cost_rules.h"

namespace lathe {

Pass MergeChains() {
  Pass pass{"merge-chains",
            "Merges consecutive reshapes, slices, clips and the like",
            {},
            CheckWeightGrowth};
  for (const auto get_rewrites :
       {GetLayoutChainRewrites, GetReshapeNeighborRewrites,
        GetReshapedRegionRewrites, GetCopyChainRewrites,
        GetElementwiseChainRewrites}) {
    absl::c_move(get_rewrites(), std::back_inserter(pass.rewrites));
  }
  return pass;
}

}  // namespace lathe
