#ifndef IR_OPS_VIEWS_H_
#define IR_OPS_VIEWS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.h"
#include "ir/permutation.h"

// Typed views of nodes that hide opset differences, defaults and negative axes.
// A view is empty if the node is another operator, if what it needs is not
// known, or if the node is malformed.

namespace lathe {

// `axis` as a number in [0, rank).
std::optional<int> NormalizeAxis(int64_t axis, int rank);
// The same for a list, which may name no axis twice.
std::optional<Ints> NormalizeAxes(Ints axes, int rank);

// The "axis" attribute, among the axes of the first operand.
std::optional<int> GetAxis(const Graph& graph, const Node& node);

std::optional<Permutation> GetPermutation(const Graph& graph, const Node& node);

// The axes that a Squeeze removes or an Unsqueeze inserts, in ascending order.
std::optional<Ints> GetUnitAxes(const Graph& graph, const Node& node);

// The value that all elements of a float constant have.
std::optional<double> GetSplatFloat(const Graph& graph, ValueId value);
// The same, if it has one element and `other` has at least its rank, so that
// broadcasting with it changes no shape.
std::optional<double> GetBroadcastScalar(const Graph& graph, ValueId value,
                                         ValueId other);

// The axes that a Softmax, LogSoftmax or Hardmax normalizes over.
std::optional<Ints> GetSoftmaxAxes(const Graph& graph, const Node& node);

// The axes that a Resize's scales or sizes are for. Empty if it keeps an aspect
// ratio.
std::optional<Ints> GetResizedAxes(const Graph& graph, const Node& node);

// One letter for each axis of each operand of an Einsum, then of its result.
// Digits stand for the axes of an ellipsis. Empty if a term has a letter twice.
std::optional<std::vector<std::string>> GetEinsumTerms(const Graph& graph,
                                                       const Node& node);

struct ReduceView {
  static std::optional<ReduceView> FromNode(const Graph& graph,
                                            const Node& node);

  Ints axes;  // Ascending. Empty if nothing is reduced.
  bool keep_dims;
};

struct SliceView {
  static std::optional<SliceView> FromNode(const Graph& graph,
                                           const Node& node);

  struct Range {
    // The first index and the number of elements taken from `size`, if known.
    std::optional<Dim> GetFirstIndex(const Dim& size) const;
    std::optional<Dim> GetLength(const Dim& size) const;

    int axis;
    Dim start, end;  // As written.
    int64_t step;
  };
  std::vector<Range> ranges;
};

struct PadView {
  static std::optional<PadView> FromNode(const Graph& graph, const Node& node);

  // As the operator takes them: all beginnings, then all ends.
  Ints GetFlatPads() const;
  // Whether it pads with a known constant, and crops nowhere.
  bool AddsConstant() const;

  Ints before, after;  // For every axis.
  std::string_view mode;
  std::optional<double> fill;  // Empty if not known.
};

// Whether the producer of `x` alone proves that `x` is non-negative.
bool IsNeverNegative(const Graph& graph, ValueId x);

// Clip with constant bounds, Relu, or Min or Max with a scalar constant, on
// floats.
struct ClipView {
  static std::optional<ClipView> FromNode(const Graph& graph, const Node& node);

  ValueId x;
  double low, high;  // Infinite where there is no bound.
};

// What "same" padding adds on both sides together, if that does not depend on a
// dynamic size. Negative where the windows stop short of the end.
std::optional<int64_t> ComputeTotalSamePadding(const Dim& size, int64_t extent,
                                               int64_t stride);

// The sliding window of a Conv, a ConvTranspose or a pool. The lists have an
// entry for each spatial axis.
struct WindowView {
  static std::optional<WindowView> FromNode(const Graph& graph,
                                            const Node& node);

  int rank() const { return static_cast<int>(kernel.size()); }
  int64_t GetExtent(int axis) const {
    return (kernel[axis] - 1) * dilations[axis] + 1;
  }
  // Whether the window never reaches past the operand.
  bool IsUnpadded() const;
  // For a pool, whose pads are narrower than its window: whether no window can
  // lie wholly in the padding.
  bool AlwaysOverlapsInput() const {
    return !ceil_mode && dilations == Ints(rank(), 1);
  }
  // Turns "same" padding into amounts for these spatial sizes, unless one is
  // needed and dynamic. An odd position goes at the end if `upper`.
  void ResolveSamePadding(absl::Span<const Dim> sizes, bool upper);

  Ints kernel, strides, dilations, before, after;
  bool same_padding;  // Chosen by auto_pad; `before` and `after` do not apply.
  bool ceil_mode;
};

// Conv and ConvTranspose, in any rank.
struct ConvView {
  static std::optional<ConvView> FromNode(const Graph& graph, const Node& node);

  ValueId x, weight, bias;
  bool transposed;
  int64_t group, in_channels, out_channels;
  WindowView window;
};

// alpha * x * weight + beta * bias: Gemm, or MatMul by a matrix of known shape.
struct LinearView {
  static std::optional<LinearView> FromNode(const Graph& graph,
                                            const Node& node);

  // The weight's axes.
  int input_axis() const { return weight_transposed ? 1 : 0; }
  int output_axis() const { return weight_transposed ? 0 : 1; }

  ValueId x, weight, bias;
  bool x_transposed = false, weight_transposed = false;
  double alpha = 1, beta = 1;
  int64_t inputs = 0, outputs = 0;
};

}  // namespace lathe

#endif  // IR_OPS_VIEWS_H_
