#include "passes/manager/gate.h"

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "gtest/gtest.h"
#include "ir/edit/verifier.h"
#include "ir/io/model_io.h"
#include "ir/ops/inference.h"
#include "target/target.h"

namespace lathe {
namespace {

constexpr int64_t kElementCount = 4096;
constexpr int64_t kWeightBytes = kElementCount * sizeof(float);

Graph CreateGraph() {
  Graph graph = *ParseModelText(absl::StrCat(
      R"(<ir_version: 8, opset_import: ["": 17]>)", "g (float[", kElementCount,
      "] x) => (y) { a = Sin(x) b = Sin(a) y = Sin(b) }"));
  EXPECT_TRUE(InferAllTypes(graph).ok());
  return graph;
}

bool SkipFollowUpPasses(Gate&, absl::Span<const Pass>) { return false; }

std::optional<Why> GetReason(const std::optional<Declined>& declined) {
  return declined ? std::optional(declined->why) : std::nullopt;
}

// The gate does not compare results, so these trials need not preserve them.
class GateTest : public testing::Test {
 protected:
  // Replaces the output with `sin_count` Sins of the input; the graph has 3.
  Trial CreateSinTrial(int sin_count) const {
    Patch patch(graph_, graph_.producer(output_));
    ValueId value = input_;
    for (int i = 0; i < sin_count; ++i) value = patch.Add(Op::kSin, {value});
    patch.Replace(output_, value);
    return {std::move(patch)};
  }

  // Replaces the output with a constant of `element_count` floats.
  Trial CreateConstantTrial(int64_t element_count = kElementCount) const {
    Patch patch(graph_, graph_.producer(output_));
    patch.Replace(output_, patch.AddConstant(Tensor::FromBytes(
                               DataType::kFloat32, {element_count},
                               std::string(element_count * sizeof(float), 0))));
    return {std::move(patch)};
  }

  Gate CreateGate(Gate::Options options = {}) {
    return Gate(graph_, target_, options);
  }

  static Gate::Candidate EvaluateTrial(const Gate& gate, Trial trial) {
    return gate.EvaluateTrial(Rewrite(), std::move(trial), SkipFollowUpPasses);
  }

  static std::optional<Why> CheckTrial(const Gate& gate, Trial trial,
                                       const Gate::Policy& policy = {}) {
    return GetReason(
        gate.CheckProfitability(EvaluateTrial(gate, std::move(trial)), policy));
  }

  int CountSins() const {
    int count = 0;
    for (const NodeId id : graph_.GetAllNodes())
      count += graph_.node(id).op == Op::kSin ? 1 : 0;
    return count;
  }

