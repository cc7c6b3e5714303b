#include "ir/edit/fused_layers.h"

#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "cost/cost_model.h"
#include "passes/fuse_operators/fusions.h"
#include "passes/passes.h"
#include "passes/utils/follow_ups.h"

namespace lathe {
namespace {

// Relu(Conv(x)) => FusedConv(x), and likewise for the other fused forms.
Proposal FuseLayerAgain(const Site& site) {
  std::optional<Node> fused = CreateFusedLayer(site.graph, site.node);
  if (!fused) return NoMatch();
  Patch patch = site.NewPatch();
  patch.Replace(site.node.output(), patch.Add(*std::move(fused)));
  return patch;
}

bool AllRuntimesFuseOperators(const CostModel& cost_model) {
  for (size_t p = 0; p < cost_model.objective_count(); ++p) {
    if (!cost_model.runtime_model(p).GetCapabilities().fuses_operators)
      return false;
  }
  return true;
}

// FusedConv(x) => Relu(Conv(x)), which other rewrites can match.
Proposal UnfuseLayer(const Site& site) {
  using enum Op;
  Patch patch = site.NewPatch();
  const ValueId result = AddUnfusedLayer(site.node, patch);
  if (!result) return NoMatch();
  patch.Replace(site.node.output(), result);
  if (AllRuntimesFuseOperators(site.cost_model)) return patch;
  const Pass fuse_again{.name = "fuse-operators",
                        .rewrites = {{.name = "fuse-layer",
                                      .roots = {kClip, kHardSigmoid, kLeakyRelu,
                                                kRelu, kSigmoid, kTanh},
                                      .propose = FuseLayerAgain,
                                      .late = true}}};
  return Trial{std::move(patch),
               {SelectRewrites(FuseOperators(), {"pad-into-window"}),
                FoldBatchNorms(), ReduceWork(), fuse_again}};
}

}  // namespace

std::vector<Rewrite> GetFusedLayerRewrites() {
  return {{"unfuse-layer", kFusedLayerOps, UnfuseLayer}};
}

}  // namespace lathe
