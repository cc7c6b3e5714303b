#include <cstdlib>
#include <filesystem>
#include <memory>
#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ir/io/file/temporary_directory.h"
#include "passes/driver/optimize.h"

namespace lathe {
namespace {

using testing::HasSubstr;

Graph ParseGraph(const std::string& text) {
  return *ParseModelText(R"(<ir_version: 8, opset_import: ["": 17]> g )" +
                         text);
}

// A target that underestimates Pow, at `pow_element` ns for each element.
Target CreateMiscalibratedTarget(double pow_element) {
  Profile profile = Target::FromName("plain-avx2")->profiles[0];
  profile.rates[static_cast<size_t>(KernelKind::kScalarMath)] = {0, 0, 0,
                                                                 pow_element};
  profile.rates[static_cast<size_t>(KernelKind::kDivide)] = {0, 0, 0, 1};
  return Target::FromProfile(profile);
}

// Sqrt(x) => Pow(x, 0.5), which takes many times as long.
Pass CreateSlowSqrtPass() {
  const auto propose = [](const Site& site) -> Proposal {
    Patch patch = site.NewPatch();
    const ValueId half =
        patch.AddConstant(Tensor::FromScalar(DataType::kFloat32, 0.5));
    patch.Replace(site.node.output(),
                  patch.Add(Op::kPow, {site.node.input(0), half}));
    return patch;
  };
  return {"roots", "", {{"it", {Op::kSqrt}, propose}}};
}

constexpr char kRoot[] = "(float[50000] x) => (y) { a = Abs(x) y = Sqrt(a) }";

// Gives each test an empty cache.
class Measure : public testing::Test {
 protected:
  void SetUp() override {
    setenv("GRAPHLATHE_CACHE", cache_->GetPath("cache").c_str(), 1);
  }
  void TearDown() override { unsetenv("GRAPHLATHE_CACHE"); }

  const std::shared_ptr<const TemporaryDirectory> cache_ =
      *TemporaryDirectory::Create();
};

TEST_F(Measure, InvertsAnUncertainDecisionThatIsSlower) {
  Graph graph = ParseGraph(kRoot);
  const absl::StatusOr<Report> report =
      Optimize(graph, {.target = CreateMiscalibratedTarget(0.9),
                       .passes = {CreateSlowSqrtPass()},
                       .measure = true,
                       .thread_count = 1});
  ASSERT_TRUE(report.ok()) << report.status();
  ASSERT_EQ(report->measurement->trials.size(), 1);
  EXPECT_TRUE(report->measurement->trials[0].kept);
  EXPECT_EQ(report->after.operators.count("Sqrt"), 1);
  EXPECT_THAT(report->Explanation(), HasSubstr("as measured"));
}

TEST_F(Measure, DropsAResultThatIsSlower) {
  Graph graph = ParseGraph(kRoot);
  Target target = CreateMiscalibratedTarget(0.01);
  target.specific = false;
  const absl::StatusOr<Report> report =
      Optimize(graph, {.target = target,
                       .passes = {CreateSlowSqrtPass()},
                       .measure = true,
                       .thread_count = 1});
  ASSERT_TRUE(report.ok()) << report.status();
  EXPECT_EQ(report->after.operators.count("Sqrt"), 1);
  EXPECT_THAT(report->Summary(), HasSubstr("no rewrite was kept"));
}

Report OptimizeRoot(double pow_element, int thread_count = 1) {
  Graph graph = ParseGraph(kRoot);
  return *Optimize(graph, {.target = CreateMiscalibratedTarget(pow_element),
                           .passes = {CreateSlowSqrtPass()},
                           .measure = true,
                           .thread_count = thread_count});
}

TEST_F(Measure, ReusesCachedDecisionsOnlyForTheSameKey) {
  const Report first = OptimizeRoot(0.9);
  // Only a conclusive measurement is stored.
  const Report second = OptimizeRoot(0.9);
  EXPECT_FALSE(first.measurement->cached);
  EXPECT_EQ(second.measurement->cached, first.measurement->conclusive);
  EXPECT_EQ(second.after.operators, first.after.operators);
  EXPECT_THAT(second.Summary(), testing::StartsWith("Measured: "));
  EXPECT_FALSE(OptimizeRoot(0.9, /*thread_count=*/2).measurement->cached);
  EXPECT_FALSE(OptimizeRoot(0.8).measurement->cached);
}

TEST_F(Measure, IgnoresACorruptCacheEntry) {
  OptimizeRoot(0.9);
  std::error_code missing;
  for (const auto& entry : std::filesystem::directory_iterator(
           cache_->GetPath("cache/measurements"), missing))
    std::filesystem::resize_file(entry.path(), 40);
  EXPECT_FALSE(OptimizeRoot(0.9).measurement->cached);
}

TEST_F(Measure, TimesHostByDefault) {
  Graph graph = ParseGraph(kRoot);
  EXPECT_TRUE(Optimize(graph, {.target = Target::Host()})->measurement);
  EXPECT_FALSE(
      Optimize(graph, {.target = Target::Host(), .measure_host = false})
          ->measurement);
  EXPECT_FALSE(
      Optimize(graph, {.target = *Target::FromName("ort-avx2")})->measurement);
}

TEST_F(Measure, FailsIfTheRunnerExits) {
  Graph graph = ParseGraph(kRoot);
  EXPECT_THAT(Optimize(graph, {.measure = true,
                               .runner_command = "echo no route >&2; exit 3"})
                  .status()
                  .message(),
              HasSubstr("no route"));
}

TEST_F(Measure, ReportsNoMeasurableDifference) {
  EXPECT_THAT((Speedup{1.01, 0.98, 1.04}).ToString(),
              HasSubstr("no measurable difference"));
  EXPECT_THAT((Speedup{1.5, 1.4, 1.6}).ToString(),
              HasSubstr("1.50x as fast (1.40 to 1.60)"));
}

}  // namespace

}  // namespace lathe
