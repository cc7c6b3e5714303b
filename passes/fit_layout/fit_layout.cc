#include <iterator>

#include "absl/algorithm/container.h"
#include "passes/fit_layout/rewrites.h"
#include "passes/passes.h"
#include "passes/utils/cost_rules.h"

namespace lathe {

Pass FitLayout() {
  Pass pass{"fit-layout",
            "Pads, reorders and drops channels, to stay in the blocked layout",
            GetBlockedFormRewrites(), CheckLayoutSpeedup,
            /*target_specific=*/true};
  absl::c_move(GetSequenceRewrites(), std::back_inserter(pass.rewrites));
  pass.rewrites.push_back(CreatePlanChannelsRewrite());
  return pass;
}

}  // namespace lathe
