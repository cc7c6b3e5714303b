#include "ir/io/tensorflow/import_graph_def.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "ir/edit/patch.h"
#include "ir/io/tensorflow/declared_types.h"
#include "ir/io/tensorflow/gelu_pattern.h"
#include "ir/io/tensorflow/node_exporter.h"
#include "ir/io/tensorflow/node_importer.h"
#include "ir/io/tensorflow/opaque_shapes.h"
#include "ir/io/tensorflow/source.h"
#include "ir/io/tensorflow/topology.h"
#include "ir/ops/sample_sizes.h"
#include "ir/ops/views.h"

namespace lathe::tf {
namespace {

constexpr int kIrVersion = 8;

std::string CanonicalizeName(std::string_view name) {
  return TensorName::Parse(name).ToString();
}

template <typename T>
std::optional<T> FindByTensorName(const std::map<std::string, T>& given,
                                  const std::string& name) {
  for (const auto& [key, value] : given) {
    if (CanonicalizeName(key) == name) return value;
  }
  return std::nullopt;
}

// -1 is a dynamic axis.
bool IsValidPartialShape(Ints dims) {
  absl::c_replace(dims, -1, 1);
  return CountElements(dims).has_value();
}

// The oldest release that has the NodeDef which `node` was read from.
Release GetMinRelease(const NodeDef& def, const Node& node) {
  const std::string* padding = def.Get<std::string>("padding");
  if (def.op == "Conv2D" && node.attributes.GetInt("group", 1) > 1)
    return Release::kGroupedConv;
  if (!padding || *padding != "EXPLICIT" || def.op == "Conv2D")
    return Release::kOldest;
  return def.op == "MaxPool" ? Release::kPaddedMaxPool
                             : Release::kPaddedDepthwise;
}

class Importer {
 public:
  Importer(GraphDef source, const ImportOptions& options)
      : source_(std::move(source)),
        options_(options),
        gelu_factors_(FindGeluFactors(source_)),
        requested_passthrough_(options.passthrough_nodes.begin(),
                               options.passthrough_nodes.end()),
        graph_({.ir_version = kIrVersion,
                .opsets = {{"", kOpset}},
                .has_unlisted_initializers = true}) {
    for (const NodeDef& node : source_.nodes) nodes_[node.name] = &node;
    for (const std::string& name : options.inputs)
      fed_.insert(CanonicalizeName(name));
  }

  absl::StatusOr<Graph> ImportGraph() && {
    ABSL_ASSIGN_OR_RETURN(
        topology_,
        Topology::FromGraphDef(source_, options_.inputs, options_.outputs));
    const std::vector<std::string>& outputs = topology_.outputs;
    if (outputs.empty())
      return absl::InvalidArgumentError("the GraphDef has no outputs");
    for (const Topology::NodeGroup& group : topology_.groups)
      ImportGroup(group);
    for (const std::string& name : outputs)
      graph_.AddOutput(Graph::kMain, values_.at(CanonicalizeName(name)),
                       CanonicalizeName(name));
    ABSL_RETURN_IF_ERROR(RemoveDeadCode());
    ABSL_RETURN_IF_ERROR(CheckFrozen());
    ABSL_RETURN_IF_ERROR(ListInputs());
    StoreSourceGraphDef();
    return std::move(graph_);
  }

 private:
  const NodeDef& GetProducerDef(std::string_view tensor) const {
    return *nodes_.at(TensorName::Parse(tensor).node);
  }
  const std::multiset<int>& GetUsedPorts(const NodeDef& def) const {
    return topology_.ports[&def - source_.nodes.data()];
  }

  std::vector<std::string> GetResultNames(const NodeDef& def) const {
    std::vector<std::string> names;
    const std::multiset<int>& ports = GetUsedPorts(def);
    for (auto it = ports.begin(); it != ports.end();
         it = ports.upper_bound(*it))
      names.push_back(TensorName{def.name, *it}.ToString());
    return names;
  }

  void BindValue(const std::string& name, ValueId value) {
    values_[name] = value;
    if (graph_.value(value).name.empty())
      graph_.GetMutableValue(value).name = name;
  }

  void ImportGroup(const Topology::NodeGroup& group) {
    const NodeDef& first = source_.nodes[group.nodes.front()];
    std::optional<std::string> rejection =
        group.nodes.size() > 1 ? "" : "under control flow";
    if (!group.passthrough) rejection = ImportNode(first);
    if (rejection) AddPassthroughNode(group, *rejection);
    for (const int index : group.nodes) {
      for (const std::string& name : GetResultNames(source_.nodes[index])) {
        if (!fed_.contains(name) ||
            graph_.value(values_[name]).kind == Value::Kind::kInput)
          continue;
        const ValueId computed = values_[name];
        values_[name] = AddInput(name, graph_.type(computed));
      }
    }
  }

