#include "ir/io/onnx/dim_labels.h"

#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_set.h"
#include "ir/proto/convert.h"

namespace lathe {

bool KeepsAnnotation(const Graph& graph, const Value& value) {
  const Op op = graph.node(value.producer).op;
  return (op == Op::kOther || IsContribOp(op)) && !value.type.shape;
}

DimLabels::DimLabels(const Graph& graph) : graph_(graph) {
  ReserveDimLabels();
  AdoptDeclaredLabels();
  SeparateUnrelatedLabels();
}

const std::string& DimLabels::GetLabel(const Dim& dim) {
  auto [it, added] = labels_.try_emplace(dim);
  if (added) it->second = dim.name();
  if (it->second.empty()) it->second = uniquer_.ClaimUniqueName("dim");
  return it->second;
}

// No new symbol may share a label with the declarations that stay.
void DimLabels::ReserveDimLabels() {
  absl::flat_hash_set<std::string> labels;
  const auto reserve_labels = [&](const OpaqueProto& declaration) {
    const auto info = ParseOpaqueProto<onnx::ValueInfoProto>(declaration);
    for (const auto& dim : info.type().tensor_type().shape().dim()) {
      if (labels.insert(dim.dim_param()).second)
        uniquer_.ClaimUniqueName(dim.dim_param());
    }
  };
  for (size_t i = 0; i < graph_.value_capacity(); ++i) {
    const Value& value = graph_.value(ValueId(i));
    if (value.annotation &&
        (!value.producer || KeepsAnnotation(graph_, value))) {
      reserve_labels(value.annotation);
    }
  }
  for (size_t i = 0; i < graph_.block_capacity(); ++i) {
    for (const NodeId id : graph_.block(BlockId(i)).outputs) {
      reserve_labels(graph_.node(id).opaque_proto);
    }
  }
}

// Runtimes fuse by labels. Where a size is that of an input's axis broadcast
// with others, and the file gave it that axis's label, it keeps the label.
void DimLabels::AdoptDeclaredLabels() {
  absl::flat_hash_set<Dim> labelled;
  for (const ValueId input : graph_.block(Graph::kMain).inputs) {
    for (const Dim& dim : graph_.type(input).shape.value_or(Shape())) {
      if (!dim.name().empty()) labelled.insert(dim);
    }
  }
  for (size_t i = 0; i < graph_.value_capacity() && !labelled.empty(); ++i) {
    const Value& value = graph_.value(ValueId(i));
    if (!value.annotation || value.type.GetStaticShape()) continue;
    const auto info = ParseOpaqueProto<onnx::ValueInfoProto>(value.annotation);
    const auto& declared = info.type().tensor_type().shape().dim();
    for (int axis = 0;
         value.type.rank() == declared.size() && axis < declared.size();
         ++axis) {
      const Dim& dim = (*value.type.shape)[axis];
      const std::string& label = declared[axis].dim_param();
      const auto has_label = [&](const Dim& operand) {
        return labelled.contains(operand) && operand.name() == label;
      };
      if (absl::c_any_of(dim.GetBroadcastOperands(), has_label))
        labels_.emplace(dim, label);
    }
  }
}

// A runtime reuses buffers by label. Input axes with one label share it inside
// the graph only if they are broadcast together; nothing else suggests that
// they are equal.
void DimLabels::SeparateUnrelatedLabels() {
  absl::flat_hash_map<std::string, Dim> first_by_label;
  std::vector<Dim> declared_dims;
  for (const ValueId input : graph_.block(Graph::kMain).inputs) {
    for (const Dim& dim : graph_.type(input).shape.value_or(Shape())) {
      if (dim.name().empty()) continue;
      first_by_label.try_emplace(dim.name(), dim);
      if (graph_.value(input).annotation) declared_dims.push_back(dim);
    }
  }
  // `related` has the sizes that are broadcast with the first of their label.
  absl::flat_hash_set<Dim> visited, related;
  for (size_t i = 0; i < graph_.value_capacity(); ++i) {
    for (const Dim& dim : graph_.type(ValueId(i)).shape.value_or(Shape())) {
      if (dim.is_constant() || !visited.insert(dim).second) continue;
      const std::vector<Dim> operands = dim.GetBroadcastOperands();
      for (const Dim& operand : operands) {
        const auto first = first_by_label.find(operand.name());
        if (first != first_by_label.end() &&
            absl::c_linear_search(operands, first->second))
          related.insert(operand);
      }
    }
  }
  for (const Dim& dim : declared_dims) {
    if (!related.contains(dim))
      labels_[dim] = uniquer_.ClaimUniqueName(dim.name());
  }
}

}  // namespace lathe
