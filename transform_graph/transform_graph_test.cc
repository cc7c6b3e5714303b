#include "transform_graph/transform_graph.h"

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_replace.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ir/io/file/atomic_file.h"
#include "ir/io/file/mapped_file.h"
#include "ir/io/file/temporary_directory.h"
#include "ir/io/model_io.h"
#include "ir/io/tensorflow/source.h"
#include "transform_graph/requested_edits.h"

namespace lathe {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::Pair;

constexpr char kConvnet[] = "testdata/fuzz_seeds/graphdef/convnet.pbtxt";

class TransformGraphTest : public testing::Test {
 protected:
  // Returns the report's summary, or the error message.
  std::string RunTransforms(const std::string& list,
                            std::vector<std::string> inputs = {"x:0"},
                            const std::string& input = kConvnet,
                            std::vector<std::string> outputs = {"y"}) {
    const auto transforms = ParseTransforms(list);
    const absl::StatusOr<Report> report =
        transforms.ok() ? TransformGraph(input, output_,
                                         {std::move(inputs), std::move(outputs),
                                          *transforms})
                        : transforms.status();
    return report.ok() ? report->Summary()
                       : std::string(report.status().message());
  }
  std::string ReadInputType() const {
    const Graph graph = *ReadModel(output_);
    return graph.type(graph.block(Graph::kMain).inputs.at(0)).ToString();
  }
  std::map<std::string, int> CountOperators() const {
    return tf::CountOperators(tf::GetSourceGraphDef(*ReadModel(output_)));
  }

  std::unique_ptr<TemporaryDirectory> directory_ =
      *TemporaryDirectory::Create();
  std::string output_ = directory_->GetPath("out");
};

TEST(TransformList, ParsesTheGrammar) {
  const std::vector<Transform> list = *ParseTransforms(
      "\n remove_nodes(op=Identity, op=a/b-c.d)\r\n\tstrip_unused_nodes( shape "
      "= \"1, 2\" ) \\\n remove_device() ");
  ASSERT_EQ(list.size(), 3);
  EXPECT_THAT(list[0].GetValues("op"), ElementsAre("Identity", "a/b-c.d"));
  EXPECT_EQ(list[1].GetLastValue("shape"), "1, 2");
}

TEST_F(TransformGraphTest, NamesTheInvalidArgument) {
  EXPECT_THAT(RunTransforms("quantize_weights"),
              HasSubstr("'quantize_weights' is not supported"));
  EXPECT_THAT(RunTransforms("remove_nodes(ops=Identity)"),
              HasSubstr("did you mean 'op'"));
  EXPECT_THAT(RunTransforms("strip_unused_nodes(shape=1,2,3)"),
              HasSubstr("double quotes"));
  EXPECT_THAT(RunTransforms("strip_unused_nodes(shape=\"1"),
              HasSubstr("closing"));
  EXPECT_THAT(RunTransforms("strip_unused_nodes(shape=big)"),
              HasSubstr("the shape 'big'"));
  EXPECT_THAT(
      RunTransforms("strip_unused_nodes(shape=big, ignore_errors=true)"),
      HasSubstr("the transform was skipped"));
}

TEST_F(TransformGraphTest, ReportsChangesPerTransform) {
  EXPECT_THAT(
      RunTransforms(
          "strip_unused_nodes remove_nodes(op=CheckNumerics) remove_device "
          "fold_batch_norms fold_old_batch_norms merge_duplicate_nodes"),
      AllOf(HasSubstr("strip_unused_nodes: 1 change."),
            HasSubstr("remove_nodes: 1 change."),
            HasSubstr("remove_device: 1 change."),
            HasSubstr("\nfold_batch_norms changed nothing."),
            HasSubstr("fold_old_batch_norms: 1 change."),
            HasSubstr("with the GraphDef read back")));
  EXPECT_THAT(
      CountOperators(),
      ElementsAre(Pair("BiasAdd", 1), Pair("Conv2D", 1), Pair("Relu6", 1)));
}

TEST_F(TransformGraphTest, RunsOnlyListedTransforms) {
  EXPECT_THAT(RunTransforms("remove_control_dependencies"),
              AllOf(HasSubstr("changed nothing"), HasSubstr("were dropped")));
  EXPECT_THAT(CountOperators(),
              ElementsAre(Pair("CheckNumerics", 1), Pair("Conv2D", 1),
                          Pair("FusedBatchNorm", 1), Pair("Relu6", 1)));
}

TEST_F(TransformGraphTest, GivesShapesOnlyToNewInputs) {
  EXPECT_THAT(
      RunTransforms(R"(strip_unused_nodes(type=float, shape="5,3,4,3"))",
                    {"conv"}),
      Not(HasSubstr("ignored")));
  EXPECT_EQ(ReadInputType(), "float[5,3,4,3]");
  EXPECT_THAT(
      RunTransforms(
          R"(strip_unused_nodes(name=conv, shape_for_name="1,9,9,3", type_for_name=int32))",
          {"conv"}),
      AllOf(HasSubstr("contradicts the graph, which has [-1,3,4,3]"),
            HasSubstr("the type int32 was ignored")));
  EXPECT_THAT(RunTransforms(R"(strip_unused_nodes(shape="1,6,7,2"))"),
              HasSubstr("an input already, and stays [-1,6,7,2]."));
}

TEST_F(TransformGraphTest, FoldsIntoConvAfterInputShapeIsSet) {
  const std::string input = directory_->GetPath("in.pbtxt");
  const std::string text =
      absl::StrReplaceAll((*MappedFile::Open(kConvnet))->bytes(),
                          {{R"(op: "Placeholder")", R"(op: "Odd")"}});
  ASSERT_TRUE(WriteFile(input, text).ok());
  EXPECT_THAT(
      RunTransforms(
          R"(strip_unused_nodes(shape="-1,6,7,2") remove_nodes(op=CheckNumerics)
             fold_old_batch_norms)",
          {"x"}, input),
      AllOf(HasSubstr("remove_nodes: 1 change."),
            HasSubstr("fold_old_batch_norms: 1 change.")));
  EXPECT_FALSE(CountOperators().contains("FusedBatchNorm"));
}

