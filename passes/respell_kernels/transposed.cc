// Rewrites ConvTransposes as Convs.

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "ir/lazy_tensor.h"
#include "ir/ops/views.h"
#include "passes/respell_kernels/interleave.h"
#include "passes/respell_kernels/rewrites.h"
#include "passes/utils/convolution.h"

namespace lathe {
namespace {

// A 1x1 Conv that computes tiles of size `inner` => the same for an operand
// that still has tiles of size `outer` as channels.
Convolution BuildNestedTileConv(const Convolution& conv, const Ints& outer,
                                const Ints& inner) {
  const int64_t positions = outer[0] * outer[1], width = outer[1] * inner[1],
                area = outer[0] * inner[0] * width;
  Ints rows, outer_indices;
  for (int64_t o = 0; o < conv.output_channels() * positions; ++o) {
    const int64_t i = o % area / width, j = o % width;
    rows.push_back((o / area * inner[0] + i % inner[0]) * inner[1] +
                   j % inner[1]);
    outer_indices.push_back(i / inner[0] * outer[1] + j / inner[1]);
  }
  Convolution wide = conv.SelectOutputChannels(rows);
  const Tensor weight = wide.weight;
  const int64_t inputs = conv.input_channels();
  wide.weight = CreateLazyTensor(
      {wide.output_channels(), inputs * positions, 1, 1}, weight.depth(), [=] {
        const Floats dense = ReadFloats(weight);
        Floats expanded(dense.size() * positions);
        for (int64_t i = 0; i < std::ssize(dense); ++i)
          expanded[i * positions + outer_indices[i / inputs]] = dense[i];
        return expanded;
      });
  return wide;
}

// A ConvTranspose whose windows tile the result without overlap => a 1x1 Conv
// that computes each tile as channels, and an interleave. Two consecutive ones
// may share the interleave.
Proposal ConvertToTiledConv(const Site& site) {
  constexpr int64_t kMaxSharedTileArea = 4;
  const Graph& graph = site.graph;
  const auto first = Convolution::FromTiledConvTranspose(graph, site.node);
  if (!first || !(graph.type(first->x).GetSampleElementCount() > 0))
    return NoMatch();
  const Ints tile = WindowView::FromNode(graph, site.node)->kernel;
  const Activation activation =
      Activation::FromSoleUser(graph, site.node.output());
  const auto emit_first_layer = [&](Patch& patch) {
    return activation.EmitNode(patch, first->EmitNode(patch, first->x));
  };
  Choice choice;
  Patch single_patch = site.NewPatch();
  single_patch.Replace(
      activation.y, AddInterleave(single_patch, emit_first_layer(single_patch),
                                  tile[0], tile[1]));
  choice.push_back({std::move(single_patch)});

  const NodeId user = graph.GetSoleUser(activation.y);
  const auto second =
      user ? Convolution::FromTiledConvTranspose(graph, graph.node(user))
           : std::nullopt;
  if (!second || graph.node(user).block != site.node.block ||
      tile[0] * tile[1] > kMaxSharedTileArea)
    return choice;
  const Ints inner = WindowView::FromNode(graph, graph.node(user))->kernel;
  const Activation second_activation =
      Activation::FromSoleUser(graph, graph.node(user).output());
  Patch pair_patch = site.NewPatch();
  const ValueId y = second_activation.EmitNode(
      pair_patch, BuildNestedTileConv(*second, tile, inner)
                      .EmitNode(pair_patch, emit_first_layer(pair_patch)));
  pair_patch.Replace(
      second_activation.y,
      AddInterleave(pair_patch, y, tile[0] * inner[0], tile[1] * inner[1]));
  choice.push_back({std::move(pair_patch)});
  return choice;
}

// ConvTranspose without strides => Conv with its taps reversed.
Proposal ConvertToUnstridedConv(const Site& site) {
  const Graph& graph = site.graph;
  const std::optional<ConvView> view = ConvView::FromNode(graph, site.node);
  const Tensor *weight = graph.constant(site.node.input(1)),
               *bias = graph.constant(site.node.input(2));
  if (!view || !weight || weight->dtype() != DataType::kFloat32 ||
      (view->bias && !bias))
    return NoMatch();
  WindowView window = view->window;
  const Ints zeros(window.rank());
  if (window.same_padding || window.strides != Ints(window.rank(), 1) ||
      site.node.attributes.Find("output_shape") ||
      site.node.attributes.GetInts("output_padding", zeros) != zeros)
    return NoMatch();
  for (int axis = 0; axis < window.rank(); ++axis) {
    for (int64_t* pad : {&window.before[axis], &window.after[axis]}) {
      *pad = window.GetExtent(axis) - 1 - *pad;
      if (*pad < 0) return NoMatch();
    }
  }
  const int64_t inputs = view->in_channels / view->group,
                outputs = view->out_channels / view->group;
  Ints dims = weight->dims(),
       taps = MakeIndexRange(0, *CountElements(window.kernel));
  absl::c_reverse(taps);
  const Tensor by_group =
      weight->WithShape({view->group, inputs, outputs, std::ssize(taps)});
  dims[0] = view->out_channels;
  dims[1] = inputs;
  Convolution conv = Convolution::FromWeight(
      GatherSlices(TransposeTensor(by_group, Permutation({0, 2, 1, 3})), 3,
                   taps)
          .WithShape(dims),
      view->group);
  conv.window = window;
  if (bias) conv.bias = ReadFloats(*bias);
  Patch patch = site.NewPatch();
  patch.Replace(site.node.output(), conv.EmitNode(patch, view->x));
  return patch;
}

}  // namespace

std::vector<Rewrite> GetConvTransposeRewrites() {
  return {MarkChangesRounding({"unstrided-transposed",
                               {Op::kConvTranspose},
                               ConvertToUnstridedConv}),
          MarkAssumesFinite(
              {"transposed-conv", {Op::kConvTranspose}, ConvertToTiledConv})};
}

}  // namespace lathe
