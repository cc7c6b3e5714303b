#include "passes/fold_batch_norms/affine.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "ir/ops/op_info.h"
#include "ir/ops/views.h"

namespace lathe {
namespace {

// Longer axes are not channels, and their parameters would be weights.
constexpr int64_t kMaxChannels = int64_t{1} << 20;

Dim GetInnerSize(const Shape& shape, int axis) {
  return MultiplyDims(absl::MakeSpan(shape).subspan(axis + 1));
}

std::optional<AffineStep> MatchBatchNormStep(const Graph& graph,
                                             const Node& node) {
  const std::optional<Shape>& shape = graph.type(node.input(0)).shape;
  if (IsRandomOrTraining(graph, node) ||
      node.attributes.GetInt("spatial", 1) == 0 || !shape ||
      shape->size() < 2) {
    return std::nullopt;
  }
  std::vector<std::vector<double>> parameters;
  for (int i = 1; i <= 4; ++i) {
    const Tensor* tensor = graph.constant(node.input(i));
    if (!tensor || !IsFloat(tensor->dtype()) || tensor->rank() != 1 ||
        tensor->size() == 0 ||
        (*shape)[1].Equals(tensor->size()) == Tribool::kNo) {
      return std::nullopt;
    }
    parameters.push_back(tensor->ToDoubles());
    if (parameters.back().size() != parameters.front().size())
      return std::nullopt;
  }
  ChannelAffine affine{parameters[0], parameters[1], GetInnerSize(*shape, 1)};
  const double epsilon = node.attributes.GetFloat("epsilon", 1e-5F);
  for (size_t c = 0; c < affine.channel_count(); ++c) {
    affine.scale[c] /= std::sqrt(parameters[3][c] + epsilon);
    affine.shift[c] -= parameters[2][c] * affine.scale[c];
  }
  return AffineStep{node.input(0), std::move(affine)};
}

// How many elements of `x` share an element of a constant that broadcasts to it
// along all axes but one.
std::optional<Dim> GetBroadcastInnerSize(const Tensor& constant,
                                         const Type& x) {
  if (constant.rank() > x.rank().value_or(0)) return std::nullopt;
  if (constant.size() == 1) return 1;
  const auto it = absl::c_find(constant.dims(), constant.size());
  if (it == constant.dims().end() || constant.size() == 0 ||
      constant.size() > kMaxChannels) {
    return std::nullopt;
  }
  const int axis = *x.rank() - static_cast<int>(constant.dims().end() - it);
  if ((*x.shape)[axis] != constant.size()) return std::nullopt;
  return GetInnerSize(*x.shape, axis);
}

std::optional<AffineStep> MatchArithmeticStep(const Graph& graph,
                                              const Node& node) {
  const int constant_index = graph.constant(node.input(1)) ? 1 : 0;
  const Tensor* constant = graph.constant(node.input(constant_index));
  const ValueId x = node.input(1 - constant_index);
  if (!constant || graph.constant(x) ||
      (node.op == Op::kDiv && constant_index == 0))
    return std::nullopt;
  const std::optional<Dim> inner =
      GetBroadcastInnerSize(*constant, graph.type(x));
  if (!inner) return std::nullopt;
  const std::vector<double> k = constant->ToDoubles();
  ChannelAffine affine{std::vector<double>(k.size(), 1),
                       std::vector<double>(k.size()), *inner};
  for (size_t c = 0; c < k.size(); ++c) {
    if (node.op == Op::kMul || node.op == Op::kDiv) {
      affine.scale[c] = node.op == Op::kMul ? k[c] : 1 / k[c];
    } else if (node.op == Op::kSub && constant_index == 1) {
      affine.shift[c] = -k[c];
    } else {
      affine.scale[c] = node.op == Op::kSub ? -1 : 1;
      affine.shift[c] = k[c];
    }
  }
  return AffineStep{x, std::move(affine)};
}

// `affine` on the other side of `layout_op`, a Reshape or Transpose.
std::optional<ChannelAffine> PropagateAffine(const Graph& graph,
                                             const Node& layout_op,
                                             const ChannelAffine& affine,
                                             bool downstream) {
  if (IsReshaping(layout_op.op)) return affine;
  const std::optional<Permutation> order = GetPermutation(graph, layout_op);
  const std::optional<Shape>& shape =
      graph.type(downstream ? layout_op.input(0) : layout_op.output()).shape;
  if (!order || !shape) return std::nullopt;
  return affine.PermuteAxes(*shape, downstream ? *order : order->Inverse());
}

}  // namespace

bool ChannelAffine::HasScale() const {
  return absl::c_any_of(scale, [](double k) { return k != 1; });
}

double ChannelAffine::GetMaxShift() const {
  double max_shift = 0;
  for (const double value : shift)
    max_shift = std::max(max_shift, std::abs(value));
  return max_shift;
}

std::optional<ChannelAffine> ChannelAffine::RemapChannels(
    int64_t count, const Dim& step) const {
  const int64_t old_count = std::ssize(scale);
  // Each existing channel spans this many new channels.
  const int64_t span =
      old_count == 1
          ? 1
          : inner.DivideExactly(step).value_or(0).constant().value_or(0);
  if (count < 1 || count > kMaxChannels || span < 1 || span > count ||
      count % (span * old_count) != 0) {
    return std::nullopt;
  }
  const auto expand_channels = [&](const std::vector<double>& values) {
    if (count == old_count) return values;
    std::vector<double> result(count, values[0]);
    for (int64_t c = 0; old_count > 1 && c < count; ++c)
      result[c] = values[c / span % old_count];
    return result;
  };
  return ChannelAffine{expand_channels(scale), expand_channels(shift), step,
                       max_cancelled_shift};
}

std::optional<ChannelAffine> ChannelAffine::AlignToAxis(const Shape& shape,
                                                        int axis) const {
  return RemapChannels(shape[axis].constant().value_or(0),
                       GetInnerSize(shape, axis));
}

std::optional<int> ChannelAffine::FindAxis(const Shape& shape) const {
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (AlignToAxis(shape, axis)) return axis;
  }
  return std::nullopt;
}

