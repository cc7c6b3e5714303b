#include "transform_graph/requested_edits.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "ir/edit/patch.h"
#include "ir/ops/inference.h"

namespace lathe {
namespace {

using tf::TensorName;

bool IsControlInput(const std::string& input) { return input.starts_with('^'); }

bool IsMerge(const tf::NodeDef& node) { return node.op.ends_with("Merge"); }

// Finds the nodes that mark a branch or a loop body. A control edge from such a
// pivot decides whether its target runs, so it is neither moved nor dropped.
absl::flat_hash_set<std::string> FindPivots(const tf::GraphDef& graph) {
  absl::flat_hash_set<std::string> switches, pivots;
  for (const tf::NodeDef& node : graph.nodes) {
    if (absl::StrContains(node.op, "Switch")) switches.insert(node.name);
  }
  for (const tf::NodeDef& node : graph.nodes) {
    if (switches.contains(node.name) || IsMerge(node) ||
        (!node.inputs.empty() &&
         switches.contains(TensorName::Parse(node.inputs[0]).node)))
      pivots.insert(node.name);
  }
  return pivots;
}

// By the name of a removed node: the tensor that replaces it.
using ReplacementMap = absl::flat_hash_map<std::string, std::string>;

// Follows `replacements` from `input`. A control edge stops at a pivot.
std::string ResolveInput(std::string input, const ReplacementMap& replacements,
                         const absl::flat_hash_set<std::string>& pivots) {
  const bool is_control = IsControlInput(input);
  // The bound terminates a cycle, which the importer then reports as a missing
  // node.
  for (size_t i = 0; i < replacements.size(); ++i) {
    const auto it = replacements.find(TensorName::Parse(input).node);
    if (it == replacements.end() || (is_control && pivots.contains(it->first)))
      break;
    input = is_control ? absl::StrCat("^", TensorName::Parse(it->second).node)
                       : it->second;
  }
  return input;
}

// Removes the control edges that repeat an earlier input. A Merge does not wait
// for all its data inputs.
void RemoveRepeatedControlInputs(tf::NodeDef& node) {
  if (IsMerge(node)) return;
  absl::flat_hash_set<std::string> sources;
  std::erase_if(node.inputs, [&](const std::string& input) {
    return !sources.emplace(TensorName::Parse(input).node).second &&
           IsControlInput(input);
  });
}

}  // namespace

int NodeRemoval::ApplyToGraph(tf::GraphDef& graph) const {
  const absl::flat_hash_set<std::string> pivots = FindPivots(graph);
  const auto is_pivot_edge = [&](const std::string& input) {
    return IsControlInput(input) &&
           pivots.contains(TensorName::Parse(input).node);
  };
  ReplacementMap replacements;
  for (const tf::NodeDef& node : graph.nodes) {
    const auto operand_count =
        std::ssize(node.inputs) - absl::c_count_if(node.inputs, IsControlInput);
    if (ops.contains(node.op) && operand_count >= 1 &&
        operand_count <= max_inputs && !IsControlInput(node.inputs[0]) &&
        absl::c_none_of(node.inputs, is_pivot_edge) &&
        !protected_nodes.contains(node.name))
      replacements[node.name] = node.inputs[0];
  }
  for (const tf::NodeDef& node : graph.nodes) {
    for (const std::string& input : node.inputs) {
      if (IsControlInput(input)) {
        replacements.erase(ResolveInput(input, replacements, pivots).substr(1));
      } else if (const TensorName name = TensorName::Parse(input);
                 name.port > 0) {
        replacements.erase(name.node);
      }
    }
  }
  const auto removed = std::erase_if(graph.nodes, [&](const tf::NodeDef& node) {
    return replacements.contains(node.name);
  });
  for (tf::NodeDef& node : graph.nodes) {
    for (std::string& input : node.inputs)
      input = ResolveInput(input, replacements, pivots);
    RemoveRepeatedControlInputs(node);
  }
  return static_cast<int>(removed);
}

absl::StatusOr<int> NodeRemoval::ApplyToGraph(Graph& graph) const {
  Patch patch(graph);
  int removed = 0;
  for (const NodeId id : graph.GetNodes(Graph::kMain)) {
    const Node& node = graph.node(id);
    const auto is_used = [&](ValueId result) {
      return graph.use_count(result) > 0;
    };
    if (!ops.contains(std::string(node.op_type())) || !node.input(0) ||
        !node.output() || std::ssize(node.inputs) > max_inputs ||
        protected_nodes.contains(graph.value(node.output()).name) ||
        std::any_of(node.outputs.begin() + 1, node.outputs.end(), is_used)) {
      continue;
    }
    patch.Replace(node.output(), node.input(0));
    ++removed;
  }
  if (removed == 0) return 0;
  absl::StatusOr<Patch::Result> result = std::move(patch).ApplyReplacements();
  if (!result.ok())
    return absl::InvalidArgumentError(absl::StrCat(
        "the matching nodes cannot be removed:  ", result.status().message()));
  graph.CommitFork(std::move(result->fork));
  ModelInfo info = graph.info();
  info.source_path.clear();
  graph.SetInfo(std::move(info));
  InferAllTypes(graph).IgnoreError();
  return removed;
}

int RemoveDevices(tf::GraphDef& graph) {
  int changed = 0;
  for (tf::NodeDef& node : graph.nodes)
    changed += std::exchange(node.device, "").empty() ? 0 : 1;
  return changed;
}

int RemoveControlEdges(tf::GraphDef& graph) {
  // A constant belongs to a loop or a branch only by its control edge.
  const bool has_branches = absl::c_any_of(
      graph.nodes,
      [](const tf::NodeDef& node) { return node.op.ends_with("Switch"); });
  int changed = 0;
  for (tf::NodeDef& node : graph.nodes) {
    if (has_branches && absl::c_all_of(node.inputs, IsControlInput)) continue;
    changed += std::erase_if(node.inputs, IsControlInput) > 0 ? 1 : 0;
  }
  return changed;
}

int RemoveOutputShapes(tf::GraphDef& graph) {
  int changed = 0;
  for (tf::NodeDef& node : graph.nodes)
    changed += static_cast<int>(node.attrs.erase("_output_shapes"));
  return changed;
}

}  // namespace lathe
