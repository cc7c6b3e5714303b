#include "ir/ops/op_info.h"

#include "gtest/gtest.h"
#include "ir/io/model_io.h"

namespace lathe {
namespace {

using enum Op;

TEST(OpInfo, PredicatesReadTheTraits) {
  EXPECT_TRUE(IsBroadcasting(kSub));
  EXPECT_FALSE(IsCommutative(kSub));
  EXPECT_TRUE(IsCommutative(kAdd));
  EXPECT_TRUE(IsPointwise(kRelu));
  EXPECT_FALSE(IsPointwise(kPRelu));
  EXPECT_TRUE(IsPool(kLpPool));
  EXPECT_FALSE(IsPool(kGlobalMaxPool));
  EXPECT_EQ(GetOpInfo(kOther).traits, 0);
  EXPECT_EQ(GetOpInfo(kLoop).refine_shape, nullptr);
}

TEST(OpInfo, TraitsAgreeWithRules) {
  for (int i = 0; i <= static_cast<int>(kXor); ++i) {
    const Op op = static_cast<Op>(i);
    const OpInfo& info = GetOpInfo(op);
    SCOPED_TRACE(GetOpName(op));
    EXPECT_EQ(info.op, op);
    EXPECT_TRUE(!IsCommutative(op) || IsBroadcasting(op));
    EXPECT_TRUE(!IsPointwise(op) ||
                info.refine_shape == GetOpInfo(kRelu).refine_shape);
    EXPECT_EQ(IsBroadcasting(op),
              info.refine_shape == GetOpInfo(kAdd).refine_shape);
    EXPECT_TRUE(!IsReshaping(op) ||
                info.infer_contents == GetOpInfo(kIdentity).infer_contents);
  }
}

TEST(OpInfo, RulesInferSymbolicShapesAndContents) {
  const Graph graph = *ParseModelText(
      R"(<ir_version: 8, opset_import: ["": 17]> g (float[N,3] x) => (y, size) {
         y = Concat<axis = 0>(x, x) size = Size(x) })");
  const auto get_output_node = [&](int index) -> const Node& {
    return graph.node(
        graph.producer(graph.GetBlockOutput(Graph::kMain, index)));
  };
  const Dim n = graph.type(get_output_node(0).input(0)).shape->front();
  EXPECT_EQ(GetOpInfo(kConcat).refine_shape(graph, get_output_node(0)),
            (Shape{n * 2, 3}));
  EXPECT_EQ(GetOpInfo(kSize).infer_contents(graph, get_output_node(1),
                                            DataType::kInt64, 1),
            Shape{n * 3});
}

}  // namespace
}  // namespace lathe
