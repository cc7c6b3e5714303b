#include "passes/manager/wide_nodes.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ir/edit/verifier.h"
#include "passes/driver/optimize.h"

namespace lathe {
namespace {

using testing::ElementsAre;
using testing::Pair;

constexpr int kBranchCount = 300;

// Repeats `text` for each branch, with each # replaced by the branch index.
std::string RepeatPerBranch(const std::string& text,
                            const std::string& separator = " ") {
  std::string repeated;
  for (int i = 0; i < kBranchCount; ++i) {
    absl::StrAppend(&repeated, i > 0 ? separator : "",
                    absl::StrReplaceAll(text, {{"#", absl::StrCat(i)}}));
  }
  return repeated;
}

Report OptimizeModelText(const std::string& text,
                         const OptimizeOptions& options = {}) {
  Graph graph =
      *ParseModelText(R"(<ir_version: 8, opset_import: ["": 17]> g )" + text);
  EXPECT_FALSE(FindWideNodes(graph).empty());
  const Report report = *Optimize(graph, options);
  EXPECT_TRUE(VerifyGraph(graph).ok());
  EXPECT_EQ(report.verification.status, Verification::Status::kPassed);
  EXPECT_THAT(report.notes, ElementsAre());
  return report;
}

std::string CreateSplitConcatModel(const std::string& branch) {
  return absl::StrCat("(float[", kBranchCount, ",4] x) => (y) {",
                      RepeatPerBranch("s#", ","), "= Split(x) ",
                      RepeatPerBranch(branch), " y = Concat<axis=0>(",
                      RepeatPerBranch("y#", ","), ")}");
}

TEST(WideNodes, RewritesNeighbors) {
  EXPECT_THAT(
      OptimizeModelText(CreateSplitConcatModel(
                            "a# = Identity(s#) b# = Sin(a#) y# = Identity(b#)"))
          .after.operators,
      ElementsAre(Pair("Concat", 1), Pair("Sin", kBranchCount),
                  Pair("Split", 1)));
}

TEST(WideNodes, RewritesWideNodeAfterNeighbors) {
  EXPECT_THAT(OptimizeModelText(CreateSplitConcatModel("y# = Identity(s#)"))
                  .after.operators,
              ElementsAre(Pair("Identity", 1)));
}

TEST(WideNodes, FoldsDownstreamConstants) {
  EXPECT_THAT(
      OptimizeModelText(absl::StrCat("(float[1] x) => (y) <",
                                     RepeatPerBranch("float[1] k# = {#}", ","),
                                     "> {", RepeatPerBranch("c# = Neg(k#)"),
                                     " c = Concat<axis=0>(",
                                     RepeatPerBranch("c#", ","),
                                     ") d = Abs(c) y = Add(x, d) }"))
          .after.operators,
      ElementsAre(Pair("Add", 1)));
}

TEST(WideNodes, RespectsMaxRewrites) {
  const Report report =
      OptimizeModelText(CreateSplitConcatModel("y# = Identity(s#)"),
                        {.max_rewrites = kBranchCount});
  EXPECT_EQ(report.applied(), kBranchCount);
  EXPECT_THAT(report.after.operators,
              ElementsAre(Pair("Concat", 1), Pair("Split", 1)));
}

}  // namespace
}  // namespace lathe