TEST_F(TransformGraphTest, RemovesChecksWithControlEdges) {
  const std::string input = directory_->GetPath("in.pbtxt");
  // As verify_tensor_all_finite() and add_check_numerics_ops() connect them.
  const std::string text = absl::StrReplaceAll(
      (*MappedFile::Open(kConvnet))->bytes(),
      {{R"(input: ["conv", )", R"(input: ["verified", )"},
       {R"(input: "norm")", R"(input: ["norm", "^check"])"},
       {"versions {",
        R"(node { name: "check" op: "CheckNumerics" input: "conv" }
           node { name: "verified" op: "Identity" input: ["conv", "^check"] }
           versions {)"}});
  ASSERT_TRUE(WriteFile(input, text).ok());
  RunTransforms(
      "remove_nodes(op=Identity, op=CheckNumerics) fold_old_batch_norms", {"x"},
      input);
  EXPECT_THAT(
      CountOperators(),
      ElementsAre(Pair("BiasAdd", 1), Pair("Conv2D", 1), Pair("Relu6", 1)));
}

TEST_F(TransformGraphTest, FoldsBatchNormBehindConcat) {
  const std::string input = directory_->GetPath("in.pbtxt");
  const std::string text = absl::StrReplaceAll(
      (*MappedFile::Open(kConvnet))->bytes(),
      {{R"(input: ["conv", )", R"(input: ["concat", )"}, {"versions {", R"(
  node { name: "second" op: "Conv2D" input: ["x", "w"]
    attr { key: "strides" value { list { i: [1, 2, 2, 1] } } }
    attr { key: "padding" value { s: "VALID" } } }
  node { name: "axis" op: "Const" attr { key: "dtype" value { type: DT_INT32 } }
    attr { key: "value" value { tensor { dtype: DT_INT32 int_val: 1 } } } }
  node { name: "concat" op: "ConcatV2" input: ["conv", "second", "axis"] }
  versions {)"}});
  ASSERT_TRUE(WriteFile(input, text).ok());
  EXPECT_THAT(
      RunTransforms("remove_nodes(op=CheckNumerics) fold_old_batch_norms",
                    {"x"}, input),
      HasSubstr("fold_old_batch_norms: 1 change."));
  EXPECT_THAT(CountOperators(),
              ElementsAre(Pair("BiasAdd", 2), Pair("ConcatV2", 1),
                          Pair("Conv2D", 2), Pair("Relu6", 1)));
}

TEST(NodeRemoval, MovesControlEdgesExceptThoseOfBranches) {
  tf::GraphDef graph{
      .nodes = {
          {.name = "switch", .op = "Switch", .inputs = {"x", "p"}},
          {.name = "pivot", .op = "Identity", .inputs = {"switch:1"}},
          {.name = "alias", .op = "Identity", .inputs = {"pivot"}},
          {.name = "k", .op = "Const", .inputs = {"^alias"}},
          {.name = "guarded", .op = "Identity", .inputs = {"x", "^pivot"}},
          {.name = "plain", .op = "Identity", .inputs = {"split:1"}},
          {.name = "y", .op = "Neg", .inputs = {"guarded", "^plain"}}}};
  EXPECT_EQ(NodeRemoval{.ops = {"Identity"}}.ApplyToGraph(graph), 2);
  EXPECT_THAT(graph.nodes.at(2).inputs, ElementsAre("^pivot"));
  EXPECT_THAT(graph.nodes.back().inputs, ElementsAre("guarded", "^split"));
}

TEST_F(TransformGraphTest, AcceptsOnnx) {
  const std::string input = directory_->GetPath("in.onnxtxt");
  ASSERT_TRUE(
      WriteFile(
          input,
          R"(<ir_version: 8, opset_import: ["": 17]> g (float[N,2] x) => (float[N,2] y) <float[2] k = {1, 2}> {
    a = Abs(x)
    i = Identity(a)
    n = Neg(k)
    y = Add(i, n) })")
          .ok());
  EXPECT_THAT(RunTransforms("fold_constants(exclude_op=Neg)", {"x:0"}, input),
              HasSubstr("fold_constants changed nothing"));
  EXPECT_THAT(RunTransforms("fold_constants(max_constant_size_in_bytes=4)",
                            {"x"}, input),
              HasSubstr("fold_constants changed nothing"));
  EXPECT_THAT(
      RunTransforms(
          R"(strip_unused_nodes(shape="3,2") remove_nodes(op=Identity) fold_constants)",
          {"a"}, input),
      AllOf(HasSubstr("strip_unused_nodes: 1 change"),
            HasSubstr("remove_nodes: 1 change"),
            HasSubstr("fold_constants: 1 change")));
  EXPECT_EQ(ReadInputType(), "float[3,2]");
  EXPECT_FALSE(tf::IsFromGraphDef(*ReadModel(output_)));
}

}  // namespace
}  // namespace lathe
