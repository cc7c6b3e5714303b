#include "ir/ops/idioms.h"

#include <cmath>
#include <numbers>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "ir/ops/pattern_matcher.h"
#include "ir/ops/views.h"

namespace lathe {
namespace {

using enum Op;

// Functions append the nodes that they match. After a failure, the caller
// discards the list.
using MatchedNodes = std::vector<NodeId>;

// The first reduced axis, if `value` is a mean over the last axes with
// keepdims.
std::optional<int> GetFirstMeanAxis(const Graph& graph, ValueId value) {
  const Node* mean = graph.Producer(value, kReduceMean);
  const auto view = mean ? ReduceView::FromNode(graph, *mean) : std::nullopt;
  if (!view || !view->keep_dims || view->axes.empty() ||
      view->axes.front() + std::ssize(view->axes) != graph.type(value).rank()) {
    return std::nullopt;
  }
  return static_cast<int>(view->axes.front());
}

// A mean of `*x` over the axes from `axis` on.
auto MakeMeanPattern(const ValueId* x, int axis) {
  return [=](const m::Operand& operand, const auto& next) {
    return GetFirstMeanAxis(operand.graph, operand.value) == axis &&
           m::Op(kReduceMean, m::SameAs(x))(operand, next);
  };
}

// `*x` - mean(`*x`). Captures `x`.
auto MakeCenteredPattern(ValueId* x, int axis) {
  return m::Op(kSub, m::Capture(x), MakeMeanPattern(x, axis));
}

// Unlike with m::ScalarNear, the exponent is exact and may be an integer
// tensor.
template <typename Pattern>
auto MakePowerPattern(Pattern base, double exponent) {
  return m::Op(
      kPow, base, m::Satisfies([=](const m::Operand& operand) {
        const Tensor* tensor = operand.graph.constant(operand.value);
        return tensor != nullptr && tensor->size() == 1 &&
               tensor->GetSplatValue() == exponent &&
               tensor->rank() <=
                   operand.graph.type(operand.sibling).rank().value_or(0);
      }));
}

// mean(x * x) + epsilon, over the axes from `axis` on.
struct MeanSquare {
  ValueId x;
  int axis = 0;
  double epsilon = 0;
  bool uses_pow = false;
};

std::optional<MeanSquare> MatchMeanSquare(const Graph& graph, ValueId value,
                                          MatchedNodes& nodes) {
  ValueId x, square, mean;
  double epsilon = 0;
  const auto square_pattern =
      m::AnyOf(MakePowerPattern(m::Capture(&x), 2),
               m::Op(kMul, m::Capture(&x), m::SameAs(&x)));
  const auto pattern = m::OpAnyOrder(
      kAdd,
      m::Capture(&mean,
                 m::Op(kReduceMean, m::Capture(&square, square_pattern))),
      m::Scalar(&epsilon));
  if (!MatchValue(graph, value, pattern, &nodes)) return std::nullopt;
  const std::optional<int> axis = GetFirstMeanAxis(graph, mean);
  if (!axis) return std::nullopt;
  return MeanSquare{x, *axis, epsilon, graph.Producer(square, kPow) != nullptr};
}

// Whether `value` can be a scale or a bias: it broadcasts to the normalized
// axes.
bool IsParameter(const Graph& graph, ValueId value, const NormIdiom& norm) {
  const std::optional<Ints> dims = graph.type(value).GetStaticShape();
  const Shape& shape = *graph.type(norm.x).shape;
  if (!dims || dims->size() > shape.size()) return false;
  const size_t offset = shape.size() - dims->size();
  for (size_t i = 0; i < dims->size(); ++i) {
    const bool normalized = std::cmp_greater_equal(offset + i, norm.axis);
    if ((*dims)[i] != 1 && !(normalized && shape[offset + i] == (*dims)[i]))
      return false;
  }
  return true;
}

// `numerator` / sqrt(`variance`), without scale and bias.
std::optional<NormIdiom> MatchUnscaledNorm(const Graph& graph,
                                           ValueId numerator, ValueId variance,
                                           MatchedNodes& nodes) {
  const std::optional<MeanSquare> mean_square =
      MatchMeanSquare(graph, variance, nodes);
  if (!mean_square) return std::nullopt;
  NormIdiom norm{.axis = mean_square->axis,
                 .epsilon = mean_square->epsilon,
                 .fusible_by_runtime = mean_square->uses_pow};
  // The centered value may be computed twice.
  MatchedNodes centered_nodes = nodes;
  ValueId second_x;
  norm.centered =
      MatchValue(graph, numerator, MakeCenteredPattern(&norm.x, norm.axis),
                 &centered_nodes) &&
      MatchValue(graph, mean_square->x,
                 MakeCenteredPattern(&second_x, norm.axis), &centered_nodes) &&
      norm.x == second_x;
  if (norm.centered) {
    nodes = std::move(centered_nodes);
    return norm;
  }
  norm.x = numerator;
  return numerator == mean_square->x ? std::optional(norm) : std::nullopt;
}

// A product of `factors` and 1 / sqrt(`variance`).
struct Quotient {
  void CollectFactors(const Graph& graph, ValueId value, int depth,
                      MatchedNodes& nodes) {
    const auto match = [&](const auto& pattern) {
      return MatchValue(graph, value, pattern, &nodes);
    };
    const bool expandable =
        depth == 0 || (depth < 2 && graph.use_count(value) == 1);
    ValueId radicand, lhs, rhs;
    const auto root = m::Op(kSqrt, m::Capture(&radicand));
    if (!variance &&
        match(m::AnyOf(MakePowerPattern(m::Capture(&radicand), -0.5),
                       m::Op(kDiv, m::ScalarNear(1), root),
                       m::Op(kReciprocal, root)))) {
      variance = radicand;
    } else if (expandable && !variance &&
               match(m::Op(kDiv, m::Capture(&lhs), root))) {
      variance = radicand;
      divides_first = !graph.Producer(lhs, kMul) || depth > 0;
      CollectFactors(graph, lhs, depth + 1, nodes);
    } else if (expandable &&
               match(m::Op(kMul, m::Capture(&lhs), m::Capture(&rhs)))) {
      CollectFactors(graph, lhs, depth + 1, nodes);
      CollectFactors(graph, rhs, depth + 1, nodes);
    } else {
      factors.push_back(value);
    }
  }

