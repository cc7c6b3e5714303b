// A blocked depthwise Conv computes each column that overlaps the padding
// separately, several times slower. On a small image that is much of its time.

#include <optional>
#include <utility>

#include "cost/cost_model.h"
#include "ir/lazy_tensor.h"
#include "passes/respell_kernels/rewrites.h"
#include "passes/utils/convolution.h"

namespace lathe {
namespace {

// Conv<pads>(x) => Conv(x with columns of zeros). A depthwise Conv adds them,
// since a Pad would leave the blocked layout.
Proposal MaterializeColumnPadding(const Site& site) {
  const Graph& graph = site.graph;
  const ValueId x = site.node.input(0);
  if (!GetChannelCount(graph, x) || !site.cost_model.IsBlocked(graph, x))
    return NoMatch();
  std::optional<Convolution> conv = Convolution::FromNode(graph, site.node);
  if (!conv || !conv->IsDepthwise() || conv->window.same_padding ||
      conv->window.kernel[1] == 1 ||
      conv->window.before[1] + conv->window.after[1] == 0)
    return NoMatch();
  Convolution pad =
      Convolution::FromChannelScales(Floats(conv->input_channels(), 1));
  std::swap(pad.window.before[1], conv->window.before[1]);
  std::swap(pad.window.after[1], conv->window.after[1]);
  Patch patch = site.NewPatch();
  patch.Replace(site.node.output(),
                conv->EmitNode(patch, pad.EmitNode(patch, x)));
  return patch;
}

}  // namespace

Rewrite CreatePadAheadRewrite() {
  // Adding zeros to a sum keeps its rounding.
  return {.name = "pad-ahead",
          .roots = {Op::kConv},
          .propose = MaterializeColumnPadding,
          .late = true,
          .assumes_finite = true};
}

}  // namespace lathe
