#ifndef IR_OPS_PATTERN_MATCHER_H_
#define IR_OPS_PATTERN_MATCHER_H_

#include <cstddef>
#include <optional>
#include <vector>

#include "absl/algorithm/container.h"
#include "ir/graph.h"
#include "ir/ops/views.h"

// Declarative patterns over the producers of a value. For Max(x, slope * x):
//
//   ValueId x;
//   double slope = 0;
//   MatchNode(graph, node,
//             m::OpAnyOrder(Op::kMax, m::Capture(&x),
//                           m::OpAnyOrder(Op::kMul, m::SameAs(&x),
//                           m::Scalar(&slope))));
//
// Operands match from left to right, with backtracking. Captures are valid only
// after a successful match. Matching allocates nothing, unless it records the
// matched nodes.

namespace lathe {

// Whether a constant of type `dtype` is `exact`, up to how exporters round.
bool IsApproximatelyEqual(double constant, double exact, DataType dtype);

// A pattern is a callable (const Operand&, continuation) -> bool. It calls the
// continuation for each way in which it matches, until one call returns true.
namespace m {

struct Operand {
  const Graph& graph;
  ValueId value;
  ValueId sibling;  // The other operand of a binary node.
  std::vector<NodeId>* matched_nodes = nullptr;  // Null if not recorded.
};

namespace internal {

// The producer of `operand`, if it is an `op` and `operand` is its first
// result.
inline const Node* GetProducer(const Operand& operand, lathe::Op op) {
  const Node* node = operand.graph.Producer(operand.value, op);
  return node != nullptr && node->output() == operand.value ? node : nullptr;
}

// Returns `match()`. If that is true, the producer of `operand` stays recorded.
template <typename Match>
bool RecordProducer(const Operand& operand, const Match& match) {
  std::vector<NodeId>* nodes = operand.matched_nodes;
  if (nodes == nullptr) return match();
  const size_t old_size = nodes->size();
  const NodeId producer = operand.graph.producer(operand.value);
  if (!absl::c_linear_search(*nodes, producer)) nodes->push_back(producer);
  if (match()) return true;
  nodes->resize(old_size);
  return false;
}

template <typename Next>
bool MatchOperands(const Operand&, const Node&, size_t, const Next& next) {
  return next();
}

template <typename Next, typename First, typename... Rest>
bool MatchOperands(const Operand& result, const Node& node, size_t index,
                   const Next& next, const First& first, const Rest&... rest) {
  return first(
      Operand{result.graph, node.input(index), node.input(index ^ 1),
              result.matched_nodes},
      [&] { return MatchOperands(result, node, index + 1, next, rest...); });
}

}  // namespace internal

// Any value for which `predicate(operand)` holds.
template <typename Predicate>
auto Satisfies(Predicate predicate) {
  return [=](const Operand& operand, const auto& next) {
    return predicate(operand) && next();
  };
}

// Any operand, even an absent one.
inline auto Any() {
  return Satisfies([](const Operand&) { return true; });
}

// The first result of an `op` whose leading operands match `operands`.
template <typename... Patterns>
auto Op(lathe::Op op, Patterns... operands) {
  return [=](const Operand& operand, const auto& next) {
    const Node* node = internal::GetProducer(operand, op);
    return node != nullptr && internal::RecordProducer(operand, [&] {
             return internal::MatchOperands(operand, *node, 0, next,
                                            operands...);
           });
  };
}

// An `op` with exactly two operands, in the written order or else swapped.
template <typename Lhs, typename Rhs>
auto OpAnyOrder(lathe::Op op, Lhs lhs, Rhs rhs) {
  return [=](const Operand& operand, const auto& next) {
    const Node* node = internal::GetProducer(operand, op);
    if (node == nullptr || node->inputs.size() != 2) return false;
    const auto match_in_order = [&](ValueId first, ValueId second) {
      return lhs(
          Operand{operand.graph, first, second, operand.matched_nodes}, [&] {
            return rhs(
                Operand{operand.graph, second, first, operand.matched_nodes},
                next);
          });
    };
    return internal::RecordProducer(operand, [&] {
      return match_in_order(node->inputs[0], node->inputs[1]) ||
             match_in_order(node->inputs[1], node->inputs[0]);
    });
  };
}

// The first of `alternatives` that leads to a match.
template <typename... Patterns>
auto AnyOf(Patterns... alternatives) {
  return [=](const Operand& operand, const auto& next) {
    return (alternatives(operand, next) || ...);
  };
}

// Stores the value that `pattern` matches. The operand must be present.
template <typename Pattern>
auto Capture(ValueId* value, Pattern pattern) {
  return [=](const Operand& operand, const auto& next) {
    *value = operand.value;
    return operand.value && pattern(operand, next);
  };
}
inline auto Capture(ValueId* value) { return Capture(value, Any()); }

// Stores the node whose result `pattern` matches.
template <typename Pattern>
auto Capture(const Node** node, Pattern pattern) {
  return [=](const Operand& operand, const auto& next) {
    const NodeId producer = operand.graph.producer(operand.value);
    if (!producer) return false;
    *node = &operand.graph.node(producer);
    return pattern(operand, next);
  };
}

// The value in `*value` at the time of matching, such as an earlier capture.
inline auto SameAs(const ValueId* value) {
  return Satisfies(
      [=](const Operand& operand) { return operand.value == *value; });
}

// A match of `pattern` that has no other use.
template <typename Pattern>
auto OneUse(Pattern pattern) {
  return [=](const Operand& operand, const auto& next) {
    return operand.graph.use_count(operand.value) == 1 &&
           pattern(operand, next);
  };
}

// Any constant, which is stored in `*tensor`.
inline auto Constant(const Tensor** tensor) {
  return Satisfies([=](const Operand& operand) {
    *tensor = operand.graph.constant(operand.value);
    return *tensor != nullptr;
  });
}

// A float constant of one element that does not raise the rank of its sibling.
inline auto Scalar(double* scalar) {
  return Satisfies([=](const Operand& operand) {
    const std::optional<double> value =
        GetBroadcastScalar(operand.graph, operand.value, operand.sibling);
    *scalar = value.value_or(0);
    return value.has_value();
  });
}

// Such a scalar that is approximately `expected`.
inline auto ScalarNear(double expected) {
  return Satisfies([=](const Operand& operand) {
    const std::optional<double> value =
        GetBroadcastScalar(operand.graph, operand.value, operand.sibling);
    return value &&
           IsApproximatelyEqual(*value, expected,
                                operand.graph.type(operand.sibling).dtype);
  });
}

}  // namespace m

// On success, appends to `matched_nodes` each node that an Op or OpAnyOrder
// matched and that is not yet listed, users before their operands.
template <typename Pattern>
bool MatchValue(const Graph& graph, ValueId value, const Pattern& pattern,
                std::vector<NodeId>* matched_nodes = nullptr) {
  return pattern(m::Operand{graph, value, ValueId(), matched_nodes},
                 [] { return true; });
}

// Matches the first result of `node`.
template <typename Pattern>
bool MatchNode(const Graph& graph, const Node& node, const Pattern& pattern,
               std::vector<NodeId>* matched_nodes = nullptr) {
  return MatchValue(graph, node.output(), pattern, matched_nodes);
}

// A product with its scalar constants multiplied out.
struct Factors {
  std::vector<ValueId> values;
  double scalar = 1;
};

// Flattens the Muls, and Divs by scalars, that compute `value`, to a depth
// of 3. `stop` and intermediate results with several uses remain factors.
Factors FlattenProduct(const Graph& graph, ValueId value,
                       ValueId stop = ValueId(),
                       std::vector<NodeId>* matched_nodes = nullptr);

// Whether the results of all `nodes` but the first are used only by `nodes`.
bool HasNoExternalUses(const Graph& graph, const std::vector<NodeId>& nodes);

}  // namespace lathe

#endif  // IR_OPS_PATTERN_MATCHER_H_
