#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ir/io/file/atomic_file.h"
#include "ir/io/file/temporary_directory.h"
#include "passes/driver/operator_list.h"
#include "passes/driver/optimize.h"

namespace lathe {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Key;

// Returns the sorted types, or the error message.
std::string ParseLists(const std::vector<std::string>& lists) {
  const auto types = ParseOperatorLists(lists);
  return types.ok() ? absl::StrJoin(*types, " ")
                    : std::string(types.status().message());
}

std::string ParseFile(const std::string& contents) {
  const auto directory = *TemporaryDirectory::Create();
  const std::string path = directory->GetPath("operators,v2.txt");
  EXPECT_TRUE(WriteFile(path, contents).ok());
  return ParseLists({"@" + path});
}

Graph ParseGraph(const std::string& text) {
  return *ParseModelText(R"(<ir_version: 8, opset_import: ["": 17]> g )" +
                         text);
}

TEST(OperatorList, ParsesFlags) {
  EXPECT_EQ(ParseLists({"Relu, ai.onnx.Conv", "original,ai.onnx.ml.Scaler",
                        "com.microsoft::Gelu"}),
            "Conv Relu ai.onnx.ml.Scaler com.microsoft.Gelu original");
  EXPECT_THAT(ParseLists({"Relu,conv"}), HasSubstr("'conv' is neither"));
  EXPECT_THAT(ParseLists({""}), HasSubstr("the list is empty"));
  EXPECT_THAT(ParseLists({"@missing.txt"}), HasSubstr("missing.txt"));
  EXPECT_THAT(ParseLists({"testdata/tiny_convnet.onnxtxt"}),
              HasSubstr("write '@testdata"));
}

TEST(OperatorList, ParsesFiles) {
  for (const std::string& contents : std::vector<std::string>{
           "Conv\nRelu", "\uFEFFConv,\r\n\r\nRelu,\r\n",
           std::string("\xFF\xFE"
                       "C\0o\0n\0v\0\r\0\n\0R\0e\0l\0u\0",
                       22),
           "# Not TopK\nConv  // nor Erf\n\tRelu # since 1.2\n",
           R"({"operators": ["Conv", "Relu"]})", "ops = {'Conv', 'Relu'}",
           "---\nsupported:\n  - Conv\n  - Relu\n",
           "op,count\nConv,52\nRelu,3\n",
           R"(!globally_allowed_types;float
ai.onnx;13,17;Conv{"inputs": {"0": ["float"]}},Relu)"})
    EXPECT_EQ(ParseFile(contents), "Conv Relu") << contents;
  EXPECT_EQ(ParseFile("com.microsoft;1;Gelu"), "com.microsoft.Gelu");
  EXPECT_THAT(ParseFile("Conv\nTopK: no\n"), HasSubstr(".txt:2: 'no'"));
  EXPECT_THAT(ParseFile("Conv,Yes\nTopK,No\n"), HasSubstr("'No' marks"));
  EXPECT_THAT(ParseFile("unsupported_ops:\n- TopK\n"), HasSubstr(".txt:1:"));
  EXPECT_THAT(ParseFile("# Conv\n"), HasSubstr("lists no operator type"));
  EXPECT_THAT(ParseFile("\x08\x07"
                        "Conv"),
              HasSubstr("not a text file"));
}

TEST(AllowedOperators, GateAddsNoOtherType) {
  Graph graph = ParseGraph(R"(
      (float[4,64] x) => (y) <float zero = {0}, float six = {6}, float three = {3}> {
        a = Add(x, three) c = Clip(a, zero, six) y = Div(c, six) })");
  const Report restricted =
      *Optimize(graph, {.allowed_operators = {"original"}});
  EXPECT_THAT(restricted.after.operators,
              ElementsAre(Key("Add"), Key("Clip"), Key("Div")));
  EXPECT_THAT(restricted.Explanation(),
              HasSubstr("not-allowed: HardSigmoid is not in"));
  // The set of an earlier call does not persist.
  EXPECT_THAT(Optimize(graph, {.target = Target::Ort()})->after.operators,
              ElementsAre(Key("HardSigmoid")));
}

TEST(AllowedOperators, ErrorNamesNodesAfterAChangeOfLayout) {
  Graph graph = ParseGraph(R"((float[1,2,4,6] x) => (y) {
      a = MaxPool<kernel_shape=[2,2]>(x) b = Sin(a)
      y = AveragePool<kernel_shape=[2,2]>(b) })");
  EXPECT_THAT(Optimize(graph, {.target = CreateTensorFlowTarget(),
                               .input_layouts = {{"x", {"nchw", "nhwc"}}},
                               .allowed_operators = {"MaxPool"}})
                  .status()
                  .message(),
              AllOf(HasSubstr("AvgPool ('y'), Sin ('b'), Transpose ("),
                    HasSubstr("; add --output-layout=y:nchw:nhwc"),
                    EndsWith("--outputs=a")));
}

TEST(AllowedOperators, ErrorNamesEachNodeAndCutsThatWork) {
  Graph graph = ParseGraph(R"((float[4] x) => (y) <float w = {2}> {
      a = Relu(x) b = Sin(a) c = Sin(b) k = Relu(w) d = Pow(k, c) y = Relu(d) })");
  for (const Target& target : {Target::Portable(), CreateTensorFlowTarget()}) {
    OptimizeOptions options{.target = target, .allowed_operators = {"Relu"}};
    EXPECT_THAT(Optimize(graph, options).status().message(),
                EndsWith("Pow ('d'), Sin ('b', 'c'); cut the graph after them "
                         "with --inputs=d, or before them with --outputs=a"));
    Graph head = graph, tail = graph;
    options.outputs = {"a"};
    EXPECT_TRUE(Optimize(head, options).ok());
    options.outputs.clear();
    options.inputs = {"d"};
    EXPECT_TRUE(Optimize(tail, options).ok());
  }
}

}  // namespace
}  // namespace lathe
