#include "ir/io/tensorflow/export_graph_def.h"

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "ir/io/file/mapped_file.h"
#include "ir/io/tensorflow/channels_last.h"
#include "ir/io/tensorflow/declared_types.h"
#include "ir/io/tensorflow/import_graph_def.h"
#include "ir/io/tensorflow/node_exporter.h"
#include "ir/io/tensorflow/source.h"
#include "ir/name_uniquer.h"

namespace lathe::tf {
namespace {

// The version of the format in TensorFlow 1.14.
constexpr int kProducer = 38;
// An output such as "name:7" takes a node with as many results.
constexpr int kMaxPort = 4096;

// Converts `preferred_name` to a valid TensorFlow node name.
std::string SanitizeNodeName(std::string_view preferred_name) {
  std::string name;
  for (const char c : preferred_name) {
    const bool plain = absl::ascii_isalnum(c) || c == '.';
    if (plain || !name.empty()) name += plain || c == '-' || c == '/' ? c : '_';
  }
  return name.empty() ? "node" : name;
}

class Exporter {
 public:
  // `graph` has its channels pinned last.
  explicit Exporter(const Graph& graph)
      : graph_(graph),
        source_(GetSourceGraphDef(graph)),
        interface_(GetInterfaceNames(graph)) {
    for (const NodeDef& def : source_.nodes) originals_[def.name] = &def;
  }

  absl::StatusOr<GraphDef> ExportGraph() && {
    const Block& main = graph_.block(Graph::kMain);
    for (const ValueId id : main.inputs) AddInput(id);
    for (const NodeId id : graph_.GetNodes(Graph::kMain)) AddNode(id);
    std::map<std::string, std::map<int, TensorRef>> fetched;
    std::vector<std::string> order;
    for (const NodeId id : main.outputs) {
      const Node& output = graph_.node(id);
      const TensorName name = TensorName::Parse(interface_.at(output.name));
      if (!fetched.contains(std::string(name.node)))
        order.emplace_back(name.node);
      fetched[std::string(name.node)][name.port] =
          GetTensorRef(output.input(0), output.name);
    }
    if (!diagnostics_.empty())
      return absl::InvalidArgumentError(
          "these nodes cannot be written to a GraphDef: " +
          diagnostics_.ToString());
    for (const auto& [name, ports] : fetched) {
      for (const auto& [port, ref] : ports) roots_.push_back(ref.node_index);
    }
    CountUses();
    std::vector<int> outputs;
    outputs.reserve(order.size());
    for (const std::string& name : order)
      outputs.push_back(AddOutput(name, fetched[name]));
    roots_.insert(roots_.end(), outputs.begin(), outputs.end());
    CountUses();
    return BuildGraphDef(outputs);
  }

 private:
  const NodeDef* FindOriginalNode(std::string_view name) const {
    const auto it = originals_.find(name);
    return it == originals_.end() ? nullptr : it->second;
  }

  int AppendNode(PendingNodeDef pending) {
    nodes_.push_back(std::move(pending));
    return static_cast<int>(nodes_.size()) - 1;
  }

  void AssignName(int index, const std::string& name) {
    names_[index] = uniquer_.ClaimUniqueName(name);
  }

  TensorRef EmitConstant(const Tensor& tensor, std::string name) {
    return NodeExporter(graph_, {}, sequence_)
        .EmitConstant(tensor, std::move(name));
  }

  TensorRef GetTensorRef(ValueId value, const std::string& location) {
    const Tensor* tensor = graph_.constant(value);
    if (tensor && HasDataType(tensor->dtype()) &&
        !sequence_.values.contains(value))
      sequence_.values[value] = EmitConstant(*tensor, graph_.value(value).name);
    const auto it = sequence_.values.find(value);
    if (it != sequence_.values.end()) return it->second;
    // A producer that failed to export already has a diagnostic.
    if (!graph_.producer(value))
      diagnostics_.Add("a value", "of type " + graph_.type(value).ToString(),
                       location);
    return {};
  }

