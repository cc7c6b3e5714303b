#include "ir/io/tensorflow/topology.h"

#include <algorithm>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "support/suggest.h"
#include "support/topological_order.h"

namespace lathe::tf {
namespace {

using Edges = std::vector<std::vector<int>>;

// Whether the node is that operator, or its variant for references.
bool HasOp(const NodeDef& node, std::string_view op) {
  return absl::StripPrefix(node.op, "Ref") == op;
}

std::vector<bool> FindReachableNodes(const Edges& edges,
                                     std::vector<int> pending) {
  std::vector<bool> reached(edges.size());
  while (!pending.empty()) {
    const int node = pending.back();
    pending.pop_back();
    if (reached[node]) continue;
    reached[node] = true;
    pending.insert(pending.end(), edges[node].begin(), edges[node].end());
  }
  return reached;
}

class TopologyBuilder {
 public:
  explicit TopologyBuilder(GraphDef& graph)
      : nodes_(graph.nodes),
        count_(static_cast<int>(nodes_.size())),
        fed_(count_),
        depth_(count_),
        leader_(count_) {}

  // `sinks` are the outputs if none are given.
  absl::StatusOr<Topology> BuildTopology(
      const std::vector<std::string>& inputs, std::vector<std::string> outputs,
      const std::vector<std::string>& sinks) {
    ABSL_RETURN_IF_ERROR(IndexNodes());
    ABSL_RETURN_IF_ERROR(CheckNames(inputs));
    ABSL_RETURN_IF_ERROR(CheckNames(outputs));
    for (const std::string& name : inputs)
      fed_[GetProducerIndex(name)] = TensorName::Parse(name).port == 0;
    ABSL_ASSIGN_OR_RETURN(order_,
                          SortNodes(CollectInputEdges(/*back_edges=*/false)));
    RemoveRedundantControlEdges();
    sources_ = CollectInputEdges(/*back_edges=*/true);
    ComputeLoopDepths();
    if (outputs.empty()) {
      ABSL_RETURN_IF_ERROR(CheckNames(sinks));
      absl::c_copy_if(sinks, std::back_inserter(outputs),
                      [&](const std::string& name) {
                        return depth_[GetProducerIndex(name)] == 0;
                      });
    }
    std::vector<std::string> requested = inputs;
    requested.insert(requested.end(), outputs.begin(), outputs.end());
    std::vector<int> roots;
    roots.reserve(requested.size());
    for (const std::string& name : requested)
      roots.push_back(GetProducerIndex(name));
    needed_ = FindReachableNodes(sources_, roots);
    MergeLoopNodes();
    Topology topology{.outputs = std::move(outputs),
                      .ports = std::vector<std::multiset<int>>(count_)};
    for (const std::string& name : requested) {
      if (depth_[GetProducerIndex(name)] > 0) {
        return absl::InvalidArgumentError(absl::StrCat(
            "'", name,
            "' is inside a while loop, where nothing can be fed or fetched"));
      }
      topology.ports[GetProducerIndex(name)].insert(
          TensorName::Parse(name).port);
    }
    ABSL_RETURN_IF_ERROR(PartitionNodes(topology));
    return topology;
  }

 private:
  int GetProducerIndex(std::string_view input) const {
    return index_.at(TensorName::Parse(input).node);
  }

  absl::Status IndexNodes() {
    for (int i = 0; i < count_; ++i) {
      if (index_.emplace(nodes_[i].name, i).second) continue;
      return absl::InvalidArgumentError(
          absl::StrCat("node '", nodes_[i].name, "' is defined twice"));
    }
    for (const NodeDef& node : nodes_) {
      for (const std::string& input : node.inputs) {
        if (index_.contains(TensorName::Parse(input).node)) continue;
        return absl::InvalidArgumentError(
            absl::StrCat(node.op, " node '", node.name, "' uses '", input,
                         "', which is not defined"));
      }
    }
    return absl::OkStatus();
  }

  absl::Status CheckNames(const std::vector<std::string>& requested) const {
    for (const std::string& name : requested) {
      if (!name.starts_with('^') &&
          index_.contains(TensorName::Parse(name).node))
        continue;
      std::vector<std::string> names;
      names.reserve(count_);
      for (const NodeDef& node : nodes_) names.push_back(node.name);
      return MakeUnknownNameError("node", name, names);
    }
    return absl::OkStatus();
  }

  Edges CollectInputEdges(bool back_edges) const {
    Edges edges(count_);
    for (int i = 0; i < count_; ++i) {
      for (const std::string& input : nodes_[i].inputs) {
        const int source = GetProducerIndex(input);
        if (back_edges || !HasOp(nodes_[i], "Merge") ||
            !HasOp(nodes_[source], "NextIteration"))
          edges[i].push_back(source);
      }
    }
    return edges;
  }

  absl::StatusOr<std::vector<int>> SortNodes(const Edges& edges) const {
    return SortTopologically(edges,
                             [&](int node) { return nodes_[node].name; });
  }

