#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ir/io/model_io.h"
#include "passes/manager/pass_manager.h"
#include "passes/pass_order.h"
#include "passes/passes.h"

namespace lathe {
namespace {

std::vector<std::string> GetPassNames(const std::vector<Pass>& passes) {
  std::vector<std::string> names;
  names.reserve(passes.size());
  for (const Pass& pass : passes) names.push_back(pass.name);
  return names;
}

TEST(DefaultPipeline, SatisfiesOrderConstraints) {
  const std::vector<std::string> names = GetPassNames(DefaultPipeline());
  for (const auto& [before, after, reason] : kPassOrderConstraints) {
    SCOPED_TRACE(absl::StrCat(before, " must precede ", after, ": ", reason));
    const auto after_position = absl::c_find(names, after);
    ASSERT_NE(after_position, names.end());
    EXPECT_LT(absl::c_find(names, before), after_position);
  }
}

TEST(RunPasses, AppliesNothingForATargetWithoutProfiles) {
  for (const bool specific : {false, true}) {
    Graph graph = *ParseModelText(
        R"(<ir_version: 8, opset_import: ["": 17]>
        g (float[1,1,8,8] x) => (y) <float[1,1,1,1] w = {2}> {
          a = Identity(x) b = Conv(a, w) y = Conv(b, w) })");
    EXPECT_EQ(
        RunPasses(graph, DefaultPipeline(), {.target = {.specific = specific}})
            .applied_count,
        0);
  }
}

TEST(SelectPasses, AcceptsAnyOrder) {
  const absl::StatusOr<std::vector<Pass>> passes =
      SelectPasses({"fold-constants", "strip-unused"});
  ASSERT_TRUE(passes.ok()) << passes.status();
  EXPECT_THAT(GetPassNames(*passes),
              testing::ElementsAre("fold-constants", "strip-unused"));
}

TEST(SelectPasses, SkipsSingleRewrites) {
  const auto list_applied = [](const std::vector<std::string>& skip) {
    Graph graph = *ParseModelText(
        R"(<ir_version: 8, opset_import: ["": 17]>
        g (float[1,1,8,8] x) => (y) <float[1,1,1,1] w = {2}, float k = {3}> {
          a = Identity(x) b = Conv(a, w) y = Add(b, k) })");
    std::vector<std::string> names;
    for (const Remark& remark :
         RunPasses(graph, *SelectPasses({}, skip)).remarks) {
      if (remark.applied) names.push_back(remark.rewrite);
    }
    return names;
  };
  EXPECT_THAT(list_applied({}), testing::Contains("into-previous"));
  for (const char* name : {"into-previous", "fold-batch-norms/into-previous"}) {
    EXPECT_THAT(
        list_applied({name}),
        testing::AllOf(testing::Not(testing::IsEmpty()),
                       testing::Not(testing::Contains("into-previous"))));
  }
  EXPECT_THAT(SelectPasses({"winograd"}).status().message(),
              testing::HasSubstr("is a rewrite"));
}

TEST(RunPasses, DoesNotRunASkippedRewriteAsAFollowUp) {
  const auto propose = [](const Site& site) -> Proposal {
    Patch patch = site.NewPatch();
    const ValueId copy = patch.Add(Op::kIdentity, {site.node.input(0)});
    patch.Replace(site.node.output(), copy);
    return Trial{std::move(patch), {RemoveRedundancy()}};
  };
  Pass skipped{.name = RemoveRedundancy().name};
  for (const Rewrite& rewrite : RemoveRedundancy().rewrites)
    skipped.skipped_rewrites.push_back(rewrite.name);
  const auto count_nodes = [&](std::vector<Pass> passes) {
    Graph graph = *ParseModelText(R"(<ir_version: 8, opset_import: ["": 17]>
        g (float[64] x) => (y) { a = Tanh(x) y = Neg(a) })");
    passes.push_back(
        {.name = "test", .rewrites = {{"copy", {Op::kTanh}, propose}}});
    RunPasses(graph, passes,
              {.max_rewrites = 1, .skip_profitability_check = true});
    return graph.GetAllNodes().size();
  };
  EXPECT_EQ(count_nodes({skipped}), count_nodes({}) + 1);
}

}  // namespace
}  // namespace lathe