  void AddInput(ValueId id) {
    const Value& input = graph_.value(id);
    if (!HasDataType(input.type.dtype))
      return diagnostics_.Add("an input", "of type " + input.type.ToString(),
                              input.name);
    const NodeDef* original = FindOriginalNode(input.name);
    const auto find_node = [&](std::string_view) -> const NodeDef& {
      return *original;
    };
    // A rank that only the first Conv implies was not declared, and is not now.
    const bool undeclared =
        original && original->op == "Placeholder" &&
        !GetResultShape(*original, 0, source_.producer, find_node) &&
        !input.type.GetStaticShape();
    PartialShape shape;
    if (input.type.shape && !undeclared) {
      shape.dims.emplace();
      for (const Dim& dim : *input.type.shape)
        shape.dims->push_back(dim.constant().value_or(-1));
    }
    PendingNodeDef pending{
        {.name = input.name,
         .op = input.tensor ? "PlaceholderWithDefault" : "Placeholder",
         .attrs = {{"dtype", {input.type.dtype}}, {"shape", {shape}}}}};
    if (input.tensor)
      pending.inputs = {EmitConstant(*input.tensor, input.name + "/input")};
    if (original && original->op == pending.def.op)
      InheritMetadata(*original, pending.def);
    roots_.push_back(AppendNode(std::move(pending)));
    AssignName(roots_.back(), interface_.at(input.name));
    sequence_.values[id] = {roots_.back(), 0, input.type.dtype};
  }

  // Copies the fields that a rebuilt node keeps from `original`.
  static void InheritMetadata(const NodeDef& original, NodeDef& def) {
    def.device = original.device;
    def.other_fields = original.other_fields;
    for (const auto& [key, attr] : original.attrs) {
      if (key.starts_with('_') && key != "_output_shapes")
        def.attrs[key] = attr;
    }
  }

  void AddNode(NodeId id) {
    const Node& node = graph_.node(id);
    if (node.op == Op::kOutput) return;
    if (IsFromGraphDef(graph_) && PassthroughNode::IsPassthrough(node))
      return AddPassthroughNode(node);
    const size_t first = nodes_.size();
    if (const absl::Status status = ExportNode(graph_, node, sequence_);
        !status.ok()) {
      return diagnostics_.Add(node.op_type(), status.message(),
                              GetNodeLabel(graph_, id));
    }
    const NodeDef* original = FindOriginalNode(node.name);
    const std::string& result = graph_.value(node.output()).name;
    const std::string base = !node.name.empty() ? node.name
                             : !result.empty()  ? result
                                                : std::string(node.op_type());
    // Further names have no slash, or they could clash with those that
    // TensorFlow's own optimizer makes.
    bool named = false;
    for (size_t i = first; i < nodes_.size(); ++i) {
      NodeDef& def = nodes_[i].def;
      if (!def.name.empty()) continue;
      const bool same = original && original->op == def.op;
      const bool last = i + 1 == nodes_.size();
      def.name = !named && (same || last) ? base
                 : last && original && !result.empty()
                     ? result
                     : absl::StrCat(base, "_", def.op);
      if (same && !named) InheritMetadata(*original, def);
      if (original) def.device = original->device;
      named |= same;
    }
  }

  void AddPassthroughNode(const Node& node) {
    const PassthroughNode passthrough = PassthroughNode::FromNode(node);
    absl::flat_hash_map<std::string, TensorRef> operands;
    for (size_t i = 0; i < passthrough.operands.size(); ++i)
      operands[passthrough.operands[i]] =
          GetTensorRef(node.input(i), node.name);
    absl::flat_hash_map<std::string_view, int> members;
    for (const std::string& name : passthrough.nodes)
      members[name] = AppendNode({*FindOriginalNode(name)});
    const auto resolve_tensor = [&](std::string_view tensor) -> TensorRef {
      const TensorName name = TensorName::Parse(tensor);
      return members.contains(name.node)
                 ? TensorRef{members[name.node], name.port}
                 : operands[name.ToString()];
    };
    for (const std::string& name : passthrough.nodes) {
      PendingNodeDef& pending = nodes_[members[name]];
      for (const std::string& input : std::exchange(pending.def.inputs, {}))
        pending.inputs.push_back(resolve_tensor(input));
      passthrough_nodes_.push_back(members[name]);
    }
    for (size_t i = 0; i < passthrough.results.size(); ++i) {
      if (!node.output(i)) continue;
      (sequence_.values[node.output(i)] =
           resolve_tensor(passthrough.results[i]))
          .dtype = graph_.type(node.output(i)).dtype;
    }
  }

