#include "ir/edit/patch.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "ir/edit/verifier.h"
#include "ir/ops/control_flow.h"
#include "ir/ops/inference.h"

namespace lathe {
namespace {

bool AreTypesIncompatible(const Type& a, const Type& b) {
  if (a.dtype != b.dtype && a.dtype != DataType::kUndefined &&
      b.dtype != DataType::kUndefined) {
    return true;
  }
  return a.shape && b.shape &&
         !absl::c_equal(*a.shape, *b.shape, [](const Dim& x, const Dim& y) {
           return x.Equals(y) != Tribool::kNo;
         });
}

// Whether a file can name `value` as that output with no Identity between.
bool CanBeOutput(const Graph& graph, ValueId id, const Node& output) {
  const Value& value = graph.value(id);
  const bool constant = value.kind == Value::Kind::kConstant;
  if (constant && output.block != Graph::kMain)
    return IsReturnableConstant(graph, id);
  if (value.externally_referenced ||
      (!constant &&
       (value.kind != Value::Kind::kResult || value.block != output.block))) {
    return false;
  }
  for (const Use use : graph.uses(id)) {
    const Node& user = graph.node(use.node);
    if (user.op == Op::kOutput && user.block == output.block) return false;
  }
  return true;
}

}  // namespace

Patch::Patch(const Graph& graph, NodeId anchor)
    : fork_(graph.Fork()),
      first_new_node_(graph.node_capacity()),
      first_new_value_(graph.value_capacity()) {
  if (anchor) SetInsertionPoint(anchor);
}

void Patch::SetInsertionPoint(NodeId anchor) {
  block_ = fork_.node(anchor).block;
  position_ = fork_.node(anchor).position;
}

ValueId Patch::AddConstant(Tensor tensor) {
  return fork_.AddConstant(std::move(tensor));
}

ValueId Patch::AddConstant(Tensor tensor, ValueId source) {
  return fork_.AddConstant(std::move(tensor),
                           source ? fork_.value(source).name : "");
}

ValueId Patch::AddIntList(absl::Span<const int64_t> values) {
  return AddConstant(Tensor::FromIntList(values));
}

NodeId Patch::AddNode(Node node) {
  const std::vector<ValueId> original_outputs = node.outputs;
  while (!node.inputs.empty() && !node.inputs.back() &&
         node.attributes.GetBlocks().empty()) {
    node.inputs.pop_back();
  }
  if (node.domain() == kMicrosoftDomain &&
      fork_.info().GetOpsetVersion(node.domain()) == 0) {
    ModelInfo info = fork_.info();
    info.opsets.emplace_back(node.domain(), 1);
    fork_.SetInfo(std::move(info));
  }
  node.block = block_;
  node.position = position_;
  const int result_count =
      std::max(1, static_cast<int>(original_outputs.size()));
  const NodeId id = fork_.AddNode(std::move(node), result_count);
  for (int i = 0; i < std::ssize(original_outputs); ++i) {
    if (!original_outputs[i]) fork_.DropResult(id, i);
  }
  status_.Update(InferTypes(fork_, id));
  return id;
}

ValueId Patch::Add(Node node) {
  return fork_.node(AddNode(std::move(node))).output();
}

ValueId Patch::Add(Op op, std::vector<ValueId> inputs, Attributes attributes) {
  return Add({.op = op,
              .inputs = std::move(inputs),
              .attributes = std::move(attributes)});
}

ValueId Patch::CloneNode(const Node& node, std::vector<ValueId> inputs) {
  Node copy = node;
  copy.inputs = std::move(inputs);
  return Add(std::move(copy));
}

void Patch::SetParam(Node& node, Param param, const Tensor& value) {
  const ParamSlot slot = GetParamSlot(fork_, node.op, param);
  if (slot.operand >= 0) {
    if (std::ssize(node.inputs) <= slot.operand)
      node.inputs.resize(slot.operand + 1);
    node.inputs[slot.operand] = AddConstant(value);
  } else if (slot.attribute == nullptr) {
    status_.Update(absl::InvalidArgumentError(absl::StrCat(
        node.op_type(), " lacks a parameter in opset ", fork_.opset())));
  } else if (!IsFloat(value.dtype())) {
    node.attributes = node.attributes.CopyWith(slot.attribute, value.ToInts());
  } else {
    const std::vector<double> doubles = value.ToDoubles();
    const std::vector<float> numbers(doubles.begin(), doubles.end());
    node.attributes = value.rank() == 0
                          ? node.attributes.CopyWith(slot.attribute, numbers[0])
                          : node.attributes.CopyWith(slot.attribute, numbers);
  }
}

void Patch::SetParam(Node& node, Param param,
                     absl::Span<const int64_t> values) {
  // Slice's operands may be int32, and must then all be.
  const bool is_int32 =
      fork_.type(GetParamOperand(fork_, node, Param::kStarts)).dtype ==
      DataType::kInt32;
  SetParam(node, param,
           Tensor::FromInts(is_int32 ? DataType::kInt32 : DataType::kInt64,
                            {std::ssize(values)}, values));
}

void Patch::Replace(ValueId old, ValueId replacement) {
  if (old && old != replacement) replacements_.emplace_back(old, replacement);
}

void Patch::ReplaceNode(const Node& old, NodeId replacement) {
  for (size_t i = 0; i < old.outputs.size(); ++i) {
    Replace(old.outputs[i], fork_.node(replacement).output(i));
  }
}

void Patch::RemoveIfUnused(NodeId node) {
  dead_node_candidates_.push_back(node);
}

void Patch::RemoveIfUnused(ValueId weight) {
  dead_value_candidates_.push_back(weight);
}

void Patch::ReplaceAllUses(ValueId old, ValueId replacement,
                           std::vector<NodeId>& stale) {
  if (!replacement ||
      AreTypesIncompatible(fork_.type(old), fork_.type(replacement))) {
    return status_.Update(absl::InternalError(
        absl::StrCat(fork_.type(old).ToString(), " cannot be replaced by ",
                     fork_.type(replacement).ToString())));
  }
  if (replacement >= first_new_value_) {
    const Value& old_value = fork_.value(old);
    Value& replacement_value = fork_.GetMutableValue(replacement);
    if (replacement_value.name.empty()) {
      replacement_value.name = old_value.name;
      replacement_value.annotation = old_value.annotation;
    }
    // What holds in a branch need not hold outside it.
    if (replacement_value.block == old_value.block)
      RefineType(replacement_value.type, old_value.type);
  }
  const bool refines_operand = !(fork_.type(old) == fork_.type(replacement)) ||
                               fork_.constant(replacement) != nullptr;
  std::vector<Use> uses;
  for (const Use use : fork_.uses(old)) {
    // A new node may compute the replacement from the old value.
    if (use.node < first_new_node_) uses.push_back(use);
  }
  for (const Use use : uses) {
    ValueId operand = replacement;
    const Node& user = fork_.node(use.node);
    if (user.op == Op::kOutput && !CanBeOutput(fork_, replacement, user)) {
      SetInsertionPoint(use.node);
      operand = Add(Op::kIdentity, {replacement});
    }
    if (!fork_.SetOperand(use, operand)) {
      return status_.Update(absl::InternalError("the patch makes a cycle"));
    }
    if (refines_operand) stale.push_back(use.node);
  }
  dead_value_candidates_.push_back(old);
}

void Patch::RemoveDeadCode() {
  for (size_t i = first_new_node_.index(); i < fork_.node_capacity(); ++i) {
    dead_node_candidates_.emplace_back(i);
  }
  for (size_t i = first_new_value_.index(); i < fork_.value_capacity(); ++i) {
    dead_value_candidates_.emplace_back(i);
  }
  while (!dead_node_candidates_.empty() || !dead_value_candidates_.empty()) {
    if (!dead_value_candidates_.empty()) {
      const ValueId id = dead_value_candidates_.back();
      dead_value_candidates_.pop_back();
      if (fork_.use_count(id) > 0) continue;
      if (const NodeId from = fork_.producer(id))
        dead_node_candidates_.push_back(from);
      if (IsUnusedWeight(fork_, id)) fork_.RemoveValue(id);
      continue;
    }
    const NodeId id = dead_node_candidates_.back();
    dead_node_candidates_.pop_back();
    if (!IsDead(fork_, fork_.node(id))) continue;
    dead_value_candidates_ = GetDependencies(fork_, fork_.node(id));
    fork_.RemoveNode(id);
  }
}

absl::StatusOr<Patch::Result> Patch::ApplyReplacements() && {
  std::vector<NodeId> stale;
  // A replacement may itself have been replaced by an earlier entry.
  absl::flat_hash_map<ValueId, ValueId> replaced;
  for (auto [old, replacement] : replacements_) {
    ABSL_RETURN_IF_ERROR(status_);
    while (replaced.contains(replacement)) replacement = replaced[replacement];
    if (old == replacement) continue;
    ReplaceAllUses(old, replacement, stale);
    replaced[old] = replacement;
  }
  ABSL_RETURN_IF_ERROR(status_);
  RemoveDeadCode();
  ABSL_RETURN_IF_ERROR(VerifyNodes(fork_, fork_.GetChangedNodes()));
  return Result{std::move(fork_), std::move(stale)};
}

bool IsDead(const Graph& graph, const Node& node) {
  return !node.outputs.empty() &&
         absl::c_none_of(node.outputs, [&](ValueId id) {
           return id && (graph.use_count(id) > 0 ||
                         graph.value(id).externally_referenced);
         });
}

bool IsUnusedWeight(const Graph& graph, ValueId id) {
  const Value& value = graph.value(id);
  return (value.kind == Value::Kind::kConstant ||
          value.kind == Value::Kind::kSparse) &&
         !value.externally_referenced && graph.use_count(id) == 0;
}

}  // namespace lathe
