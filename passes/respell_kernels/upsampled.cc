// A 3x3 window on an image upsampled by 2 covers only 2x2 distinct pixels. So
// the Conv needs four multiplications per result on the original image instead
// of nine on the upsampled one.

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "ir/lazy_tensor.h"
#include "ir/ops/views.h"
#include "passes/passes.h"
#include "passes/respell_kernels/interleave.h"
#include "passes/respell_kernels/rewrites.h"
#include "passes/utils/convolution.h"
#include "passes/utils/follow_ups.h"
#include "passes/utils/slices.h"
#include "passes/utils/upsampling.h"

namespace lathe {
namespace {

// If `x` is a spatial upsampling by even factors, returns half of those
// factors.
std::optional<Ints> GetHalvedRepeatFactors(const Graph& graph, ValueId x) {
  if (!graph.producer(x) || !(graph.type(x).GetSampleElementCount() > 0))
    return std::nullopt;
  const std::optional<Ints> factors =
      GetRepeatFactors(graph, graph.node(graph.producer(x)));
  if (!factors || (*factors)[0] != 1 || (*factors)[1] != 1 ||
      (*factors)[2] % 2 != 0 || (*factors)[3] % 2 != 0)
    return std::nullopt;
  return Ints{1, 1, (*factors)[2] / 2, (*factors)[3] / 2};
}

// Returns a 2x2 Conv that computes, as channels, the 2x2 upsampled positions
// around the center of each window.
Convolution BuildLowResolutionConv(const Convolution& conv) {
  constexpr int64_t kPositions = 4, kSmallTaps = 4, kTaps = 9;
  const int64_t inputs = conv.input_channels();
  const Ints dims = {conv.output_channels() * kPositions, inputs, 2, 2};
  Convolution small = Convolution::FromWeight(CreateLazyTensor(
      dims, conv.weight.depth(), [dims, inputs, weight = conv.weight] {
        const Floats large = ReadFloats(weight);
        Floats merged(*CountElements(dims));
        for (int64_t filter = 0; filter < dims[0] * inputs; ++filter) {
          const int64_t output = filter / inputs,
                        position = output % kPositions,
                        source = output / kPositions * inputs + filter % inputs;
          for (int64_t tap = 0; tap < kTaps; ++tap)
            merged[filter * kSmallTaps + (tap / 3 + position / 2) / 2 * 2 +
                   (tap % 3 + position % 2) / 2] += large[source * kTaps + tap];
        }
        return merged;
      }));
  small.window.before = small.window.after = {1, 1};
  for (int64_t o = 0; o < dims[0]; ++o)
    small.bias[o] = conv.bias[o / kPositions];
  return small;
}

ValueId CropBorder(Patch& patch, ValueId image) {
  Node slice{.op = Op::kSlice, .inputs = {image}};
  patch.SetParam(slice, Param::kStarts, Ints{1, 1});
  patch.SetParam(slice, Param::kEnds, Ints{-1, -1});
  patch.SetParam(slice, Param::kAxes, Ints{2, 3});
  return patch.Add(std::move(slice));
}

// Conv(Concat(Resize(a), b)) => Interleave(Conv(a)) + Conv(b).
Proposal FoldUpsamplingIntoConv(const Site& site) {
  constexpr size_t kMaxConcatOperands = 8;
  const Graph& graph = site.graph;
  const Node* concat = graph.Producer(site.node.input(0), Op::kConcat);
  const std::vector<ValueId> parts = concat && GetAxis(graph, *concat) == 1
                                         ? concat->inputs
                                         : std::vector{site.node.input(0)};
  if (parts.size() > kMaxConcatOperands ||
      !absl::c_all_of(
          parts,
          [&](ValueId id) { return GetChannelCount(graph, id).has_value(); }) ||
      absl::c_none_of(parts, [&](ValueId id) {
        return GetHalvedRepeatFactors(graph, id).has_value();
      }))
    return NoMatch();
  std::optional<Convolution> conv = Convolution::FromNode(graph, site.node);
  const Ints ones = {1, 1};
  if (!conv || conv->group != 1 || conv->window.kernel != Ints{3, 3} ||
      conv->window.same_padding || conv->window.before != ones ||
      conv->window.after != ones || conv->window.strides != ones ||
      conv->window.dilations != ones)
    return NoMatch();

  Patch patch = site.NewPatch();
  struct Group {
    std::vector<ValueId> images;
    Ints channels;
  } small, large;
  for (int64_t first = 0; ValueId part : parts) {
    const std::optional<Ints> factors = GetHalvedRepeatFactors(graph, part);
    Group& group = factors ? small : large;
    const int64_t end = first + *GetChannelCount(graph, part);
    absl::c_copy(MakeIndexRange(std::exchange(first, end), end),
                 std::back_inserter(group.channels));
    if (factors) part = graph.node(graph.producer(part)).input(0);
    group.images.push_back(factors && *factors != Ints(4, 1)
                               ? AddRepeat(patch, part, *factors)
                               : part);
  }
  const Activation activation =
      Activation::FromSoleUser(graph, site.node.output());
  ValueId y = BuildLowResolutionConv(conv->SelectInputChannels(small.channels))
                  .EmitNode(patch, AddConcat(patch, small.images, 1));
  if (large.images.empty()) y = activation.EmitNode(patch, y);
  y = CropBorder(patch, AddInterleave(patch, y, 2, 2));
  if (!large.images.empty()) {
    absl::c_fill(conv->bias, 0);
    const ValueId rest =
        conv->SelectInputChannels(large.channels)
            .EmitNode(patch, AddConcat(patch, large.images, 1));
    y = activation.EmitNode(patch, patch.Add(Op::kAdd, {rest, y}));
  }
  patch.Replace(activation.y, y);
  return Trial{std::move(patch),
               {SelectRewrites(RespellKernels(), {"winograd"}),
                SelectRewrites(FitLayout(), {"enter"})}};
}

}  // namespace

Rewrite CreateUpsampledConvRewrite() {
  return MarkAssumesFinite(
      {"upsampled-conv", {Op::kConv}, FoldUpsamplingIntoConv});
}

}  // namespace lathe
