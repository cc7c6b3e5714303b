#include <map>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ir/io/model_io.h"
#include "ir/io/tensorflow/export_graph_def.h"
#include "ir/io/tensorflow/source.h"
#include "passes/driver/optimize.h"

namespace lathe {
namespace {

using testing::HasSubstr;

struct Case {
  int opset;
  std::string nodes;
  // The allowed types, sorted. The result must use exactly these.
  std::string types;
};

// The nodes compute `y` from `x`, and may use the constants below.
Graph ParseCase(const Case& test_case) {
  return *ParseModelText(absl::StrCat(
      R"(<ir_version: 10, opset_import: ["": )", test_case.opset,
      R"(, "local": 1]> g (float[N,4,2,6] x) => (y) <
        float[4] c = {0.5, 1, 2, 3}, float[4,1,1] s = {0.25, -1, 0, 3},
        float[6] v = {1, 2, 3, 4, 5, 6}, float zero = {0}, float six = {6},
        float three = {3}, int64[2] rows = {-1, 2}, int64[1] first = {0},
        float[3,2] w = {1, 2, 3, 4, 5, 6}, float[3] b = {1, -1, 2}> {)",
      test_case.nodes, "}",
      test_case.nodes.find("local.") == std::string::npos ? "" : R"(
      <domain: "local", opset_import: ["": 17]>
      Gate (a) => (r) { h = HardSwish(a) r = Tanh(h) })"));
}

// Verification compares the result with the original in ONNX Runtime.
void ExpectDecomposition(const Case& test_case, const Target& target) {
  SCOPED_TRACE(test_case.nodes + " within " + test_case.types);
  Graph graph = ParseCase(test_case);
  const absl::StatusOr<Report> report = Optimize(
      graph, {.target = target, .allowed_operators = {test_case.types}});
  ASSERT_TRUE(report.ok()) << report.status();
  EXPECT_EQ(report->verification.status, Verification::Status::kPassed)
      << report->verification.detail;
  const std::map<std::string, int> counts =
      IsTensorFlow(target) ? tf::CountOperators(*tf::ExportGraphDef(graph))
                           : report->after.operators;
  EXPECT_EQ(absl::StrJoin(counts, ",",
                          [](std::string* out, const auto& entry) {
                            *out += entry.first;
                          }),
            test_case.types);
}

TEST(Decompose, UsesFunctionBodies) {
  for (const Case& test_case : std::vector<Case>{
           {14, "y = HardSwish(x)", "HardSigmoid,Mul"},
           {9, "y = LeakyRelu<alpha=0.3>(x)", "Less,Mul,Where"},
           {11, "y = Softmax<axis=3>(x)", "Div,Exp,ReduceMax,ReduceSum,Sub"},
           {17, "y = Softsign(x)", "Abs,Add,Div"},
           {17, "y = Celu<alpha=2.0>(x)", "Elu,Mul"},
           {17, "y = local.Gate(x)", "HardSigmoid,Mul,Tanh"}})
    ExpectDecomposition(test_case, Target::Portable());
}

TEST(Decompose, UsesTheFormsOfTheGraphDefWriter) {
  for (const Case& test_case : std::vector<Case>{
           {10, "y = HardSigmoid(x)", "Add,Clip,Mul"},
           {20, "y = Gelu(x)", "Add,Erf,Mul"},
           {17, "y = LayerNormalization(x, v, v)",
            "Add,Div,Mul,ReduceMean,Sqrt,Sub"},
           {13, "y = BatchNormalization(x, c, c, c, c)", "Add,Mul"},
           {18, "y = GlobalAveragePool(x)", "ReduceMean"},
           {17, "y = Clip(x, zero, six)", "Max,Min"}})
    ExpectDecomposition(test_case, Target::Portable());
}

TEST(Decompose, UsesElementaryForms) {
  for (const Case& test_case : std::vector<Case>{
           {17, "y = Relu(x)", "Clip"},
           {17, "y = Min(x, zero)", "Neg,Relu"},
           {17, "y = LeakyRelu(x)", "PRelu"},
           {17, "y = PRelu(x, s)", "Add,Mul,Relu"},
           {17, "y = Sigmoid(x)", "Add,Div,Exp,Neg"},
           {17, "y = Softplus(x)", "Abs,Add,Exp,Log,Neg,Relu"},
           {17, "d = Sub(v, x) y = Div(d, v)", "Add,Mul"},
           {17, "y = Pow(x, three)", "Mul"},
           {17, "r = Reshape(x, rows) y = Gemm<transB=1, alpha=2.0>(r, w, b)",
            "Add,MatMul,Mul,Reshape"},
           {17, "y = Unsqueeze(x, first)", "Reshape"},
           {17, "p, q = Split<axis=1>(x) y = Mul(p, q)", "Mul,Slice"},
           {17, "y = ReduceMean<axes=[2,3]>(x)", "AveragePool"},
           {17, "y = GlobalMaxPool(x)", "MaxPool"},
           {17, "y = SpaceToDepth<blocksize=2>(x)", "Reshape,Transpose"},
           {17, "y = DepthToSpace<blocksize=2>(x)", "Reshape,Transpose"}})
    ExpectDecomposition(test_case, Target::Portable());
}

TEST(Decompose, WritesGraphDefsWithinTheSet) {
  for (const Case& test_case : std::vector<Case>{
           {14, "y = HardSwish(x)", "AddV2,Minimum,Mul,Relu"},
           {17, "y = Relu(x)", "Maximum"},
           {17, "y = Add(x, v)", "Add"},
           {17, "y = Celu<alpha=2.0>(x)", "Elu,Mul"},
           {17, "y = LayerNormalization(x, v, v)",
            "Add,Mean,Mul,RealDiv,Sqrt,Sub"},
           {17, "y = BatchNormalization(x, c, c, c, c)",
            "FusedBatchNormV3,Transpose"},
           {17, "p, q = Split<axis=1>(x) y = Mul(p, q)", "Mul,Slice"},
           {17, "a = Exp(x) r = Sqrt(a) y = Reciprocal(r)", "Exp,Rsqrt"}})
    ExpectDecomposition(test_case, CreateTensorFlowTarget());
}

TEST(Decompose, ReachesSubgraphs) {
  Graph graph = *ParseModelText(R"(<ir_version: 8, opset_import: ["": 17]>
      g (float[3] x, bool c) => (float[3] y) {
        y = If(c) <then_branch = a () => (float[3] p) { p = HardSwish(x) },
                   else_branch = b () => (float[3] q) { q = Neg(x) }> })");
  const absl::StatusOr<Report> report =
      Optimize(graph, {.allowed_operators = {"If,HardSigmoid,Mul"}});
  ASSERT_TRUE(report.ok()) << report.status();
  EXPECT_EQ(report->verification.status, Verification::Status::kPassed);
  EXPECT_EQ(report->after.CountOperator("Mul"), 2);
}

// ONNX's body for it overflows where the kernel does not.
TEST(Decompose, RejectsInexactFunctionBodies) {
  Graph graph = ParseCase({18, "y = ReduceLogSumExp(x)"});
  EXPECT_THAT(Optimize(graph, {.allowed_operators = {"Cast,Exp,Log,ReduceSum"}})
                  .status()
                  .message(),
              HasSubstr("ReduceLogSumExp ('y')"));
}

}  // namespace
}  // namespace lathe
