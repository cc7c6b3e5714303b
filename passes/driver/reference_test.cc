#include "passes/driver/reference.h"

#include <chrono>
#include <string>
#include <thread>

#include "execution/execution_error.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ir/io/model_io.h"
#include "passes/driver/optimize.h"

namespace lathe {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

Graph ParseGraph(const std::string& text) {
  return *ParseModelText(
      R"(<ir_version: 10, opset_import: ["": 18, "local": 1]> g )" + text);
}

CheckResult CheckCandidate(const std::string& original,
                           const std::string& candidate) {
  VerificationRunner runner(ExecutionLimits::FromAvailableMemory(60));
  const Graph graph = ParseGraph(original);
  return *Reference::RecordRuns(graph, {}, runner)
              ->CheckCandidate(ParseGraph(candidate));
}

bool IsPassed(const CheckResult& result) {
  return result.IsEqual() &&
         result.verification.status == Verification::Status::kPassed;
}

TEST(Reference, ReportsALackOfMemoryAsAResourceError) {
  const Graph graph = ParseGraph(
      "(float[100,4] x) => (y) <float[4] k = {1, 2, 3, 4}> { y = Add(x, k) }");
  const auto record = [&](int64_t bytes) {
    VerificationRunner runner({.memory_bytes = bytes});
    return Reference::RecordRuns(graph, {}, runner).status();
  };
  EXPECT_EQ(GetExecutionError(record(16)), ExecutionError::kOutOfMemory);
  EXPECT_THAT(record(16).message(), HasSubstr("half of the free memory"));
  EXPECT_EQ(record(1600).message(), "input 'x' is too large");
}

TEST(Reference, GivesBothModelsTheSameRandomNumbers) {
  const std::string original =
      "(float[8] x) => (y) { a = Identity(x) r = RandomNormalLike(a) y = "
      "Add(r, a) }";
  EXPECT_TRUE(IsPassed(CheckCandidate(
      original,
      "(float[8] x) => (y) { n = RandomNormalLike(x) y = Add(x, n) }")));
  EXPECT_FALSE(
      CheckCandidate(
          original,
          "(float[8] x) => (y) { n = RandomNormalLike(x) y = Sub(x, n) }")
          .IsEqual());
}

TEST(Reference, SeedsRandomOperatorsInFunctions) {
  EXPECT_TRUE(IsPassed(CheckCandidate(
      R"((float[8] x) => (float[8] y) { y = local.AddNoise(x) }
      <domain: "local", opset_import: ["": 18]> AddNoise(a) => (b) { r = RandomUniformLike(a) b = Add(a, r) })",
      "(float[8] x) => (y) { n = RandomUniformLike(x) y = Add(x, n) }")));
}

TEST(Reference, DoesNotPassAnOutputThatIsAllNan) {
  const std::string text =
      "(float[8] x) => (y, z) { e = Exp(x) n = Neg(e) y = Sqrt(n) z = Abs(x) }";
  const Verification verification = CheckCandidate(text, text).verification;
  EXPECT_EQ(verification.status, Verification::Status::kNotChecked);
  EXPECT_THAT(verification.detail, AllOf(HasSubstr("'y'"), HasSubstr("1 of 2"),
                                         HasSubstr("--input")));
}

TEST(Reference, DoesNotPassAnOutputThatIsAllInfinite) {
  const std::string text =
      "(float[8] x) => (y) <float k = {500}> { s = Add(x, k) y = Exp(s) }";
  EXPECT_THAT(CheckCandidate(text, text).verification.detail,
              HasSubstr("infinite"));
}

TEST(Reference, DoesNotPassAnOutputThatIsEmptyOnlyOnTheseInputs) {
  const auto check_slice = [](const std::string& length,
                              const std::string& op) {
    const std::string text =
        "(float[" + length +
        "] x) => (y) <int64[1] start = {500}, int64[1] end = {600}> { "
        "s = Slice(x, start, end) e = Exp(s) y = " +
        op + "(e) }";
    return CheckCandidate(text, text);
  };
  EXPECT_THAT(check_slice("n", "Tanh").verification.detail, HasSubstr("empty"));
  EXPECT_THAT(check_slice("n", "Floor").verification.detail,
              HasSubstr("empty"));
  EXPECT_TRUE(IsPassed(check_slice("8", "Tanh")));
}

TEST(Reference, ComparesTheScoresBehindAnEmptyOutput) {
  const auto select = [](const std::string& op) {
    return "(float[8] x) => (y) <float limit = {5}> { s = " + op +
           "(x) m = Greater(s, limit) y = NonZero(m) }";
  };
  EXPECT_TRUE(IsPassed(CheckCandidate(select("Tanh"), select("Tanh"))));
  EXPECT_FALSE(IsPassed(CheckCandidate(select("Tanh"), select("Neg"))));
}

