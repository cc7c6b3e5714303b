#include "ir/ops/cut_points.h"

#include <ranges>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "ir/ops/control_flow.h"

namespace lathe {
namespace {

// Indexed by node.
using NodeMask = std::vector<bool>;

bool HasProducerIn(const Graph& graph, ValueId value, const NodeMask& mask) {
  return graph.producer(value) && mask[graph.producer(value).index()];
}

// The last results of `excluded` nodes. Empty if feeding them leaves no graph.
std::set<std::string> FindCutInputs(const Graph& graph, NodeMask excluded) {
  const std::vector<NodeId> nodes = graph.GetNodes(Graph::kMain);
  // An unnamed value cannot be fed, so the cut moves past its users.
  for (const NodeId id : nodes) {
    for (const ValueId input : GetDependencies(graph, graph.node(id))) {
      if (HasProducerIn(graph, input, excluded) &&
          graph.value(input).name.empty())
        excluded[id.index()] = true;
    }
  }
  std::set<std::string> names;
  NodeMask needed(graph.node_capacity());
  for (const NodeId id : std::views::reverse(nodes)) {
    const Node& node = graph.node(id);
    if (node.op != Op::kOutput && !needed[id.index()]) continue;
    for (const ValueId input : GetDependencies(graph, node)) {
      if (HasProducerIn(graph, input, excluded)) {
        if (node.op == Op::kOutput) return {};
        names.insert(graph.value(input).name);
      } else if (const NodeId producer = graph.producer(input)) {
        needed[producer.index()] = true;
      }
    }
  }
  return names;
}

// The last results that depend on no `excluded` node.
std::set<std::string> FindCutOutputs(const Graph& graph, NodeMask excluded) {
  const std::vector<NodeId> nodes = graph.GetNodes(Graph::kMain);
  NodeMask reads_input(graph.node_capacity());
  for (const NodeId id : nodes) {
    for (const ValueId input : GetDependencies(graph, graph.node(id))) {
      if (HasProducerIn(graph, input, excluded)) excluded[id.index()] = true;
      if (graph.value(input).kind == Value::Kind::kInput ||
          HasProducerIn(graph, input, reads_input))
        reads_input[id.index()] = true;
    }
  }
  std::set<std::string> names;
  NodeMask has_unnamed_result(graph.node_capacity());
  for (const NodeId id : std::views::reverse(nodes)) {
    const Node& node = graph.node(id);
    if (node.op != Op::kOutput && !excluded[id.index()] &&
        !has_unnamed_result[id.index()])
      continue;
    for (const ValueId input : GetDependencies(graph, node)) {
      // Constant expressions and shape tensors are not useful outputs.
      if (!HasProducerIn(graph, input, reads_input) ||
          HasProducerIn(graph, input, excluded) || graph.type(input).contents)
        continue;
      if (graph.value(input).name.empty()) {
        has_unnamed_result[graph.producer(input).index()] = true;
      } else {
        names.insert(graph.value(input).name);
      }
    }
  }
  return names;
}

}  // namespace

std::string FormatCutSuggestion(const Graph& graph,
                                absl::Span<const NodeId> nodes) {
  if (nodes.empty()) return "";
  NodeMask excluded(graph.node_capacity());
  for (NodeId id : nodes) {
    while (graph.node(id).block != Graph::kMain)
      id = graph.block(graph.node(id).block).owner;
    excluded[id.index()] = true;
  }
  std::vector<std::string> cuts;
  if (const auto names = FindCutInputs(graph, excluded); !names.empty())
    cuts.push_back("after them with --inputs=" + absl::StrJoin(names, ","));
  if (const auto names = FindCutOutputs(graph, excluded); !names.empty())
    cuts.push_back("before them with --outputs=" + absl::StrJoin(names, ","));
  return cuts.empty()
             ? ""
             : absl::StrCat("; cut the graph ", absl::StrJoin(cuts, ", or "));
}

}  // namespace lathe