  // `known` is the tensor's inferred type.
  ValueId AddInput(const std::string& name, const Type& known) {
    const int port = TensorName::Parse(name).port;
    const auto find_node = [&](std::string_view tensor) -> const NodeDef& {
      return GetProducerDef(tensor);
    };
    Type type{known.dtype};
    std::optional<Ints> dims =
        GetResultShape(GetProducerDef(name), port, source_.producer, find_node);
    if (known.shape) {
      dims.emplace();
      for (const Dim& dim : *known.shape)
        dims->push_back(dim.constant().value_or(-1));
    }
    const std::optional<Ints> given = FindByTensorName(options_.shapes, name);
    const auto is_compatible = [](int64_t declared, int64_t size) {
      return declared < 0 || declared == size;
    };
    if (given && IsValidPartialShape(*given) &&
        (!dims || absl::c_equal(*dims, *given, is_compatible)))
      dims = given;
    if (dims) type.shape.emplace();
    for (int axis = 0; dims && axis < std::ssize(*dims); ++axis) {
      const int rank = static_cast<int>(dims->size());
      type.shape->push_back(
          (*dims)[axis] >= 0
              ? Dim((*dims)[axis])
              : Dim::CreateSymbol(GetDefaultSampleSize(rank, axis, "")));
    }
    return inputs_.emplace_back(graph_.AddValue({.kind = Value::Kind::kInput,
                                                 .block = Graph::kMain,
                                                 .name = name,
                                                 .type = type}));
  }

  // Constants and Placeholders.
  std::optional<std::string> ImportLeaf(const NodeDef& def) {
    const Type type{GetResultType(def, 0)};
    const bool has_default =
        def.op == "PlaceholderWithDefault" && def.inputs.size() == 1;
    const Tensor* tensor =
        has_default
            ? graph_.constant(values_.at(CanonicalizeName(def.inputs[0])))
            : def.Get<Tensor>("value");
    if (has_default && !tensor) return "whose default is computed";
    if (type.dtype == DataType::kUndefined ||
        GetResultNames(def) != std::vector{def.name} ||
        (def.op != "Placeholder" &&
         (!tensor || tensor->dtype() != type.dtype))) {
      return "of this type or size";
    }
    const ValueId value = def.op == "Const" ? graph_.AddConstant(*tensor)
                                            : AddInput(def.name, type);
    if (has_default) graph_.GetMutableValue(value).tensor = *tensor;
    BindValue(def.name, value);
    return std::nullopt;
  }

  // Returns the rejection reason if `def` must pass through.
  std::optional<std::string> ImportNode(const NodeDef& def) {
    if (def.op == "Const" || def.op == "Placeholder" ||
        def.op == "PlaceholderWithDefault")
      return ImportLeaf(def);
    if (def.inputs.empty()) return "";
    if (requested_passthrough_.contains(def.name))
      return "kept for --allowed-operators";
    Graph fork = graph_.Fork();
    std::vector<ValueId> operands;
    for (const std::string& name : def.inputs) {
      const ValueId operand =
          operands.emplace_back(values_.at(CanonicalizeName(name)));
      // A passthrough result takes its element type from its users.
      if (fork.type(operand).dtype == DataType::kUndefined)
        fork.GetMutableValue(operand).type.dtype =
            GetDeclaredOperandType(def, operands.size() - 1, def.inputs.size());
    }
    NodeImporter importer(
        fork, def, operands,
        {.has_first_operand_alone =
             GetUsedPorts(GetProducerDef(def.inputs[0])).size() == 1,
         .is_gelu_factor =
             gelu_factors_.contains(def.name) && GetUsedPorts(def).size() == 1,
         .output_is_graph_def = options_.output_is_graph_def});
    std::optional<ValueId> first;
    for (const auto import_op :
         {ImportNumericOp, ImportArithmeticOp, ImportArrayOp, ImportImageOp}) {
      if (!first) first = import_op(importer);
    }
    if (!first) return "";
    if (!*first) importer.Reject("in this form");
    if (importer.results.empty()) importer.results = {*first};
    if (*GetUsedPorts(def).rbegin() >= std::ssize(importer.results))
      importer.Reject("with several results");
    if (std::optional<std::string> rejection = importer.GetRejectionReason())
      return rejection;
    for (size_t i = graph_.node_capacity(); i < fork.node_capacity(); ++i) {
      // Every imported node must be exportable.
      const Node& node = fork.node(NodeId(i));
      if (const auto steps = ExportSingleNode(fork, node); !steps.ok())
        return std::string(steps.status().message());
      release_ = std::max(release_, GetMinRelease(def, node));
    }
    const std::vector<ValueId> results = std::move(importer.results);
    graph_.CommitFork(std::move(fork));
    for (const std::string& name : GetResultNames(def))
      BindValue(name, results[TensorName::Parse(name).port]);
    return std::nullopt;
  }

