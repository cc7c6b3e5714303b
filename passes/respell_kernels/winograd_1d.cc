// Winograd's minimal filtering along a sequence: the last axis of a 1-D Conv,
// or of a 2-D one on an image of height 1.
//
// With dilation d and tile size m, the tile that starts at s holds the
// positions s, s + d, ..., s + (m - 1) * d. If d and m are coprime, the tiles
// that start m apart hold each position exactly once.

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/functional/function_ref.h"
#include "ir/lazy_tensor.h"
#include "passes/manager/numerics/numeric_analysis.h"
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

// The spatial axis of the sequence in an image of height 1.
constexpr int kWidth = 1;

struct Tiling {
  // The tiling with the fewest multiplications, if any saves some.
  static std::optional<Tiling> FromWindow(int64_t tap_count, int64_t dilation);

  int64_t tile_size, segment_count;
};

std::optional<Tiling> Tiling::FromWindow(int64_t tap_count, int64_t dilation) {
  std::optional<Tiling> best;
  auto max_multiplication_count = static_cast<double>(tap_count);
  for (const int64_t tile_size : {4, 3, 5}) {
    const int64_t max_segment_size =
        WinogradTransform::kMaxPointCount + 1 - tile_size;
    int64_t segment_count = 1;
    while ((segment_count - 1) * tile_size + max_segment_size < tap_count)
      ++segment_count;
    const int64_t segment_size =
        WinogradTransform::GetSegmentSize(tap_count, tile_size, segment_count);
    const double multiplications =
        static_cast<double>(segment_count * (tile_size + segment_size - 1)) /
        static_cast<double>(tile_size);
    if (std::gcd(tile_size, dilation) != 1 || segment_size > max_segment_size ||
        multiplications >= max_multiplication_count)
      continue;
    best = {tile_size, segment_count};
    // Other tile sizes need more weights or passes than four does.
    max_multiplication_count = 0.9 * multiplications;
  }
  return best;
}

// A Conv along a sequence, and the way to compute it.
class SequenceWinograd {
 public:
  static std::optional<SequenceWinograd> FromSite(const Site& site);

  // Returns a value that equals `activation` of the Conv's result.
  ValueId EmitConv(Patch& patch, const Activation& activation,
                   bool needs_blocked_result) const {
    const bool is_1d = result_shape_.size() == 3;
    Convolution extended = conv_;
    if (is_1d) extended.x = AddWithAxes(patch, Op::kUnsqueeze, conv_.x, {2});
    extended.window.before[kWidth] += GetTileOffset();
    WinogradTransform transform(patch, extended, kWidth, tile_size(),
                                channels_last_, tiling_.segment_count);
    std::vector<ValueId> products;
    for (int64_t point = 0; point < transform.GetPointCount(); ++point) {
      const Convolution product = transform.EmitInput(point);
      products.push_back(product.EmitNode(patch, product.x));
    }
    std::vector<ValueId> phases = transform.EmitOutputs(products);
    for (ValueId& phase : phases) phase = activation.EmitNode(patch, phase);
    const int64_t channel_count = conv_.output_channels();
    const ValueId tiles =
        AddChannelsLastInterleave(patch, {phases}, channel_count);
    if (!tiles) return {};
    const ValueId y = AddChannelsFirst(patch, SelectPositions(patch, tiles),
                                       channel_count, needs_blocked_result);
    return is_1d ? AddWithAxes(patch, Op::kSqueeze, y, {2}) : y;
  }

 private:
  SequenceWinograd(Convolution conv, Tiling tiling, Shape result_shape,
                   bool channels_last)
      : conv_(std::move(conv)),
        tiling_(tiling),
        result_shape_(std::move(result_shape)),
        channels_last_(channels_last) {}

  int64_t tile_size() const { return tiling_.tile_size; }
  int64_t dilation() const { return conv_.window.dilations[kWidth]; }
  // How far before the result's first position the first tile starts.
  int64_t GetTileOffset() const { return (dilation() - 1) * (tile_size() - 1); }

  // The length of the result, as a scalar.
  ValueId AddResultLength(Patch& patch) const {
    const WindowView& window = conv_.window;
    const ValueId length = patch.Add(
        Op::kGather, {patch.Add(Op::kShape, {conv_.x}),
                      AddIndex(patch, std::ssize(result_shape_) - 1)});
    const int64_t growth = window.before[kWidth] + window.after[kWidth] + 1 -
                           window.GetExtent(kWidth);
    return growth == 0 ? length
                       : patch.Add(Op::kAdd, {length, AddIndex(patch, growth)});
  }

  // Takes the result's positions, in order, from the width axis of the
  // channels-last image `tiles`.
  ValueId SelectPositions(Patch& patch, ValueId tiles) const {
    constexpr int kAxis = 2;
    const std::optional<int64_t> length = result_shape_.back().constant();
    if (length && dilation() == 1)
      return AddSlice(patch, tiles, kAxis, 0, *length);
    // Position t is at index t + shifts[t % tile_size].
    Ints shifts(tile_size());
    for (int64_t phase = 0; phase < tile_size(); ++phase) {
      const int64_t shift = GetTileOffset() - (dilation() - 1) * phase;
      shifts[(phase + shift * (tile_size() - 1)) % tile_size()] = shift;
    }
    ValueId indices;
    if (length) {
      Ints list = MakeIndexRange(0, *length);
      for (int64_t& index : list) index += shifts[index % tile_size()];
      indices = patch.AddIntList(list);
    } else {
      indices = patch.Add(
          Op::kRange,
          {AddIndex(patch, 0), AddResultLength(patch), AddIndex(patch, 1)});
    }
    if (!length && dilation() > 1) {
      const ValueId remainders =
          patch.Add(Op::kMod, {indices, AddIndex(patch, tile_size())});
      indices = patch.Add(
          Op::kAdd, {indices, patch.Add(Op::kGather, {patch.AddIntList(shifts),
                                                      remainders})});
    }
    return patch.Add(Op::kGather, {tiles, indices}, {{"axis", int64_t{kAxis}}});
  }

