// A node is copied into a graph of its own, where each of its equivalent forms
// is expanded, simplified and decomposed further. Only a form that ends inside
// the allowed set is proposed, so a failed search leaves the node as it was.

#include "passes/decompose/decompose.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "cost/cost_model.h"
#include "ir/edit/copier.h"
#include "ir/edit/inliner.h"
#include "ir/io/convert_opset.h"
#include "ir/io/onnx/function_body.h"
#include "ir/io/tensorflow/export_graph_def.h"
#include "ir/io/tensorflow/source.h"
#include "ir/ops/op_info.h"
#include "passes/decompose/elementary_forms.h"
#include "passes/manager/operator_policy.h"
#include "passes/manager/pass_manager.h"
#include "passes/passes.h"
#include "passes/utils/follow_ups.h"
#include "target/target.h"

namespace lathe {
namespace {

// The opset from which ONNX has bodies for most activations.
constexpr int kFunctionBodyOpset = 18;

absl::Status CommitPatch(Graph& graph, Patch patch) {
  ABSL_ASSIGN_OR_RETURN(Patch::Result result,
                        std::move(patch).ApplyReplacements());
  graph.CommitFork(std::move(result.fork));
  return absl::OkStatus();
}

// A node in a graph of its own. The inputs of that graph are the node's
// operands that are not constant, and the outputs are its used results.
struct IsolatedNode {
  IsolatedNode(const Graph& source, NodeId source_id)
      : graph(CreateModelInfo(source, source.node(source_id))) {
    const Node& node = source.node(source_id);
    call.block = node.block;
    call.position = node.position;
    GraphCopier copier = GraphCopier::CreateAcrossGraphs(source, graph);
    for (const ValueId operand : node.inputs) {
      if (!operand || source.constant(operand) ||
          absl::c_linear_search(call.inputs, operand))
        continue;
      const ValueId input =
          graph.AddValue({.kind = Value::Kind::kInput,
                          .block = Graph::kMain,
                          .name = absl::StrCat("operand", call.inputs.size()),
                          .type = source.type(operand)});
      graph.GetMutableBlock(Graph::kMain).inputs.push_back(input);
      copier.MapValue(operand, input);
      call.inputs.push_back(operand);
    }
    id = copier.CopyNode(source_id, Graph::kMain, kPositionGap);
    for (const ValueId result : node.outputs) {
      if (source.use_count(result) == 0) continue;
      graph.AddOutput(Graph::kMain, copier.GetMappedValue(result),
                      absl::StrCat("result", call.outputs.size()));
      call.outputs.push_back(result);
    }
  }

  static ModelInfo CreateModelInfo(const Graph& source, const Node& node) {
    ModelInfo info{.ir_version = source.info().ir_version,
                   .opsets = {{"", source.opset()}}};
    // ConvertOpset() rejects a model with functions, so only a call gets them.
    if (node.other && source.info().FindFunction(*node.other)) {
      info.opsets = source.info().opsets;
      info.functions = source.info().functions;
    }
    return info;
  }

  // A patch that replaces the node in `source` by `form`, a graph with the same
  // inputs and outputs as `graph`.
  Patch CreatePatch(const Graph& source, const Graph& form) const {
    Patch patch(source);
    InlineCall(form, call, patch);
    // An unnamed replacement takes the name of the value that it replaces.
    for (size_t i = source.value_capacity(); i < patch.graph().value_capacity();
         ++i) {
      if (!patch.graph().producer(ValueId(i))) continue;
      Value& value = patch.mutable_graph().GetMutableValue(ValueId(i));
      value.name.clear();
      value.annotation = nullptr;
    }
    return patch;
  }

  Graph graph;
  NodeId id;  // In `graph`.
  Node call;  // The values of the source for the inputs and outputs of `graph`.
};

class Decomposer {
 public:
  explicit Decomposer(const Site& site) : site_(site) {}

  bool NeedsDecomposition(const Graph& graph, const Node& node) const {
    std::vector<std::string> types =
        FindDisallowedTypes(graph, node, site_.cost_model.runtime_model(0));
    // The layout, which is assigned later, decides a GraphDef's Transposes.
    if (IsTensorFlow(site_.target)) std::erase(types, "Transpose");
    return !types.empty();
  }

  // Returns the patches that replace `id` by allowed operators, the smallest
  // first.
  std::vector<Patch> FindDecompositions(const Graph& graph, NodeId id) {
    const Node& node = graph.node(id);
    const std::string type = GetQualifiedOpType(node);
    if (!node.attributes.GetBlocks().empty() || IsDead(graph, node) ||
        tf::PassthroughNode::IsPassthrough(node) ||
        IsRandomOrTraining(graph, node) ||
        absl::c_linear_search(active_types_, type))
      return {};
    const IsolatedNode isolated(graph, id);
    std::vector<Graph> forms;
    active_types_.push_back(type);
    for (absl::StatusOr<Graph>& form : ExpandNode(isolated)) {
      if (form.ok() && DecomposeGraph(*form)) forms.push_back(*std::move(form));
    }
    active_types_.pop_back();
    absl::c_stable_sort(forms, [](const Graph& a, const Graph& b) {
      return a.GetAllNodes().size() < b.GetAllNodes().size();
    });
    std::vector<Patch> patches;
    patches.reserve(forms.size());
    for (const Graph& form : forms)
      patches.push_back(isolated.CreatePatch(graph, form));
    return patches;
  }

