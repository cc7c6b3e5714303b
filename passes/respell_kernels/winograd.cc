// Dense Convs with fewer multiplications, by Winograd's minimal filtering.
//
// Transforming the height halves the arithmetic of a 3x3 Conv. Transforming the
// width as well halves it again, which pays for the extra passes over memory
// only with many channels.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "cost/cost_model.h"
#include "ir/lazy_tensor.h"
#include "ir/ops/op_info.h"
#include "passes/respell_kernels/interleave.h"
#include "passes/respell_kernels/rewrites.h"
#include "passes/respell_kernels/winograd_transform.h"
#include "passes/utils/channel_block_size.h"
#include "passes/utils/convolution.h"
#include "passes/utils/cost_rules.h"
#include "passes/utils/reshapes.h"
#include "passes/utils/slices.h"

namespace lathe {
namespace {

// The results that one transform computes.
struct Tile {
  int64_t rows, columns;  // 1 along an axis that is not transformed.
};

class WinogradEmitter {
 public:
  // `shape` is that of the result of `conv`.
  WinogradEmitter(Patch& patch, const Convolution& conv, Shape shape, Tile tile,
                  bool channels_last)
      : patch_(patch),
        conv_(conv),
        shape_(std::move(shape)),
        tile_(tile),
        channels_last_(channels_last) {}

  ValueId EmitConv(const Activation& activation) {
    if (tile_.rows == 1) {
      std::vector<ValueId> columns = EmitColumns(conv_);
      for (ValueId& y : columns) y = activation.EmitNode(patch_, y);
      return InterleaveTiles({columns});
    }
    WinogradTransform vertical(patch_, conv_, 0, tile_.rows, channels_last_);
    // By column of the tile, then by point.
    std::vector<std::vector<ValueId>> products(tile_.columns);
    for (int64_t point = 0; point < vertical.GetPointCount(); ++point) {
      const std::vector<ValueId> columns =
          EmitColumns(vertical.EmitInput(point));
      for (int64_t i = 0; i < tile_.columns; ++i)
        products[i].push_back(columns[i]);
    }
    // By row of the tile, then by column.
    std::vector<std::vector<ValueId>> phases(tile_.rows);
    for (const std::vector<ValueId>& column : products) {
      const std::vector<ValueId> outputs = vertical.EmitOutputs(column);
      for (int64_t i = 0; i < tile_.rows; ++i)
        phases[i].push_back(activation.EmitNode(patch_, outputs[i]));
    }
    if (tile_.columns > 1) return InterleaveTiles(phases);
    std::vector<ValueId> rows;
    rows.reserve(phases.size());
    for (const std::vector<ValueId>& row : phases) rows.push_back(row[0]);
    if (channels_last_ && patch_.graph().type(rows[0]).GetStaticShape())
      return InterleaveChannelsLast(std::move(rows));
    return CropAxis(InterleaveRows(std::move(rows)), 0,
                    Permutation({0, 1, 2, 3}));
  }

 private:
  // The results of `conv` for each column of a tile.
  std::vector<ValueId> EmitColumns(const Convolution& conv) {
    if (tile_.columns == 1) return {conv.EmitNode(patch_, conv.x)};
    WinogradTransform horizontal(patch_, conv, 1, tile_.columns,
                                 channels_last_);
    std::vector<ValueId> products;
    for (int64_t point = 0; point < horizontal.GetPointCount(); ++point) {
      const Convolution product = horizontal.EmitInput(point);
      products.push_back(product.EmitNode(patch_, product.x));
    }
    return horizontal.EmitOutputs(products);
  }

  // `phases` is indexed by row of the tile, then by column.
  ValueId InterleaveTiles(const std::vector<std::vector<ValueId>>& phases) {
    const Permutation to_nhwc({0, 2, 3, 1});
    const ValueId y =
        AddChannelsLastInterleave(patch_, phases, conv_.output_channels());
    if (!y) return y;
    return AddTranspose(patch_, CropAxis(CropAxis(y, 0, to_nhwc), 1, to_nhwc),
                        to_nhwc.Inverse());
  }

  // In NHWC, splitting the rows is a view. The runtime cancels both Transposes
  // against its own layout conversions.
  ValueId InterleaveChannelsLast(std::vector<ValueId> phases) {
    const Shape shape = *patch_.graph().type(phases[0]).shape;
    const Permutation to_nhwc({0, 2, 3, 1});
    ValueId y =
        AddTranspose(patch_, AddConcat(patch_, std::move(phases), 3), to_nhwc);
    y = AddReshape(patch_, y,
                   {shape[0], shape[2] * tile_.rows, shape[3], shape[1]});
    return AddTranspose(patch_, CropAxis(y, 0, to_nhwc), to_nhwc.Inverse());
  }

