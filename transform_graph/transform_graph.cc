#include "transform_graph/transform_graph.h"

#include <limits>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "ir/io/tensorflow/source.h"
#include "ir/io/tensorflow/topology.h"
#include "passes/driver/loaded_model.h"
#include "passes/utils/follow_ups.h"
#include "support/exceptions.h"
#include "transform_graph/input_specs.h"
#include "transform_graph/requested_edits.h"

namespace lathe {
namespace {

absl::StatusOr<int64_t> ParseCountParameter(const Transform& transform,
                                            const std::string& key,
                                            int64_t default_value) {
  int64_t count = 0;
  if (absl::SimpleAtoi(transform.GetLastValue(key, absl::StrCat(default_value)),
                       &count) &&
      count >= 0)
    return count;
  return absl::InvalidArgumentError(
      absl::StrCat(key, " must be a non-negative integer, but is '",
                   transform.GetLastValue(key), "'"));
}

absl::StatusOr<bool> ParseBoolParameter(const Transform& transform,
                                        const std::string& key,
                                        bool default_value) {
  bool flag = default_value;
  if (!transform.parameters.contains(key) ||
      absl::SimpleAtob(transform.GetLastValue(key), &flag))
    return flag;
  return absl::InvalidArgumentError(
      absl::StrCat(key, " must be true or false, but is '",
                   transform.GetLastValue(key), "'"));
}

std::set<std::string> ToSet(const std::vector<std::string>& names) {
  return {names.begin(), names.end()};
}

Pass RestrictPass(Pass pass,
                  const std::function<bool(const Site&)>& predicate) {
  for (Rewrite& rewrite : pass.rewrites) {
    rewrite.propose = [predicate,
                       propose = std::move(rewrite.propose)](const Site& site) {
      return predicate(site) ? propose(site) : NoMatch();
    };
  }
  return pass;
}

// A batch norm is imported between two Transposes, which its fold must cancel.
Pass CreateFoldingPass() {
  Pass pass = SelectRewrites(FoldBatchNorms(), {"into-previous"});
  Rewrite& rewrite = pass.rewrites.front();
  rewrite.propose =
      [fold = std::move(rewrite.propose)](const Site& site) -> Proposal {
    Proposal proposal = fold(site);
    auto* patch = std::get_if<Patch>(&proposal);
    if (patch == nullptr) return proposal;
    return Trial{std::move(*patch),
                 {SelectRewrites(SinkTransposes(), {"compose"})}};
  };
  return pass;
}

// The nodes that no output needs, and the Identities of constants. The importer
// drops both, and the counts go to strip_unused_nodes and fold_constants.
struct PrunedNodes {
  static PrunedNodes FromGraphDef(const tf::GraphDef& graph,
                                  const std::set<std::string>& input_nodes,
                                  std::vector<std::string> pending) {
    absl::flat_hash_map<std::string_view, const tf::NodeDef*> unreached;
    for (const tf::NodeDef& node : graph.nodes) unreached[node.name] = &node;
    const auto all = unreached;
    PrunedNodes pruned;
    while (!pending.empty()) {
      const auto entry =
          unreached.extract(tf::TensorName::Parse(pending.back()).node);
      pending.pop_back();
      if (!entry || input_nodes.contains(entry.mapped()->name)) continue;
      const tf::NodeDef& node = *entry.mapped();
      absl::c_copy(node.inputs, std::back_inserter(pending));
      const auto source = node.op == "Identity" && !node.inputs.empty()
                              ? all.find(node.inputs[0])
                              : all.end();
      pruned.constant_reads +=
          source != all.end() && source->second->op == "Const" ? 1 : 0;
    }
    pruned.unused = static_cast<int>(unreached.size());
    return pruned;
  }

  int unused = 0, constant_reads = 0;
};

// Returns the shapes of the ranked inputs, with -1 for a dynamic axis.
std::map<std::string, Ints> GetInputShapes(const Graph& graph) {
  std::map<std::string, Ints> shapes;
  for (const ValueId id : graph.block(Graph::kMain).inputs) {
    const Value& input = graph.value(id);
    if (!input.type.shape) continue;
    Ints& dims = shapes[input.name];
    for (const Dim& dim : *input.type.shape)
      dims.push_back(dim.constant().value_or(-1));
  }
  return shapes;
}

class Transformer {
 public:
  explicit Transformer(const TransformOptions& options) : options_(options) {}

