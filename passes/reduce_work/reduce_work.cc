
#include "absl/algorithm/container.h"
#include "passes/passes.h"
#include "passes/reduce_work/rewrites.h"
#include "passes/utils/cost_rules.h"

namespace lathe {

Pass ReduceWork() {
  Pass pass{"reduce-work",
            "Merges linear layers, and computes on the smaller tensor",
            {},
            CheckLayoutSpeedup};
  for (const auto get_rewrites : {GetLayerRewrites, GetRangeRewrites,
                                  GetLookupRewrites, GetAttentionRewrites})
    absl::c_move(get_rewrites(), std::back_inserter(pass.rewrites));
  return pass;
}

}  // namespace lathe
