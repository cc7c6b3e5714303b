#include "ir/io/tensorflow/written_operators.h"

#include <algorithm>
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "ir/io/tensorflow/node_exporter.h"
#include "ir/io/tensorflow/source.h"

namespace lathe::tf {
namespace {

std::vector<std::string> GetPassthroughOperators(const Graph& graph,
                                                 const Node& node) {
  const PassthroughNode passthrough = PassthroughNode::FromNode(node);
  std::vector<std::string> ops = {passthrough.op};
  if (passthrough.nodes.size() > 1) {
    ops.clear();
    const absl::flat_hash_set<std::string> members(passthrough.nodes.begin(),
                                                   passthrough.nodes.end());
    for (const NodeDef& def : GetSourceGraphDef(graph).nodes) {
      if (members.contains(def.name)) ops.push_back(def.op);
    }
  }
  std::erase_if(ops, IsConstantOrInput);
  return ops;
}

// `sequence` holds the NodeDefs of `node` alone.
bool IsAbsorbedByUsers(const Graph& graph, const Node& node,
                       NodeDefSequence sequence) {
  // Bounds the time of a query.
  constexpr int kMaxUseCount = 8;
  const int use_count = graph.use_count(node.output());
  if (node.outputs.size() > 1 || use_count < 1 || use_count > kMaxUseCount)
    return false;
  const auto own_count = std::ssize(sequence.nodes);
  const auto is_own = [&](const TensorRef& ref) {
    return ref.node_index >= 0 && ref.node_index < own_count;
  };
  for (const Use use : graph.uses(node.output())) {
    const Node& user = graph.node(use.node);
    if (!ExportNode(graph, user, sequence).ok() ||
        is_own(sequence.values[user.output()]))
      return false;
  }
  return std::none_of(sequence.nodes.begin() + own_count, sequence.nodes.end(),
                      [&](const PendingNodeDef& pending) {
                        return absl::c_any_of(pending.inputs, is_own);
                      });
}

}  // namespace

std::vector<std::string> GetWrittenOperators(const Graph& graph,
                                             const Node& node) {
  if (node.op == Op::kOutput) return {};
  if (PassthroughNode::IsPassthrough(node))
    return GetPassthroughOperators(graph, node);
  NodeDefSequence sequence{.dry_run = true};
  if (const absl::Status status = ExportNode(graph, node, sequence);
      !status.ok()) {
    return {absl::StrCat(GetQualifiedOpType(node),
                         status.message().empty() ? "" : " ", status.message(),
                         kUnwritableSuffix)};
  }
  std::vector<std::string> ops;
  if (IsAbsorbedByUsers(graph, node, sequence)) return ops;
  for (const PendingNodeDef& pending : sequence.nodes)
    ops.push_back(pending.def.op);
  return ops;
}

}  // namespace lathe::tf