  absl::StatusOr<Report> Run(const std::string& input,
                             const std::string& output) {
    for (const Transform& transform : options_.transforms)
      ABSL_RETURN_IF_ERROR(
          HandleTransformError(transform, PlanTransform(transform)));
    tf::ImportOptions import{
        .edit = [&](tf::GraphDef& graph) { EditGraphDef(graph); }};
    for (const std::string& name : options_.inputs)
      import.types[name] =
          specs_.GetSpec(name).dtype.value_or(DataType::kFloat32);
    const auto read_model = [&] {
      return LoadedModel::FromFile(input, output,
                                   {.passes = passes_,
                                    .inputs = options_.inputs,
                                    .outputs = options_.outputs,
                                    .verify = options_.verify,
                                    .progress = options_.progress},
                                   import);
    };
    ABSL_ASSIGN_OR_RETURN(LoadedModel model, read_model());
    if (!model.source_operators) ABSL_RETURN_IF_ERROR(EditOnnxModel(model));
    const std::map<std::string, Ints> original_shapes =
        GetInputShapes(model.graph);
    for (const std::string& note :
         specs_.ApplyToGraph(model.graph, declared_inputs_))
      notes_.push_back("strip_unused_nodes: " + note);
    // With the new shapes, the importer may convert nodes that were opaque.
    import.shapes = GetInputShapes(model.graph);
    if (import.shapes != original_shapes &&
        !tf::CheckHasOnnxForm(model.graph).ok()) {
      ABSL_ASSIGN_OR_RETURN(model, read_model());
    }
    if (model.source_operators) model.source_operators = source_operators_;
    // Conversion between the formats inserts Transposes.
    if (tf::IsFromGraphDef(model.graph) != IsGraphDef(model.format)) {
      model.options.passes.insert(model.options.passes.end(),
                                  {MergeChains(), SinkTransposes()});
    }
    ABSL_ASSIGN_OR_RETURN(Report report, Optimize(model.graph, model.options));
    ABSL_ASSIGN_OR_RETURN(report, model.CompleteReport(std::move(report)));
    AddTransformNotes(report);
    if (options_.output_as_text)
      model.format =
          IsGraphDef(model.format) ? Format::kGraphDefText : Format::kOnnxText;
    ABSL_ASSIGN_OR_RETURN(
        report.after.bytes,
        WriteModelAs(model.format, model.graph, output, options_.progress));
    return report;
  }

 private:
  bool HasTransform(std::string_view name) const {
    return absl::c_any_of(options_.transforms, [&](const Transform& transform) {
      return transform.name == name;
    });
  }

  absl::Status HandleTransformError(const Transform& transform,
                                    const absl::Status& status) {
    const absl::StatusOr<bool> ignored =
        ParseBoolParameter(transform, "ignore_errors", false);
    if (status.ok() && ignored.ok()) return status;
    const std::string message =
        absl::StrCat(transform.name, ": ",
                     (ignored.ok() ? status : ignored.status()).message());
    if (!ignored.value_or(false)) return absl::InvalidArgumentError(message);
    notes_.push_back(message + "; the transform was skipped.");
    return absl::OkStatus();
  }

  void AddPass(const Transform& transform, Pass pass) {
    pass.name = transform.name;
    passes_.push_back(std::move(pass));
  }

  absl::Status PlanConstantFolding(const Transform& transform) {
    ABSL_ASSIGN_OR_RETURN(
        const int64_t max_bytes,
        ParseCountParameter(transform, "max_constant_size_in_bytes",
                            std::numeric_limits<int64_t>::max()));
    ABSL_ASSIGN_OR_RETURN(
        clears_shapes_,
        ParseBoolParameter(transform, "clear_output_shapes", true));
    AddPass(
        transform,
        RestrictPass(
            FoldConstants(),
            [this, max_bytes, ops = ToSet(transform.GetValues("exclude_op")),
             nodes =
                 ToSet(transform.GetValues("exclude_node"))](const Site& site) {
              const auto source = source_ops_.find(site.node.name);
              return !nodes.contains(site.node.name) &&
                     !ops.contains(source == source_ops_.end()
                                       ? std::string(site.node.op_type())
                                       : source->second) &&
                     site.graph.type(site.node.output())
                             .GetSampleByteSize()
                             .value_or(0) <= static_cast<double>(max_bytes);
            }));
    return absl::OkStatus();
  }

