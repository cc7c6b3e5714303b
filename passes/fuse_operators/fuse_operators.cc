#include <iterator>

#include "absl/algorithm/container.h"
#include "passes/fuse_operators/fusions.h"
#include "passes/passes.h"
#include "passes/utils/cost_rules.h"

namespace lathe {

Pass FuseOperators() {
  Pass pass{"fuse-operators",
            "Replaces decomposed functions by the standard operator",
            {},
            CheckWeightGrowth};
  for (const auto get_rewrites :
       {GetActivationRewrites, GetNormalizationRewrites, GetWindowRewrites,
        GetMatrixRewrites, GetUnfoldRewrites, GetFusedLayerRewrites,
        GetAttentionFusions}) {
    absl::c_move(get_rewrites(), std::back_inserter(pass.rewrites));
  }
  return pass;
}

}  // namespace lathe