  // Freezing leaves edges from where variables were read. A control edge from a
  // constant or an input is redundant.
  void RemoveRedundantControlEdges() {
    std::vector<bool> is_always_ready(count_);
    for (const int i : order_) {
      NodeDef& node = nodes_[i];
      const bool is_trivial = node.op == "Const" || node.op == "Placeholder" ||
                              node.op == "Identity" ||
                              (node.op == "NoOp" && !node.inputs.empty());
      std::erase_if(node.inputs, [&](const std::string& input) {
        return input.starts_with('^') &&
               is_always_ready[GetProducerIndex(input)];
      });
      is_always_ready[i] =
          fed_[i] ||
          (is_trivial &&
           absl::c_all_of(node.inputs, [&](const std::string& input) {
             return is_always_ready[GetProducerIndex(input)];
           }));
    }
  }

  int FindLeader(int node) {
    while (leader_[node] != node) node = leader_[node] = leader_[leader_[node]];
    return node;
  }

  // Computes the loop nesting depth of each node's results.
  void ComputeLoopDepths() {
    for (const int i : order_) {
      for (const int source : sources_[i])
        depth_[i] = std::max(depth_[i], depth_[source]);
      if (HasOp(nodes_[i], "Enter")) ++depth_[i];
      if (HasOp(nodes_[i], "Exit") && depth_[i] > 0) --depth_[i];
    }
  }

  void MergeLoopNodes() {
    absl::c_iota(leader_, 0);
    for (const int i : order_) {
      for (const int source : sources_[i]) {
        if (needed_[i] &&
            (depth_[source] > 0 || HasOp(nodes_[source], "NextIteration")))
          leader_[FindLeader(i)] = FindLeader(source);
      }
    }
  }

  // The nodes between a Switch and a Merge, which may not run. A rewrite could
  // make one of them a constant, which always does.
  std::vector<bool> FindConditionalNodes() const {
    Edges users(count_);
    std::vector<int> switches, merges;
    for (int i = 0; i < count_; ++i) {
      if (!needed_[i] || fed_[i]) continue;
      for (const int source : sources_[i]) users[source].push_back(i);
      if (depth_[i] > 0) continue;
      if (HasOp(nodes_[i], "Switch") || nodes_[i].op == "_SwitchN")
        switches.push_back(i);
      if (HasOp(nodes_[i], "Merge")) merges.push_back(i);
    }
    std::vector<bool> between = FindReachableNodes(users, switches);
    const std::vector<bool> before = FindReachableNodes(sources_, merges);
    for (int i = 0; i < count_; ++i) between[i] = between[i] && before[i];
    return between;
  }

  absl::Status PartitionNodes(Topology& topology) {
    const std::vector<bool> conditional = FindConditionalNodes();
    std::vector<Topology::NodeGroup> groups(count_);
    Edges edges(count_);
    for (const int i : order_) {
      if (!needed_[i]) continue;
      Topology::NodeGroup& group = groups[FindLeader(i)];
      group.nodes.push_back(i);
      group.passthrough |=
          conditional[i] || depth_[i] > 0 || group.nodes.size() > 1;
      for (const std::string& input : nodes_[i].inputs) {
        const int source = GetProducerIndex(input);
        if (FindLeader(source) == FindLeader(i)) {
          group.passthrough = true;
          continue;
        }
        edges[FindLeader(i)].push_back(FindLeader(source));
        topology.ports[source].insert(TensorName::Parse(input).port);
        if (input.starts_with('^'))
          group.passthrough = groups[FindLeader(source)].passthrough = true;
      }
    }
    ABSL_ASSIGN_OR_RETURN(const std::vector<int> order, SortNodes(edges));
    for (const int leader : order) {
      if (!groups[leader].nodes.empty())
        topology.groups.push_back(std::move(groups[leader]));
    }
    return absl::OkStatus();
  }

  std::vector<NodeDef>& nodes_;
  int count_;
  absl::flat_hash_map<std::string_view, int> index_;
  std::vector<bool> fed_, needed_;
  std::vector<int> order_, depth_, leader_;
  Edges sources_;
};

}  // namespace

absl::StatusOr<Topology> Topology::FromGraphDef(
    GraphDef& graph, const std::vector<std::string>& inputs,
    const std::vector<std::string>& outputs) {
  return TopologyBuilder(graph).BuildTopology(inputs, outputs,
                                              FindSinkNodes(graph));
}

std::vector<std::string> FindSinkNodes(const GraphDef& graph) {
  absl::flat_hash_set<std::string_view> named;
  for (const NodeDef& node : graph.nodes) {
    for (const std::string& input : node.inputs)
      named.insert(TensorName::Parse(input).node);
  }
  std::vector<std::string> sinks;
  for (const NodeDef& node : graph.nodes) {
    if (!named.contains(node.name) && node.op != "Placeholder")
      sinks.push_back(node.name);
  }
  return sinks;
}

}  // namespace lathe::tf
