#include "passes/manager/operator_policy.h"

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"

namespace lathe {
namespace {

// By type outside the allowed set: the count in `fork` less that in `graph`.
std::map<std::string, int> ComputeViolationDeltas(const Graph& graph,
                                                  const Graph& fork,
                                                  const RuntimeModel& runtime) {
  // Keeps the time of an edit independent of the size of the graph.
  constexpr int kMaxUseCount = 16;
  const std::vector<NodeId> changed_nodes = fork.GetChangedNodes();
  std::set<NodeId> nodes(changed_nodes.begin(), changed_nodes.end());
  // What a node is written as may depend on its users, and on whether it shares
  // an operand.
  for (const ValueId value : fork.GetValuesWithChangedUses()) {
    if (const NodeId producer = fork.producer(value)) nodes.insert(producer);
    if (fork.use_count(value) > kMaxUseCount) continue;
    for (const Use use : fork.uses(value)) nodes.insert(use.node);
  }
  std::map<std::string, int> deltas;
  for (const auto& [version, sign] : {std::pair(&graph, -1), {&fork, 1}}) {
    for (const NodeId id : nodes) {
      if (id.index() >= version->node_capacity() || version->node(id).removed)
        continue;
      for (const std::string& type :
           FindDisallowedTypes(*version, version->node(id), runtime))
        deltas[type] += sign;
    }
  }
  return deltas;
}

}  // namespace

OperatorPolicy::OperatorPolicy(const Graph& graph, const Target& target)
    : permitted_domains_(target.allowed_domains.begin(),
                         target.allowed_domains.end()) {
  permitted_domains_.emplace();
  for (const NodeId id : graph.GetAllNodes()) {
    const std::string_view domain = graph.node(id).domain();
    if (!domain.empty()) permitted_domains_.emplace(domain);
  }
  for (const Function& function : graph.info().functions) {
    for (const OpId& callee : function.callees)
      permitted_domains_.insert(callee.domain);
  }
}

OperatorPolicy::Result OperatorPolicy::CheckEdit(
    const Graph& graph, const Graph& fork, const RuntimeModel& runtime) const {
  for (const NodeId id : fork.GetChangedNodes()) {
    const Node& node = fork.node(id);
    if (node.removed || permitted_domains_.contains(node.domain())) continue;
    return {Declined{Why::kNotAllowed,
                     absl::StrCat(node.op_type(),
                                  " requires --allow-domain=", node.domain())}};
  }
  Result result;
  if (!graph.info().allowed_operators) return result;
  for (const auto& [type, delta] :
       ComputeViolationDeltas(graph, fork, runtime)) {
    if (delta > 0) {
      return {Declined{Why::kNotAllowed,
                       absl::StrCat(type, " is not in --allowed-operators")}};
    }
    result.removes_violations |= delta < 0;
  }
  return result;
}

std::vector<std::string> FindDisallowedTypes(const Graph& graph,
                                             const Node& node,
                                             const RuntimeModel& runtime) {
  std::vector<std::string> types = runtime.GetOperatorTypes(graph, node);
  std::erase_if(types, [&](const std::string& type) {
    return graph.info().AllowsOperator(type);
  });
  return types;
}

void SetAllowedOperators(Graph& graph,
                         std::optional<std::vector<std::string>> types) {
  ModelInfo info = graph.info();
  info.allowed_operators = std::move(types);
  graph.SetInfo(std::move(info));
}

}  // namespace lathe
