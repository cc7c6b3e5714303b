#include "cost/cost_model.h"

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ir/edit/patch.h"
#include "ir/io/model_io.h"

namespace lathe {
namespace {

using testing::ElementsAre;

// Fuses Relu(Neg(x)).
class FakeFusionMatcher final : public FusionMatcher {
 public:
  std::optional<Fusion> MatchFusion(const Graph& graph,
                                    NodeId root) const override {
    ++call_count;
    const Node& node = graph.node(root);
    if (node.op != Op::kRelu || !graph.Producer(node.input(0), Op::kNeg))
      return std::nullopt;
    return Fusion{.name = "NegRelu",
                  .absorbed_nodes = {graph.producer(node.input(0))}};
  }
  bool MayBeInFusion(Op op) const override {
    return op == Op::kNeg || op == Op::kRelu;
  }
  int GetMaxPathLength() const override { return 2; }

  mutable int call_count = 0;
};

// Executes one kernel per node. Abs uses the blocked layout, and Sin has an
// unknown cost.
class FakeRuntimeModel final : public RuntimeModel {
 public:
  explicit FakeRuntimeModel(const FusionMatcher* matcher) : matcher_(matcher) {}

  RuntimeCapabilities GetCapabilities() const override {
    return {.channel_block_size = 8};
  }
  LoweredNode LowerNode(const LoweringContext& /*context*/,
                        const Node& node) const override {
    if (node.op == Op::kOutput) return {};
    if (node.op == Op::kSin) return {.unknown_cost = true};
    const bool blocked = node.op == Op::kAbs;
    return {.placement = {.blocked = blocked, .reads_blocked = blocked},
            .kernels = {Kernel{.kind = KernelKind::kCopy}}};
  }
  const FusionMatcher* GetFusionMatcher() const override { return matcher_; }
  std::optional<Kernel> EstimateLayoutConversion(
      const Type& /*type*/, bool to_blocked) const override {
    return Kernel{.kind = to_blocked ? KernelKind::kToBlocked
                                     : KernelKind::kFromBlocked};
  }

 private:
  const FusionMatcher* matcher_;
};

Graph ParseGraph(const std::string& body) {
  return *ParseModelText(
      R"(<ir_version: 8, opset_import: ["": 17]> g (float[4] x) => (y) {)" +
      body + "}");
}

std::vector<std::string> GetKernelNames(
    const std::vector<KernelCost>& kernels) {
  std::vector<std::string> names;
  names.reserve(kernels.size());
  for (const KernelCost& kernel : kernels) names.push_back(kernel.name);
  return names;
}

class FakeRuntimeCostTest : public testing::Test {
 protected:
  // Every kernel takes 1 ns.
  FakeRuntimeCostTest() { profile_.rates.fill({1}); }

  // Creates one profile for each element of `matchers`, which may be null.
  CostModel BuildCostModel(const Graph& graph,
                           const std::vector<const FusionMatcher*>& matchers) {
    std::vector<ProfileModel> profiles;
    profiles.reserve(matchers.size());
    for (const FusionMatcher* matcher : matchers)
      profiles.push_back(
          {&profile_, std::make_unique<FakeRuntimeModel>(matcher)});
    return {graph, std::move(profiles)};
  }

  Profile profile_;
  FakeFusionMatcher matcher_;
};

TEST_F(FakeRuntimeCostTest, AppliesFusionOnlyToProfilesWithMatcher) {
  const Graph graph = ParseGraph("a = Neg(x) y = Relu(a)");
  const CostModel model = BuildCostModel(graph, {&matcher_, nullptr});
  EXPECT_THAT(GetKernelNames(model.ListKernels(graph, 0)),
              ElementsAre("NegRelu"));
  EXPECT_THAT(GetKernelNames(model.ListKernels(graph, 1)),
              ElementsAre("copy", "copy"));
  EXPECT_EQ(model.GetTotalNanoseconds(), 1.5);
}

TEST_F(FakeRuntimeCostTest, RunsSharedMatcherOncePerNode) {
  const Graph graph = ParseGraph("a = Neg(x) y = Relu(a)");
  BuildCostModel(graph, {&matcher_, &matcher_, &matcher_});
  EXPECT_EQ(matcher_.call_count, graph.GetAllNodes().size());
}

TEST_F(FakeRuntimeCostTest, AddsConversionsAtLayoutBoundaries) {
  const Graph graph = ParseGraph("a = Abs(x) b = Abs(a) y = Neg(b)");
  const CostModel model = BuildCostModel(graph, {nullptr});
  EXPECT_THAT(
      GetKernelNames(model.ListKernels(graph, 0)),
      ElementsAre("to_blocked", "copy", "copy", "from_blocked", "copy"));
  EXPECT_EQ(model.GetTotalNanoseconds(), 5);
}

TEST_F(FakeRuntimeCostTest, ExcludesUnknownCostNodesFromTotal) {
  const Graph graph = ParseGraph("a = Sin(x) y = Neg(a)");
  const CostModel model = BuildCostModel(graph, {nullptr});
  EXPECT_EQ(model.CountUnknownCostNodes(), 1);
  EXPECT_EQ(model.GetTotalNanoseconds(), 1);
}

TEST_F(FakeRuntimeCostTest, IncrementalUpdateDetectsNewFusion) {
  Graph graph = ParseGraph("a = Exp(x) y = Relu(a)");
  CostModel model = BuildCostModel(graph, {&matcher_, nullptr});
  const NodeId id = graph.GetAllNodes().front();
  Patch patch(graph, id);
  patch.Replace(graph.node(id).output(),
                patch.Add(Op::kNeg, {graph.node(id).input(0)}));
  auto edit = std::move(patch).ApplyReplacements();
  ASSERT_TRUE(edit.ok()) << edit.status();

  CostModel fork = model.ForkForEdit(edit->fork);
  const CostDelta delta = fork.ComputeDelta(model);
  EXPECT_EQ(delta.before[0] - delta.after[0], 1000);
  EXPECT_EQ(delta.before[1], delta.after[1]);
  EXPECT_FALSE(delta.unknown);
  EXPECT_EQ(model.GetTotalNanoseconds(), 2);

  graph.CommitFork(std::move(edit->fork));
  model.CommitFork(std::move(fork));
  EXPECT_EQ(model.GetTotalNanoseconds(), 1.5);
}

}  // namespace
}  // namespace lathe