std::optional<ChannelAffine> ChannelAffine::PermuteAxes(
    const Shape& shape, const Permutation& order) const {
  if (channel_count() == 1) return *this;
  const std::optional<int> axis = FindAxis(shape);
  if (!axis) return std::nullopt;
  ChannelAffine result = *AlignToAxis(shape, *axis);
  result.inner = GetInnerSize(order.Apply(shape),
                              static_cast<int>(order.Inverse()[*axis]));
  return result;
}

std::optional<ChannelAffine> ChannelAffine::ComposeWith(
    const ChannelAffine& next) const {
  const ChannelAffine& finer =
      channel_count() >= next.channel_count() ? *this : next;
  std::optional<ChannelAffine> result =
      RemapChannels(std::ssize(finer.scale), finer.inner);
  const std::optional<ChannelAffine> second =
      next.RemapChannels(std::ssize(finer.scale), finer.inner);
  if (!result || !second) return std::nullopt;
  for (size_t c = 0; c < result->channel_count(); ++c) {
    const double scaled_shift = result->shift[c] * second->scale[c];
    // An epsilon that keeps 1 - p away from zero must not be rounded into
    // the 1.
    if (next.channel_count() == 1 && next.HasShift() &&
        std::abs(next.shift[0]) < std::abs(scaled_shift) / 1024) {
      return std::nullopt;
    }
    result->scale[c] *= second->scale[c];
    result->shift[c] = scaled_shift + second->shift[c];
    if (std::abs(result->shift[c]) < std::abs(scaled_shift) / 1024) {
      result->max_cancelled_shift =
          std::max(result->max_cancelled_shift, std::abs(scaled_shift));
    }
  }
  return result;
}

std::optional<AffineStep> AffineStep::FromNode(const Graph& graph,
                                               const Node& node) {
  if (!IsFloat(graph.type(node.output()).dtype)) return std::nullopt;
  std::optional<AffineStep> step;
  if (node.op == Op::kNeg) step = {node.input(0), {.scale = {-1}}};
  if (node.op == Op::kBatchNormalization)
    step = MatchBatchNormStep(graph, node);
  if (node.op == Op::kAdd || node.op == Op::kSub || node.op == Op::kMul ||
      node.op == Op::kDiv) {
    step = MatchArithmeticStep(graph, node);
  }
  const auto is_finite = [](double value) { return std::isfinite(value); };
  if (!step || !absl::c_all_of(step->affine.scale, is_finite) ||
      !absl::c_all_of(step->affine.shift, is_finite)) {
    return std::nullopt;
  }
  return step;
}

std::optional<AffineChain> AffineChain::FromFirstStep(const Graph& graph,
                                                      NodeId id) {
  const std::optional<AffineStep> first =
      AffineStep::FromNode(graph, graph.node(id));
  if (!first) return std::nullopt;
  AffineChain chain{first->x, graph.node(id).output(), first->affine, {id}};
  while (true) {
    AffineChain propagated{.y = chain.y, .affine = chain.affine};
    while (propagated.ExtendDownstream(graph)) {
    }
    const NodeId user = graph.GetSoleUser(propagated.y);
    if (!user || graph.node(user).block != graph.node(id).block) return chain;
    const std::optional<AffineStep> step =
        AffineStep::FromNode(graph, graph.node(user));
    std::optional<ChannelAffine> composed =
        step ? propagated.affine.ComposeWith(step->affine) : std::nullopt;
    if (!composed) return chain;
    chain.y = graph.node(user).output();
    chain.affine = *std::move(composed);
    chain.steps.push_back(user);
    chain.layout_ops.insert(chain.layout_ops.end(),
                            propagated.layout_ops.begin(),
                            propagated.layout_ops.end());
  }
}

bool AffineChain::ExtendUpstream(const Graph& graph) {
  const NodeId id = graph.producer(x);
  if (!id ||
      (!IsReshaping(graph.node(id).op) && graph.node(id).op != Op::kTranspose))
    return false;
  layout_ops.insert(layout_ops.begin(), id);
  x = graph.node(id).input(0);
  return true;
}

bool AffineChain::ExtendDownstream(const Graph& graph) {
  const NodeId id = graph.GetSoleUser(y);
  if (!id || graph.node(id).block != graph.value(y).block) return false;
  std::optional<ChannelAffine> propagated =
      PropagateAffine(graph, graph.node(id), affine, /*downstream=*/true);
  if (!propagated) return false;
  layout_ops.push_back(id);
  y = graph.node(id).output();
  affine = *std::move(propagated);
  return true;
}

std::optional<ChannelAffine> AffineChain::GetInputAffine(
    const Graph& graph) const {
  std::optional<ChannelAffine> result = affine;
  for (const NodeId id : std::views::reverse(layout_ops)) {
    if (result)
      result =
          PropagateAffine(graph, graph.node(id), *result, /*downstream=*/false);
  }
  return result;
}

ValueId AffineChain::EmitLayoutOps(Patch& patch, ValueId value) const {
  for (const NodeId id : layout_ops) {
    Node layout_op = patch.graph().node(id);
    layout_op.inputs[0] = value;
    value = patch.Add(std::move(layout_op));
  }
  return value;
}

}  // namespace lathe
