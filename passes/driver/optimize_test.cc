#include "passes/driver/optimize.h"

#include <stdexcept>
#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace lathe {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::Pair;

Graph ParseGraph(const std::string& text) {
  return *ParseModelText(
      R"(<ir_version: 8, opset_import: ["": 17, "custom": 1]> g )" + text);
}

Pass CreateDropPass(Op op) {
  return {"drop", "", {{"it", {op}, [](const Site& site) -> Proposal {
                          return site.ReplaceWith(site.node.input(0));
                        }}}};
}

TEST(Optimize, DisablesARewriteThatChangesTheOutputs) {
  Graph graph = ParseGraph(
      "(float[8] x) => (y) { a = Identity(x) b = Neg(a) c = Identity(b) y = "
      "Tanh(c) }");
  const absl::StatusOr<Report> report = Optimize(
      graph, {.passes = {CreateDropPass(Op::kNeg), RemoveRedundancy()}});
  ASSERT_TRUE(report.ok()) << report.status();
  EXPECT_THAT(report->after.operators,
              ElementsAre(Pair("Neg", 1), Pair("Tanh", 1)));
  EXPECT_THAT(report->Summary(), HasSubstr("Left out drop/it at 'b'"));
  EXPECT_THAT(report->Explanation(), HasSubstr("mismatch"));
}

// Gather(Tanh(x), ids) => Tanh(Gather(x, ids)), which gains if `ids` is shorter
// than `x`. Returns whether it is applied at these typical lengths of `ids`.
bool IsGatherHoisted(int64_t first_length, int64_t second_length) {
  const auto propose = [](const Site& site) -> Proposal {
    const Node* tanh = site.graph.Producer(site.node.input(0), Op::kTanh);
    if (!tanh) return NoMatch();
    Patch patch = site.NewPatch();
    patch.Replace(
        site.node.output(),
        patch.Add(Op::kTanh,
                  {patch.CloneNode(site.node,
                                   {tanh->input(0), site.node.input(1)})}));
    return patch;
  };
  Graph graph = ParseGraph(
      "(float[1000] x, int64[n] ids) => (y) { t = Tanh(x) y = Gather(t, ids) "
      "}");
  const absl::StatusOr<Report> report = Optimize(
      graph, {.target = Target::Ort(),
              .passes = {{"hoist", "", {{"gather", {Op::kGather}, propose}}}},
              .typical_shapes = {{"ids", {first_length}}},
              .verify = false,
              .additional_typical_shapes = {{{"ids", {second_length}}}}});
  EXPECT_TRUE(report.ok()) << report.status();
  return report.ok() && report->applied() == 1;
}

TEST(Optimize, RewriteMustGainAtOneTypicalShapeAndLoseAtNone) {
  EXPECT_TRUE(IsGatherHoisted(10, 100));
  EXPECT_TRUE(IsGatherHoisted(1000, 10));
  EXPECT_FALSE(IsGatherHoisted(10, 2000));
  EXPECT_FALSE(IsGatherHoisted(2000, 10));
  EXPECT_FALSE(IsGatherHoisted(1000, 1000));
}

// A pass that moves each Relu's result by a little.
Pass CreatePerturbationPass(float by) {
  const auto propose = [by](const Site& site) -> Proposal {
    Patch patch = site.NewPatch();
    const ValueId step =
        patch.AddConstant(Tensor::FromScalar(DataType::kFloat32, by));
    const ValueId x =
        site.graph.Producer(site.node.input(0), Op::kAbs)->input(0);
    patch.Replace(site.node.output(), patch.Add(Op::kMul, {x, step}));
    return patch;
  };
  return {"nudge", "", {{"it", {Op::kRelu}, propose}}};
}