  static ValueId AddIndex(Patch& patch, int64_t index) {
    return patch.AddConstant(Tensor::FromIntList({index}).WithShape({}));
  }

  Convolution conv_;  // In 2-D, but `x` keeps its rank.
  Tiling tiling_;
  Shape result_shape_;
  bool channels_last_;  // The layout in which the runtime keeps images.
};

std::optional<SequenceWinograd> SequenceWinograd::FromSite(const Site& site) {
  // With fewer channels, the transforms cost more than the products save.
  constexpr int64_t kMinChannelCount = 16;
  const Graph& graph = site.graph;
  const std::optional<Shape>& shape = graph.type(site.node.output()).shape;
  // Range, which selects a dynamic number of positions, needs opset 11.
  if (!shape || shape->size() < 3 || shape->size() > 4 ||
      (shape->size() == 4 && (*shape)[2] != 1) || shape->back().sample() < 1 ||
      (!shape->back().is_constant() && graph.opset() < 11))
    return std::nullopt;
  std::optional<Convolution> conv = Convolution::FromNode(graph, site.node);
  if (!conv) return std::nullopt;
  conv = conv->LiftTo2d();
  const WindowView& window = conv->window;
  if (window.same_padding || window.kernel[0] != 1 ||
      window.strides != Ints{1, 1} ||
      std::min(conv->input_channels(), conv->output_channels()) <
          kMinChannelCount * conv->group)
    return std::nullopt;
  // A product of an earlier transform stays: rounding errors would multiply.
  const std::optional<Convolution> producer =
      Convolution::FromOutput(graph, conv->x);
  if (producer && producer->IsDepthwise() &&
      *absl::c_max_element(producer->window.strides) > 1)
    return std::nullopt;
  const std::optional<Tiling> tiling =
      Tiling::FromWindow(window.kernel[kWidth], window.dilations[kWidth]);
  if (!tiling) return std::nullopt;
  return SequenceWinograd(*std::move(conv), *tiling, *shape,
                          KeepsChannelsLast(site));
}

Proposal ApplyWinograd(const Site& site) {
  const auto winograd = SequenceWinograd::FromSite(site);
  if (!winograd) return NoMatch();
  const Activation activation =
      Activation::FromSoleUser(site.graph, site.node.output());
  Choice choice;
  for (const bool needs_blocked_result : {false, true}) {
    Patch patch = site.NewPatch();
    const ValueId y =
        winograd->EmitConv(patch, activation, needs_blocked_result);
    if (!y) return NoMatch();
    patch.Replace(activation.y, y);
    choice.push_back(
        {.patch = std::move(patch), .cost_rule = CheckSpeedupWithCallOverhead});
  }
  return choice;
}

// Adds a branch of an If at `site`, whose one output `emit_result` computes.
// Returns no block if that returns no value.
BlockId AddBranch(const Site& site, Patch& patch,
                  absl::FunctionRef<ValueId()> emit_result) {
  const BlockId block = patch.mutable_graph().AddBlock({});
  patch.SetInsertionBlock(block);
  const ValueId result = emit_result();
  patch.SetInsertionPoint(site.id);
  if (!result) return {};
  patch.mutable_graph().AddOutput(block, result, "");
  return block;
}

// Whether `node` is in a branch of an If that tests for a NaN.
bool IsGuarded(const Graph& graph, const Node& node) {
  const NodeId owner = graph.block(node.block).owner;
  return owner && graph.node(owner).op == Op::kIf &&
         graph.Producer(graph.node(owner).input(0), Op::kIsNaN);
}

// The same where the operand may hold infinities or NaNs, which the transforms
// would spread: an If runs the original Conv whenever it does.
Proposal ApplyGuardedWinograd(const Site& site) {
  const auto winograd = SequenceWinograd::FromSite(site);
  // IsNaN needs opset 9.
  if (!winograd || site.graph.opset() < 9 || IsGuarded(site.graph, site.node) ||
      site.numerics.IsFinite(site.node.input(0)) ||
      !site.numerics.IsFinite(site.node.input(1)))
    return NoMatch();
  Patch patch = site.NewPatch();
  const ValueId sum = patch.Add(Op::kReduceSum, {site.node.input(0)},
                                {{"keepdims", int64_t{0}}});
  const ValueId is_non_finite =
      patch.Add(Op::kIsNaN, {patch.Add(Op::kSub, {sum, sum})});
  const BlockId original_branch = AddBranch(site, patch, [&] {
    return patch.CloneNode(site.node, site.node.inputs);
  });
  const BlockId fast_branch = AddBranch(site, patch, [&] {
    return winograd->EmitConv(patch, {}, /*needs_blocked_result=*/false);
  });
  if (!fast_branch) return NoMatch();
  patch.Replace(site.node.output(),
                patch.Add(Op::kIf, {is_non_finite},
                          {{"else_branch", fast_branch},
                           {"then_branch", original_branch}}));
  return Trial{.patch = std::move(patch),
               .cost_rule = CheckSpeedupWithCallOverhead};
}

}  // namespace

std::vector<Rewrite> GetSequenceWinogradRewrites() {
  return {MarkAssumesFinite(
              {"winograd-1d", {Op::kConv}, ApplyWinograd, /*late=*/true}),
          MarkChangesRounding({"guarded-winograd-1d",
                               {Op::kConv},
                               ApplyGuardedWinograd,
                               /*late=*/true})};
}

}  // namespace lathe