  // Validates the parameters of `transform`, and records its passes and edits.
  absl::Status PlanTransform(const Transform& transform) {
    const std::string& name = transform.name;
    if (name == "fold_constants") return PlanConstantFolding(transform);
    if (name == "strip_unused_nodes") {
      ABSL_ASSIGN_OR_RETURN(specs_, InputSpecs::FromTransform(transform));
      AddPass(transform, StripUnused());
    } else if (name == "remove_nodes") {
      ABSL_ASSIGN_OR_RETURN(const int64_t max_inputs,
                            ParseCountParameter(transform, "max_inputs", 1));
      if (transform.GetValues("op").empty())
        return absl::InvalidArgumentError(
            "the parameter 'op' is required, as in remove_nodes(op=Identity)");
      removals_.emplace_back(&transform,
                             NodeRemoval{ToSet(transform.GetValues("op")),
                                         static_cast<int>(std::min<int64_t>(
                                             max_inputs, INT32_MAX))});
    } else if (name == "fold_batch_norms" || name == "fold_old_batch_norms") {
      // Either does the work of both. Together they divide it as TensorFlow's
      // do.
      const bool both = HasTransform("fold_batch_norms") &&
                        HasTransform("fold_old_batch_norms"),
                 old = name == "fold_old_batch_norms";
      AddPass(
          transform, RestrictPass(CreateFoldingPass(), [=](const Site& site) {
            return !both || (site.node.op == Op::kBatchNormalization) == old;
          }));
    } else if (name == "merge_duplicate_nodes") {
      AddPass(transform,
              SelectRewrites(RemoveRedundancy(),
                             {"common-subexpression", "equal-weights"}));
    } else if (name == "fuse_pad_and_conv") {
      AddPass(transform, SelectRewrites(FuseOperators(), {"pad-into-window"}));
      AddPass(transform, SelectRewrites(SinkTransposes(), {"pad-across"}));
    }
    return absl::OkStatus();
  }

  void EditGraphDef(tf::GraphDef& graph) {
    source_operators_ = tf::CountOperators(graph);
    const std::vector<std::string> outputs =
        options_.outputs.empty() ? tf::FindSinkNodes(graph) : options_.outputs;
    std::set<std::string> input_nodes, protected_nodes;
    for (const std::string& name : options_.inputs)
      protected_nodes.emplace(
          *input_nodes.emplace(tf::TensorName::Parse(name).node).first);
    for (const std::string& name : outputs)
      protected_nodes.emplace(tf::TensorName::Parse(name).node);
    for (const tf::NodeDef& node : graph.nodes) {
      source_ops_[node.name] = node.op;
      if (node.op == "Placeholder") declared_inputs_.insert(node.name);
    }
    if (HasTransform("remove_device"))
      change_counts_["remove_device"] = RemoveDevices(graph);
    if (HasTransform("remove_control_dependencies"))
      change_counts_["remove_control_dependencies"] = RemoveControlEdges(graph);
    change_counts_.erase("remove_nodes");  // The model may be read twice.
    for (auto& [transform, removal] : removals_) {
      removal.protected_nodes = protected_nodes;
      change_counts_["remove_nodes"] += removal.ApplyToGraph(graph);
    }
    const PrunedNodes pruned =
        PrunedNodes::FromGraphDef(graph, input_nodes, outputs);
    change_counts_["strip_unused_nodes"] = pruned.unused;
    change_counts_["fold_constants"] =
        pruned.constant_reads +
        (clears_shapes_ ? RemoveOutputShapes(graph) : 0);
  }