TEST(Reference, ToleratesTheNoiseOfAnIllConditionedOriginal) {
  // x + offset, as the difference of two large products.
  const auto center = [](const std::string& mean, const std::string& offset) {
    return "(float[4096] x) => (y) <float one = {1}, float m = {" + mean +
           "}, float c = {" + offset +
           "}> { n = Add(m, one) a = Mul(x, m) b = Mul(x, n) d = Sub(b, a) y = "
           "Add(d, c) }";
  };
  const CheckResult noisy =
      CheckCandidate(center("30001", "0"), center("30001", "0.005"));
  EXPECT_TRUE(IsPassed(noisy));
  EXPECT_THAT(noisy.verification.detail, HasSubstr("noise"));
  EXPECT_FALSE(
      CheckCandidate(center("30001", "0"), center("30001", "0.5")).IsEqual());
  EXPECT_FALSE(
      CheckCandidate(center("1", "0"), center("1", "0.005")).IsEqual());
}

TEST(Reference, DoesNotPassAnUnstableOutput) {
  const auto hash = [](const std::string& offset) {
    return "(float[64] x) => (y) <float k = {1e7}, float one = {1}, float c = "
           "{" +
           offset +
           "}> { a = Mul(x, k) f = Mod<fmod=1>(a, one) y = Add(f, c) }";
  };
  const CheckResult result = CheckCandidate(hash("0"), hash("0.5"));
  EXPECT_TRUE(result.IsEqual());
  EXPECT_THAT(result.verification.detail, HasSubstr("unstable"));
}

TEST(Reference, FindsABugOfTheOptimizingRuntime) {
  // The runtime merges two adjacent quantization pairs into one.
  const auto requantize = [](const std::string& nodes_between,
                             const std::string& operand) {
    return "(float[4,64] x) => (float[4,64] y) <float fine = {0.01}, float "
           "coarse = {0.25}, int8 zero = {0}> {"
           " q = QuantizeLinear(x, fine, zero) d = DequantizeLinear(q, fine, "
           "zero) " +
           nodes_between + " r = QuantizeLinear(" + operand +
           ", coarse, zero) y = DequantizeLinear(r, coarse, zero) }";
  };
  const std::string separated = requantize("n = Neg(d) p = Neg(n)", "p"),
                    adjacent = requantize("", "d");
  EXPECT_THAT(CheckCandidate(separated, adjacent).difference,
              HasSubstr("optimizations on"));
  EXPECT_TRUE(IsPassed(CheckCandidate(adjacent, adjacent)));
}

TEST(Verification, NamesTheCauseAndAFlagInOneLine) {
  Graph graph = ParseGraph(
      "(float[8] x) => (y) <int64[1] size = {-1}> { n = NonZero(x) f = "
      "Reshape(n, size) s = Add(f, f) y = Reshape(x, s) }");
  EXPECT_THAT(
      Optimize(graph)->verification.detail,
      AllOf(HasSubstr("Reshape node"), HasSubstr("--input"),
            Not(HasSubstr("\n")), Not(HasSubstr("::")), Not(HasSubstr(".h:"))));
}

TEST(Verification, UsesUserInputs) {
  const std::string text =
      "(float[6] x, int64[2] shape) => (float[?,?] y) <int64 one = {1}> { s = "
      "Add(shape, one) y = Reshape(x, s) }";
  Graph graph = ParseGraph(text);
  EXPECT_EQ(Optimize(graph)->verification.status,
            Verification::Status::kNotChecked);
  EXPECT_EQ(
      Optimize(graph, {.verification_inputs = {{"shape",
                                                Tensor::FromIntList({1, 2})}}})
          ->verification.status,
      Verification::Status::kPassed);
  EXPECT_THAT(
      Optimize(graph, {.verification_inputs = {{"x", Tensor::FromIntList(
                                                         {1, 2, 3, 4, 5, 6})}}})
          .status()
          .message(),
      HasSubstr("int64[6]"));
}

TEST(Verification, KeepsNoUnverifiedRewriteWhenBisectionTimesOut) {
  Graph graph = ParseGraph(
      "(float[8] x) => (y) { a = Neg(x) b = Neg(a) c = Neg(b) y = Tanh(c) }");
  const Pass slow_and_wrong = {
      "drop", "", {{"negation", {Op::kNeg}, [](const Site& site) -> Proposal {
                      std::this_thread::sleep_for(std::chrono::seconds(1));
                      return site.ReplaceWith(site.node.input(0));
                    }}}};
  const Report report = *Optimize(
      graph, {.passes = {slow_and_wrong}, .verify_timeout_seconds = 1});
  EXPECT_EQ(report.applied(), 0);
  EXPECT_THAT(report.Summary(), HasSubstr("--verify-timeout"));
}

}  // namespace

}  // namespace lathe
