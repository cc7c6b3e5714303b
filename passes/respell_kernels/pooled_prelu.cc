// Moves a PRelu after a MaxPool, even if some slopes are negative.

#include <cmath>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/algorithm/container.h"
#include "ir/lazy_tensor.h"
#include "ir/ops/views.h"
#include "passes/respell_kernels/rewrites.h"
#include "passes/utils/channel_block_size.h"
#include "passes/utils/convolution.h"
#include "passes/utils/slices.h"

namespace lathe {
namespace {

// MaxPool(PRelu(x, a)) => Max(PRelu(MaxPool(x), a), MaxPool(a * x)), where the
// Conv that makes x also makes a * x for each negative slope.
Proposal MovePReluAfterPooling(const Site& site) {
  const Graph& graph = site.graph;
  const Node* prelu = graph.Producer(site.node.input(0), Op::kPRelu);
  if (!prelu || site.node.output(1)) return NoMatch();
  const std::optional<WindowView> window =
      WindowView::FromNode(graph, site.node);
  const auto conv = Convolution::FromOutput(graph, prelu->input(0));
  std::optional<Floats> slopes =
      GetPerChannelValues(graph, prelu->input(1), prelu->input(0));
  if (!window || !window->AlwaysOverlapsInput() || !conv || conv->group != 1 ||
      !slopes)
    return NoMatch();
  const int64_t channels = conv->output_channels(),
                block_size = GetChannelBlockSize(site);
  Ints lanes = MakeIndexRange(0, channels), scaled_lanes = lanes;
  std::vector<double> factors(channels, 1);
  for (int64_t c = 0; c < channels; ++c) {
    if ((*slopes)[c] >= 0) continue;
    scaled_lanes[c] = std::ssize(lanes);
    lanes.push_back(c);
    factors.push_back((*slopes)[c]);
  }
  if (std::ssize(lanes) == channels) return NoMatch();
  // A pool stays blocked only on whole blocks.
  lanes.resize((std::ssize(lanes) + block_size - 1) / block_size * block_size,
               -1);
  factors.resize(lanes.size(), 1);
  slopes->resize(lanes.size(), 1);
  Convolution wide = conv->SelectOutputChannels(lanes);
  const ChannelScale scale = ChannelScale::FromAxis(wide.weight, 0, factors);
  if (!CanScaleSafely(wide.weight, scale))
    return Decline(Why::kImprecise,
                   "a Conv weight scaled by the PRelu slope would overflow or "
                   "underflow float32");
  wide.weight = ScaleChannels(wide.weight, scale);
  for (size_t i = 0; i < lanes.size(); ++i)
    wide.bias[i] *= static_cast<float>(factors[i]);

  Patch patch = site.NewPatch();
  const ValueId pooled =
      patch.CloneNode(site.node, {wide.EmitNode(patch, conv->x)});
  const ValueId y = patch.Add(
      Op::kPRelu, {pooled, patch.AddConstant(CreateFloatTensor(
                               {wide.output_channels(), 1, 1}, *slopes))});
  patch.Replace(
      site.node.output(),
      patch.Add(Op::kMax,
                {AddSlice(patch, y, 1, 0, channels),
                 patch.Add(Op::kGather, {y, patch.AddIntList(scaled_lanes)},
                           {{"axis", int64_t{1}}})}));
  return patch;
}

}  // namespace

Rewrite CreatePoolBeforePReluRewrite() {
  return MarkAssumesFinite(
      {"prelu-after-pooling", {Op::kMaxPool}, MovePReluAfterPooling});
}

}  // namespace lathe
