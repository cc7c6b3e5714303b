// Exporters decompose an unfold (im2col), which turns the taps of a window into
// channels, into many combinations of Pad, Gather, Transpose and Reshape. So
// this rewrite traces element indices through those nodes.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "ir/lazy_tensor.h"
#include "ir/ops/op_info.h"
#include "ir/ops/views.h"
#include "passes/fuse_operators/fusions.h"
#include "passes/utils/convolution.h"
#include "passes/utils/element_indices.h"

namespace lathe {
namespace {

constexpr int64_t kMaxElementCount = 1 << 20;
constexpr size_t kMaxChainLength = 10;

// y, its operand, and so on, as far as nodes only move elements of static
// tensors. Empty unless one is a Gather.
std::vector<ValueId> CollectDataMovementChain(const Graph& graph, ValueId y) {
  static constexpr OpSet kDataMovementOps = {Op::kGather, Op::kPad, Op::kSlice,
                                             Op::kTranspose};
  std::vector<ValueId> chain;
  bool has_gather = false;
  while (chain.size() < kMaxChainLength) {
    const std::optional<Ints> dims = graph.type(y).GetStaticShape();
    const int64_t count = dims ? CountElements(*dims).value_or(0) : 0;
    if (count < 1 || count > kMaxElementCount) break;
    chain.push_back(y);
    if (!graph.producer(y)) break;
    const Node& node = graph.node(graph.producer(y));
    if (!kDataMovementOps.Contains(node.op) && !IsReshaping(node.op)) break;
    has_gather |= node.op == Op::kGather;
    y = node.input(0);
  }
  return has_gather ? chain : std::vector<ValueId>();
}

// Where a channel of the unfolded image comes from.
struct Tap {
  int64_t channel = 0;
  Ints offsets;  // Of the row and column that its first position takes.
};

// A mapping of elements from an image of shape `input_dims` to one of shape
// `output_dims`.
class Unfolding {
 public:
  Unfolding(Ints source_indices, Ints input_dims, Ints output_dims)
      : source_indices_(std::move(source_indices)),
        input_dims_(std::move(input_dims)),
        output_dims_(std::move(output_dims)),
        strides_{InferStride(0), InferStride(1)} {}

  // The 1x1 Conv `conv` of the unfolded image, as one of the image itself.
  std::optional<Convolution> FoldIntoConv(const Convolution& conv) const {
    std::vector<Tap> taps;
    for (int64_t channel = 0; channel < output_dims_[1]; ++channel) {
      const std::optional<Tap> tap = InferTap(channel);
      if (!tap || !MatchesTap(*tap, channel)) return std::nullopt;
      taps.push_back(*tap);
    }
    Convolution fused = conv;
    WindowView& window = fused.window;
    if (!FitWindow(taps, 0, window) || !FitWindow(taps, 1, window) ||
        input_dims_[1] * window.kernel[0] * window.kernel[1] != output_dims_[1])
      return std::nullopt;
    Ints columns(output_dims_[1], -1);
    for (int64_t channel = 0; channel < output_dims_[1]; ++channel) {
      int64_t column = taps[channel].channel;
      for (const int axis : {0, 1})
        column = column * window.kernel[axis] +
                 (taps[channel].offsets[axis] + window.before[axis]) /
                     window.dilations[axis];
      if (std::exchange(columns[column], channel) >= 0) return std::nullopt;
    }
    fused.weight = GatherSlices(conv.weight, 1, columns)
                       .WithShape({conv.output_channels(), input_dims_[1],
                                   window.kernel[0], window.kernel[1]});
    return fused;
  }

 private:
  // The row (axis 0) or column (axis 1) of an index into shape `dims`.
  static int64_t GetCoordinate(int axis, int64_t index, const Ints& dims) {
    return axis == 0 ? index / dims[3] % dims[2] : index % dims[3];
  }

  // Uses the first two adjacent elements that are not padding.
  int64_t InferStride(int axis) const {
    const int64_t step = axis == 0 ? output_dims_[3] : 1;
    for (int64_t i = 0; i + step < std::ssize(source_indices_); ++i) {
      if (GetCoordinate(axis, i, output_dims_) + 1 < output_dims_[axis + 2] &&
          source_indices_[i] >= 0 && source_indices_[i + step] >= 0)
        return std::max<int64_t>(
            GetCoordinate(axis, source_indices_[i + step], input_dims_) -
                GetCoordinate(axis, source_indices_[i], input_dims_),
            1);
    }
    return 1;
  }