  ValueId InterleaveRows(std::vector<ValueId> phases) {
    const Shape shape = *patch_.graph().type(phases[0]).shape;
    // Concat is slow on short rows.
    constexpr int64_t kMinConcatRowLength = 4;
    if (!shape[2].is_constant() || !shape[3].is_constant()) {
      const ValueId target =
          patch_.Add(Op::kMul, {patch_.Add(Op::kShape, {phases[0]}),
                                patch_.AddIntList({1, 1, tile_.rows, 1})});
      return patch_.Add(Op::kReshape,
                        {AddConcat(patch_, std::move(phases), 3), target});
    }
    ValueId concatenated;
    if (shape[3].sample() >= kMinConcatRowLength) {
      concatenated = AddConcat(patch_, std::move(phases), 3);
    } else {
      concatenated =
          AddReshape(patch_, AddConcat(patch_, std::move(phases), 1),
                     {shape[0], tile_.rows, shape[1] * shape[2], shape[3]});
      concatenated =
          AddTranspose(patch_, concatenated, Permutation({0, 2, 1, 3}));
    }
    return AddReshape(patch_, concatenated,
                      {shape[0], shape[1], shape[2] * tile_.rows, shape[3]});
  }

  // Removes the excess of the last tile along `spatial_axis` from `y`, whose
  // axes are those of NCHW in the order `layout`.
  ValueId CropAxis(ValueId y, int spatial_axis, const Permutation& layout) {
    if (spatial_axis == 0 && tile_.rows == 1) return y;
    const int64_t axis = layout.Inverse().axes()[2 + spatial_axis];
    if (const Dim& size = shape_[2 + spatial_axis]; size.is_constant())
      return AddSlice(patch_, y, static_cast<int>(axis), 0, size.sample());
    // Reads the size from a narrow Conv result, because a Shape of the operand
    // would convert it out of the blocked layout.
    constexpr int64_t kWideStride = 1024;
    const int64_t taps = conv_.window.kernel[spatial_axis];
    Ints dims = {conv_.input_channels(), 1, 1, 1};
    dims[2 + spatial_axis] = taps;
    Convolution line = Convolution::FromWeight(
        CreateFloatTensor(dims, Floats(dims[0] * taps)), dims[0]);
    line.window.strides[1 - spatial_axis] = kWideStride;
    line.window.before[spatial_axis] = conv_.window.before[spatial_axis];
    line.window.after[spatial_axis] = conv_.window.after[spatial_axis];
    const ValueId end = patch_.Add(
        Op::kGather, {patch_.Add(Op::kShape, {line.EmitNode(patch_, conv_.x)}),
                      patch_.AddIntList({2 + spatial_axis})});
    const ValueId cropped =
        patch_.Add(Op::kSlice,
                   {y, patch_.AddIntList({0}), end, patch_.AddIntList({axis})});
    // The Reshape lets shape inference recover the original size. Its target
    // is a Mul, because the runtime would replace a Concat with a -1, which
    // fails on an empty batch.
    Ints mask(4);
    mask[axis] = 1;
    return patch_.Add(
        Op::kReshape,
        {cropped, patch_.Add(Op::kMul, {end, patch_.AddIntList(mask)})});
  }

