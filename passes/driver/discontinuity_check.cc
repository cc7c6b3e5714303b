#include "passes/driver/discontinuity_check.h"

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "execution/comparison.h"
#include "ir/ops/op_info.h"

namespace lathe {
namespace {

// Besides the discontinuous operators, those of phases: a sine turns the
// relative error of a large angle into an absolute one, and the quotient of an
// arctangent changes its sign at the branch cut.
bool AmplifiesRounding(const Graph& graph, const Node& node) {
  const NodeId user = graph.GetSoleUser(node.output());
  return IsDiscontinuous(graph, node) || node.op == Op::kSin ||
         node.op == Op::kCos || node.op == Op::kTan ||
         (node.op == Op::kDiv && user && graph.node(user).op == Op::kAtan);
}

// Whether the leading entries of `actual` match `expected`.
bool StartsWithOutputs(const Outputs& actual, const Outputs& expected) {
  for (size_t i = 0; i < expected.size(); ++i) {
    if (FindDifference(actual[i], expected[i], Tolerance::kDeepNetwork))
      return false;
  }
  return true;
}

}  // namespace

absl::StatusOr<DiscontinuityResult> CompareAtDiscontinuities(
    const Graph& original, const Graph& candidate,
    const Outputs& candidate_outputs, Feeds feeds, OptimizationLevel level,
    VerificationRunner& runner) {
  absl::flat_hash_map<std::string, ValueId> candidate_values;
  for (const NodeId id : candidate.GetNodes(Graph::kMain)) {
    for (const ValueId result : candidate.node(id).outputs) {
      if (result) candidate_values[candidate.value(result).name] = result;
    }
  }
  Graph probed_candidate = candidate.Fork(), probed_original = original.Fork();
  std::vector<std::string> input_names;
  for (const NodeId id : original.GetNodes(Graph::kMain)) {
    const Node& node = original.node(id);
    if (!AmplifiesRounding(original, node)) continue;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const ValueId operand = node.inputs[i];
      if (!original.producer(operand) || !IsFloat(original.type(operand).dtype))
        continue;
      const auto it = candidate_values.find(original.value(operand).name);
      if (it == candidate_values.end()) continue;
      const std::string name =
          absl::StrCat("graphlathe/probe", input_names.size());
      probed_candidate.AddOutput(Graph::kMain, it->second, name);
      probed_original.AddOutput(Graph::kMain, operand, name);
      const ValueId input = probed_original.AddValue(
          {.kind = Value::Kind::kInput,
           .block = Graph::kMain,
           .name = input_names.emplace_back(name + "/in"),
           .type = original.type(operand).WithoutShape()});
      probed_original.GetMutableBlock(Graph::kMain).inputs.push_back(input);
      // An input has no producer, so this closes no cycle.
      static_cast<void>(probed_original.SetOperand({id, i}, input));
    }
  }
  if (input_names.empty()) return DiscontinuityResult::kNoDiscontinuity;
  ABSL_ASSIGN_OR_RETURN(const Outputs actual,
                        runner.RunGraph(probed_candidate, feeds, level));
  // A probe can keep the runtime from the very fusion that caused a mismatch.
  if (!StartsWithOutputs(actual, candidate_outputs))
    return DiscontinuityResult::kDifferent;
  bool has_elements = false;
  for (size_t i = 0; i < input_names.size(); ++i) {
    const Tensor& operand = actual[candidate_outputs.size() + i].front();
    has_elements |= operand.size() > 0;
    feeds.emplace(input_names[i], operand);
  }
  if (!has_elements) return DiscontinuityResult::kNoDiscontinuity;
  ABSL_ASSIGN_OR_RETURN(
      const Outputs expected,
      runner.RunGraph(probed_original, feeds, OptimizationLevel::kNone));
  return StartsWithOutputs(actual, expected) ? DiscontinuityResult::kEqual
                                             : DiscontinuityResult::kDifferent;
}

}  // namespace lathe
