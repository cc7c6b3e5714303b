// Runs the cases in testdata/cases. docs/architecture.md describes their
// format.

#include <filesystem>
#include <fstream>
#include <map>
#include <optional>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "fuzz/oracle.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ir/eval/ort_evaluator.h"
#include "ir/io/model_io.h"
#include "ir/ops/inference.h"
#include "passes/passes.h"

namespace lathe {
namespace {

struct Case {
  std::string name, model;
  std::multimap<std::string, std::string> directives;

  std::vector<std::string> GetValues(const std::string& key) const {
    std::vector<std::string> values;
    for (auto [it, end] = directives.equal_range(key); it != end; ++it)
      values.push_back(it->second);
    return values;
  }
  std::string GetLastValue(const std::string& key,
                           const std::string& default_value) const {
    return directives.contains(key) ? GetValues(key).back() : default_value;
  }
};

std::vector<Case> LoadCases() {
  const std::set<std::string> keys = {"passes", "target", "opset",    "ungated",
                                      "fires",  "spares", "declines", "expect",
                                      "prices", "inputs", "threads",  "domain"};
  std::set<std::filesystem::path> files;
  for (const auto& entry :
       std::filesystem::directory_iterator("testdata/cases"))
    files.insert(entry);
  std::vector<Case> cases;
  for (const std::filesystem::path& file : files) {
    std::ifstream in(file);
    for (std::string line; std::getline(in, line);) {
      const std::pair<std::string, std::string> parts =
          absl::StrSplit(line, absl::MaxSplits(": ", 1));
      if (line.starts_with("=== ")) {
        std::string name =
            absl::StrCat(file.stem().string(), " ", line.substr(4));
        absl::c_replace_if(
            name, [](char c) { return !absl::ascii_isalnum(c); }, '_');
        cases.push_back({name});
      } else if (keys.contains(parts.first)) {
        cases.back().directives.insert(parts);
      } else if (!line.empty() && !line.starts_with("#")) {
        absl::StrAppend(&cases.back().model, line, "\n");
      }
    }
  }
  return cases;
}

// Inputs named w... become seeded weights in [-1, 1), and p... in [0.5, 1.5).
void ConvertInputsToWeights(Graph& graph) {
  std::mt19937 random(1);
  std::erase_if(graph.GetMutableBlock(Graph::kMain).inputs, [&](ValueId id) {
    Value& value = graph.GetMutableValue(id);
    if (value.name[0] != 'w' && value.name[0] != 'p') return false;
    std::vector<double> numbers(
        static_cast<size_t>(*value.type.GetSampleElementCount()));
    for (double& number : numbers) {
      const double unit = static_cast<double>(random()) * 0x1p-32;
      number = value.name[0] == 'w' ? 2 * unit - 1 : unit + 0.5;
    }
    value = {.kind = Value::Kind::kConstant,
             .name = value.name,
             .type = value.type,
             .tensor = Tensor::FromDoubles(
                 value.type.dtype, *value.type.GetStaticShape(), numbers)};
    return true;
  });
}

// Writes a graph as nested calls, so that inner names do not matter. A constant
// is k, and a node that appears again is #1, #2... in order of first
// appearance.
class ExpressionPrinter {
 public:
  explicit ExpressionPrinter(const Graph& graph) : graph_(graph) {}

  std::string PrintBlock(BlockId block) {
    std::vector<std::string> outputs;
    outputs.reserve(graph_.block(block).outputs.size());
    for (size_t i = 0; i < graph_.block(block).outputs.size(); ++i)
      outputs.push_back(PrintValue(graph_.GetBlockOutput(block, i)));
    return absl::StrJoin(outputs, "; ");
  }

 private:
  std::string PrintValue(ValueId id) {
    if (!id) return "_";
    if (graph_.constant(id)) return "k";
    const NodeId producer = graph_.producer(id);
    if (!producer) return graph_.value(id).name;
    const auto [it, is_new] =
        node_numbers_.emplace(producer, node_numbers_.size() + 1);
    if (!is_new) return absl::StrCat("#", it->second);
    const Node& node = graph_.node(producer);
    std::vector<std::string> operands;
    operands.reserve(node.inputs.size());
    for (const ValueId input : node.inputs)
      operands.push_back(PrintValue(input));
    std::string text =
        absl::StrCat(node.op_type(), "(", absl::StrJoin(operands, ","), ")");
    for (const BlockId body : node.attributes.GetBlocks())
      absl::StrAppend(&text, "{", PrintBlock(body), "}");
    return text;
  }

