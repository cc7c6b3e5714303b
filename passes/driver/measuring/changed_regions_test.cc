#include "passes/driver/measuring/changed_regions.h"

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "execution/sample_inputs.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ir/io/model_io.h"

namespace lathe {
namespace {

using testing::ElementsAre;

// A chain of `length` Tanh nodes behind a size that depends on data, with `op`
// at every `period`-th position.
Graph CreateChain(int length, int period, const std::string& op) {
  std::string nodes = "i = NonZero(x) v0 = Cast<to=1>(i)";
  for (int i = 1; i <= length; ++i)
    absl::StrAppend(&nodes, " v", i, " = ", i % period == 0 ? op : "Tanh", "(v",
                    i - 1, ")");
  return *ParseModelText(absl::StrCat(
      R"(<ir_version: 8, opset_import: ["": 17]> g (float[300] x) => (v)",
      length, ") {", nodes, "}"));
}

std::optional<RegionPair> ExtractFromChains(
    int length, int period, const std::string& op, double max_share,
    const std::string& original_op = "Sigmoid") {
  const Graph first = CreateChain(length, period, original_op);
  VerificationRunner runner(ExecutionLimits::FromAvailableMemory(60));
  const ValueSamples samples =
      *ValueSamples::FromRun(first, *GenerateInputs(first, {}), runner);
  return *ExtractChangedRegions(first, CreateChain(length, period, op), samples,
                                Target::Host(), max_share);
}

std::vector<std::string> ListOperators(const Graph& graph) {
  std::vector<std::string> names;
  for (const NodeId id : graph.GetAllNodes()) {
    if (graph.node(id).op != Op::kOutput)
      names.emplace_back(graph.node(id).op_type());
  }
  return names;
}

TEST(ExtractChangedRegions, TakesTheChangedNodeWithItsNeighborsAtRealSizes) {
  const std::optional<RegionPair> pair = ExtractFromChains(30, 20, "Erf", 1);
  ASSERT_TRUE(pair);
  EXPECT_THAT(ListOperators(pair->first),
              ElementsAre("Tanh", "Sigmoid", "Tanh"));
  EXPECT_THAT(ListOperators(pair->second), ElementsAre("Tanh", "Erf", "Tanh"));
  EXPECT_EQ(pair->first_feeds.at("v18").dims(), (Ints{1, 300}));
  EXPECT_NEAR(pair->time_share, 0.1, 0.03);
}

TEST(ExtractChangedRegions, SamplesRegionsThatExceedTheShare) {
  const std::optional<RegionPair> pair = ExtractFromChains(400, 1, "Erf", 0.05);
  ASSERT_TRUE(pair);
  EXPECT_THAT(ListOperators(pair->second).size(),
              testing::AllOf(testing::Ge(20), testing::Le(60)));
  EXPECT_GT(pair->time_share, 0.95);
}

TEST(ExtractChangedRegions, FindsAChangeOfAnAttribute) {
  EXPECT_TRUE(
      ExtractFromChains(30, 20, "Softmax<axis=0>", 1, "Softmax<axis=1>"));
}

TEST(ExtractChangedRegions, FindsNoneInEqualGraphs) {
  EXPECT_FALSE(ExtractFromChains(30, 20, "Sigmoid", 1));
}

}  // namespace

}  // namespace lathe
