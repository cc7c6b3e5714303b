#include "passes/manager/numerics/numeric_analysis.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "ir/ops/op_info.h"
#include "passes/manager/numerics/operator_classes.h"

namespace lathe {
namespace {

// Larger constants are read only for a rewrite that assumes finite values.
constexpr int64_t kMaxSmallConstantSize = 4096;
constexpr int64_t kMaxDerivedWeightSize = 1 << 16;

// The nodes of `graph` whose work `fork` does in another way: those that it
// removes, and shared ones whose results it no longer reads in their place.
std::vector<NodeId> FindRecomputedNodes(const Graph& graph, const Graph& fork) {
  std::vector<NodeId> removed_nodes;
  absl::flat_hash_set<ValueId> operands;
  for (const NodeId id : fork.GetChangedNodes()) {
    const Node& node = fork.node(id);
    const bool is_new = id.index() >= graph.node_capacity();
    if (node.removed && !is_new) removed_nodes.push_back(id);
    for (size_t i = 0; !node.removed && i < node.inputs.size(); ++i) {
      // Only a new use can take the place of a removed one.
      if (is_new || node.inputs[i] != graph.node(id).input(i))
        operands.insert(node.inputs[i]);
    }
  }
  std::vector<NodeId> nodes = removed_nodes;
  for (const NodeId id : removed_nodes) {
    for (const ValueId operand : graph.node(id).inputs) {
      const NodeId producer = graph.producer(operand);
      if (producer && !fork.node(producer).removed &&
          !operands.contains(operand))
        nodes.push_back(producer);
    }
  }
  return nodes;
}

}  // namespace

std::optional<Declined> NumericAnalysis::CheckRewrite(const Rewrite& rewrite,
                                                      const Graph& fork) {
  if (rewrite.rounding == Rounding::kPreserved && !rewrite.assumes_finite)
    return std::nullopt;
  for (const NodeId id : FindRecomputedNodes(graph_, fork)) {
    if (rewrite.assumes_finite ||
        InterpolatesOneAxis(graph_, graph_.node(id))) {
      if (auto declined = CheckFinite(id)) return declined;
    }
    if (auto declined = CheckRounding(rewrite, id)) return declined;
  }
  return std::nullopt;
}

std::optional<Declined> NumericAnalysis::CheckRounding(const Rewrite& rewrite,
                                                       NodeId id) {
  const Node& node = graph_.node(id);
  const OperatorClass operator_class = ClassifyOperator(node);
  const bool is_affected = rewrite.rounding == Rounding::kChanged
                               ? operator_class >= OperatorClass::kElementwise
                               : rewrite.rounding == Rounding::kSumsReordered &&
                                     operator_class == OperatorClass::kSum &&
                                     !IsResize(node.op);
  if (!is_affected || !MayHoldFloats(graph_.type(node.output())))
    return std::nullopt;
  EnsureComputed();
  if (sensitivities_[id] == Sensitivity::kNone) return std::nullopt;
  return Decline(
      Why::kImprecise,
      absl::StrCat("the rounding of '", GetNodeLabel(graph_, id),
                   sensitivities_[id] == Sensitivity::kTie
                       ? "' decides a comparison of equal windows"
                       : "' is amplified by a threshold, a singularity or the "
                         "subtraction of a large mean"));
}

std::optional<Declined> NumericAnalysis::CheckFinite(NodeId node_id) {
  const Node& node = graph_.node(node_id);
  RequireAllConstants();
  EnsureComputed();
  for (const auto* values : {&node.inputs, &node.outputs}) {
    for (const ValueId id : *values) {
      // A constant that matters shows in the results; a Clip's bound does not.
      if (!id || graph_.constant(id) || GetFacts(id).range.IsFinite()) continue;
      return Decline(
          Why::kIllegal,
          absl::StrCat("the rewrite assumes finite values, and those at '",
                       GetNodeLabel(graph_, node_id),
                       "' may be infinite or NaN"));
    }
  }
  return std::nullopt;
}

bool NumericAnalysis::MayHaveLargeMean(ValueId value) {
  EnsureComputed();
  return GetFacts(value).offset == Offset::kCommon;
}

bool NumericAnalysis::IsFinite(ValueId value) {
  RequireAllConstants();
  EnsureComputed();
  return GetFacts(value).range.IsFinite();
}

void NumericAnalysis::RecordCommit(std::vector<NodeId> changed_nodes) {
  if (!is_computed_) return;
  is_outdated_ = true;
  ExtendAnalysis(std::move(changed_nodes));
}

void NumericAnalysis::DiscardIfOutdated() {
  if (is_outdated_) is_computed_ = false;
}

void NumericAnalysis::RequireAllConstants() {
  if (reads_all_constants_) return;
  if (base_) base_->RequireAllConstants();
  reads_all_constants_ = true;
  is_computed_ = false;
  facts_ = {};
}

void NumericAnalysis::EnsureComputed() {
  if (base_) {
    base_->EnsureComputed();
    reads_all_constants_ = base_->reads_all_constants_;
  }
  if (is_computed_) return;
  is_computed_ = true;
  is_outdated_ = false;
  if (base_) {
    facts_ = base_->facts_.Fork();
    sensitivities_ = base_->sensitivities_.Fork();
    return ExtendAnalysis(graph_.GetChangedNodes());
  }
  for (size_t i = 0; i < facts_.size(); ++i) {
    if (!graph_.constant(ValueId(i))) facts_.GetMutable(ValueId(i)).reset();
  }
  sensitivities_ = {};
  ExtendAnalysis(graph_.GetAllNodes());
}

void NumericAnalysis::ExtendAnalysis(std::vector<NodeId> nodes) {
  const size_t old_node_count = sensitivities_.size();
  facts_.GrowTo(graph_.value_capacity());
  sensitivities_.GrowTo(graph_.node_capacity());
  std::erase_if(nodes, [&](NodeId id) { return graph_.node(id).removed; });
  if (old_node_count > 0) graph_.SortByPosition(nodes);
  for (const NodeId id : nodes) {
    // The owner of a new subgraph computes the nodes in it.
    const NodeId owner = graph_.block(graph_.node(id).block).owner;
    if (id.index() >= old_node_count &&
        (!owner || owner.index() < old_node_count))
      ComputeResults(graph_.node(id));
  }
  for (const NodeId id : nodes) SeedSensitivity(id);
  PropagateSensitivities();
}

bool NumericAnalysis::ShouldRead(ValueId value) const {
  const Tensor* tensor = graph_.constant(value);
  // The caller may override the default of an input.
  if (!tensor) return false;
  if (tensor->size() <= kMaxSmallConstantSize) return true;
  if (!reads_all_constants_) return false;
  // Reading a weight that a rewrite has derived would compute it once more.
  const bool is_derived_weight =
      tensor->depth() > 0 &&
      IsLinearLayer(graph_.node((*graph_.uses(value)).node).op);
  return !is_derived_weight ||
         (!base_ && tensor->size() <= kMaxDerivedWeightSize);
}

ValueFacts NumericAnalysis::GetFacts(ValueId value) {
  if (!value) return ValueFacts::FromInput();
  if (facts_[value]) return *facts_[value];
  const Value& source = graph_.value(value);
  if (source.tensor) {
    return facts_.GetMutable(value).emplace(
        ValueFacts::FromConstant(*source.tensor, ShouldRead(value)));
  }
  return source.kind == Value::Kind::kInput && source.block == Graph::kMain
             ? ValueFacts::FromInput()
             : ValueFacts();
}

void NumericAnalysis::ComputeResults(const Node& node) {
  if (!node.attributes.GetBlocks().empty()) return ComputeSubgraphResults(node);
  std::optional<ValueFacts> facts;
  for (const ValueId result : node.outputs) {
    if (!result) continue;
    // The results of a wide Split are all alike.
    if (!facts || node.op != Op::kSplit) {
      facts = ComputeFacts(graph_, node, result,
                           [this](ValueId id) { return GetFacts(id); });
    }
    facts_.GetMutable(result) = facts;
  }
}

// The inputs of the subgraphs and the results of `node` count as finite if all
// that can flow into them is. Nothing else is tracked across the boundary.
void NumericAnalysis::ComputeSubgraphResults(const Node& node) {
  const std::vector<BlockId> bodies = node.attributes.GetBlocks();
  const auto is_finite = [&](ValueId id) {
    return GetFacts(id).range.IsFinite();
  };
  ValueFacts facts;
  if (absl::c_all_of(node.inputs, is_finite))
    facts.range = ValueRange::AnyFinite();
  for (const BlockId body : bodies) {
    const std::vector<ValueId>& inputs = graph_.block(body).inputs;
    // An earlier iteration of an enclosing loop has found that already.
    if (!inputs.empty() && facts_[inputs[0]] && !is_finite(inputs[0]))
      facts.range = {};
    for (bool is_stable = false; !is_stable;) {
      for (const ValueId id : inputs) facts_.GetMutable(id) = facts;
      for (const NodeId id : graph_.GetNodes(body))
        ComputeResults(graph_.node(id));
      is_stable = true;
      for (const NodeId id : graph_.block(body).outputs) {
        if (!facts.range.IsFinite() || is_finite(graph_.node(id).input(0)))
          continue;
        facts.range = {};
        is_stable = inputs.empty();
      }
    }
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (!node.outputs[i]) continue;
    ValueFacts result = facts;
    if (node.op == Op::kIf) {
      result.granularity = Granularity::kContinuous;
      for (const BlockId body : bodies) {
        if (i >= graph_.block(body).outputs.size()) continue;
        result.granularity =
            std::max(result.granularity,
                     GetFacts(graph_.GetBlockOutput(body, i)).granularity);
      }
    }
    facts_.GetMutable(node.outputs[i]) = result;
  }
}

void NumericAnalysis::SeedSensitivity(NodeId id) {
  const Node& node = graph_.node(id);
  const auto get_facts = [this](ValueId value) { return GetFacts(value); };
  if (CancelsLargeMean(graph_, node, get_facts))
    RaiseSensitivity(id, Sensitivity::kThreshold);
  // It may have new operands.
  if (sensitivities_[id] != Sensitivity::kNone) worklist_.push_back(id);
  for (size_t i = 0; i < node.inputs.size(); ++i)
    RaiseSource(node.inputs[i],
                GetOperandSensitivity(graph_, node, i, get_facts));
}

void NumericAnalysis::RaiseSensitivity(NodeId id, Sensitivity sensitivity) {
  if (!id || sensitivities_[id] >= sensitivity) return;
  sensitivities_.GetMutable(id) = sensitivity;
  worklist_.push_back(id);
}

void NumericAnalysis::RaiseSource(ValueId value, Sensitivity sensitivity) {
  if (sensitivity == Sensitivity::kNone || !value || graph_.constant(value) ||
      !MayHoldFloats(graph_.type(value)))
    return;
  if (sensitivity == Sensitivity::kThreshold &&
      GetFacts(value).granularity == Granularity::kContinuous)
    return;
  const Value& source = graph_.value(value);
  RaiseSensitivity(source.kind == Value::Kind::kInput
                       ? graph_.block(source.block).owner
                       : source.producer,
                   sensitivity);
}

void NumericAnalysis::PropagateSensitivities() {
  while (!worklist_.empty()) {
    const NodeId id = worklist_.back();
    worklist_.pop_back();
    const Node& node = graph_.node(id);
    const Sensitivity sensitivity = sensitivities_[id];
    for (const ValueId operand : node.inputs) RaiseSource(operand, sensitivity);
    for (const BlockId body : node.attributes.GetBlocks()) {
      for (const NodeId output : graph_.block(body).outputs)
        RaiseSensitivity(output, sensitivity);
    }
  }
}

}  // namespace lathe