  const Graph& graph_;
  std::map<NodeId, size_t> node_numbers_;
};

class TextCase : public testing::TestWithParam<Case> {};

TEST_P(TextCase, SatisfiesDirectives) {
  static Evaluator* const evaluator = NewOrtEvaluator().release();
  static Evaluator* const optimizing_evaluator =
      NewOptimizingOrtEvaluator().release();
  const Case& test_case = GetParam();
  const std::string header =
      absl::StrCat(R"(<ir_version: 10, opset_import: ["": )",
                   test_case.GetLastValue("opset", "17"), "]> g ");
  absl::StatusOr<Graph> graph = ParseModelText(
      (test_case.model.starts_with("(") ? header : "") + test_case.model);
  ASSERT_TRUE(graph.ok()) << graph.status();
  ConvertInputsToWeights(*graph);
  InferAllTypes(*graph).IgnoreError();

  // By default, run the passes whose rewrites the directives name.
  std::vector<std::string> names = absl::StrSplit(
      test_case.GetLastValue("passes", ""), ',', absl::SkipEmpty());
  for (const Pass& pass : test_case.directives.contains("passes")
                              ? std::vector<Pass>()
                              : DefaultPipeline()) {
    const auto names_pass = [&](const auto& directive) {
      return directive.second.starts_with(pass.name + "/");
    };
    if (absl::c_any_of(test_case.directives, names_pass))
      names.push_back(pass.name);
  }
  fuzz::OracleOptions oracle_options{
      .passes = *SelectPasses(names),
      .options = {.target = *Target::FromName(
                      test_case.GetLastValue("target", "portable")),
                  .evaluator = evaluator},
      .tolerance = Tolerance::kSmallGraph};
  const std::optional<fuzz::InputKind> input_kind =
      fuzz::ParseInputKind(test_case.GetLastValue("inputs", "uniform"));
  ASSERT_TRUE(input_kind);
  oracle_options.input_kind = *input_kind;
  if (test_case.GetLastValue("prices", "") == "transposes")
    oracle_options.options.target =
        oracle_options.options.target.WithTransposeCostsOnly();
  if (test_case.directives.contains("threads"))
    oracle_options.options.target =
        oracle_options.options.target.WithThreadCount(
            std::stoi(test_case.GetLastValue("threads", "1")));
  oracle_options.options.target =
      *oracle_options.options.target.WithAllowedDomains(
          test_case.GetValues("domain"));
  oracle_options.optimizing_evaluator = optimizing_evaluator;
  // A rewrite listed in `spares` must be rejected by its legality checks, not
  // by its cost.
  if (test_case.directives.contains("ungated") ||
      test_case.directives.contains("spares")) {
    oracle_options.options.skip_profitability_check = true;
    oracle_options.options.max_rewrites =
        std::stoi(test_case.GetLastValue("ungated", "20"));
  }
  const fuzz::OracleResult oracle_result =
      fuzz::RunOracle(*SerializeModel(*graph), oracle_options);
  ASSERT_TRUE(oracle_result.valid);
  ASSERT_EQ(oracle_result.failure, std::nullopt);

  std::set<std::string> applied, declined;
  for (const Remark& remark : oracle_result.remarks) {
    const std::string name = remark.pass + "/" + remark.rewrite;
    remark.applied ? applied.insert(name)
                   : declined.insert(absl::StrCat(
                         name, " ", GetWhyName(remark.declined.why)));
  }
  for (const std::string& name : test_case.GetValues("fires"))
    EXPECT_THAT(applied, testing::Contains(name));
  for (const std::string& name : test_case.GetValues("spares"))
    EXPECT_THAT(applied, testing::Not(testing::Contains(name)));
  for (const std::string& name : test_case.GetValues("declines"))
    EXPECT_THAT(declined, testing::Contains(name));
  for (const std::string& expected : test_case.GetValues("expect")) {
    EXPECT_EQ(ExpressionPrinter(*oracle_result.result).PrintBlock(Graph::kMain),
              expected == "unchanged"
                  ? ExpressionPrinter(*graph).PrintBlock(Graph::kMain)
                  : expected);
  }
}

INSTANTIATE_TEST_SUITE_P(All, TextCase, testing::ValuesIn(LoadCases()),
                         [](const auto& info) { return info.param.name; });

TEST(TextCases, CoverEachRewriteAppliedAndNotApplied) {
  std::set<std::string> positive_cases, negative_cases, all_rewrites;
  for (const Case& test_case : LoadCases()) {
    for (const std::string& name : test_case.GetValues("fires"))
      positive_cases.insert(name);
    for (const std::string& name : test_case.GetValues("spares"))
      negative_cases.insert(name);
  }
  for (const Pass& pass : DefaultPipeline()) {
    for (const Rewrite& rewrite : pass.rewrites)
      all_rewrites.insert(pass.name + "/" + rewrite.name);
  }
  EXPECT_EQ(positive_cases, all_rewrites);
  EXPECT_EQ(negative_cases, all_rewrites);
}

}  // namespace
}  // namespace lathe
