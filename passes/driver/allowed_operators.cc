#include "passes/driver/allowed_operators.h"

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "ir/edit/patch.h"
#include "ir/io/tensorflow/export_graph_def.h"
#include "ir/io/tensorflow/source.h"
#include "ir/io/tensorflow/written_operators.h"
#include "ir/ops/cut_points.h"
#include "passes/driver/layout_hint.h"
#include "passes/driver/operator_list.h"
#include "passes/driver/target_pipeline.h"
#include "passes/manager/operator_policy.h"
#include "target/registry.h"

namespace lathe {
namespace {

std::vector<OperatorUse> ListGraphDefOperators(const tf::GraphDef& graph_def) {
  std::vector<OperatorUse> uses;
  for (const tf::NodeDef& def : graph_def.nodes) {
    if (!tf::IsConstantOrInput(def.op)) uses.push_back({def.op, def.name});
  }
  return uses;
}

std::vector<OperatorUse> ListOutputOperators(const Graph& graph,
                                             const Target& target) {
  const std::optional<Graph> laid_out =
      IsTensorFlow(target)
          ? GetTargetPipeline(target).PredictExecutedGraph(graph, target)
          : std::nullopt;
  const Graph& written = laid_out ? *laid_out : graph;
  const std::unique_ptr<RuntimeModel> runtime =
      CreateRuntimeModel(target.profiles[0].runtime);
  std::vector<OperatorUse> uses;
  for (const NodeId id : written.GetAllNodes()) {
    for (std::string& type :
         runtime->GetOperatorTypes(written, written.node(id)))
      uses.push_back({std::move(type), GetNodeLabel(written, id)});
  }
  return uses;
}

std::vector<OperatorUse> ListInputOperators(const Graph& graph,
                                            const Target& target) {
  return IsTensorFlow(target) && tf::IsFromGraphDef(graph)
             ? ListGraphDefOperators(tf::GetSourceGraphDef(graph))
             : ListOutputOperators(graph, target);
}

std::vector<OperatorUse> SelectViolations(const Graph& graph,
                                          std::vector<OperatorUse> uses) {
  std::erase_if(uses, [&](const OperatorUse& use) {
    return graph.info().AllowsOperator(use.type);
  });
  return uses;
}

// As "Erf ('a', 'b'), TopK ('c')".
std::string FormatViolations(const std::vector<OperatorUse>& violations) {
  std::map<std::string, std::vector<std::string>> labels;
  absl::flat_hash_set<std::pair<std::string, std::string>> seen;
  for (const auto& [type, node] : violations) {
    if (seen.emplace(type, node).second)
      labels[type].push_back(absl::StrCat("'", node, "'"));
  }
  return absl::StrJoin(labels, ", ", [](std::string* out, const auto& entry) {
    absl::StrAppend(out, entry.first, " (", absl::StrJoin(entry.second, ", "),
                    ")");
  });
}

bool IsTranspose(const OperatorUse& use) { return use.type == "Transpose"; }

// The nodes of `source` whose name, or whose result's name, labels a violation.
// No cut removes a Transpose that a layout requires.
std::vector<NodeId> FindSourceNodes(
    const Graph& source, const std::vector<OperatorUse>& violations) {
  absl::flat_hash_set<std::pair<std::string, bool>> labels;
  for (const OperatorUse& violation : violations)
    labels.emplace(violation.node, IsTranspose(violation));
  std::vector<NodeId> nodes = source.GetAllNodes();
  std::erase_if(nodes, [&](NodeId id) {
    const Node& node = source.node(id);
    const auto is_label = [&](const std::string& name) {
      return labels.contains({name, false}) ||
             (node.op == Op::kTranspose && labels.contains({name, true}));
    };
    return !node.output() ||
           !(is_label(node.name) || is_label(source.value(node.output()).name));
  });
  return nodes;
}

// Names each unnamed node after its result. A change of layout drops the names
// of results, which would leave no label for a violation.
absl::Status NameNodes(Graph& graph) {
  if (graph.info().has_training_info) return absl::OkStatus();
  for (const NodeId id : graph.GetNodes(Graph::kMain)) {
    const Node& node = graph.node(id);
    if (node.removed || !node.name.empty() || node.op == Op::kOther ||
        !node.attributes.GetBlocks().empty() || IsDead(graph, node) ||
        !node.output())
      continue;
    Node named = node;
    named.name = graph.value(node.output()).name;
    Patch patch(graph, id);
    patch.ReplaceNode(node, patch.AddNode(std::move(named)));
    ABSL_ASSIGN_OR_RETURN(Patch::Result result,
                          std::move(patch).ApplyReplacements());
    // An output that is listed twice would gain an Identity, and a result that
    // an annotation refers to would keep the old node.
    if (result.fork.node(id).removed &&
        result.fork.node_capacity() == graph.node_capacity() + 1)
      graph.CommitFork(std::move(result.fork));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ResolveAllowedOperators(Graph& graph, const Target& target,
                                     absl::Span<const std::string> lists) {
  if (graph.info().allowed_operators) SetAllowedOperators(graph, std::nullopt);
  if (lists.empty()) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(std::set<std::string> types, ParseOperatorLists(lists));
  if (types.erase(kOriginalOperators) > 0) {
    for (OperatorUse& use : ListInputOperators(graph, target)) {
      if (!use.type.ends_with(tf::kUnwritableSuffix))
        types.insert(std::move(use.type));
    }
    for (const Function& function : graph.info().functions) {
      for (const OpId& callee : function.callees)
        types.insert(
            GetQualifiedOpType({.other = std::make_shared<OpId>(callee)}));
    }
  }
  SetAllowedOperators(graph, std::vector(types.begin(), types.end()));
  return NameNodes(graph);
}

std::vector<OperatorUse> FindInputViolations(const Graph& graph,
                                             const Target& target) {
  if (!graph.info().allowed_operators) return {};
  return SelectViolations(graph, ListInputOperators(graph, target));
}

std::vector<OperatorUse> FindOutputViolations(const Graph& graph,
                                              const Target& target) {
  if (!graph.info().allowed_operators) return {};
  std::vector<OperatorUse> violations =
      SelectViolations(graph, ListOutputOperators(graph, target));
  if (!violations.empty() || !IsTensorFlow(target)) return violations;
  // The writer also adds NodeDefs for inputs and outputs.
  return SelectViolations(
      graph, ListGraphDefOperators(
                 tf::ExportGraphDef(graph).value_or(tf::GraphDef())));
}

absl::Status CheckAllowedOperators(const Graph& source, const Graph& result,
                                   const OptimizeOptions& options,
                                   absl::Span<const Remark> remarks) {
  const std::vector<OperatorUse> violations =
      FindOutputViolations(result, options.target);
  if (violations.empty()) return absl::OkStatus();
  std::string message = absl::StrCat(
      "these nodes have no equivalent form within --allowed-operators: ",
      FormatViolations(violations));
  const auto mismatch = absl::c_find_if(remarks, [](const Remark& remark) {
    return !remark.applied && remark.declined.why == Why::kMismatch;
  });
  if (mismatch != remarks.end()) {
    absl::StrAppend(&message, "; verification left out ", mismatch->pass,
                    " at '", mismatch->location,
                    "', which changed the outputs");
  }
  if (absl::c_any_of(violations, IsTranspose)) {
    std::string hint =
        SuggestOutputLayouts(result, options)
            .value_or(
                "--input-layout and --output-layout may remove Transposes");
    hint[0] = absl::ascii_tolower(hint[0]);
    absl::StrAppend(&message, "; ", absl::StripSuffix(hint, "."));
  }
  return absl::FailedPreconditionError(
      message +
      FormatCutSuggestion(source, FindSourceNodes(source, violations)));
}

std::vector<std::string> FindNodeDefsToPassThrough(const Graph& graph,
                                                   const Target& target) {
  absl::flat_hash_set<std::string> labels;
  for (OperatorUse& violation : FindOutputViolations(graph, target))
    labels.insert(std::move(violation.node));
  std::vector<std::string> names;
  for (auto& [type, node] : ListInputOperators(graph, target)) {
    if (labels.contains(node) && graph.info().AllowsOperator(type))
      names.push_back(std::move(node));
  }
  return names;
}

}  // namespace lathe