  // Uses the first element of `channel` that is not padding.
  std::optional<Tap> InferTap(int64_t channel) const {
    const int64_t area = output_dims_[2] * output_dims_[3];
    for (int64_t i = channel * area; i < (channel + 1) * area; ++i) {
      if (source_indices_[i] < 0) continue;
      Tap tap{source_indices_[i] / input_dims_[3] / input_dims_[2] %
              input_dims_[1]};
      for (const int axis : {0, 1})
        tap.offsets.push_back(
            GetCoordinate(axis, source_indices_[i], input_dims_) -
            GetCoordinate(axis, i, output_dims_) * strides_[axis]);
      return tap;
    }
    return std::nullopt;
  }

  bool MatchesTap(const Tap& tap, int64_t channel) const {
    const int64_t area = output_dims_[2] * output_dims_[3];
    for (int64_t image = 0; image < output_dims_[0]; ++image) {
      for (int64_t i = 0; i < area; ++i) {
        const int64_t row = GetCoordinate(0, i, output_dims_) * strides_[0] +
                            tap.offsets[0],
                      column = GetCoordinate(1, i, output_dims_) * strides_[1] +
                               tap.offsets[1];
        const bool inside = row >= 0 && row < input_dims_[2] && column >= 0 &&
                            column < input_dims_[3];
        const int64_t source_index =
            ((image * input_dims_[1] + tap.channel) * input_dims_[2] + row) *
                input_dims_[3] +
            column;
        if (source_indices_[(image * output_dims_[1] + channel) * area + i] !=
            (inside ? source_index : -1))
          return false;
      }
    }
    return true;
  }

  // Sets one axis of the window, if the taps are evenly spaced along it.
  bool FitWindow(const std::vector<Tap>& taps, int axis,
                 WindowView& window) const {
    Ints offsets;
    for (const Tap& tap : taps) offsets.push_back(tap.offsets[axis]);
    absl::c_sort(offsets);
    offsets.erase(std::unique(offsets.begin(), offsets.end()), offsets.end());
    const int64_t dilation = offsets.size() > 1 ? offsets[1] - offsets[0] : 1;
    for (size_t i = 1; i < offsets.size(); ++i) {
      if (offsets[i] - offsets[i - 1] != dilation) return false;
    }
    const int64_t overhang = (output_dims_[axis + 2] - 1) * strides_[axis] +
                             offsets.back() + 1 - input_dims_[axis + 2];
    window.kernel[axis] = std::ssize(offsets);
    window.dilations[axis] = dilation;
    window.strides[axis] = strides_[axis];
    window.before[axis] = -offsets[0];
    window.after[axis] = std::max<int64_t>(overhang, 0);
    // A Conv can crop only less than a stride, and only at the end.
    return offsets[0] <= 0 && overhang > -strides_[axis];
  }

  Ints source_indices_, input_dims_, output_dims_, strides_;
};

// Conv1x1(Unfold(x)) => Conv(x).
Proposal FuseUnfold(const Site& site) {
  const Graph& graph = site.graph;
  const std::vector<ValueId> chain =
      CollectDataMovementChain(graph, site.node.input(0));
  if (chain.empty() || !GetChannelCount(graph, chain[0])) return NoMatch();
  std::optional<Convolution> conv =
      site.node.op == Op::kConv
          ? Convolution::FromNode(graph, site.node)
          : Convolution::FromTiledConvTranspose(graph, site.node);
  if (!conv || !conv->IsPointwise() ||
      WindowView::FromNode(graph, site.node)->kernel != Ints{1, 1})
    return NoMatch();
  conv->window.same_padding = false;
  const Ints output_dims = *graph.type(chain[0]).GetStaticShape();
  for (size_t length = chain.size(); length > 1; --length) {
    const ValueId x = chain[length - 1];
    const Ints input_dims = *graph.type(x).GetStaticShape();
    if (input_dims.size() != 4 || input_dims[0] != output_dims[0] ||
        input_dims[1] >= output_dims[1] || output_dims[1] % input_dims[1] != 0)
      continue;
    std::optional<Ints> source_indices = TraceElementIndices(
        graph, absl::MakeSpan(chain).first(length), kMaxElementCount);
    const std::optional<Convolution> fused =
        source_indices
            ? Unfolding(*std::move(source_indices), input_dims, output_dims)
                  .FoldIntoConv(*conv)
            : std::nullopt;
    if (!fused) continue;
    Patch patch = site.NewPatch();
    patch.Replace(site.node.output(), fused->EmitNode(patch, x));
    return patch;
  }
  return NoMatch();
}

}  // namespace

std::vector<Rewrite> GetUnfoldRewrites() {
  return {MarkAssumesFinite(
      {"unfold", {Op::kConv, Op::kConvTranspose}, FuseUnfold})};
}

}  // namespace lathe
