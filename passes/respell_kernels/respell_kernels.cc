
#include "absl/algorithm/container.h"
#include "passes/passes.h"
#include "passes/respell_kernels/rewrites.h"
#include "passes/utils/cost_rules.h"

namespace lathe {

Pass RespellKernels() {
  Pass pass{"respell-kernels",
            "Computes the same with kernels that suit the target better",
            {},
            CheckKernelSpeedup,
            /*target_specific=*/true};
  for (const auto get_rewrites :
       {GetBranchRewrites, GetSlowOperatorRewrites, GetGatherRewrites,
        GetConvTransposeRewrites, GetSequenceWinogradRewrites})
    absl::c_move(get_rewrites(), std::back_inserter(pass.rewrites));
  for (const auto create_rewrite :
       {CreateOverlappingTransposedRewrite, CreateUpsampledConvRewrite,
        CreatePoolBeforePReluRewrite, CreateFillLanesRewrite,
        CreateWinogradRewrite, CreatePadAheadRewrite,
        CreateMergeRecurrentLayersRewrite})
    pass.rewrites.push_back(create_rewrite());
  return pass;
}

}  // namespace lathe
