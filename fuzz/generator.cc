#include "fuzz/generator.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/strings/substitute.h"
#include "ir/io/model_io.h"
#include "ir/ops/schema.h"
#include "passes/driver/interface.h"

namespace lathe::fuzz {
namespace {

const std::vector<Pattern>& GetSimplePatterns() {
  static const auto* const kPatterns = [] {
    auto* all = new std::vector<Pattern>;
    for (const auto get_patterns :
         {GetWeightPatterns, GetMovementPatterns, GetShapePatterns,
          GetFunctionPatterns, GetImagePatterns, GetIndexingPatterns,
          GetConversionPatterns, GetNumericPatterns, GetRuntimeBugPatterns,
          GetInferredShapePatterns, GetSequencePatterns}) {
      absl::c_copy(get_patterns(), std::back_inserter(*all));
    }
    return all;
  }();
  return *kPatterns;
}

absl::StatusOr<Graph> CreateEmptyModel(ChoiceSource& choices) {
  // Up to the newest that the bundled runtime runs.
  const int opset =
      std::min(GetNewestOpset(),
               choices.ChooseValue({7,  9,  10, 11, 12, 13, 13, 14, 15, 17,
                                    17, 18, 19, 20, 21, 22, 23, 24, 26, 28}));
  constexpr char kFunctions[] = R"(
    <domain: "local", opset_import: ["": $0]>
    Turn <order> (a) => (b) { t = Transpose<perm: ints = @order>(a) b = Tanh(t) }
    <domain: "local", opset_import: ["": $0, "local": 1]>
    TurnTwice <order> (a) => (b) {
      t = local.Turn<order: ints = @order>(a)
      b = Transpose<perm: ints = @order>(t)
    })";
  const bool has_functions = opset >= 13 && choices.ChooseOneIn(3);
  const int ir_version = opset >= 13                          ? 10
                         : opset <= 9 && choices.ChooseBool() ? 3
                                                              : 7;
  return ParseModelText(
      absl::Substitute(
          R"(<ir_version: $0, opset_import: ["": $1$2]> fuzz () => () {})",
          ir_version, opset, has_functions ? R"(, "local": 1)" : "") +
      (has_functions ? absl::Substitute(kFunctions, opset) : ""));
}

absl::StatusOr<Graph> ExtractPrefix(Graph model, ChoiceSource& choices) {
  const std::vector<NodeId> nodes = model.GetNodes(Graph::kMain);
  if (nodes.empty()) return model;
  // Short prefixes run fastest, so they are chosen most often.
  const double fraction = choices.ChooseInt(0, 255) / 256.0;
  const ValueId end =
      model
          .node(nodes[static_cast<size_t>(fraction * fraction *
                                          static_cast<double>(nodes.size()))])
          .output();
  if (end) ABSL_RETURN_IF_ERROR(CutGraph(model, {}, {model.value(end).name}));
  return model;
}

}  // namespace

ValueId AddRandomPattern(Builder& b, absl::Span<const Pattern> patterns) {
  return patterns[b.ChooseAxis(static_cast<int>(patterns.size()))](b);
}

ValueId AddSimplePattern(Builder& b) {
  return AddRandomPattern(b, GetSimplePatterns());
}

absl::StatusOr<std::string> GenerateModel(
    ChoiceSource choices, absl::Span<const Pattern> custom_patterns,
    absl::Span<const Graph> models) {
  const bool extends_model = !models.empty() && choices.ChooseBool();
  ABSL_ASSIGN_OR_RETURN(
      const Graph base,
      extends_model
          ? ExtractPrefix(models[choices.ChooseInt(
                              0, static_cast<int>(models.size()) - 1)],
                          choices)
          : CreateEmptyModel(choices));
  // Runtimes have few float64 and float16 kernels, and fewer in old opsets.
  const bool use_float32 =
      extends_model || base.opset() < 13 || !choices.ChooseOneIn(8);
  const DataType dtype =
      use_float32
          ? DataType::kFloat32
          : choices.ChooseValue({DataType::kFloat16, DataType::kFloat64});
  Builder b(choices, base, dtype);
  // Over several patterns, float16 rounding errors would exceed any tolerance
  // that still detects bugs.
  for (int remaining = use_float32 ? b.ChooseInt(1, 4) : 1; remaining > 0;
       --remaining) {
    const ValueId result = !custom_patterns.empty() && b.ChooseBool()
                               ? AddRandomPattern(b, custom_patterns)
                           : use_float32 && b.ChooseOneIn(7)
                               ? AddRandomPattern(b, GetControlFlowPatterns())
                               : AddSimplePattern(b);
    if (remaining == 1 || !b.ChooseOneIn(4))
      b.MarkAsOutput(
          b.graph().producer(result) ? result : b.Add(Op::kIdentity, {result}));
  }
  return SerializeModel(std::move(b).BuildGraph());
}

}  // namespace lathe::fuzz