  Graph graph_ = CreateGraph();
  const Target target_ = *Target::FromName("plain-avx2");
  const ValueId input_ = graph_.block(Graph::kMain).inputs[0];
  const ValueId output_ = graph_.GetBlockOutput(Graph::kMain, 0);
};

TEST_F(GateTest, EvaluateTrialCostsForkAndLeavesGraphUnchanged) {
  const Gate gate = CreateGate();
  const double initial_ns = gate.cost_model().GetTotalNanoseconds();
  const Gate::Candidate candidate = EvaluateTrial(gate, CreateSinTrial(1));
  ASSERT_TRUE(candidate.effect);
  EXPECT_FALSE(candidate.declined);
  EXPECT_EQ(candidate.effect->node_delta, -2);
  EXPECT_NEAR(candidate.effect->before_ns - candidate.effect->after_ns,
              initial_ns * 2 / 3, 0.01);
  EXPECT_EQ(CountSins(), 3);
  EXPECT_EQ(gate.cost_model().GetTotalNanoseconds(), initial_ns);
}

TEST_F(GateTest, EvaluateTrialDeclinesMalformedPatch) {
  const Gate gate = CreateGate();
  const Gate::Candidate candidate =
      EvaluateTrial(gate, CreateConstantTrial(kElementCount + 1));
  EXPECT_EQ(GetReason(candidate.declined), Why::kInvalid);
  EXPECT_FALSE(candidate.effect);
}

TEST_F(GateTest, EvaluateTrialDeclinesDomainUnlessTargetAllowsIt) {
  const auto get_reason = [&](const Target& target) {
    Patch patch(graph_, graph_.producer(output_));
    patch.Replace(output_, patch.Add({.other = std::make_shared<OpId>(
                                          OpId{"com.microsoft", "Inverse"}),
                                      .inputs = {input_}}));
    return GetReason(
        EvaluateTrial(Gate(graph_, target, {}), {std::move(patch)}).declined);
  };
  EXPECT_EQ(get_reason(target_), Why::kNotAllowed);
  EXPECT_EQ(get_reason(*target_.WithAllowedDomains({"com.microsoft"})),
            std::nullopt);
}

TEST_F(GateTest, EvaluateTrialRequiresFollowUpOfRuntimeEdit) {
  const Gate gate = CreateGate();
  Trial trial = CreateSinTrial(1);
  trial.follow_ups = {Pass()};
  trial.applied_by_runtime = true;
  EXPECT_EQ(GetReason(EvaluateTrial(gate, std::move(trial)).declined),
            Why::kNoGain);
}

TEST_F(GateTest, CheckProfitabilityRequiresStrictImprovement) {
  const Gate gate = CreateGate();
  EXPECT_EQ(CheckTrial(gate, CreateSinTrial(2)), std::nullopt);
  EXPECT_EQ(CheckTrial(gate, CreateSinTrial(3)), Why::kNoGain);
  EXPECT_EQ(CheckTrial(gate, CreateSinTrial(4)), Why::kSlower);
  EXPECT_EQ(CheckTrial(CreateGate({.skip_profitability_check = true}),
                       CreateSinTrial(4)),
            std::nullopt);
}

TEST_F(GateTest, CheckProfitabilityAppliesPolicy) {
  const Gate gate = CreateGate({.growth_budget_bytes = kWeightBytes / 2});
  EXPECT_EQ(CheckTrial(gate, CreateConstantTrial()), Why::kTooLarge);
  EXPECT_EQ(
      CheckTrial(gate, CreateConstantTrial(), {.uses_growth_budget = false}),
      std::nullopt);
  const auto decline_all = [](const Effect&) {
    return Decline(Why::kUnsupported, "declined by the cost rule");
  };
  EXPECT_EQ(CheckTrial(gate, CreateSinTrial(1), {.cost_rule = decline_all}),
            Why::kUnsupported);
}

TEST_F(GateTest, CommitCandidateUpdatesGraphCostAndBudget) {
  Gate gate = CreateGate({.growth_budget_bytes = 2 * kWeightBytes});
  const double initial_ns = gate.cost_model().GetTotalNanoseconds();
  Gate::Candidate candidate = EvaluateTrial(gate, CreateConstantTrial());
  ASSERT_TRUE(candidate.effect);
  const Effect effect = *candidate.effect;
  gate.CommitCandidate(std::move(candidate), {});
  EXPECT_EQ(CountSins(), 0);
  EXPECT_TRUE(VerifyGraph(graph_).ok());
  EXPECT_NEAR(gate.cost_model().GetTotalNanoseconds(),
              initial_ns - effect.before_ns + effect.after_ns, 0.01);
  EXPECT_GE(effect.byte_delta(), kWeightBytes);
  EXPECT_EQ(gate.growth_budget_bytes(), 2 * kWeightBytes - effect.byte_delta());
}

TEST_F(GateTest, SelectAndCommitSelectsFastestTrial) {
  Gate gate = CreateGate();
  Choice choice;
  for (const int sin_count : {4, 1, 2})
    choice.push_back(CreateSinTrial(sin_count));
  EXPECT_FALSE(gate.SelectAndCommit(Pass(), Rewrite(), std::move(choice),
                                    SkipFollowUpPasses)
                   .declined);
  EXPECT_EQ(CountSins(), 1);
}

}  // namespace
}  // namespace lathe
