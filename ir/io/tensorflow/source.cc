#include "ir/io/tensorflow/source.h"

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "ir/io/file/mapped_file.h"
#include "ir/io/tensorflow/output_ranks.h"
#include "ir/ops/cut_points.h"

namespace lathe::tf {
namespace {

constexpr char kDomain[] = "tensorflow";

}  // namespace

bool IsFromGraphDef(const Graph& graph) {
  // An ONNX file may import any opset, but its opaque proto starts with a
  // version.
  return graph.info().GetOpsetVersion(kSourceOpset) > 0 &&
         graph.info().opaque_proto &&
         LooksLikeGraphDef(*graph.info().opaque_proto);
}

Release GetRelease(const Graph& graph) {
  return IsFromGraphDef(graph)
             ? static_cast<Release>(graph.info().GetOpsetVersion(kSourceOpset))
             : Release::kOldest;
}

GraphDef GetSourceGraphDef(const Graph& graph) {
  if (!IsFromGraphDef(graph)) return {};
  return ParseGraphDef(*MappedFile::FromString(*graph.info().opaque_proto))
      .value_or(GraphDef());
}

bool PassthroughNode::IsPassthrough(const Node& node) {
  return node.domain() == kDomain && node.other->overload == kSourceOpset;
}

PassthroughNode PassthroughNode::FromNode(const Node& node) {
  const auto get_names = [&](const char* name) {
    const auto* names = node.attributes.Get<std::vector<std::string>>(name);
    return names ? *names : std::vector<std::string>();
  };
  return {std::string(node.op_type()),
          std::string(node.attributes.GetString("why", "")), get_names("nodes"),
          get_names("operands"), get_names("results")};
}

Node PassthroughNode::ToNode() const {
  return {.other = std::make_shared<OpId>(OpId{kDomain, op, kSourceOpset}),
          .attributes = {{"why", reason},
                         {"nodes", nodes},
                         {"operands", operands},
                         {"results", results}},
          .name = nodes.front()};
}

absl::Status CheckHasOnnxForm(const Graph& graph) {
  if (!IsFromGraphDef(graph)) return absl::OkStatus();
  NodeDiagnostics diagnostics;
  std::vector<NodeId> nodes;
  for (const NodeId id : graph.GetNodes(Graph::kMain)) {
    const Node& node = graph.node(id);
    if (!PassthroughNode::IsPassthrough(node)) continue;
    diagnostics.Add(node.op_type(), PassthroughNode::FromNode(node).reason,
                    node.name);
    nodes.push_back(id);
  }
  if (nodes.empty()) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("these nodes have no ONNX form: ", diagnostics.ToString(),
                   FormatCutSuggestion(graph, nodes)));
}

Graph StripSourceGraphDef(Graph graph) {
  if (!IsFromGraphDef(graph)) return graph;
  ModelInfo info = graph.info();
  info.opsets = {{"", graph.opset()}};
  info.opaque_proto = nullptr;
  graph.SetInfo(std::move(info));
  DeclareOutputRanks(graph);
  return graph;
}

std::map<std::string, int> CountOperators(const GraphDef& graph) {
  std::map<std::string, int> counts;
  for (const NodeDef& node : graph.nodes) {
    if (!IsConstantOrInput(node.op)) ++counts[node.op];
  }
  return counts;
}

void NodeDiagnostics::Add(std::string_view op, std::string_view reason,
                          const std::string& location) {
  locations_[absl::StrCat(op, reason.empty() ? "" : " ", reason)].push_back(
      location);
}

std::string NodeDiagnostics::ToString() const {
  return absl::StrJoin(
      locations_, ", ", [](std::string* out, const auto& entry) {
        const auto& [description, locations] = entry;
        absl::StrAppend(out, description, " ('", locations.front(), "'");
        if (locations.size() > 1)
          absl::StrAppend(out, " and ", locations.size() - 1, " more");
        *out += ")";
      });
}

}  // namespace lathe::tf
