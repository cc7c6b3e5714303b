#include "ir/io/tensorflow/graph_def.h"

#include <map>
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_replace.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ir/io/file/mapped_file.h"
#include "ir/io/model_io.h"
#include "ir/io/tensorflow/export_graph_def.h"
#include "ir/io/tensorflow/import_graph_def.h"
#include "ir/io/tensorflow/source.h"

namespace lathe::tf {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

std::string ReadSample(const std::string& name) {
  return std::string(
      (*MappedFile::Open("testdata/fuzz_seeds/graphdef/" + name + ".pbtxt"))
          ->bytes());
}

GraphDef ParseBytes(const std::string& bytes) {
  return *ParseGraphDef(*MappedFile::FromString(bytes));
}

const NodeDef& GetNodeByName(const GraphDef& graph, const std::string& name) {
  return graph.nodes.at(
      absl::c_find_if(graph.nodes,
                      [&](const NodeDef& node) { return node.name == name; }) -
      graph.nodes.begin());
}

std::string GetImportError(const std::string& bytes,
                           const ImportOptions& options = {}) {
  const absl::StatusOr<GraphDef> parsed =
      ParseGraphDef(*MappedFile::FromString(bytes));
  return std::string((parsed.ok() ? ImportGraphDef(*parsed, options).status()
                                  : parsed.status())
                         .message());
}

Graph ParseOnnxGraph(const std::string& graph) {
  return *ParseModelText(R"(<ir_version: 8, opset_import: ["": 17]> g )" +
                         graph);
}

TEST(GraphDef, RoundTripsALoopUnchanged) {
  const GraphDef before = ParseBytes(ReadSample("loop")),
                 after = ParseBytes(
                     *SerializeGraphDef(*ParseModel(ReadSample("loop"))));
  ASSERT_EQ(after.nodes.size(), before.nodes.size());
  for (const NodeDef& node : before.nodes) {
    EXPECT_EQ(EncodeGraphDef({{GetNodeByName(after, node.name)}}).Flatten(),
              EncodeGraphDef({{node}}).Flatten())
        << node.name;
  }
  EXPECT_EQ(after.producer, 27);
}

TEST(GraphDef, UnusedNodeInALoopIsNotAnOutput) {
  const Graph graph = *ParseModel(
      ReadSample("loop") + R"(node { name: "idle" op: "Neg" input: "merge" })");
  EXPECT_EQ(graph.block(Graph::kMain).outputs.size(), 1);
}

TEST(GraphDef, ImportsAResizeOfAPassthroughResult) {
  const Graph graph = *ParseModel(R"(node { name: "x" op: "Odd" }
    node { name: "size" op: "Const" attr { key: "dtype" value { type: DT_INT32 } }
      attr { key: "value" value { tensor { dtype: DT_INT32 tensor_shape { dim { size: 2 } } int_val: [5, 7] } } } }
    node { name: "y" op: "ResizeBilinear" input: ["x", "size"] attr { key: "T" value { type: DT_FLOAT } } })");
  EXPECT_THAT(CountOperators(ExportGraphDef(graph).value_or(GraphDef())),
              ElementsAre(Pair("Odd", 1), Pair("ResizeBilinear", 1)));
}

// Imports `op`(x) and two Conv2Ds, the first with a filter depth of 2.
Graph ImportConvs(const std::string& op, const std::string& x_shape) {
  const std::string text = absl::StrReplaceAll(
      R"(node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
      attr { key: "shape" value { shape { $SHAPE } } } }
    node { name: "filter" op: "Const" attr { key: "dtype" value { type: DT_FLOAT } }
      attr { key: "value" value { tensor { dtype: DT_FLOAT float_val: 1 tensor_shape { dim: [{ size: 1 }, { size: 1 }, { size: 2 }, { size: 6 }] } } } } }
    node { name: "features" op: "$OP" input: "x" attr { key: "T" value { type: DT_FLOAT } } }
    node { name: "first" op: "Conv2D" input: ["features", "filter"] $ATTRIBUTES }
    node { name: "second" op: "Conv2D" input: ["first", "filter"] $ATTRIBUTES })",
      {{"$OP", op},
       {"$SHAPE", x_shape},
       {"$ATTRIBUTES",
        R"(attr { key: "T" value { type: DT_FLOAT } } attr { key: "padding" value { s: "VALID" } })"}});
  return *ImportGraphDef(ParseBytes(text), {.output_is_graph_def = true});
}

Ints ListGroupCounts(const Graph& graph) {
  Ints counts;
  for (const NodeId id : graph.GetNodes(Graph::kMain)) {
    if (graph.node(id).op == Op::kConv)
      counts.push_back(graph.node(id).attributes.GetInt("group", 1));
  }
  return counts;
}

TEST(GraphDef, ImportsAConvOnlyWithAKnownChannelCount) {
  const std::string shape =
      "dim: [{ size: 1 }, { size: 5 }, { size: 7 }, { size: 4 }]";
  EXPECT_THAT(ListGroupCounts(ImportConvs("Log1p", shape)), ElementsAre(2, 3));
  EXPECT_THAT(ListGroupCounts(ImportConvs("Odd", shape)), ElementsAre(3));
  const Graph unranked = ImportConvs("Relu", "unknown_rank: true");
  EXPECT_THAT(ListGroupCounts(unranked), ElementsAre(3));
  EXPECT_THAT(CheckHasOnnxForm(unranked).message(),
              HasSubstr("Conv2D with an unknown channel count"));
}

