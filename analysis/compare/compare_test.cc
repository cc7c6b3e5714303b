#include "analysis/compare/compare.h"

#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ir/io/model_io.h"

namespace lathe {
namespace {

using testing::HasSubstr;

Comparison CompareModelTexts(const std::string& first,
                             const std::string& second,
                             const CompareOptions& options = {}) {
  const auto parse_model = [](const std::string& text) {
    return *ParseModelText(R"(<ir_version: 8, opset_import: ["": 17]> g )" +
                           text);
  };
  return Compare(parse_model(first), parse_model(second), options).value();
}

TEST(Compare, ReportsFirstDivergenceAndCause) {
  const std::string start = "(float[4,8] x) => (y) { a = Tanh(x) b = LeakyRelu";
  const std::string end = "(a) c = Sin(b) y = Neg(c) }";
  const Comparison result =
      CompareModelTexts(start + "<alpha=0.1>" + end, start + end);
  EXPECT_TRUE(result.HasDifference());
  ASSERT_TRUE(result.divergence);
  EXPECT_EQ(result.divergence->value, "b");
  EXPECT_EQ(result.divergence->last_matching_value, "a");
  EXPECT_THAT(result.divergence->cause, HasSubstr("'alpha'"));
}

TEST(Compare, MatchesValuesWithDifferentNames) {
  const Comparison result = CompareModelTexts(
      "(float[4,8] x) => (y) { a = Tanh(x) b = Exp(a) c = Sin(b) y = Neg(c) }",
      "(float[4,8] i) => (o) { p = Tanh(i) q = Exp(p) r = Cos(q) o = Neg(r) }");
  ASSERT_TRUE(result.divergence);
  EXPECT_EQ(result.divergence->value, "c");
  EXPECT_EQ(result.divergence->last_matching_value_in_second, "q");
}

TEST(Compare, IgnoresDifferencesThatReconverge) {
  const Comparison result = CompareModelTexts(
      "(float[4,8] x) => (y) { a = Neg(x) b = Abs(a) c = Sin(b) y = Exp(c) }",
      "(float[4,8] x) => (y) { a = Abs(x) b = Relu(a) c = Cos(b) y = Exp(c) }");
  ASSERT_TRUE(result.divergence);
  EXPECT_EQ(result.divergence->value, "c");
}

TEST(Compare, MatchesValuesAcrossLayouts) {
  const std::string first =
      "(float[1,2,5,7] x) => (y) { a = Tanh(x) b = Exp(a) y = Sin(b) }";
  const std::string start =
      "(float[1,5,7,2] x) => (y) { p = Tanh(x) q = Exp(p) ";
  EXPECT_FALSE(
      CompareModelTexts(first, start + "y = Sin(q) }").HasDifference());
  EXPECT_EQ(CompareModelTexts(first, start + "y = Cos(q) }")
                .divergence->last_matching_value,
            "b");
}

TEST(Compare, UsesStaticShapesOfSecondModel) {
  EXPECT_FALSE(CompareModelTexts("(float[n,w] x) => (y) { y = Neg(x) }",
                                 "(float[3,5] x) => (y) { y = Neg(x) }")
                   .HasDifference());
}

TEST(Compare, ReportsMissingOutput) {
  EXPECT_TRUE(
      CompareModelTexts("(float[2] x) => (y, z) { y = Neg(x) z = Abs(x) }",
                        "(float[2] x) => (y) { y = Neg(x) }")
          .HasDifference());
}

TEST(Discrepancy, AppliesDefaultToleranceOnlyToFloats) {
  const auto has_difference = [](DataType dtype, double a, double b,
                                 std::optional<double> tolerance = {}) {
    return Discrepancy::FromOutputs({Tensor::FromScalar(dtype, a)},
                                    {Tensor::FromScalar(dtype, b)}, tolerance)
        .HasDifference();
  };
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  EXPECT_FALSE(has_difference(DataType::kFloat32, 10000, 10001));
  EXPECT_TRUE(has_difference(DataType::kFloat32, 10000, 10001, 1e-5));
  EXPECT_TRUE(has_difference(DataType::kInt64, 10000, 10001));
  EXPECT_FALSE(has_difference(DataType::kFloat32, kNan, kNan));
  EXPECT_TRUE(has_difference(DataType::kFloat32, 1, kNan));
}

}  // namespace
}  // namespace lathe
