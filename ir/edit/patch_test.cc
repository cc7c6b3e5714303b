#include "ir/edit/patch.h"

#include <utility>
#include <vector>

#include "gtest/gtest.h"
#include "ir/edit/verifier.h"
#include "ir/io/model_io.h"

namespace lathe {
namespace {

class PatchTest : public testing::Test {
 protected:
  ValueId GetResult(int node) const {
    return graph_.node(nodes_[node]).output();
  }

  Graph graph_ = *ParseModelText(R"(<ir_version: 8, opset_import: ["": 17]>
      g (float[2,3] x) => (y) { a = Neg(x) b = Abs(a) c = Relu(b) y = Transpose(c) })");
  std::vector<NodeId> nodes_ = graph_.GetAllNodes();
};

TEST_F(PatchTest, ChangesOnlyItsForkAndRemovesDeadCode) {
  Patch patch(graph_, nodes_[2]);
  patch.Replace(GetResult(2),
                patch.Add(Op::kAbs, {graph_.node(nodes_[0]).input(0)}));
  absl::StatusOr<Patch::Result> result = std::move(patch).ApplyReplacements();
  ASSERT_TRUE(result.ok());
  EXPECT_EQ(graph_.GetAllNodes(), nodes_);
  graph_.CommitFork(std::move(result->fork));
  EXPECT_EQ(graph_.GetAllNodes().size(), nodes_.size() - 2);
  EXPECT_TRUE(VerifyGraph(graph_).ok());
}

TEST_F(PatchTest, RejectsACycle) {
  Patch patch(graph_, nodes_[0]);
  patch.Replace(GetResult(0), GetResult(2));
  EXPECT_EQ(std::move(patch).ApplyReplacements().status().message(),
            "the patch makes a cycle");
}

TEST_F(PatchTest, RejectsAnotherShape) {
  Patch patch(graph_, nodes_[3]);
  patch.Replace(GetResult(3), GetResult(2));
  EXPECT_EQ(std::move(patch).ApplyReplacements().status().message(),
            "float[3,2] cannot be replaced by float[2,3]");
}

TEST_F(PatchTest, RejectsAnOperatorOfALaterOpset) {
  Patch patch(graph_, nodes_[2]);
  patch.Replace(GetResult(2), patch.Add(Op::kGelu, {GetResult(1)}));
  EXPECT_FALSE(std::move(patch).ApplyReplacements().ok());
}

TEST_F(PatchTest, VerifierDetectsAUseOfARemovedValue) {
  graph_.RemoveNode(nodes_[1]);
  EXPECT_EQ(VerifyGraph(graph_).message(), "Relu 'c' uses a removed value");
}

}  // namespace
}  // namespace lathe
