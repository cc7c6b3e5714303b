#include "passes/driver/report.h"

#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ir/io/model_io.h"
#include "passes/driver/optimize.h"

namespace lathe {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

Report OptimizeText(const std::string& text, OptimizeOptions options = {}) {
  Graph graph =
      *ParseModelText(R"(<ir_version: 8, opset_import: ["": 17]> g )" + text);
  options.verify = false;
  return Optimize(graph, options).value();
}

constexpr char kChain[] =
    "(float[9999] x) => (y) { a = Neg(x) b = Neg(a) y = Tanh(b) }";

TEST(Report, LeadsWithTheGainAndItsPlatform) {
  const OptimizeOptions options{.target = *Target::FromName("ort-avx512"),
                                .thread_count = 2};
  EXPECT_THAT(OptimizeText(kChain, options).Summary(),
              ContainsRegex("^Predicted: [0-9.]+x as fast under ONNX Runtime "
                            "on 2 threads of an AVX-512 CPU.\n"));
  EXPECT_THAT(OptimizeText("(float[8] x) => (y) { y = Relu(x) }").Summary(),
              StartsWith("Predicted: a negligible gain under ONNX Runtime"));
}

TEST(Report, PredictsNoGainFromNodesOfUnknownCost) {
  const Report report{
      .before = {.predicted_ms = 1, .unknown_cost_node_count = 3},
      .after = {.predicted_ms = 0.1},
      .changed = true};
  EXPECT_THAT(report.FormatHeadline(),
              StartsWith("The gain cannot be predicted"));
}

TEST(Report, GivesTheTimeOfOneProfileForAPortableResult) {
  const Report portable = OptimizeText(kChain);
  const Report host =
      OptimizeText(kChain, {.target = Target::Host(), .measure_host = false});
  EXPECT_EQ(portable.before.predicted_ms, host.before.predicted_ms);
  EXPECT_EQ(portable.before.profile, Target::Host().name);
}

TEST(Report, ListsNewOperatorTypesFirstAndSumsUnchangedOnes) {
  const Report report{
      .before = {.operators = {{"Add", 9}, {"Conv", 4}, {"Relu", 3}}},
      .after = {.operators = {{"Conv", 4}, {"Relu", 3}, {"Resize", 1}}}};
  EXPECT_THAT(report.Summary(),
              ContainsRegex("Operators +16 +8\n  Resize .new. +0 +1\n"
                            "  Add +9 +0\n  unchanged +7 +7\n"));
}

TEST(Report, NamesTheFlagThatRemovesTheLastTranspose) {
  const std::string model =
      R"((float[1,6,7,2] x) => ("y;z", plane) <float[2,2,1,1] w = {1,2,3,4}> {
        a = Transpose<perm=[0,3,1,2]>(x) b = Conv(a, w)
        "y;z" = Transpose<perm=[0,2,3,1]>(b) plane = Tanh(b) })";
  OptimizeOptions options{.input_layouts = {{"x", {"nhwc", "nchw"}}}};
  EXPECT_THAT(OptimizeText(model, options).Summary(),
              HasSubstr("Add --output-layout='y;z:nhwc:nchw' to remove the "
                        "last Transpose."));
  options.output_layouts = {{"y;z", {"nhwc", "nchw"}}};
  const Report report = OptimizeText(model, options);
  EXPECT_EQ(report.after.CountOperator("Transpose"), 0);
  EXPECT_THAT(report.Summary(), Not(HasSubstr("--output-layout")));
}

}  // namespace
}  // namespace lathe
