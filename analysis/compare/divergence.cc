#include "analysis/compare/divergence.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "analysis/compare/fitting.h"
#include "analysis/compare/runner.h"
#include "analysis/compare/sketch.h"
#include "ir/lazy_tensor.h"
#include "ir/ops/op_info.h"

namespace lathe {
namespace {

using Values = std::vector<ValueId>;
using ValueSet = absl::flat_hash_set<ValueId>;

// An error is often small at its origin, so the tolerance for intermediate
// values is scaled by this factor.
constexpr double kIntermediateToleranceFactor = 0.1;

// The operands of a node, and what its subgraphs use.
void AppendOperands(const Graph& graph, const Node& node, Values& operands) {
  absl::c_copy(node.inputs, std::back_inserter(operands));
  for (const BlockId body : node.attributes.GetBlocks()) {
    for (const NodeId inner : graph.GetNodes(body))
      AppendOperands(graph, graph.node(inner), operands);
  }
}

// The values of the main graph that carry data from the inputs. Weights and
// shape arithmetic are left out, since every optimizer rewrites them.
struct DataFlow {
  explicit DataFlow(const ModelWithInputs& model) {
    const Graph& graph = model.graph;
    for (const ValueId id : graph.block(Graph::kMain).inputs) {
      if (model.feeds.contains(graph.value(id).name)) sources[id] = {};
    }
    for (const NodeId id : graph.GetNodes(Graph::kMain)) {
      const Node& node = graph.node(id);
      if (node.op == Op::kShape || node.op == Op::kSize) continue;
      Values operands;
      AppendOperands(graph, node, operands);
      std::erase_if(operands, [&](ValueId v) { return !sources.contains(v); });
      for (const ValueId result : node.outputs) {
        if (!result || operands.empty()) continue;
        results.push_back(result);
        sources[result] = operands;
      }
    }
  }

  Values results;                                // In order of execution.
  absl::flat_hash_map<ValueId, Values> sources;  // None for an input.
};

// Calls `visit` for each of `values`. Runs the model several times to bound the
// memory.
absl::Status ForEachValue(
    const ModelWithInputs& model, const Values& values,
    absl::FunctionRef<void(ValueId, const Tensor&)> visit) {
  constexpr double kBytesPerRun = 1 << 29, kUnknownBytes = 1 << 20;
  for (auto next = values.begin(); next != values.end();) {
    Values probes;
    for (double bytes = 0; next != values.end() && bytes < kBytesPerRun;
         ++next) {
      const Type& type = model.graph.type(*next);
      if (type.container) continue;
      bytes += type.GetSampleByteSize().value_or(kUnknownBytes);
      probes.push_back(*next);
    }
    ABSL_ASSIGN_OR_RETURN(const Outputs outputs,
                          RunGraphOnce(model.graph, model.feeds, probes));
    for (size_t i = 0; i < probes.size(); ++i) {
      const Output& output = outputs[outputs.size() - probes.size() + i];
      if (output.size() == 1 && output[0].IsNumeric())
        visit(probes[i], output[0]);
    }
  }
  return absl::OkStatus();
}

struct ValueMapping {
  // For values of the first model: one of the second with the same content,
  // and one with the same name and size.
  absl::flat_hash_map<ValueId, ValueId> equal, same_name_value;
};

absl::StatusOr<ValueMapping> MatchValues(const ModelWithInputs& first,
                                         const Values& first_values,
                                         const ModelWithInputs& second,
                                         std::optional<double> tolerance) {
  std::multimap<int64_t, std::pair<ValueId, TensorSketch>> by_size;
  ABSL_RETURN_IF_ERROR(ForEachValue(
      second, DataFlow(second).results, [&](ValueId id, const Tensor& tensor) {
        by_size.emplace(tensor.size(), std::pair(id, TensorSketch(tensor)));
        for (const Permutation& order : GetChannelPermutations(tensor.rank())) {
          by_size.emplace(
              tensor.size(),
              std::pair(id, TensorSketch(TransposeTensor(tensor, order))));
        }
      }));
  ValueMapping found;
  ABSL_RETURN_IF_ERROR(
      ForEachValue(first, first_values, [&](ValueId id, const Tensor& tensor) {
        const TensorSketch sketch(tensor);
        const auto [begin, end] = by_size.equal_range(tensor.size());
        for (auto it = begin; it != end; ++it) {
          const auto& [other, other_sketch] = it->second;
          const Value& value = second.graph.value(other);
          const bool has_same_name = value.name == first.graph.value(id).name;
          if (has_same_name) found.same_name_value[id] = other;
          const double allowed_error = tolerance.value_or(
              std::max(GetDefaultTolerance(tensor.dtype()),
                       GetDefaultTolerance(value.type.dtype)));
          if ((has_same_name || !found.equal.contains(id)) &&
              sketch.IsCloseTo(other_sketch,
                               kIntermediateToleranceFactor * allowed_error))
            found.equal[id] = other;
        }
      }));
  return found;
}

// Returns `worklist` and its transitive operands, up to the values that match
// in the second model.
ValueSet CollectUnmatchedValues(const DataFlow& flow,
                                const ValueMapping& mapping, Values worklist) {
  ValueSet found;
  while (!worklist.empty()) {
    const auto it = flow.sources.find(worklist.back());
    worklist.pop_back();
    if (it == flow.sources.end() || it->second.empty() ||
        !found.insert(it->first).second)
      continue;
    for (const ValueId source : it->second) {
      if (!mapping.equal.contains(source)) worklist.push_back(source);
    }
  }
  return found;
}

// Describes why `node` and `other` compute different results from equal
// operands.
std::string DescribeNodeDifference(const Graph& graph, const Node& node,
                                   const Graph& other_graph,
                                   const Node& other) {
  if (node.op_type() != other.op_type())
    return absl::StrCat("The second model computes it by ", other.op_type());
  for (const Node* side : {&node, &other}) {
    for (const Attribute& attribute : side->attributes.AsSpan()) {
      const auto extract_attribute = [&](const Node& owner) {
        const Attribute* found = owner.attributes.Find(attribute.name);
        return found ? Attributes{*found} : Attributes();
      };
      if (node.attributes.GetBlocks().empty() &&
          extract_attribute(node) != extract_attribute(other))
        return absl::StrCat("The attribute '", attribute.name, "' differs");
    }
  }
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (!node.input(i) || !other.input(i)) continue;
    const Value& operand = graph.value(node.input(i));
    const Value& other_operand = other_graph.value(other.input(i));
    if (operand.tensor && other_operand.tensor &&
        *operand.tensor != *other_operand.tensor)
      return absl::StrCat("The constant '", operand.name, "' differs");
  }
  return IsDiscontinuous(graph, node)
             ? "This operator is discontinuous, so a rounding error in its "
               "input can change its result"
             : "";
}

}  // namespace