  // For an ONNX model, whose names have no port unless they are TensorFlow's.
  absl::Status EditOnnxModel(LoadedModel& model) {
    Graph& graph = model.graph;
    absl::flat_hash_set<std::string> values;
    for (size_t i = 0; i < graph.value_capacity(); ++i)
      values.insert(graph.value(ValueId(i)).name);
    for (std::vector<std::string>* names :
         {&model.options.inputs, &model.options.outputs}) {
      for (std::string& name : *names) {
        for (const std::string& other :
             {std::string(absl::StripSuffix(name, ":0")), name + ":0"}) {
          if (!values.contains(name) && values.contains(other)) name = other;
        }
      }
    }
    for (const ValueId id : graph.block(Graph::kMain).inputs)
      declared_inputs_.insert(graph.value(id).name);
    const size_t before =
        graph.GetAllNodes().size() - graph.block(Graph::kMain).outputs.size();
    ABSL_RETURN_IF_ERROR(CutGraph(graph,
                                  std::exchange(model.options.inputs, {}),
                                  std::exchange(model.options.outputs, {})));
    const std::vector<NodeId>& outputs = graph.block(Graph::kMain).outputs;
    change_counts_["strip_unused_nodes"] =
        static_cast<int>(before + outputs.size() - graph.GetAllNodes().size());
    for (auto& [transform, removal] : removals_) {
      for (const NodeId id : outputs)
        removal.protected_nodes.insert(graph.node(id).name);
      const absl::StatusOr<int> removed = removal.ApplyToGraph(graph);
      ABSL_RETURN_IF_ERROR(HandleTransformError(*transform, removed.status()));
      change_counts_["remove_nodes"] += removed.value_or(0);
    }
    return absl::OkStatus();
  }

  // Adds a note with each transform's change count to `report`.
  void AddTransformNotes(Report& report) {
    for (const Remark& remark : report.remarks)
      change_counts_[remark.pass] += remark.applied ? 1 : 0;
    std::set<std::string> reported;
    for (const Transform& transform : options_.transforms) {
      const std::string& name = transform.name;
      if (!reported.insert(name).second) continue;
      const int count = change_counts_[name];
      const auto declined =
          absl::c_find_if(report.remarks, [&](const Remark& remark) {
            return remark.pass == name && !remark.applied;
          });
      std::string line = count > 0
                             ? absl::StrCat(name, ": ", count,
                                            count == 1 ? " change" : " changes")
                             : name + " changed nothing";
      if (name == "sort_by_execution_order")
        line += " of its own: every result is sorted";
      if (name == "add_default_attributes")
        line += ": TensorFlow adds them as it loads a graph";
      if (declined != report.remarks.end())
        absl::StrAppend(&line, "; declined at '", declined->location, "' (",
                        GetWhyName(declined->declined.why), ": ",
                        declined->declined.detail, ")");
      report.notes.push_back(line + ".");
      report.changed |= count > 0;
    }
    if (const int unused = change_counts_["strip_unused_nodes"];
        unused > 0 && !HasTransform("strip_unused_nodes")) {
      report.notes.push_back(
          absl::StrCat(unused,
                       " nodes that are not between the inputs and the outputs "
                       "were dropped."));
      report.changed = true;
    }
    absl::c_move(notes_, std::back_inserter(report.notes));
  }

  const TransformOptions& options_;
  std::vector<Pass> passes_;
  std::vector<std::pair<const Transform*, NodeRemoval>> removals_;
  InputSpecs specs_;
  bool clears_shapes_ = false;
  // The inputs of the source model, and for a GraphDef, each node's operator
  // and the operator counts.
  std::set<std::string> declared_inputs_;
  absl::flat_hash_map<std::string, std::string> source_ops_;
  std::map<std::string, int> source_operators_;
  absl::flat_hash_map<std::string, int> change_counts_;  // By transform.
  std::vector<std::string> notes_;
};

}  // namespace

absl::StatusOr<Report> TransformGraph(const std::string& input,
                                      const std::string& output,
                                      const TransformOptions& options) try {
  return Transformer(options).Run(input, output);
} catch (const std::exception& error) {
  return ConvertToStatus(error);
}

}  // namespace lathe