  // Fills `uses_`, with -1 for a node that is unreachable from `roots_`.
  void CountUses() {
    uses_.assign(nodes_.size(), -1);
    std::vector<int> pending;
    const auto mark_reachable = [&](int index) {
      if (uses_[index] < 0) pending.push_back(index);
      uses_[index] = std::max(uses_[index], 0);
    };
    absl::c_for_each(roots_, mark_reachable);
    while (!pending.empty()) {
      const int index = pending.back();
      pending.pop_back();
      for (const TensorRef& input : nodes_[index].inputs) {
        mark_reachable(input.node_index);
        ++uses_[input.node_index];
      }
    }
  }

  // Returns the index of the node called `name`: the one that computes these
  // results if it can. A result that others use gets an Identity, which marks
  // it as an output.
  int AddOutput(const std::string& name,
                const std::map<int, TensorRef>& ports) {
    const int index = ports.begin()->second.node_index;
    const bool ports_match = absl::c_all_of(ports, [&](const auto& entry) {
      return entry.second.node_index == index &&
             entry.second.port == entry.first;
    });
    if (ports_match && names_.contains(index) && names_[index] == name)
      return index;
    const std::string& preferred_name = nodes_[index].def.name;
    const bool keeps_name =
        absl::c_linear_search(passthrough_nodes_, index) ||
        (nodes_[index].def.op == "Const" && uses_[index] > 0);
    const bool prefers_identity =
        (preferred_name != name || !IsFromGraphDef(graph_)) &&
        (uses_[index] > 0 || keeps_name);
    int named_index = index;
    if (!ports_match || names_.contains(index) ||
        (prefers_identity && graph_.info().AllowsOperator("Identity"))) {
      PendingNodeDef identity{
          {.op = "Identity", .attrs = {{"T", {ports.begin()->second.dtype}}}}};
      std::vector<DataType> types;
      for (int port = 0; port <= ports.rbegin()->first; ++port)
        types.push_back(
            identity.inputs.emplace_back(ports.lower_bound(port)->second)
                .dtype);
      if (types.size() > 1)
        identity.def = {.op = "IdentityN", .attrs = {{"T", {types}}}};
      named_index = AppendNode(std::move(identity));
    }
    AssignName(named_index, name);
    return named_index;
  }

  // TensorFlow rejects a colocation constraint that names a missing node.
  static void RemoveDanglingColocations(GraphDef& graph) {
    absl::flat_hash_set<std::string> names;
    for (const NodeDef& def : graph.nodes) names.insert(def.name);
    for (NodeDef& def : graph.nodes) {
      const auto* stored = def.Get<std::vector<std::string>>("_class");
      if (stored == nullptr) continue;
      std::vector<std::string> locations = *stored;
      std::erase_if(locations, [&](std::string_view location) {
        return absl::ConsumePrefix(&location, "loc:@") &&
               !names.contains(location);
      });
      def.attrs.erase("_class");
      if (!locations.empty()) def.attrs["_class"] = {locations};
    }
  }

  GraphDef BuildGraphDef(const std::vector<int>& outputs) {
    for (const int index : passthrough_nodes_) {
      if (!names_.contains(index)) AssignName(index, nodes_[index].def.name);
    }
    // The outputs that nothing uses come last, in their own order.
    const absl::flat_hash_set<int> fetched(outputs.begin(), outputs.end());
    std::vector<int> order;
    for (int index = 0; index < std::ssize(nodes_); ++index) {
      if (uses_[index] > 0 || (uses_[index] == 0 && !fetched.contains(index)))
        order.push_back(index);
    }
    absl::c_copy_if(outputs, std::back_inserter(order),
                    [&](int index) { return uses_[index] == 0; });
    for (const int index : order) {
      if (!names_.contains(index))
        AssignName(index, SanitizeNodeName(nodes_[index].def.name));
    }
    GraphDef result{.producer = kProducer,
                    .other_fields = source_.other_fields};
    // A source without versions also has null `other_fields`.
    if (IsFromGraphDef(graph_) && !result.other_fields) result.producer = 0;
    for (const int index : order) {
      NodeDef& def = result.nodes.emplace_back(std::move(nodes_[index].def));
      def.name = names_[index];
      for (const TensorRef& input : nodes_[index].inputs)
        def.inputs.push_back(
            TensorName{names_[input.node_index], input.port}.ToString());
    }
    RemoveDanglingColocations(result);
    return result;
  }

