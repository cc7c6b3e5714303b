#ifndef PASSES_FOLD_BATCH_NORMS_AFFINE_H_
#define PASSES_FOLD_BATCH_NORMS_AFFINE_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/edit/patch.h"
#include "ir/graph.h"
#include "ir/permutation.h"

namespace lathe {

// y = x * scale[c] + shift[c], where the element at flat index i has the
// channel c = i / inner % channel_count(). This form is invariant under
// Reshape.
struct ChannelAffine {
  size_t channel_count() const { return scale.size(); }
  bool HasScale() const;
  bool HasShift() const { return GetMaxShift() != 0; }
  double GetMaxShift() const;

  // The same map for `count` channels that change every `step` elements, if
  // each new channel lies within one existing channel.
  std::optional<ChannelAffine> RemapChannels(int64_t count,
                                             const Dim& step) const;
  std::optional<ChannelAffine> AlignToAxis(const Shape& shape, int axis) const;
  // The first axis of `shape` for which AlignToAxis() succeeds.
  std::optional<int> FindAxis(const Shape& shape) const;
  // The same map after transposing a tensor of `shape` by `order`.
  std::optional<ChannelAffine> PermuteAxes(const Shape& shape,
                                           const Permutation& order) const;
  // This map followed by `next`, if a single map can represent both.
  std::optional<ChannelAffine> ComposeWith(const ChannelAffine& next) const;

  std::vector<double> scale = {1}, shift = {0};
  Dim inner = 1;
  // The largest shift that a later step cancels.
  double max_cancelled_shift = 0;
};

// A BatchNormalization, a Neg, or a Mul, Add, Sub or Div by a constant that
// varies along at most one axis.
struct AffineStep {
  static std::optional<AffineStep> FromNode(const Graph& graph,
                                            const Node& node);

  ValueId x;
  ChannelAffine affine;
};

// Consecutive steps whose intermediate values have one use, and any Reshapes
// and Transposes between them.
struct AffineChain {
  // The longest chain that starts with step `id` and ends with a step.
  static std::optional<AffineChain> FromFirstStep(const Graph& graph,
                                                  NodeId id);

  // These add an adjacent Reshape or Transpose, and return false if there is
  // none.
  bool ExtendUpstream(const Graph& graph);
  bool ExtendDownstream(const Graph& graph);

  // The map in the layout of `x`, before `layout_ops`.
  std::optional<ChannelAffine> GetInputAffine(const Graph& graph) const;
  // Applies only `layout_ops` to `value`.
  ValueId EmitLayoutOps(Patch& patch, ValueId value) const;

  ValueId x, y;
  ChannelAffine affine;  // On y's layout.
  std::vector<NodeId> steps, layout_ops;
};

}  // namespace lathe

#endif  // PASSES_FOLD_BATCH_NORMS_AFFINE_H_
