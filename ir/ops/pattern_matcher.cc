#include "ir/ops/pattern_matcher.h"

#include <cmath>
#include <vector>

#include "absl/algorithm/container.h"

namespace lathe {
namespace {

void CollectFactors(const Graph& graph, ValueId value, ValueId stop, int depth,
                    std::vector<NodeId>* matched_nodes, Factors& factors) {
  constexpr int kMaxDepth = 3;
  const auto match = [&](const auto& pattern) {
    return MatchValue(graph, value, pattern, matched_nodes);
  };
  const auto collect = [&](ValueId factor) {
    CollectFactors(graph, factor, stop, depth + 1, matched_nodes, factors);
  };
  if (value != stop && depth < kMaxDepth &&
      (depth == 0 || graph.use_count(value) == 1)) {
    ValueId lhs, rhs;
    double scalar = 0;
    if (match(m::OpAnyOrder(Op::kMul, m::Capture(&lhs), m::Scalar(&scalar)))) {
      factors.scalar *= scalar;
      return collect(lhs);
    }
    if (match(m::Op(Op::kDiv, m::Capture(&lhs), m::Scalar(&scalar)))) {
      factors.scalar *= 1 / scalar;
      return collect(lhs);
    }
    if (match(m::Op(Op::kMul, m::Capture(&lhs), m::Capture(&rhs)))) {
      collect(lhs);
      return collect(rhs);
    }
  }
  factors.values.push_back(value);
}

}  // namespace

Factors FlattenProduct(const Graph& graph, ValueId value, ValueId stop,
                       std::vector<NodeId>* matched_nodes) {
  Factors factors;
  CollectFactors(graph, value, stop, 0, matched_nodes, factors);
  return factors;
}

bool HasNoExternalUses(const Graph& graph, const std::vector<NodeId>& nodes) {
  for (size_t i = 1; i < nodes.size(); ++i) {
    for (const ValueId result : graph.node(nodes[i]).outputs) {
      for (const Use use : graph.uses(result)) {
        if (!absl::c_linear_search(nodes, use.node)) return false;
      }
    }
  }
  return true;
}

bool IsApproximatelyEqual(double constant, double exact, DataType dtype) {
  // Small integers are exact in every type.
  if (exact == std::round(exact)) return constant == exact;
  const double tolerance = dtype == DataType::kFloat16   ? 1e-3
                           : dtype == DataType::kFloat64 ? 1e-14
                                                         : 3e-6;
  return std::abs(constant - exact) <= tolerance * std::abs(exact);
}

}  // namespace lathe
