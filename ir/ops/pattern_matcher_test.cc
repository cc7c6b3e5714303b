#include "ir/ops/pattern_matcher.h"

#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "ir/io/model_io.h"

namespace lathe {
namespace {

using enum Op;

// Whether `pattern` matches y in a graph of `nodes`.
template <typename Pattern>
bool MatchOutput(const std::string& nodes, const Pattern& pattern) {
  const Graph graph = *ParseModelText(
      R"(<ir_version: 8, opset_import: ["": 17]> g (float[4] x, float[4] z) => (y)
         <float third = {0.333333}, float[1,1] matrix = {2}, float[4] list = {1, 2, 3, 4}> {)" +
      nodes + "}");
  return MatchValue(graph, graph.GetBlockOutput(Graph::kMain, 0), pattern);
}

TEST(PatternMatcher, BacktracksOverOperandOrders) {
  ValueId x, other;
  const auto pattern =
      m::Op(kSub, m::OpAnyOrder(kAdd, m::Capture(&x), m::Capture(&other)),
            m::SameAs(&x));
  EXPECT_TRUE(MatchOutput("a = Add(x, z) y = Sub(a, x)", pattern));
  EXPECT_TRUE(MatchOutput("a = Add(z, x) y = Sub(a, x)", pattern));
  EXPECT_NE(x, other);
  EXPECT_FALSE(MatchOutput("a = Add(z, z) y = Sub(a, x)", pattern));
  EXPECT_FALSE(MatchOutput("a = Add(x, z) y = Sub(x, a)", pattern));
}

TEST(PatternMatcher, MatchesOnlyScalarsThatKeepTheRank) {
  double scalar = 0;
  const auto pattern = m::OpAnyOrder(kMul, m::Any(), m::Scalar(&scalar));
  EXPECT_TRUE(MatchOutput("y = Mul(third, x)", pattern));
  EXPECT_NEAR(scalar, 0.333333, 1e-7);
  EXPECT_FALSE(MatchOutput("y = Mul(x, matrix)", pattern));
  EXPECT_FALSE(MatchOutput("y = Mul(x, list)", pattern));
  EXPECT_TRUE(MatchOutput("y = Div(x, third)",
                          m::Op(kDiv, m::Any(), m::ScalarNear(1.0 / 3))));
  EXPECT_FALSE(MatchOutput("y = Div(x, third)",
                           m::Op(kDiv, m::Any(), m::ScalarNear(0.333))));
}

TEST(PatternMatcher, ChecksAlternativesUsesAndConstants) {
  const Tensor* constant = nullptr;
  const auto pattern =
      m::Op(kAdd, m::OneUse(m::AnyOf(m::Op(kRelu), m::Op(kTanh))),
            m::Constant(&constant));
  EXPECT_TRUE(MatchOutput("a = Tanh(x) y = Add(a, list)", pattern));
  EXPECT_FALSE(MatchOutput("a = Abs(x) y = Add(a, list)", pattern));
  EXPECT_FALSE(MatchOutput("a = Tanh(x) y = Add(a, z)", pattern));
  EXPECT_FALSE(MatchOutput("a = Tanh(x) b = Neg(a) y = Add(a, list)", pattern));
}

TEST(PatternMatcher, RecordsOnlyTheNodesOfTheSuccessfulMatch) {
  const Graph graph = *ParseModelText(
      R"(<ir_version: 8, opset_import: ["": 17]> g (float[4] x) => (y, a) {
         a = Neg(x) b = Neg(a) y = Add(a, b) })");
  const ValueId y = graph.GetBlockOutput(Graph::kMain, 0);
  const std::vector<NodeId> all = graph.GetAllNodes();
  std::vector<NodeId> nodes;
  EXPECT_FALSE(
      MatchValue(graph, y, m::Op(kAdd, m::Op(kNeg), m::Op(kAbs)), &nodes));
  EXPECT_TRUE(nodes.empty());
  EXPECT_TRUE(MatchValue(
      graph, y, m::OpAnyOrder(kAdd, m::Op(kNeg, m::Op(kNeg)), m::Op(kNeg)),
      &nodes));
  EXPECT_EQ(nodes, (std::vector{all[2], all[1], all[0]}));
  EXPECT_FALSE(HasNoExternalUses(graph, nodes));
  EXPECT_TRUE(HasNoExternalUses(graph, {all[2], all[1]}));
}

TEST(PatternMatcher, MatchesOnlyTheFirstResult) {
  EXPECT_TRUE(MatchOutput("y, b = Split(x)", m::Op(kSplit)));
  EXPECT_FALSE(MatchOutput("a, y = Split(x)", m::Op(kSplit)));
}

}  // namespace
}  // namespace lathe
