#include "execution/shape_solver.h"

#include <map>
#include <string>

#include "execution/sample_inputs.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ir/io/model_io.h"

namespace lathe {
namespace {

using Shapes = std::map<std::string, Ints>;

Shapes SolveShapes(const std::string& text, const Shapes& fixed_shapes = {}) {
  const Graph graph =
      *ParseModelText(R"(<ir_version: 8, opset_import: ["": 17]> g )" + text);
  return SolveInputShapes(graph,
                          *GenerateInputs(graph, {.shapes = fixed_shapes}),
                          fixed_shapes, absl::InfiniteFuture());
}

TEST(SolveInputShapes, MakesAMaskAsLongAsPastAndNewTokens) {
  const std::string text =
      "(float[b,past] old, float[b,count] new, float[b,total] mask) => (y) { "
      "all = Concat<axis=1>(old, new) y = Mul(all, mask) }";
  EXPECT_EQ(SolveShapes(text)["mask"], (Ints{1, 256}));
  EXPECT_EQ(SolveShapes(text, {{"mask", {1, 131}}, {"old", {1, 128}}})["new"],
            (Ints{1, 3}));
}

TEST(SolveInputShapes, MakesASignalLongerThanItsPaddingAndWindow) {
  EXPECT_EQ(
      SolveShapes(
          R"((float[b,1,n] x) => (y) <int64[6] pads = {0, 0, 200, 0, 0, 160}> {
      padded = Pad<mode="reflect">(x, pads) y = MaxPool<kernel_shape=[700]>(padded) })")
          ["x"],
      (Ints{1, 1, 340}));
}

TEST(SolveInputShapes, EnlargesABatchForAGather) {
  EXPECT_EQ(SolveShapes("(float[b,3] x, float[b,3] z) => (y) <int64[2] rows = "
                        "{0, 4}> { s = Add(x, z) y = Gather(s, rows) }"),
            (Shapes{{"x", {5, 3}}, {"z", {5, 3}}}));
}

TEST(SolveInputShapes, FitsFeaturesAndStateToRecurrentWeights) {
  const auto solve = [](const std::string& inputs) {
    return SolveShapes("(" + inputs +
                       ", float[1,16,6] w, float[1,16,4] r) => (y) { y = "
                       "LSTM<hidden_size=4>(x, w, r, , , h) }");
  };
  EXPECT_EQ(solve("float[5,1,n] x, float[1,1,4] h")["x"], (Ints{5, 1, 6}));
  EXPECT_EQ(solve("float[5,1,6] x, float[1,1,n] h")["h"], (Ints{1, 1, 4}));
}

TEST(SolveInputShapes, FitsAnImageToAReshape) {
  const auto count_pixels = [](const std::string& rows) {
    return CountElements(
               SolveShapes("(float[1,1,h,w] x) => (y) <int64[2] s = {" + rows +
                           ", 289}> { y = Reshape(x, s) }")["x"])
        .value_or(-1);
  };
  EXPECT_EQ(count_pixels("1"), 289);
  EXPECT_EQ(count_pixels("-1") % 289, 0);
}

TEST(SolveInputShapes, FollowsTheBranchThatAnInputSelects) {
  EXPECT_EQ(
      SolveShapes(R"((bool c, float[1,n] x) => (y) <int64[2] s = {1, 500}> {
      y = If(c) <then_branch = a () => (float[1,?] r) { r = Reshape(x, s) },
                 else_branch = b () => (float[1,?] e) { e = Neg(x) }> })")["x"],
      (Ints{1, 500}));
}

TEST(SolveInputShapes, KeepsShapesIfThereIsNoSolution) {
  EXPECT_EQ(SolveShapes("(float[1,n] x) => (y) <int64[2] s = {1, 5}> { twice = "
                        "Concat<axis=1>(x, x) y = Reshape(twice, s) }")["x"],
            (Ints{1, 128}));
}

}  // namespace

}  // namespace lathe