  void AddPassthroughNode(const Topology::NodeGroup& group,
                          std::string reason) {
    PassthroughNode passthrough{
        group.nodes.size() > 1 ? "WhileLoop" : source_.nodes[group.nodes[0]].op,
        std::move(reason)};
    absl::flat_hash_set<std::string_view> members;
    for (const int index : group.nodes)
      members.insert(source_.nodes[index].name);
    for (const int index : group.nodes) {
      const NodeDef& def = source_.nodes[index];
      passthrough.nodes.push_back(def.name);
      absl::c_move(GetResultNames(def),
                   std::back_inserter(passthrough.results));
      for (const std::string& input : def.inputs) {
        if (!members.contains(TensorName::Parse(input).node))
          passthrough.operands.push_back(CanonicalizeName(input));
      }
    }
    Node node = passthrough.ToNode();
    for (const std::string& name : passthrough.operands)
      node.inputs.push_back(values_.at(name));
    node.block = Graph::kMain;
    node.position =
        static_cast<int64_t>(graph_.node_capacity() + 1) * kPositionGap;
    const NodeId id = graph_.AddNode(
        std::move(node), static_cast<int>(passthrough.results.size()));
    for (size_t i = 0; i < passthrough.results.size(); ++i) {
      const std::string& name = passthrough.results[i];
      const ValueId result = graph_.node(id).outputs[i];
      if (!name.starts_with('^'))
        graph_.GetMutableValue(result).type.dtype =
            GetResultType(GetProducerDef(name), TensorName::Parse(name).port);
      if (group.nodes.size() == 1 && name == passthrough.nodes[0]) {
        const Node& added = graph_.node(id);
        std::optional<Shape> shape =
            InferOpaqueShape(GetProducerDef(name), graph_.type(added.input(0)),
                             graph_.type(added.input(1)));
        graph_.GetMutableValue(result).type.shape = std::move(shape);
      }
      BindValue(name, result);
    }
  }

  absl::Status RemoveDeadCode() {
    Patch patch(graph_);
    for (const NodeId id : graph_.GetNodes(Graph::kMain))
      patch.RemoveIfUnused(id);
    for (size_t i = 0; i < graph_.value_capacity(); ++i)
      patch.RemoveIfUnused(ValueId(i));
    ABSL_ASSIGN_OR_RETURN(Patch::Result result,
                          std::move(patch).ApplyReplacements());
    graph_.CommitFork(std::move(result.fork));
    for (const NodeId id : graph_.GetNodes(Graph::kMain)) {
      if (!PassthroughNode::IsPassthrough(graph_.node(id))) continue;
      for (std::string& name : PassthroughNode::FromNode(graph_.node(id)).nodes)
        passthrough_names_.insert(std::move(name));
    }
    return absl::OkStatus();
  }

  absl::Status CheckFrozen() const {
    for (const NodeDef& def : source_.nodes) {
      const bool variable = def.op == "Variable" || def.op == "VariableV2" ||
                            def.op == "VarHandleOp" ||
                            def.op == "ReadVariableOp";
      if (!variable || !passthrough_names_.contains(def.name)) continue;
      return absl::InvalidArgumentError(
          absl::StrCat("the GraphDef is not frozen: '", def.name,
                       "' is a variable, whose value is in a checkpoint; ",
                       kFreezeInstructions));
    }
    return absl::OkStatus();
  }

  // Those in `options_.inputs` come first.
  absl::Status ListInputs() {
    std::vector<ValueId>& listed = graph_.GetMutableBlock(Graph::kMain).inputs;
    for (const std::string& name : options_.inputs) {
      if (const ValueId id = values_.at(CanonicalizeName(name));
          !absl::c_linear_search(listed, id))
        listed.push_back(id);
    }
    for (const ValueId id : inputs_) {
      Value& input = graph_.GetMutableValue(id);
      if (input.type.dtype == DataType::kUndefined)
        input.type.dtype = FindByTensorName(options_.types, input.name)
                               .value_or(DataType::kUndefined);
      if (input.type.dtype == DataType::kUndefined)
        return absl::InvalidArgumentError(absl::StrCat(
            "cannot cut at '", input.name, "', whose type is unknown"));
      if (fed_.contains(input.name)) continue;
      if (graph_.use_count(id) > 0) {
        listed.push_back(id);
      } else {
        graph_.RemoveValue(id);
      }
    }
    return absl::OkStatus();
  }

  void StoreSourceGraphDef() {
    for (NodeDef& def : source_.nodes) {
      if (def.op == "Const" && !passthrough_names_.contains(def.name))
        def.attrs.erase("value");
    }
    ModelInfo info = graph_.info();
    info.opsets.emplace_back(kSourceOpset, static_cast<int>(release_));
    info.opaque_proto =
        std::make_shared<std::string>(EncodeGraphDef(source_).Flatten());
    graph_.SetInfo(std::move(info));
  }

  GraphDef source_;
  const ImportOptions& options_;
  const absl::flat_hash_set<std::string> gelu_factors_, requested_passthrough_;
  Graph graph_;
  Topology topology_;
  Release release_ = Release::kOldest;
  absl::flat_hash_map<std::string_view, const NodeDef*> nodes_;
  absl::flat_hash_map<std::string, ValueId> values_;  // By tensor.
  absl::flat_hash_set<std::string> fed_, passthrough_names_;
  std::vector<ValueId> inputs_;
};

}  // namespace

absl::StatusOr<Graph> ImportGraphDef(GraphDef source,
                                     const ImportOptions& options) {
  if (options.edit) options.edit(source);
  return Importer(std::move(source), options).ImportGraph();
}

}  // namespace lathe::tf