  const Graph& graph_;
  GraphDef source_;
  std::map<std::string, std::string> interface_;
  absl::flat_hash_map<std::string_view, const NodeDef*> originals_;
  NodeDefSequence sequence_;
  std::vector<PendingNodeDef>& nodes_ = sequence_.nodes;
  NodeDiagnostics diagnostics_;
  // Indices into `nodes_`: those written even if unused, and passthrough nodes.
  std::vector<int> roots_, passthrough_nodes_;
  std::vector<int> uses_;
  NameUniquer uniquer_;
  absl::flat_hash_map<int, std::string> names_;
};

}  // namespace

absl::StatusOr<GraphDef> ExportGraphDef(const Graph& graph) {
  Graph pinned = graph;
  ABSL_RETURN_IF_ERROR(PinChannelsLast(pinned));
  return Exporter(pinned).ExportGraph();
}

std::map<std::string, std::string> GetInterfaceNames(const Graph& graph) {
  const Block& main = graph.block(Graph::kMain);
  std::vector<std::string> original_names;
  for (const ValueId id : main.inputs)
    original_names.push_back(graph.value(id).name);
  for (const NodeId id : main.outputs)
    original_names.push_back(graph.node(id).name);
  std::map<std::string, std::string> names;
  NameUniquer uniquer;
  absl::flat_hash_set<std::string> taken,
      shared;  // Tensors, and the nodes of outputs.
  for (size_t i = 0; i < original_names.size(); ++i) {
    const TensorName name = TensorName::Parse(original_names[i]);
    const std::string node(name.node);
    const bool output = i >= main.inputs.size();
    if (names.contains(original_names[i]) ||
        (node != SanitizeNodeName(node) && !IsFromGraphDef(graph)) ||
        name.port < 0 || name.port > (output ? kMaxPort : 0))
      continue;
    if (taken.contains(name.ToString()) ||
        (!(output && shared.contains(node)) &&
         uniquer.ClaimUniqueName(node) != node))
      continue;
    if (output) shared.insert(node);
    taken.insert(names[original_names[i]] = name.ToString());
  }
  for (const std::string& name : original_names) {
    if (!names.contains(name))
      names[name] = uniquer.ClaimUniqueName(
          SanitizeNodeName(absl::StripSuffix(name, ":0")));
  }
  return names;
}

absl::StatusOr<Graph> RoundTripThroughGraphDef(const Graph& graph) {
  const Block& main = graph.block(Graph::kMain);
  const std::map<std::string, std::string> names = GetInterfaceNames(graph);
  ImportOptions options;
  for (const ValueId id : main.inputs)
    options.inputs.push_back(names.at(graph.value(id).name));
  for (const NodeId id : main.outputs)
    options.outputs.push_back(names.at(graph.node(id).name));
  ABSL_ASSIGN_OR_RETURN(const GraphDef written, ExportGraphDef(graph));
  ABSL_ASSIGN_OR_RETURN(GraphDef parsed,
                        ParseGraphDef(*MappedFile::FromString(
                            EncodeGraphDef(written).Flatten())));
  ABSL_ASSIGN_OR_RETURN(Graph reimported,
                        ImportGraphDef(std::move(parsed), options));
  for (size_t i = 0; i < main.inputs.size(); ++i)
    reimported.GetMutableValue(reimported.block(Graph::kMain).inputs[i]).name =
        graph.value(main.inputs[i]).name;
  const std::vector<NodeId> outputs =
      std::exchange(reimported.GetMutableBlock(Graph::kMain).outputs, {});
  for (size_t i = 0; i < outputs.size(); ++i) {
    reimported.AddOutput(Graph::kMain, reimported.node(outputs[i]).input(0),
                         graph.node(main.outputs[i]).name);
    reimported.RemoveNode(outputs[i]);
  }
  return reimported;
}

}  // namespace lathe::tf
