// Chains of 1-D Convs => 2-D ones of height 1, which have a blocked form.

#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "ir/ops/views.h"
#include "passes/fit_layout/rewrites.h"
#include "passes/passes.h"
#include "passes/utils/channel_block_size.h"
#include "passes/utils/convolution.h"
#include "passes/utils/follow_ups.h"
#include "passes/utils/reshapes.h"
#include "target/onnxruntime/kernel_constraints.h"

namespace lathe {
namespace {

constexpr size_t kMaxNodeCount = 256;

bool IsSequence(const Graph& graph, ValueId id) {
  return graph.type(id).rank() == 3 &&
         graph.type(id).dtype == DataType::kFloat32 && !graph.constant(id);
}

// The operands that need a height axis of size 1, or none if `node` cannot be
// lifted to 2-D.
std::vector<ValueId> GetOperandsToLift(const Graph& graph, const Node& node) {
  using enum Op;
  // With kFusedActivations, these include the parts of a decomposed Gelu.
  static constexpr OpSet kUnaryOps = {kErf, kGelu, kHardSwish};
  static constexpr OpSet kBinaryOps = {kAdd, kDiv, kMul};
  const ValueId a = node.input(0), b = node.input(1);
  if (!IsSequence(graph, node.output()) || !IsSequence(graph, a)) return {};
  if (kFusedActivations.Contains(node.op) || kUnaryOps.Contains(node.op) ||
      Convolution::FromNode(graph, node) ||
      (kBinaryOps.Contains(node.op) && GetBroadcastScalar(graph, b, a)))
    return {a};
  const bool is_elementwise_binary = (node.op == kAdd || node.op == kMul) &&
                                     IsSequence(graph, b) &&
                                     graph.type(a).shape == graph.type(b).shape;
  return is_elementwise_binary ? node.inputs : std::vector<ValueId>();
}

// Whether `node` is a Conv that would read the padding of a partial block. It
// multiplies that by zero, so an infinity upstream would become a NaN.
bool ReadsPartialBlock(const Site& site, const Node& node) {
  const std::optional<ConvView> conv = ConvView::FromNode(site.graph, node);
  const int64_t block_size = GetChannelBlockSize(site);
  return conv && conv->group == 1 && conv->in_channels > block_size &&
         conv->in_channels % block_size != 0;
}

std::vector<NodeId> CollectConnectedNodes(
    const Site& site, bool pads_channels,
    absl::flat_hash_set<NodeId>& visited) {
  const Graph& graph = site.graph;
  std::vector<NodeId> nodes;
  const auto visit_node = [&](NodeId id) {
    if (id && nodes.size() < kMaxNodeCount &&
        graph.node(id).block == site.node.block && !visited.contains(id) &&
        !GetOperandsToLift(graph, graph.node(id)).empty() &&
        (pads_channels || !ReadsPartialBlock(site, graph.node(id)))) {
      visited.insert(nodes.emplace_back(id));
    }
  };
  visit_node(site.id);
  for (size_t i = 0; i < nodes.size(); ++i) {
    const Node& node = graph.node(nodes[i]);
    for (const ValueId x : GetOperandsToLift(graph, node))
      visit_node(graph.producer(x));
    for (const Use use : graph.uses(node.output())) visit_node(use.node);
  }
  graph.SortByPosition(nodes);
  return nodes;
}

// The blocked layout has LeakyRelu and Clip only as part of a Conv. Returns
// `image` after a depthwise Conv, which absorbs a preceding scalar factor.
ValueId AddConvForActivation(Patch& patch, ValueId image,
                             int64_t channel_count) {
  const Graph& graph = patch.graph();
  const Node& producer = graph.node(graph.producer(image));
  float factor = 1;
  if (producer.op == Op::kMul || producer.op == Op::kDiv) {
    const double scalar =
        GetBroadcastScalar(graph, producer.input(1), image).value_or(0);
    const auto folded =
        static_cast<float>(producer.op == Op::kMul ? scalar : 1 / scalar);
    if (std::isnormal(folded)) {
      factor = folded;
      image = producer.input(0);
    }
  }
  return Convolution::FromChannelScales(Floats(channel_count, factor))
      .EmitNode(patch, image);
}

// Whether `node` is an activation that would leave the blocked layout after
// its operand's producer, one of `nodes`.
bool NeedsConv(const Graph& graph, const Node& node,
               const std::vector<NodeId>& nodes) {
  const ValueId x = node.input(0);
  return (node.op == Op::kLeakyRelu || node.op == Op::kClip) &&
         absl::c_linear_search(nodes, graph.producer(x)) &&
         !(graph.Producer(x, Op::kConv) && graph.use_count(x) == 1);
}

Patch LiftNodes(const Site& site, const std::vector<NodeId>& nodes) {
  Patch patch = site.NewPatch();
  absl::flat_hash_map<ValueId, ValueId> images;
  for (const NodeId id : nodes) {
    const Node& node = site.graph.node(id);
    patch.SetInsertionPoint(id);
    std::vector<ValueId> inputs = node.inputs;
    const size_t count = GetOperandsToLift(site.graph, node).size();
    for (size_t i = 0; i < count; ++i) {
      ValueId& image = images[inputs[i]];
      if (!image) image = AddWithAxes(patch, Op::kUnsqueeze, inputs[i], {2});
      inputs[i] = image;
    }
    const std::optional<int64_t> channel_count =
        GetChannelCount(patch.graph(), inputs[0]);
    if (channel_count && *channel_count % kChannelAlignment == 0 &&
        GetChannelBlockSize(site) > 1 && !KeepsChannelsLast(site) &&
        NeedsConv(site.graph, node, nodes))
      inputs[0] = AddConvForActivation(patch, inputs[0], *channel_count);
    const std::optional<Convolution> conv =
        Convolution::FromNode(site.graph, node);
    const ValueId y = conv ? conv->LiftTo2d().EmitNode(patch, inputs[0])
                           : patch.CloneNode(node, inputs);
    images[node.output()] = y;
    patch.Replace(node.output(), AddWithAxes(patch, Op::kSqueeze, y, {2}));
  }
  return patch;
}

Rewrite CreateLiftRewrite(std::string name, bool pads_channels) {
  auto propose = [pads_channels, visited = absl::flat_hash_set<NodeId>()](
                     const Site& site) mutable -> Proposal {
    const std::vector<NodeId> nodes =
        CollectConnectedNodes(site, pads_channels, visited);
    if (nodes.empty()) return NoMatch();
    Trial trial{LiftNodes(site, nodes),
                {SelectRewrites(MergeChains(), {"reshapes"})}};
    if (pads_channels)
      trial.follow_ups.push_back(
          SelectRewrites(FitLayout(), {"plan-channels"}));
    return trial;
  };
  return {std::move(name), {Op::kConv}, std::move(propose)};
}

}  // namespace

std::vector<Rewrite> GetSequenceRewrites() {
  return {
      MarkAssumesFinite(CreateLiftRewrite("sequences", /*pads_channels=*/true)),
      MarkChangesRounding(CreateLiftRewrite("unpadded-sequences",
                                            /*pads_channels=*/false))};
}

}  // namespace lathe