TEST(GraphDef, KeepsDevicesAndUnknownFields) {
  const std::string unknown = "\xfa\x07\x03odd";
  GraphDef source = ParseBytes(ReadSample("convnet"));
  for (NodeDef& node : source.nodes)
    node.other_fields = std::make_shared<std::string>(unknown);
  const std::string written = *SerializeGraphDef(
      *ParseModel(EncodeGraphDef(source).Flatten() + unknown));
  const GraphDef after = ParseBytes(written);
  EXPECT_THAT(*after.other_fields, HasSubstr(unknown));
  for (const char* name : {"x", "conv", "checked"})
    EXPECT_EQ(*GetNodeByName(after, name).other_fields, unknown);
  EXPECT_EQ(GetNodeByName(after, "conv").device, "/device:CPU:0");
  EXPECT_THAT(PrintGraphDef(written).status().message(),
              HasSubstr("only the binary format"));
}

TEST(GraphDef, RepeatsTheLastListedElement) {
  const GraphDef graph = ParseBytes(ReadSample("convnet"));
  EXPECT_THAT(
      GetNodeByName(graph, "w").Get<Tensor>("value")->ToDoubles(),
      ElementsAre(1, -2, 0.5, 3, 0.25, -1, 2, 0.75, -0.5, -0.5, -0.5, -0.5));
}

TEST(GraphDef, AnUnknownAttributePassesThrough) {
  const Graph graph = *ParseModel(absl::StrReplaceAll(
      ReadSample("convnet"),
      {{R"(op: "Relu6")",
        R"(op: "Relu6" attr { key: "cap" value { f: 5 } })"}}));
  EXPECT_THAT(SerializeModel(graph).status().message(),
              AllOf(HasSubstr("Relu6 with the attribute cap ('y')"),
                    HasSubstr("CheckNumerics ('checked')")));
  EXPECT_EQ(*GetNodeByName(*ExportGraphDef(graph), "y").Get<float>("cap"), 5);
}

TEST(GraphDef, SuggestsValidCuts) {
  EXPECT_THAT(
      SerializeModel(*ParseModel(ReadSample("loop"))).status().message(),
      AllOf(HasSubstr("WhileLoop"), HasSubstr("--inputs=exit"),
            HasSubstr("--outputs=abs")));
  EXPECT_TRUE(SerializeModel(*ImportGraphDef(ParseBytes(ReadSample("loop")),
                                             {.inputs = {"exit:0"}}))
                  .ok());
  EXPECT_TRUE(SerializeModel(*ImportGraphDef(ParseBytes(ReadSample("loop")),
                                             {.outputs = {"abs"}}))
                  .ok());
}

TEST(GraphDef, NamesTheCauseOfARejection) {
  const auto get_error_after_replacing = [](const char* old,
                                            const char* other) {
    return GetImportError(
        absl::StrReplaceAll(ReadSample("convnet"), {{old, other}}));
  };
  EXPECT_THAT(
      get_error_after_replacing(R"(input: "w/read")", R"(input: "gone")"),
      HasSubstr("uses 'gone', which is not defined"));
  EXPECT_THAT(get_error_after_replacing(R"(input: "w/read")", R"(input: "y")"),
              HasSubstr("cycle"));
  EXPECT_THAT(get_error_after_replacing(R"(name: "unused")", R"(name: "y")"),
              HasSubstr("'y' is defined twice"));
  EXPECT_THAT(get_error_after_replacing("size: 3", "size: -3"),
              HasSubstr("impossible shape"));
  EXPECT_THAT(get_error_after_replacing("device:", "devise:"),
              HasSubstr("line 14"));
  EXPECT_THAT(get_error_after_replacing(R"("p" op: "Const")",
                                        R"("p" op: "VariableV2")"),
              HasSubstr("freeze it first"));
  EXPECT_THAT(GetImportError(ReadSample("convnet"), {.outputs = {"nrom"}}),
              HasSubstr("did you mean 'norm'"));
  EXPECT_THAT(GetImportError(ReadSample("loop"), {.outputs = {"double"}}),
              HasSubstr("inside a while loop"));
  EXPECT_THAT(GetImportError(EncodeGraphDef(ParseBytes(ReadSample("loop")))
                                 .Flatten()
                                 .substr(0, 99)),
              HasSubstr("truncated"));
}

TEST(GraphDef, KeepsTheNamesThatTensorFlowAllows) {
  const Graph graph = ParseOnnxGraph(
      R"((float[4] "x:0", float[4] "/a b") => (float[2] "s:1", float[4] "x", float[4] "y.1") {
    "s:0", "s:1" = Split("x:0")
    "x" = Neg("x:0")
    "y.1" = Add("x", "/a b") })");
  EXPECT_THAT(
      GetInterfaceNames(graph),
      ElementsAre(Pair("/a b", "a_b"), Pair("s:1", "s:1"), Pair("x", "x_1"),
                  Pair("x:0", "x"), Pair("y.1", "y.1")));
  const GraphDef written = *ExportGraphDef(graph);
  EXPECT_EQ(GetNodeByName(written, "s").op, "Split");
  EXPECT_EQ(GetNodeByName(written, "x_1").op, "Identity");
}

TEST(GraphDef, ListsAllUnexportableNodes) {
  const Graph graph = ParseOnnxGraph(
      R"((float[4] x, float[1,1,H,W] z) => (float[4] y, float[1,1,A,B] p) {
    h = Hardmax(x)
    y = Hardmax(h)
    p = MaxPool<kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1>(z) })");
  EXPECT_THAT(ExportGraphDef(graph).status().message(),
              AllOf(HasSubstr("Hardmax ('h' and 1 more)"),
                    HasSubstr("MaxPool of a dynamic size")));
}

}  // namespace
}  // namespace lathe::tf
