#include "passes/driver/measuring/tuner.h"

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/time/clock.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ir/io/model_io.h"
#include "passes/driver/verified_run.h"

namespace lathe {
namespace {

using Fallback = Measurement::Fallback;
using testing::ElementsAre;

// Times a graph by the product of a factor for each operator, on two thread
// counts, with a given relative uncertainty.
class FakeTimer final : public GraphTimer {
 public:
  using Factors = std::map<Op, std::pair<double, double>>;

  FakeTimer(Factors factors, double uncertainty)
      : factors_(std::move(factors)), uncertainty_(uncertainty) {}

  absl::StatusOr<SpeedComparison> CompareGraphs(const Graph& before,
                                                const Graph& after,
                                                absl::Time) override {
    SpeedComparison comparison;
    for (const bool many_threads : {false, true}) {
      const double ratio =
          GetTime(before, many_threads) / GetTime(after, many_threads);
      comparison.speedups.push_back(
          {ratio, ratio * (1 - uncertainty_), ratio * (1 + uncertainty_)});
    }
    return comparison;
  }

 private:
  double GetTime(const Graph& graph, bool many_threads) const {
    double time = 1;
    for (const NodeId id : graph.GetAllNodes()) {
      if (const auto it = factors_.find(graph.node(id).op);
          it != factors_.end())
        time *= many_threads ? it->second.second : it->second.first;
    }
    return time;
  }

  Factors factors_;
  double uncertainty_;
};

// The cost model prefers `to`, which is a simpler function than `from`.
Rewrite CreateReplacement(Op from, Op to) {
  return {
      std::string(GetOpName(to)), {from}, [to](const Site& site) -> Proposal {
        Patch patch = site.NewPatch();
        patch.Replace(site.node.output(), patch.Add(to, site.node.inputs));
        return patch;
      }};
}

// Returns the fallback and the operators of the tuned graph. Neg comes from a
// portable rewrite, and Abs and Relu from machine-dependent ones.
std::pair<Measurement, std::vector<Op>> TuneGraph(
    const FakeTimer::Factors& factors, double uncertainty = 0.005) {
  const Graph graph = *ParseModelText(R"(<ir_version: 8, opset_import: ["": 17]>
      g (float[5000] x) => (y) { a = Sin(x) b = Cos(a) y = Tan(b) })");
  const std::vector<Pass> passes = {
      {"general", "", {CreateReplacement(Op::kSin, Op::kNeg)}},
      {"specific",
       "",
       {CreateReplacement(Op::kCos, Op::kAbs),
        CreateReplacement(Op::kTan, Op::kRelu)},
       nullptr,
       /*target_specific=*/true}};
  const PassOptions options{.target = *Target::FromName("plain-avx2")};
  FakeTimer timer(factors, uncertainty);
  const TuningResult result =
      *TuneByMeasurement(graph, graph,
                         {.passes = passes,
                          .pass_options = options,
                          .deadline = absl::Now() + absl::Hours(1)},
                         timer);
  const Graph tuned =
      PipelineRun::FromPasses(graph, passes, result.ApplyToOptions(options))
          .graph;
  std::vector<Op> ops;
  for (const NodeId id : tuned.GetAllNodes()) ops.push_back(tuned.node(id).op);
  std::erase(ops, Op::kOutput);
  return {result.measurement, ops};
}

using enum Op;

TEST(Tuner, KeepsRewritesThatGain) {
  const auto [measurement, ops] = TuneGraph({{kAbs, {0.8, 0.9}}});
  EXPECT_THAT(ops, ElementsAre(kNeg, kAbs, kRelu));
  EXPECT_EQ(measurement.trials.size(), 2);
  EXPECT_NEAR(measurement.speedups[0].ratio, 1.25, 1e-9);
}

TEST(Tuner, DisablesOnlyTheFamilyThatLoses) {
  EXPECT_THAT(TuneGraph({{kAbs, {0.5, 0.5}}, {kRelu, {1.1, 1.1}}}).second,
              ElementsAre(kNeg, kAbs, kTan));
}

TEST(Tuner, DisablesAFamilyThatLosesOnOneThreadCount) {
  const auto [measurement, ops] =
      TuneGraph({{kAbs, {0.5, 1.2}}, {kRelu, {0.95, 0.95}}});
  EXPECT_THAT(ops, ElementsAre(kNeg, kCos, kRelu));
  EXPECT_EQ(measurement.fallback, Fallback::kNone);
}

TEST(Tuner, KeepsThePortableResultWhenTimesAreNoisy) {
  const auto [measurement, ops] =
      TuneGraph({{kAbs, {0.95, 0.95}}}, /*uncertainty=*/0.2);
  EXPECT_THAT(ops, ElementsAre(kNeg, kCos, kTan));
  EXPECT_FALSE(measurement.conclusive);
}

TEST(Tuner, KeepsTheOriginalIfThePortableResultIsSlowerToo) {
  const auto [measurement, ops] = TuneGraph({{kNeg, {1, 1.2}}});
  EXPECT_THAT(ops, ElementsAre(kSin, kCos, kTan));
  EXPECT_TRUE(measurement.conclusive);
}

}  // namespace

}  // namespace lathe
