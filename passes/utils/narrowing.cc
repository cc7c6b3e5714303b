#include "passes/utils/narrowing.h"

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "ir/ops/op_info.h"
#include "ir/ops/views.h"
#include "passes/utils/convolution.h"
#include "passes/utils/reshapes.h"
#include "passes/utils/slices.h"
#include "passes/utils/upsampling.h"

namespace lathe {
namespace {

using OperandAxes = SliceHoister::OperandAxes;

std::optional<OperandAxes> MapBroadcastAxes(const Graph& graph,
                                            const Node& node, int axis) {
  const Shape& y = *graph.type(node.output()).shape;
  OperandAxes axes;
  for (const ValueId id : node.inputs) {
    const std::optional<Shape>& shape = graph.type(id).shape;
    if (id && !shape) return std::nullopt;
    const int value_axis =
        id ? axis - static_cast<int>(y.size() - shape->size()) : -1;
    const bool is_broadcast = value_axis < 0 || (*shape)[value_axis] == 1;
    if (!is_broadcast && (*shape)[value_axis] != y[axis]) return std::nullopt;
    axes.push_back(is_broadcast ? std::nullopt : std::optional(value_axis));
  }
  return axes;
}

// Maps result `axis` to the first operand, for nodes whose other operands are
// parameters.
std::optional<int> MapAxisToFirstOperand(const Graph& graph, const Node& node,
                                         int axis) {
  const Shape &x = *graph.type(node.input(0)).shape,
              &y = *graph.type(node.output()).shape;
  if (const std::optional<Permutation> order = GetPermutation(graph, node))
    return static_cast<int>((*order)[axis]);
  if (IsReshaping(node.op)) {
    for (int value_axis = 0; value_axis < std::ssize(x); ++value_axis) {
      if (x[value_axis] == y[axis] &&
          MultiplyDims(absl::MakeSpan(x).subspan(value_axis)) ==
              MultiplyDims(absl::MakeSpan(y).subspan(axis)))
        return value_axis;
    }
    return std::nullopt;
  }
  bool is_independent = false;
  if (IsSoftmax(node.op)) {
    is_independent = !absl::c_linear_search(
        GetSoftmaxAxes(graph, node).value_or(Ints{axis}), axis);
  } else if (const std::optional<ReduceView> reduce =
                 ReduceView::FromNode(graph, node)) {
    is_independent =
        reduce->keep_dims && !absl::c_linear_search(reduce->axes, axis);
  } else if (node.op == Op::kLayerNormalization) {
    const int first = GetAxis(graph, node).value_or(0);
    const auto has_normalized_rank = [&](ValueId id) {
      return !id ||
             graph.type(id).rank().value_or(INT32_MAX) <= std::ssize(x) - first;
    };
    is_independent = axis < first && has_normalized_rank(node.input(1)) &&
                     has_normalized_rank(node.input(2));
  } else {
    is_independent =
        axis == 1 && (IsPool(node.op) || IsSpatialResize(graph, node));
  }
  return is_independent ? std::optional(axis) : std::nullopt;
}

// Returns nullopt unless `node` computes each index of `axis` independently.
std::optional<OperandAxes> MapAxisToOperands(const Graph& graph,
                                             const Node& node, int axis) {
  const std::optional<int> rank = graph.type(node.output()).rank(),
                           first = graph.type(node.input(0)).rank();
  if (!rank || !first || node.outputs.size() != 1 || node.op == Op::kCastLike)
    return std::nullopt;
  if (IsPointwise(node.op) || IsBroadcasting(node.op))
    return MapBroadcastAxes(graph, node, axis);
  OperandAxes axes(node.inputs.size());
  if (node.op == Op::kMatMul) {
    const int second = graph.type(node.input(1)).rank().value_or(0);
    if (*first < 2 || second < 2 || axis < *rank - 2) return std::nullopt;
    return axis == *rank - 2 ? OperandAxes{*first - 2, {}}
                             : OperandAxes{{}, second - 1};
  }
  if (const std::optional<Convolution> conv =
          Convolution::FromNode(graph, node)) {
    if (axis != 1 || conv->group != 1) return std::nullopt;
    for (size_t i = 1; i < axes.size(); ++i)
      axes[i] = node.input(i) ? std::optional(0) : std::nullopt;
    return axes;
  }
  axes[0] = MapAxisToFirstOperand(graph, node, axis);
  return axes[0] ? std::optional(axes) : std::nullopt;
}

}  // namespace

SliceHoister::SliceHoister(const Graph& graph, ValueId y, int axis,
                           double min_element_count)
    : graph_(graph), y_(y), axis_(axis) {
  constexpr size_t kMaxNodeCount = 128;
  std::set<std::pair<int64_t, ValueId>> queue;  // Users come before producers.
  absl::flat_hash_map<ValueId, std::vector<int>> requested_axes = {
      {y, std::vector(graph.use_count(y), axis)}};
  const auto enqueue = [&](ValueId x) {
    if (graph.producer(x) && graph.value(x).block == graph.value(y).block)
      queue.emplace(graph.node(graph.producer(x)).position, x);
  };
  if (graph.use_count(y) > 0) enqueue(y);
  while (!queue.empty() && steps_.size() < kMaxNodeCount) {
    const ValueId value = queue.extract(std::prev(queue.end())).value().second;
    const Node& node = graph.node(graph.producer(value));
    const int value_axis = requested_axes[value][0];
    const auto axes = absl::c_count(requested_axes[value], value_axis) ==
                              graph.use_count(value)
                          ? MapAxisToOperands(graph, node, value_axis)
                          : std::nullopt;
    if (!axes) continue;
    steps_[value] = *axes;
    for (size_t i = 0; i < axes->size(); ++i) {
      const std::optional<int> operand_axis = (*axes)[i];
      if (!operand_axis ||
          graph.type(node.input(i)).GetSampleElementCount() < min_element_count)
        continue;
      requested_axes[node.input(i)].push_back(*operand_axis);
      enqueue(node.input(i));
    }
  }
}

struct SliceHoister::Range {
  Patch& patch;
  int64_t begin, end;
  std::map<std::pair<ValueId, int>, ValueId> values;
};

ValueId SliceHoister::EmitSlice(Patch& patch, int64_t begin,
                                int64_t end) const {
  Range range{patch, begin, end};
  return EmitRange(y_, axis_, range);
}

ValueId SliceHoister::EmitRange(ValueId y, int axis, Range& range) const {
  const auto [it, inserted] = range.values.try_emplace({y, axis});
  if (!inserted) return it->second;
  Patch& patch = range.patch;
  if (!steps_.contains(y))
    return it->second = AddSlice(patch, y, axis, range.begin, range.end);
  const Node& node = graph_.node(graph_.producer(y));
  std::vector<ValueId> inputs = node.inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::optional<int> value_axis = steps_.at(y)[i];
    if (value_axis) inputs[i] = EmitRange(inputs[i], *value_axis, range);
    if (value_axis && !inputs[i]) return {};
  }
  Shape shape = *graph_.type(y).shape;
  shape[axis] = range.end - range.begin;
  return it->second = IsReshaping(node.op) ? AddReshape(patch, inputs[0], shape)
                      : IsResize(node.op)
                          ? CloneOnImage(patch, node, inputs[0])
                          : patch.CloneNode(node, std::move(inputs));
}

}  // namespace lathe