TEST(Optimize, ComparesADiscontinuousOperatorAtItsOperands) {
  const std::string text =
      "(float[8] x) => (y) { p = Sigmoid(x) a = Abs(p) r = Relu(a) y = "
      "Equal(r, p) }";
  Graph rounded = ParseGraph(text), wrong = ParseGraph(text);
  EXPECT_EQ(Optimize(rounded, {.passes = {CreatePerturbationPass(1.000001F)}})
                ->applied(),
            1);
  EXPECT_EQ(
      Optimize(wrong, {.passes = {CreatePerturbationPass(1.1F)}})->applied(),
      0);
}

TEST(Optimize, ComparesOutputsThatDependOnRandomNumbers) {
  Graph graph = ParseGraph(
      "(float[8] x) => (y) { a = Identity(x) r = RandomNormalLike(a) y = "
      "Add(r, a) }");
  const Report report = *Optimize(graph);
  EXPECT_EQ(report.applied(), 1);
  EXPECT_EQ(report.verification.status, Verification::Status::kPassed);
}

TEST(Optimize, ReportsWhyVerificationDidNotRun) {
  Graph graph = ParseGraph(
      "(float[8] x) => (float[8] y) { a = Identity(x) y = custom.Thing(a) }");
  const Report report = *Optimize(graph);
  EXPECT_EQ(report.applied(), 1);
  EXPECT_THAT(report.Summary(),
              testing::AllOf(HasSubstr("not checked"), HasSubstr("Thing")));
}

TEST(Optimize, ReportsAnUnchangedGraph) {
  Graph graph = ParseGraph("(float[8] x) => (y) { y = Relu(x) }");
  EXPECT_THAT(Optimize(graph)->Summary(), HasSubstr("Nothing changed"));
}

TEST(Optimize, CutsAndFixesShapes) {
  Graph graph = ParseGraph(
      "(float[n,3] x, float[1] spare) => (y) { a = Neg(x) b = Tanh(a) y = "
      "Abs(b) }");
  ASSERT_TRUE(Optimize(graph, {.inputs = {"a"},
                               .outputs = {"b"},
                               .input_shapes = {{"a", {5, 3}}}})
                  .ok());
  EXPECT_THAT(
      *PrintModel(graph),
      HasSubstr("(float[5,3] a) => (float[5,3] b) {\n  b = Tanh(a)\n}"));
}

TEST(Optimize, ChangesLayoutsOfAnyRank) {
  Graph graph = ParseGraph(
      "(float[n,2,3,4,w] x) => (float[n,2,3,4,w] y, float[n,2,3,4,w] z) { y = "
      "Tanh(x) z = Abs(y) }");
  const LayoutChange last = {"ncdhw", "NDHWC"};
  const absl::StatusOr<Report> report =
      Optimize(graph, {.typical_shapes = {{"x", {1, 2, 3, 4, 50}}},
                       .input_layouts = {{"x", last}},
                       .output_layouts = {{"y", last}}});
  ASSERT_TRUE(report.ok()) << report.status();
  EXPECT_EQ(report->verification.status, Verification::Status::kPassed);
  EXPECT_THAT(report->after.operators, testing::Contains(Pair("Transpose", 1)));
  EXPECT_THAT(
      *PrintModel(graph),
      HasSubstr(
          "(float[n,3,4,w,2] x) => (float[n,3,4,w,2] y, float[n,2,3,4,w] z)"));
}

TEST(Optimize, RemovesTransposesForALayoutWhereThatCostsLittle) {
  const auto transposes_left = [](const std::string& other_work) {
    Graph graph = ParseGraph("(float[1,3,40,50] x, float[" + other_work +
                             "] m) => (float[1,3,40,50] y, z)"
                             "<float[3,1,1] k = {1, 2, 3}> { a = Mul(x, k) t = "
                             "Tanh(a) y = Add(t, k) "
                             "z = MatMul(m, m) }");
    const LayoutChange last = {"nchw", "nhwc"};
    Report report = *Optimize(graph, {.input_layouts = {{"x", last}},
                                      .output_layouts = {{"y", last}}});
    EXPECT_EQ(report.verification.status, Verification::Status::kPassed);
    return report.after.operators["Transpose"];
  };
  EXPECT_EQ(transposes_left("800,800"), 0);
  EXPECT_EQ(transposes_left("2,2"), 2);
}