 private:
  void SimplifyGraph(Graph& graph) const {
    static const auto* const kPasses = new std::vector<Pass>{
        StripUnused(),
        FoldConstants(),
        SimplifyControlFlow(),
        RemoveRedundancy(),
        SimplifyShapes(),
        MergeChains(),
        SinkTransposes(),
        SelectRewrites(FoldBatchNorms(), {"into-previous"})};
    RunPasses(graph, *kPasses,
              {.target = site_.target, .evaluator = site_.evaluator});
  }

  // Returns whether all nodes of `graph` end inside the allowed set.
  bool DecomposeGraph(Graph& graph) {
    SetAllowedOperators(graph, site_.graph.info().allowed_operators);
    SimplifyGraph(graph);
    bool has_changed = false;
    for (const NodeId id : graph.GetAllNodes()) {
      if (graph.node(id).removed || !NeedsDecomposition(graph, graph.node(id)))
        continue;
      std::vector<Patch> patches = FindDecompositions(graph, id);
      if (patches.empty() || !CommitPatch(graph, std::move(patches[0])).ok())
        return false;
      has_changed = true;
    }
    if (has_changed) SimplifyGraph(graph);
    return true;
  }

  // The node as the GraphDef writer decomposes it, read back.
  static absl::StatusOr<Graph> ExpandAsGraphDef(Graph graph) {
    // With an empty set, the writer uses its most elementary operators.
    SetAllowedOperators(graph, std::vector<std::string>());
    ABSL_ASSIGN_OR_RETURN(const Graph written,
                          tf::RoundTripThroughGraphDef(graph));
    ABSL_RETURN_IF_ERROR(tf::CheckHasOnnxForm(written));
    return ConvertOpset(tf::StripSourceGraphDef(written), graph.opset());
  }

  // The node as the body of its function: the model's own, or ONNX's.
  absl::StatusOr<Graph> ExpandAsFunction(const IsolatedNode& isolated) const {
    const int opset = isolated.graph.opset();
    const bool is_call = !isolated.graph.info().functions.empty();
    ABSL_ASSIGN_OR_RETURN(
        Graph graph,
        ConvertOpset(isolated.graph,
                     is_call ? opset : std::max(opset, kFunctionBodyOpset)));
    for (const NodeId id : graph.GetAllNodes()) {
      const Node& node = graph.node(id);
      if (node.removed ||
          node.op_type() != isolated.graph.node(isolated.id).op_type())
        continue;
      ABSL_ASSIGN_OR_RETURN(const Graph body,
                            is_call ? ExpandCall(graph, node)
                                    : ExpandStandardOperator(graph, node));
      Patch patch(graph);
      InlineCall(body, node, patch);
      ABSL_RETURN_IF_ERROR(CommitPatch(graph, std::move(patch)));
    }
    // Removes the CastLike nodes of the body, which older opsets lack.
    RunPasses(graph,
              {FoldConstants(), SelectRewrites(MergeChains(), {"cast-like"})},
              {.evaluator = site_.evaluator});
    return ConvertOpset(graph, opset);
  }

  std::vector<absl::StatusOr<Graph>> ExpandNode(
      const IsolatedNode& isolated) const {
    std::vector<absl::StatusOr<Graph>> forms;
    for (const ElementaryForm form :
         GetElementaryForms(isolated.graph.node(isolated.id).op)) {
      Graph graph = isolated.graph;
      Patch patch(graph, isolated.id);
      if (form(graph, graph.node(isolated.id), patch) &&
          CommitPatch(graph, std::move(patch)).ok())
        forms.emplace_back(std::move(graph));
    }
    forms.push_back(ExpandAsGraphDef(isolated.graph));
    forms.push_back(ExpandAsFunction(isolated));
    return forms;
  }

  const Site& site_;
  // The types that are being decomposed. Expanding one again would not end.
  std::vector<std::string> active_types_;
};

Proposal DecomposeNode(const Site& site) {
  Decomposer decomposer(site);
  if (!decomposer.NeedsDecomposition(site.graph, site.node)) return NoMatch();
  Choice choice;
  for (Patch& patch : decomposer.FindDecompositions(site.graph, site.id))
    choice.push_back({std::move(patch)});
  if (choice.empty()) {
    return Decline(Why::kNotAllowed,
                   "no equivalent form lies within --allowed-operators");
  }
  return choice;
}

}  // namespace

Pass DecomposeOperators() {
  // Late, since another rewrite may remove the node at no cost.
  return {"decompose-operators",
          "Replaces operators outside --allowed-operators",
          {{"equivalent-form", OpSet::All(), DecomposeNode, /*late=*/true}}};
}

}  // namespace lathe