absl::StatusOr<std::optional<Divergence>> FindFirstDivergence(
    const ModelWithInputs& first, const ModelWithInputs& second,
    absl::Span<const ValueId> outputs, std::optional<double> tolerance) {
  const Graph& graph = first.graph;
  const DataFlow flow(first);
  ABSL_ASSIGN_OR_RETURN(const ValueMapping mapping,
                        MatchValues(first, flow.results, second, tolerance));
  const auto& [equal, same_name_value] = mapping;
  const ValueSet candidates =
      CollectUnmatchedValues(flow, mapping, {outputs.begin(), outputs.end()});
  const auto is_output = [&](ValueId id) {
    return absl::c_linear_search(outputs, id);
  };
  const auto first_comparable = absl::c_find_if(flow.results, [&](ValueId id) {
    return candidates.contains(id) &&
           (same_name_value.contains(id) || is_output(id));
  });
  if (first_comparable == flow.results.end()) return std::nullopt;

  // Select the last value whose operands all match. An earlier one is more
  // likely to differ only because of a rewrite.
  const ValueSet ancestors =
      CollectUnmatchedValues(flow, mapping, {*first_comparable});
  const ValueId root = *std::find_if(
      flow.results.rbegin(), flow.results.rend(), [&](ValueId id) {
        return ancestors.contains(id) &&
               absl::c_none_of(flow.sources.at(id), [&](ValueId source) {
                 return ancestors.contains(source);
               });
      });
  const ValueId value = is_output(*first_comparable) ? root : *first_comparable;
  const ValueId last_matching = flow.sources.at(root).front();
  const Node& node = graph.node(graph.producer(value));
  Divergence divergence{.value = graph.value(value).name,
                        .op = std::string(node.op_type()),
                        .last_matching_value = graph.value(last_matching).name};
  if (equal.contains(last_matching))
    divergence.last_matching_value_in_second =
        second.graph.value(equal.at(last_matching)).name;
  if (equal.contains(value) &&
      !(same_name_value.contains(value) &&
        same_name_value.at(value) == equal.at(value))) {
    divergence.cause =
        absl::StrCat("The second model has these numbers in '",
                     second.graph.value(equal.at(value)).name, "'");
  }
  if (!same_name_value.contains(value)) return divergence;

  const ValueId other = same_name_value.at(value);
  ABSL_ASSIGN_OR_RETURN(const Outputs first_outputs,
                        RunGraphOnce(graph, first.feeds, {value}));
  ABSL_ASSIGN_OR_RETURN(const Outputs second_outputs,
                        RunGraphOnce(second.graph, second.feeds, {other}));
  divergence.discrepancy = Discrepancy::FromOutputs(
      first_outputs.back(), second_outputs.back(),
      kIntermediateToleranceFactor *
          tolerance.value_or(GetDefaultTolerance(graph.type(value).dtype)));
  if (value == root && divergence.cause.empty()) {
    divergence.cause =
        DescribeNodeDifference(graph, node, second.graph,
                               second.graph.node(second.graph.producer(other)));
  }
  return divergence;
}

std::string Divergence::ToString() const {
  std::string text = absl::StrCat(
      "The models first diverge at '", value, "' (", op, "), which ",
      discrepancy ? discrepancy->ToString() : "the second model does not have",
      ". They still agree at '", last_matching_value, "'");
  if (!last_matching_value_in_second.empty() &&
      last_matching_value_in_second != last_matching_value)
    absl::StrAppend(&text, ", which the second model names '",
                    last_matching_value_in_second, "'");
  return absl::StrCat(text, cause.empty() ? "" : ". ", cause, ".");
}

}  // namespace lathe
