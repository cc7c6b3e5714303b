// Chooses the channel layout of each region between dense Convs.

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_set.h"
#include "passes/fit_layout/plan.h"
#include "passes/fit_layout/rewrites.h"
#include "passes/passes.h"
#include "passes/utils/channel_block_size.h"
#include "passes/utils/convolution.h"
#include "passes/utils/follow_ups.h"
#include "target/onnxruntime/kernel_constraints.h"

namespace lathe {
namespace {

using Kind = ChannelStep::Kind;

// Whether the runtime itself pads the result of `step` to whole blocks.
bool IsPaddedByRuntime(const Graph& graph, const ChannelStep& step,
                       int64_t channels, int64_t block_size) {
  static constexpr OpSet kOps = {Op::kAdd, Op::kClip, Op::kConv, Op::kRelu};
  return channels % block_size == 0 ||
         (channels > block_size && channels % kChannelAlignment == 0 &&
          kOps.Contains(graph.node(step.nodes[0]).op));
}

// Omits plans that cannot change `region`.
std::vector<ChannelPlan> EnumeratePlans(const Graph& graph,
                                        const ChannelRegion& region,
                                        int64_t block_size) {
  bool may_gain = region.HasDeadChannels(), has_routing = false,
       unaligned = false;
  for (const ValueId id : region.order) {
    const std::optional<ChannelStep>& step = region.images.at(id).step;
    const int64_t channels = *GetChannelCount(graph, id);
    // A Conv reads an external operand of less than one block unpadded.
    if (!step && channels < block_size && region.order.size() == 1) return {};
    unaligned |=
        block_size > kChannelAlignment && channels % kChannelAlignment != 0;
    if (!step) continue;
    const Op op = graph.node(step->nodes[0]).op;
    has_routing |=
        step->kind == Kind::kRouting && op != Op::kConcat && op != Op::kPad;
    const auto is_zero = [](const ChannelStep::Source& source) {
      return !source.value;
    };
    may_gain |= absl::c_any_of(step->sources, is_zero) ||
                !IsPaddedByRuntime(graph, *step, channels, block_size);
  }
  std::vector<ChannelPlan> plans;
  if (may_gain || has_routing || unaligned)
    plans.push_back({block_size, false});
  if (has_routing) plans.push_back({block_size, true});
  if (has_routing)
    plans.push_back({.alignment = block_size, .use_overlays = true});
  if (unaligned) plans.push_back({kChannelAlignment, false});
  return plans;
}

}  // namespace

Rewrite CreatePlanChannelsRewrite() {
  auto propose = [visited = absl::flat_hash_set<ValueId>()](
                     const Site& site) mutable -> Proposal {
    if (visited.contains(site.node.input(0))) return NoMatch();
    const std::optional<ChannelStep> step =
        ChannelStep::FromOutput(site.graph, site.node.output());
    if (!step || step->kind != Kind::kDense) return NoMatch();
    const ChannelRegion region =
        ChannelRegion::FromConsumer(site.graph, site.id, visited);
    Choice choice;
    for (const ChannelPlan& plan :
         EnumeratePlans(site.graph, region, GetChannelBlockSize(site))) {
      // With whole blocks, these rewrites keep more nodes in the blocked
      // layout.
      choice.push_back({RebuildRegion(site, region, plan),
                        {SelectRewrites(FuseOperators(), {"global-pool"}),
                         SelectRewrites(FitLayout(), {"prelu", "gate"})}});
    }
    return choice;
  };
  return MarkAssumesFinite({"plan-channels", {Op::kConv}, std::move(propose)});
}

}  // namespace lathe