  Patch& patch_;
  const Convolution& conv_;
  Shape shape_;
  Tile tile_;
  bool channels_last_;  // The layout in which the runtime keeps images.
};

// The candidate tile sizes along an axis of `length` results. Larger tiles save
// more, unless the last tile is mostly padding.
Ints EnumerateTileSizes(int64_t taps, int64_t length) {
  const auto is_supported = [&](int64_t size) {
    return size + taps - 1 <= WinogradTransform::kMaxPointCount &&
           size <= length;
  };
  const auto count_products = [&](int64_t size) {
    return (length + size - 1) / size * (size + taps - 1);
  };
  constexpr int64_t kMaxShortLength = 16;
  Ints sizes;
  // Five positions need more weights and passes, so they must save 10% of the
  // products.
  if (is_supported(5) && 10 * count_products(5) <= 9 * count_products(4))
    sizes.push_back(5);
  if (is_supported(4)) sizes.push_back(4);
  if (is_supported(2) &&
      (!is_supported(4) || (length % 4 != 0 && length <= kMaxShortLength)))
    sizes.push_back(2);
  return sizes;
}

// `shape` is that of the result of `conv`.
bool HasTransformableAxis(const Graph& graph, const Convolution& conv,
                          const Shape& shape, int axis) {
  const WindowView& window = conv.window;
  // Before opset 10, Slice bounds must be constant.
  return (shape[2 + axis].is_constant() || graph.opset() >= 10) &&
         window.strides[axis] == 1 && window.dilations[axis] == 1 &&
         window.kernel[axis] >= 3 && window.kernel[axis] % 2 == 1;
}

std::vector<Tile> EnumerateTiles(const Site& site, const Convolution& conv,
                                 const Shape& shape) {
  // Rounding errors multiply across the axes.
  constexpr int64_t kMaxPointCountIn2D = 6, kMinChannelCountIn2D = 48;
  const WindowView& window = conv.window;
  const bool may_transform_width =
      GetChannelBlockSize(site) > 1 && !KeepsChannelsLast(site) &&
      HasTransformableAxis(site.graph, conv, shape, 1);
  std::vector<Tile> tiles;
  if (!HasTransformableAxis(site.graph, conv, shape, 0)) {
    if (!may_transform_width) return tiles;
    for (const int64_t columns :
         EnumerateTileSizes(window.kernel[1], shape[3].sample()))
      tiles.push_back({1, columns});
    return tiles;
  }
  const bool may_transform_both =
      may_transform_width &&
      std::min(conv.input_channels(), conv.output_channels()) >=
          kMinChannelCountIn2D;
  for (const int64_t rows :
       EnumerateTileSizes(window.kernel[0], shape[2].sample())) {
    tiles.push_back({rows, 1});
    for (const int64_t columns : {4, 2}) {
      if (may_transform_both && columns <= shape[3].sample() &&
          std::max(rows + window.kernel[0], columns + window.kernel[1]) - 1 <=
              kMaxPointCountIn2D)
        tiles.push_back({rows, columns});
    }
  }
  return tiles;
}

// The hundreds of small kernels of a 2-D transform run with cold caches inside
// a model, and so take longer than their rates predict.
std::optional<Declined> CheckSpeedupIn2D(Effect effect) {
  constexpr double kColdCacheSlowdown = 1.45;
  effect.after_ns *= kColdCacheSlowdown;
  return CheckSpeedupWithCallOverhead(effect);
}

Proposal ApplyWinograd(const Site& site) {
  const Graph& graph = site.graph;
  const ValueId x = site.node.input(0), y = site.node.output();
  // The input transform costs as much as a one-column Conv with this many
  // channels.
  constexpr int64_t kMinChannelCount = 16;
  if (!GetChannelCount(graph, x) ||
      GetChannelCount(graph, y) < kMinChannelCount)
    return NoMatch();
  const Shape shape = *graph.type(y).shape;
  const std::optional<Convolution> conv =
      Convolution::FromNode(graph, site.node);
  if (!conv || conv->group != 1 || conv->window.same_padding ||
      conv->input_channels() * conv->window.kernel[1] < kMinChannelCount)
    return NoMatch();
  const Activation activation = Activation::FromSoleUser(graph, y);
  // A Conv or pool enters the blocked layout itself, but an Add or Concat does
  // not.
  bool needs_blocked_result = false;
  for (const Use use : graph.uses(activation.y)) {
    const Node& user = graph.node(use.node);
    needs_blocked_result |= user.op != Op::kConv && !IsPool(user.op) &&
                            site.cost_model.IsBlocked(graph, user.output());
  }
  Choice choice;
  for (const Tile tile : EnumerateTiles(site, *conv, shape)) {
    Patch patch = site.NewPatch();
    const ValueId result =
        WinogradEmitter(patch, *conv, shape, tile, KeepsChannelsLast(site))
            .EmitConv(activation);
    if (!result) continue;
    patch.Replace(
        activation.y,
        needs_blocked_result
            ? AddBlockedLayoutEntry(patch, result, conv->output_channels())
            : result);
    choice.push_back(
        {.patch = std::move(patch),
         .cost_rule = tile.rows > 1 && tile.columns > 1
                          ? CostRule(CheckSpeedupIn2D)
                          : CostRule(CheckSpeedupWithCallOverhead)});
  }
  if (choice.empty()) return NoMatch();
  return choice;
}

}  // namespace

Rewrite CreateWinogradRewrite() {
  return MarkAssumesFinite(
      {"winograd", {Op::kConv}, ApplyWinograd, /*late=*/true});
}

}  // namespace lathe
