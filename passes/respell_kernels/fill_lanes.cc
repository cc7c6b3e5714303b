// Rewrites a Conv with few output channels to compute a tile of positions as
// channels, which fills its SIMD lanes.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "ir/lazy_tensor.h"
#include "ir/ops/views.h"
#include "passes/respell_kernels/interleave.h"
#include "passes/respell_kernels/rewrites.h"
#include "passes/utils/channel_block_size.h"
#include "passes/utils/convolution.h"
#include "passes/utils/slices.h"

namespace lathe {
namespace {

// The static height and width of an image.
std::optional<Ints> GetSpatialSizes(const Graph& graph, ValueId image) {
  if (!GetChannelCount(graph, image)) return std::nullopt;
  const std::optional<Ints> extent =
      GetConstantSizes(absl::MakeSpan(*graph.type(image).shape).subspan(2));
  return extent && CountElements(*extent) > 0 ? extent : std::nullopt;
}

// The Conv that computes a tile of neighbouring positions at once.
Convolution BuildTiledConv(const Convolution& conv, const Ints& tile,
                           const Ints& from, const Ints& to) {
  Convolution tiled = conv;
  for (const int axis : {0, 1}) {
    tiled.window.kernel[axis] += (tile[axis] - 1) * conv.window.strides[axis];
    tiled.window.strides[axis] *= tile[axis];
    const int64_t last_tile =
        (to[axis] - 1) / tile[axis] * tiled.window.strides[axis];
    tiled.window.after[axis] =
        std::max<int64_t>(last_tile + tiled.window.GetExtent(axis) -
                              from[axis] - tiled.window.before[axis],
                          0);
  }
  const int64_t positions = tile[0] * tile[1];
  const Ints dims = {conv.output_channels() * positions, conv.input_channels(),
                     tiled.window.kernel[0], tiled.window.kernel[1]};
  tiled.weight = CreateLazyTensor(dims, conv.weight.depth(), [=] {
    const Floats original = ReadFloats(conv.weight);
    const int64_t height = conv.window.kernel[0], width = conv.window.kernel[1];
    Floats shifted(*CountElements(dims));
    for (int64_t filter = 0; filter < dims[0] * dims[1]; ++filter) {
      const int64_t output = filter / dims[1],
                    source = output / positions * dims[1] + filter % dims[1];
      const int64_t top = output % positions / tile[1] * conv.window.strides[0];
      const int64_t left = output % tile[1] * conv.window.strides[1];
      for (int64_t row = 0; row < height; ++row)
        std::copy_n(&original[(source * height + row) * width], width,
                    &shifted[(filter * dims[2] + top + row) * dims[3] + left]);
    }
    return shifted;
  });
  tiled.bias.clear();
  for (const float bias : conv.bias)
    tiled.bias.insert(tiled.bias.end(), positions, bias);
  return tiled;
}

// The tile sizes whose lane utilization outweighs the added multiplications by
// zero.
std::vector<Ints> EnumerateTileSizes(const Convolution& conv,
                                     const Ints& extent, int64_t block_size) {
  // Runtimes compute up to four blocks at a time, and one alone at half speed.
  const int64_t max_output_channels = 4 * block_size;
  constexpr double kMaxWorkRatio = 1.5;
  const auto estimate_work = [&](const Ints& tile) {
    const int64_t outputs = conv.output_channels() * tile[0] * tile[1];
    double work = std::ceil(static_cast<double>(outputs) /
                            static_cast<double>(block_size));
    for (const int axis : {0, 1})
      work *=
          static_cast<double>(conv.window.kernel[axis] +
                              (tile[axis] - 1) * conv.window.strides[axis]) /
          static_cast<double>(tile[axis]);
    return work;
  };
  const auto list_tile_lengths = [&](int axis) {
    Ints lengths = {1, 2, 3, 4, 6, 8, 16, 32, 64};
    const bool overlaps =
        conv.window.kernel[axis] > conv.window.strides[axis] &&
        conv.window.dilations[axis] == 1;
    std::erase_if(lengths, [&](int64_t length) {
      return length > (overlaps ? extent[axis] : 1);
    });
    return lengths;
  };
  std::vector<Ints> tiles;
  for (const int64_t rows : list_tile_lengths(0)) {
    for (const int64_t columns : list_tile_lengths(1)) {
      if (rows * columns > 1 &&
          rows * columns * conv.output_channels() <= max_output_channels &&
          estimate_work({rows, columns}) <
              estimate_work({1, 1}) *
                  (conv.output_channels() <= block_size ? kMaxWorkRatio : 1))
        tiles.push_back({rows, columns});
    }
  }
  constexpr size_t kMaxCandidateCount = 16;
  absl::c_stable_sort(tiles, [&](const Ints& a, const Ints& b) {
    return estimate_work(a) < estimate_work(b);
  });
  tiles.resize(std::min(tiles.size(), kMaxCandidateCount));
  return tiles;
}

// A Conv with few outputs => one that computes several positions as channels.
Proposal TileConvOutputs(const Site& site) {
  const Graph& graph = site.graph;
  const std::optional<Ints> from = GetSpatialSizes(graph, site.node.input(0)),
                            to = GetSpatialSizes(graph, site.node.output());
  const auto conv =
      from && to ? Convolution::FromNode(graph, site.node) : std::nullopt;
  if (!conv || conv->group != 1 || conv->window.same_padding) return NoMatch();
  const Activation activation =
      Activation::FromSoleUser(graph, site.node.output());
  // The SIMD width to assume for a target without a blocked layout.
  constexpr int64_t kMinLaneCount = 4;
  Choice choice;
  for (const Ints& tile : EnumerateTileSizes(
           *conv, *to, std::max(GetChannelBlockSize(site), kMinLaneCount))) {
    Patch patch = site.NewPatch();
    ValueId y = activation.EmitNode(
        patch,
        BuildTiledConv(*conv, tile, *from, *to).EmitNode(patch, conv->x));
    y = AddInterleave(patch, y, tile[0], tile[1]);
    for (const int axis : {0, 1})
      y = AddSlice(patch, y, axis + 2, 0, (*to)[axis]);
    patch.Replace(activation.y, y);
    choice.push_back({std::move(patch)});
  }
  return choice;
}

}  // namespace

Rewrite CreateFillLanesRewrite() {
  return MarkAssumesFinite(
      {"fill-lanes", {Op::kConv}, TileConvOutputs, /*late=*/true});
}

}  // namespace lathe
