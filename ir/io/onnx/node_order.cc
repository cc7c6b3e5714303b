#include "ir/io/onnx/node_order.h"

#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "support/topological_order.h"

namespace lathe {
namespace {

// The names that a node reads, those captured by its subgraphs included.
std::vector<std::string_view> CollectUsedNames(const onnx::NodeProto& node) {
  std::vector<std::string_view> names(node.input().begin(), node.input().end());
  ForEachSubgraph(node, [&](const onnx::GraphProto& graph) {
    absl::flat_hash_set<std::string_view> known;
    for (const auto& input : graph.input()) known.insert(input.name());
    for (const auto& tensor : graph.initializer()) known.insert(tensor.name());
    for (const auto& inner : graph.node()) {
      known.insert(inner.output().begin(), inner.output().end());
    }
    const auto add_use = [&](std::string_view name) {
      if (known.insert(name).second) names.push_back(name);
    };
    for (const auto& inner : graph.node()) {
      for (const std::string_view name : CollectUsedNames(inner)) add_use(name);
    }
    for (const auto& output : graph.output()) add_use(output.name());
  });
  return names;
}

}  // namespace

void ForEachSubgraph(const onnx::NodeProto& node,
                     absl::FunctionRef<void(const onnx::GraphProto&)> visit) {
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    if (attribute.has_g()) visit(attribute.g());
    for (const onnx::GraphProto& graph : attribute.graphs()) visit(graph);
  }
}

absl::StatusOr<std::vector<int>> ComputeExecutionOrder(
    const onnx::GraphProto& graph) {
  absl::flat_hash_map<std::string_view, int> producers;
  producers.reserve(graph.node_size());
  for (int i = 0; i < graph.node_size(); ++i) {
    for (const std::string& name : graph.node(i).output()) {
      if (!name.empty()) producers.emplace(name, i);
    }
  }
  std::vector<std::vector<int>> sources(graph.node_size());
  for (int i = 0; i < graph.node_size(); ++i) {
    for (const std::string_view name : CollectUsedNames(graph.node(i))) {
      const auto it = producers.find(name);
      if (it != producers.end()) sources[i].push_back(it->second);
    }
  }
  return SortTopologically(sources,
                           [&](int i) { return graph.node(i).output(0); });
}

}  // namespace lathe