TEST(Optimize, RejectsLayoutsThatDoNotFit) {
  const auto error = [](const std::string& name, const LayoutChange& change) {
    Graph graph = ParseGraph(
        "(float[1,2,3] x, float[1,2] both) => (y, both) { y = Tanh(x) }");
    return std::string(Optimize(graph, {.output_layouts = {{name, change}}})
                           .status()
                           .message());
  };
  EXPECT_THAT(error("y", {"nchw", "nhwc"}), HasSubstr("is float[1,2,3]"));
  EXPECT_THAT(error("y", {"ncw", "nww"}), HasSubstr("each once"));
  EXPECT_THAT(error("yy", {"ncw", "nwc"}), HasSubstr("did you mean 'y'"));
  EXPECT_THAT(error("both", {"nc", "cn"}), HasSubstr("both an input and"));
}

TEST(Optimize, TypicalShapesAffectOnlyCosts) {
  Graph small = ParseGraph("(float[n,3] x) => (float[n,3] y) { y = Tanh(x) }"),
        large = small;
  EXPECT_GT(Optimize(large, {.typical_shapes = {{"x", {100000, 3}}}})
                ->after.predicted_ms,
            50 * Optimize(small)->after.predicted_ms);
  EXPECT_THAT(*PrintModel(large), HasSubstr("float[n,3] x"));
}

TEST(Optimize, FreezesWeightsOnlyWhereAllAreListed) {
  const std::string nodes = "{ m = MatMul(x, w) y = Mul(m, k) }";
  Graph all = ParseGraph(
            "(float[1,1] x, float[1,1] w = {2}, float k = {3}) => (y) " +
            nodes),
        kept = all;
  Graph some = ParseGraph(
      "(float[1,1] x, float[1,1] w = {2}) => (y) <float k = {3}> " + nodes);
  EXPECT_THAT(Optimize(all)->Summary(),
              HasSubstr("2 weights were listed as inputs"));
  EXPECT_FALSE(Optimize(kept, {.keep_initializer_inputs = true})->changed);
  EXPECT_FALSE(Optimize(some)->changed);
}

TEST(Optimize, StopsAtMaxRewrites) {
  Graph graph = ParseGraph(
      "(float[8] x) => (y) { a = Identity(x) b = Identity(a) y = Tanh(b) }");
  EXPECT_EQ(Optimize(graph, {.max_rewrites = 1})->after.nodes(), 2);
}

TEST(Optimize, FailureLeavesTheGraphUnchanged) {
  Graph graph =
      ParseGraph("(float[8] x) => (y) { a = Identity(x) y = Tanh(a) }");
  const Pass throwing = {
      "throw", "", {{"it", {Op::kTanh}, [](const Site&) -> Proposal {
                       throw std::runtime_error("no");
                     }}}};
  EXPECT_EQ(Optimize(graph, {.passes = {RemoveRedundancy(), throwing},
                             .verify = false})
                .status()
                .message(),
            "no");
  EXPECT_THAT(*PrintModel(graph), HasSubstr("Identity"));
}

TEST(Report, NamesStayText) {
  const Report report{
      .remarks = {{.pass = "p", .op = "Op", .location = "\x1b[2J\"\xff"}}};
  EXPECT_THAT(report.Explanation(), Not(HasSubstr("\x1b")));
  EXPECT_THAT(report.ToHtml("<b>&"),
              testing::AllOf(HasSubstr("&lt;b&gt;&amp;"),
                             HasSubstr("\\x1b[2J&quot;\xEF\xBF\xBD")));
  EXPECT_THAT(report.ToJson(), HasSubstr("\\u001b[2J\\\"\xEF\xBF\xBD"));
}

}  // namespace
}  // namespace lathe
