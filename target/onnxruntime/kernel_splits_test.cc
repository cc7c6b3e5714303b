#include "target/onnxruntime/kernel_splits.h"

#include <string>

#include "gtest/gtest.h"
#include "ir/io/model_io.h"
#include "target/onnxruntime/blocked_layout.h"

namespace lathe {
namespace {

constexpr int kThreadCount = 4;

// Returns the split of the only node of a graph, in the blocked layout with a
// block size of 8 if `blocked` is set.
KernelSplit SplitNode(const std::string& inputs, const std::string& call,
                      bool blocked = false) {
  const Graph graph =
      *ParseModelText(R"(<ir_version: 8, opset_import: ["": 17]> g ()" +
                      inputs + ") => (y) { y = " + call + " }");
  const Node& node = graph.node(graph.GetAllNodes().front());
  Kernel kernel = EstimateKernel(graph, node).value();
  if (blocked) {
    kernel = SelectBlockedKernel(graph, node, {.channel_block_size = 8}, kernel,
                                 /*operands_blocked=*/true)
                 .value()
                 .kernel;
  }
  return SplitOrtKernel(kernel, kThreadCount);
}

TEST(KernelSplits, ElementwiseThresholdDependsOnOperator) {
  EXPECT_EQ(SplitNode("float[64,1024] x", "Relu(x)").task_count, 1);
  EXPECT_EQ(SplitNode("float[128,1024] x", "Relu(x)").task_count, kThreadCount);
  EXPECT_EQ(SplitNode("float[16,1024] x", "LeakyRelu(x)").task_count,
            kThreadCount);
}

TEST(KernelSplits, SomeOperatorsAreNeverSplit) {
  const std::string inputs = "float[1,64,256,256] x, float[64] p";
  for (const char* call : {"BatchNormalization(x, p, p, p, p)", "Sum(x, x)",
                           "DepthToSpace<blocksize = 2>(x)",
                           "Transpose<perm = [3, 2, 1, 0]>(x)"}) {
    EXPECT_EQ(SplitNode(inputs, call).task_count, 1) << call;
  }
}

TEST(KernelSplits, ConcatSplitsEachOperandSeparately) {
  EXPECT_EQ(
      SplitNode("float[64,1024] x", "Concat<axis = 1>(x, x, x)").task_count, 1);
  const KernelSplit split =
      SplitNode("float[128,1024] x", "Concat<axis = 1>(x, x, x)");
  EXPECT_EQ(split.task_count, kThreadCount);
  EXPECT_EQ(split.dispatch_count, 3);
}

TEST(KernelSplits, MatMulIsSplitBySizeOrByMatrix) {
  EXPECT_EQ(SplitNode("float[32,32] x", "MatMul(x, x)").task_count, 1);
  EXPECT_EQ(SplitNode("float[48,48] x", "MatMul(x, x)").task_count, 2);
  EXPECT_EQ(SplitNode("float[3,4,4] x", "MatMul(x, x)").task_count, 3);
}

TEST(KernelSplits, BlockedConvIsSplitByRowsAndFilterSets) {
  const auto count_tasks = [](const std::string& inputs) {
    return SplitNode(inputs, "Conv(x, w)", /*blocked=*/true).task_count;
  };
  EXPECT_EQ(count_tasks("float[1,32,3,5] x, float[32,32,1,1] w"), 3);
  EXPECT_EQ(count_tasks("float[1,32,1,5] x, float[64,32,1,1] w"), 2);
  EXPECT_EQ(count_tasks("float[1,32,1,9000] x, float[32,32,1,3] w"), 1);
}

}  // namespace
}  // namespace lathe