  std::vector<ValueId> factors;
  ValueId variance;
  bool divides_first = false;
};

// numerator / deviation * scale, in any order and with the scale optional.
std::optional<NormIdiom> MatchScaledNorm(const Graph& graph, ValueId y,
                                         MatchedNodes& nodes) {
  Quotient quotient;
  quotient.CollectFactors(graph, y, 0, nodes);
  const std::vector<ValueId>& factors = quotient.factors;
  if (!quotient.variance || factors.size() > 2) return std::nullopt;
  for (size_t i = 0; i < factors.size(); ++i) {
    MatchedNodes candidate_nodes = nodes;
    std::optional<NormIdiom> norm = MatchUnscaledNorm(
        graph, factors[i], quotient.variance, candidate_nodes);
    if (!norm) continue;
    if (factors.size() == 2) norm->scale = factors[1 - i];
    if (norm->scale && !IsParameter(graph, norm->scale, *norm)) continue;
    norm->fusible_by_runtime &= quotient.divides_first;
    nodes = std::move(candidate_nodes);
    return norm;
  }
  return std::nullopt;
}

// TensorFlow's decomposition: `scaled` = x * k and `offset` = bias - mean * k,
// with k = scale / deviation. Keras writes `offset` as -mean * k + bias.
std::optional<NormIdiom> MatchFoldedNorm(const Graph& graph, ValueId scaled,
                                         ValueId offset, MatchedNodes& nodes) {
  ValueId x, k, mean, bias;
  const auto negated_term =
      m::Op(kMul, m::Op(kNeg, m::Capture(&mean)), m::SameAs(&k));
  const auto non_product = m::Satisfies([](const m::Operand& operand) {
    return !operand.graph.Producer(operand.value, kMul);
  });
  const auto offset_pattern =
      m::AnyOf(m::Op(kSub, m::Capture(&bias),
                     m::Op(kMul, m::Capture(&mean), m::SameAs(&k))),
               m::Op(kAdd, negated_term, m::Capture(&bias)),
               m::Op(kAdd, m::Capture(&bias, non_product), negated_term));
  if (!MatchValue(graph, scaled, m::Op(kMul, m::Capture(&x), m::Capture(&k)),
                  &nodes) ||
      !MatchValue(graph, offset, offset_pattern, &nodes)) {
    return std::nullopt;
  }
  Quotient quotient;
  quotient.CollectFactors(graph, k, 0, nodes);
  if (quotient.factors.size() != 1) return std::nullopt;
  const std::optional<MeanSquare> variance =
      MatchMeanSquare(graph, quotient.variance, nodes);
  if (!variance) return std::nullopt;
  const NormIdiom norm{x,
                       quotient.factors[0],
                       bias,
                       variance->axis,
                       variance->epsilon,
                       /*centered=*/true};
  const auto mean_pattern = MakeMeanPattern(&x, norm.axis);
  const bool matches =
      MatchValue(graph, variance->x, m::Op(kSub, m::SameAs(&x), mean_pattern),
                 &nodes) &&
      MatchValue(graph, mean, mean_pattern, &nodes) &&
      IsParameter(graph, norm.scale, norm) &&
      IsParameter(graph, norm.bias, norm);
  return matches ? std::optional(norm) : std::nullopt;
}

// A layer norm whose last node is `sum`.
std::optional<NormIdiom> MatchBiasedNorm(const Graph& graph, const Node& sum,
                                         MatchedNodes& nodes) {
  for (const int side : {0, 1}) {
    const ValueId scaled = sum.input(side), bias = sum.input(1 - side);
    if (!graph.producer(scaled)) continue;
    nodes = {graph.producer(sum.output())};
    std::optional<NormIdiom> norm = MatchScaledNorm(graph, scaled, nodes);
    if (norm && norm->centered && IsParameter(graph, bias, *norm)) {
      norm->bias = bias;
      return norm;
    }
    nodes.resize(1);
    norm = MatchFoldedNorm(graph, scaled, bias, nodes);
    if (norm) return norm;
  }
  return std::nullopt;
}

// Whether `value` is `coefficient` * x^`power`.
bool MatchMonomial(const Graph& graph, ValueId value, ValueId x,
                   double coefficient, int power, MatchedNodes& nodes) {
  const Factors factors = FlattenProduct(graph, value, x, &nodes);
  int degree = 0;
  for (const ValueId factor : factors.values) {
    if (factor != x &&
        !MatchValue(graph, factor, MakePowerPattern(m::SameAs(&x), 3), &nodes))
      return false;
    degree += factor == x ? 1 : 3;
  }
  return degree == power &&
         IsApproximatelyEqual(factors.scalar, coefficient, graph.type(x).dtype);
}

// Whether `value` is sqrt(2 / pi) * (x + 0.044715 * x^3), possibly with x
// factored out.
bool MatchTanhArgument(const Graph& graph, ValueId value, ValueId x,
                       MatchedNodes& nodes) {
  Factors factors = FlattenProduct(graph, value, x, &nodes);
  const size_t x_count = std::erase(factors.values, x);
  if (x_count > 1 || factors.values.size() != 1 ||
      !IsApproximatelyEqual(factors.scalar, std::sqrt(2 / std::numbers::pi),
                            graph.type(x).dtype)) {
    return false;
  }
  ValueId term;
  const auto match_sum = [&](const auto& addend, int power) {
    return MatchValue(graph, factors.values[0],
                      m::OpAnyOrder(kAdd, addend, m::Capture(&term)), &nodes) &&
           MatchMonomial(graph, term, x, 0.044715, power, nodes);
  };
  return x_count == 1 ? match_sum(m::ScalarNear(1), 2)
                      : match_sum(m::SameAs(&x), 3);
}

// ONNX Runtime requires a Div by sqrt(2), or the cube as a Pow or with x
// factored out; and 0.5 as a factor of x, or for Erf also of the result `y`.
bool IsFusibleByRuntime(const Graph& graph, const GeluIdiom& gelu, ValueId y,
                        ValueId argument) {
  const auto half_x =
      m::OpAnyOrder(kMul, m::SameAs(&gelu.x), m::ScalarNear(0.5));
  const bool halves_x =
      absl::c_any_of(graph.node(graph.producer(y)).inputs,
                     [&](ValueId id) { return MatchValue(graph, id, half_x); });
  if (!gelu.tanh) {
    return graph.Producer(argument, kDiv) &&
           (halves_x ||
            MatchValue(graph, y,
                       m::OpAnyOrder(kMul, m::Any(), m::ScalarNear(0.5))));
  }
  const bool has_pow = absl::c_any_of(
      gelu.nodes, [&](NodeId id) { return graph.node(id).op == kPow; });
  double scalar = 0;
  return halves_x &&
         (has_pow ||
          !MatchValue(graph, argument,
                      m::OpAnyOrder(kMul, m::Any(), m::Scalar(&scalar))));
}

// A cheap filter that rejects most Muls before the full match.
bool HasAncestor(const Graph& graph, ValueId value, Op a, Op b, int depth) {
  const NodeId id = graph.producer(value);
  if (!id) return false;
  const Node& node = graph.node(id);
  if (node.op == a || node.op == b) return true;
  const bool arithmetic = node.op == kAdd || node.op == kMul ||
                          node.op == kDiv || node.op == kReciprocal;
  return arithmetic && depth > 0 &&
         (HasAncestor(graph, node.input(0), a, b, depth - 1) ||
          HasAncestor(graph, node.input(1), a, b, depth - 1));
}

}  // namespace

std::optional<NormIdiom> NormIdiom::MatchOutput(const Graph& graph, ValueId y) {
  if (!IsFloat(graph.type(y).dtype) || !HasAncestor(graph, y, kSqrt, kPow, 4))
    return std::nullopt;
  MatchedNodes nodes;
  const Node* sum = graph.Producer(y, kAdd);
  std::optional<NormIdiom> norm = sum ? MatchBiasedNorm(graph, *sum, nodes)
                                      : MatchScaledNorm(graph, y, nodes);
  if (!norm || !HasNoExternalUses(graph, nodes)) return std::nullopt;
  norm->fusible_by_runtime &= norm->scale && (norm->bias || !norm->centered);
  norm->nodes = std::move(nodes);
  return norm;
}

std::optional<GeluIdiom> GeluIdiom::MatchOutput(const Graph& graph, ValueId y) {
  if (!HasAncestor(graph, y, kErf, kTanh, 4)) return std::nullopt;
  const std::vector<ValueId> factors = FlattenProduct(graph, y).values;
  if (factors.size() != 2) return std::nullopt;
  for (const int side : {0, 1}) {
    GeluIdiom gelu{.x = factors[side]};
    ValueId activation, argument;
    const auto activation_pattern =
        m::Capture(&activation, m::AnyOf(m::Op(kTanh, m::Capture(&argument)),
                                         m::Op(kErf, m::Capture(&argument))));
    // 0.5 is a factor of the result, or of both terms of the sum.
    const double scalar = FlattenProduct(graph, y, gelu.x, &gelu.nodes).scalar;
    const auto match_sum = [&](const auto& term) {
      return MatchValue(graph, factors[1 - side],
                        m::OpAnyOrder(kAdd, term, m::ScalarNear(0.5 / scalar)),
                        &gelu.nodes);
    };
    const bool has_sum =
        scalar == 0.5
            ? match_sum(activation_pattern)
            : scalar == 1 && match_sum(m::OpAnyOrder(kMul, activation_pattern,
                                                     m::ScalarNear(0.5)));
    if (!has_sum) continue;
    gelu.tanh = graph.Producer(activation, kTanh) != nullptr;
    const bool matches =
        gelu.tanh ? MatchTanhArgument(graph, argument, gelu.x, gelu.nodes)
                  : MatchMonomial(graph, argument, gelu.x,
                                  std::numbers::sqrt2 / 2, 1, gelu.nodes);
    if (!matches || !HasNoExternalUses(graph, gelu.nodes)) continue;
    gelu.fusible_by_runtime =
        scalar == 0.5 && IsFusibleByRuntime(graph, gelu, y, argument);
    return gelu;
  }
  return std::nullopt;
}

}  // namespace lathe
