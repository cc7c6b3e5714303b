#include "passes/utils/one_hot.h"

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/lazy_tensor.h"
#include "ir/ops/pattern_matcher.h"
#include "ir/ops/views.h"

namespace lathe {
namespace {

constexpr int64_t kMaxIndex = 1 << 22;

std::optional<OneHot> MatchOneHotNode(const Graph& graph, const Node& node) {
  const Tensor* values = graph.constant(node.input(2));
  const Shape& shape = *graph.type(node.output()).shape;
  const std::optional<int> axis = NormalizeAxis(
      node.attributes.GetInt("axis", -1), static_cast<int>(shape.size()));
  if (!values || !values->IsNumeric() ||
      values->ToDoubles() != std::vector<double>{0, 1} || !axis)
    return std::nullopt;
  // ONNX Runtime wraps in older opsets as well.
  return OneHot{node.input(0), *axis, shape[*axis].constant().value_or(0), 0,
                /*wraps_negative_indices=*/true};
}

// Whether `operand` is a constant of consecutive integers along its last axis,
// and its sibling has size 1 on that axis.
bool IsIndexRange(const m::Operand& operand) {
  const Tensor* list = operand.graph.constant(operand.value);
  const Type& indices = operand.graph.type(operand.sibling);
  if (!list || !IsInteger(list->dtype()) || list->rank() < 1 ||
      list->rank() > indices.rank().value_or(0) || list->size() == 0 ||
      list->size() != list->dims().back() || indices.shape->back() != 1)
    return false;
  const Ints values = list->ToInts();
  return values[0] >= -kMaxIndex && values[0] <= kMaxIndex &&
         values == MakeIndexRange(values[0], values[0] + list->size());
}

std::optional<OneHot> MatchEqualNode(const Graph& graph, const Node& node) {
  ValueId indices, range;
  if (!MatchNode(graph, node,
                 m::OpAnyOrder(Op::kEqual, m::Capture(&indices),
                               m::Capture(&range, m::Satisfies(IsIndexRange)))))
    return std::nullopt;
  const Tensor& list = *graph.constant(range);
  return OneHot{.indices = indices,
                .axis = *graph.type(indices).rank() - 1,
                .depth = list.size(),
                .first = list.ToInts()[0],
                .has_axis = true};
}

}  // namespace

std::optional<OneHot> OneHot::FromOutput(const Graph& graph, ValueId y) {
  if (graph.type(y).dtype != DataType::kFloat32 || !graph.type(y).shape)
    return std::nullopt;
  if (const Node* cast = graph.Producer(y, Op::kCast)) y = cast->input(0);
  std::optional<OneHot> one_hot;
  if (const Node* node = graph.Producer(y, Op::kOneHot);
      node && graph.type(y).shape)
    one_hot = MatchOneHotNode(graph, *node);
  if (const Node* node = graph.Producer(y, Op::kEqual))
    one_hot = MatchEqualNode(graph, *node);
  if (!one_hot || one_hot->depth < 1 || one_hot->depth > kMaxIndex)
    return std::nullopt;
  const DataType dtype = graph.type(one_hot->indices).dtype;
  return IsInteger(dtype) && dtype != DataType::kUint64 ? one_hot
                                                        : std::nullopt;
}

}  // namespace lathe
