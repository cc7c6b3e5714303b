#include "cost/composite_lowering.h"

#include <cstddef>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "cost/composite_kernels.h"
#include "cost/kernel.h"
#include "ir/edit/fused_layers.h"
#include "ir/edit/patch.h"

namespace lathe {
namespace {

// A runtime that fuses operators executes a FusedConv or a FusedGemm like the
// standard nodes that it stands for.
std::optional<LoweredNode> LowerFusedLayer(const RuntimeModel& runtime_model,
                                           const LoweringContext& context,
                                           const Node& node) {
  Patch patch(context.graph);
  if (!AddUnfusedLayer(node, patch)) return std::nullopt;
  const Graph& graph = patch.graph();
  absl::flat_hash_map<ValueId, Placement> placements;
  const auto get_placement = [&](ValueId value) {
    // Such as a Clip's bounds, which `context.graph` does not have.
    if (graph.constant(value)) return Placement();
    const auto it = placements.find(value);
    return it != placements.end() ? it->second : context.get_placement(value);
  };
  LoweredNode combined;
  for (size_t index = context.graph.node_capacity();
       index < graph.node_capacity(); ++index) {
    const Node& part = graph.node(NodeId(index));
    const LoweredNode lowered = runtime_model.LowerNode(
        {graph, EstimateKernel(graph, part), std::nullopt, get_placement},
        part);
    const bool reads_blocked = lowered.placement.reads_blocked;
    if (placements.empty()) {
      combined.placement.reads_blocked = reads_blocked;
    } else if (reads_blocked != combined.placement.blocked) {
      if (const auto conversion = runtime_model.EstimateLayoutConversion(
              graph.type(part.input(0)), reads_blocked))
        combined.kernels.push_back(*conversion);
    }
    combined.placement.blocked = lowered.placement.blocked;
    combined.placement.folded_at_load = lowered.placement.folded_at_load;
    combined.unknown_cost |= lowered.unknown_cost;
    combined.kernels.insert(combined.kernels.end(), lowered.kernels.begin(),
                            lowered.kernels.end());
    placements[part.output()] = lowered.placement;
  }
  return combined;
}

}  // namespace

LoweredNode LowerWithComposites(const RuntimeModel& runtime_model,
                                const LoweringContext& context,
                                const Node& node) {
  if (kFusedLayerOps.Contains(node.op) &&
      runtime_model.GetCapabilities().fuses_operators) {
    if (std::optional<LoweredNode> lowered =
            LowerFusedLayer(runtime_model, context, node))
      return *std::move(lowered);
  }
  LoweredNode lowered = runtime_model.LowerNode(context, node);
  if (IsCompositeOp(node.op) && context.kernel && !lowered.kernels.empty()) {
    const Kernels kernels = EstimateCompositeKernels(context.graph, node);
    lowered.kernels.insert(lowered.kernels.end(), kernels.begin() + 1,
                           kernels.end());
  }
  return lowered;
}

}  // namespace lathe
