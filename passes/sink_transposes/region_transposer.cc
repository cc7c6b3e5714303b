#include "passes/sink_transposes/region_transposer.h"

#include <optional>
#include <utility>
#include <vector>

#include "ir/ops/views.h"
#include "passes/utils/reshapes.h"

namespace lathe {

ValueId RegionTransposer::FindExistingTranspose(
    ValueId value, const Permutation& order) const {
  for (const Use use : graph_.uses(value)) {
    const Node& user = graph_.node(use.node);
    if (user.block == block_ && GetPermutation(graph_, user) == order)
      return user.output();
  }
  return {};
}

ValueId RegionTransposer::GetInLayout(ValueId value, const Permutation& order) {
  const std::pair key(value, InternPermutation(order));
  if (const auto it = transpose_cache_.find(key); it != transpose_cache_.end())
    return it->second;
  ValueId result;
  const Node* transpose = graph_.Producer(value, Op::kTranspose);
  const auto producer_order =
      transpose ? GetPermutation(graph_, *transpose) : std::nullopt;
  if (const auto it = variants_.find(value); it != variants_.end()) {
    result = AddTranspose(patch_, it->second.value,
                          it->second.order->Inverse().ComposeWith(order));
  } else if (producer_order &&
             graph_.Producer(transpose->input(0), Op::kTranspose) == nullptr) {
    result =
        GetInLayout(transpose->input(0), producer_order->ComposeWith(order));
  } else {
    if (!order.IsIdentity()) result = FindExistingTranspose(value, order);
    if (!result) result = AddTranspose(patch_, value, order);
  }
  return transpose_cache_[key] = result;
}

ValueId RegionTransposer::GetInOriginalLayout(ValueId value) {
  const auto it = variants_.find(value);
  if (it == variants_.end()) return value;
  return GetInLayout(value, Permutation::Identity(it->second.order->rank()));
}

// Returns the lower-rank `value` in a shape that broadcasts against operands
// permuted by `order`.
ValueId RegionTransposer::GetBroadcastableInLayout(ValueId value,
                                                   const Permutation& order) {
  const std::pair key(value, InternPermutation(order));
  if (const auto it = transpose_cache_.find(key); it != transpose_cache_.end())
    return it->second;
  Shape shape = *graph_.type(value).shape;
  const int missing = order.rank() - static_cast<int>(shape.size());
  shape.insert(shape.begin(), missing, 1);
  const ValueId source = GetInOriginalLayout(value);
  ValueId result;
  if (order.DropAxes(FindUnitAxes(shape)).IsIdentity())
    result = AddReshape(patch_, source, order.Apply(shape));
  if (!result)
    result = AddTranspose(patch_, AddReshape(patch_, source, shape), order);
  return transpose_cache_[key] = result;
}

ValueId RegionTransposer::TransposeNode(NodeId id,
                                        const TransposedVariant& variant) {
  const Node& node = graph_.node(id);
  block_ = node.block;
  patch_.SetInsertionPoint(id);
  std::vector<ValueId> operands = node.inputs;
  for (int i = 0; i < std::ssize(operands); ++i) {
    if (!variant.TransposesOperand(graph_, node, i)) {
      operands[i] = GetInOriginalLayout(operands[i]);
    } else if (graph_.type(operands[i]).rank() == variant.input_order.rank()) {
      operands[i] = GetInLayout(operands[i], variant.input_order);
    } else {
      operands[i] = GetBroadcastableInLayout(operands[i], variant.input_order);
    }
  }
  transposed_nodes_.insert({id, variant.dense_consumer});
  const auto results = variant.EmitNodes(patch_, node, std::move(operands));
  for (const auto& [original, permuted] : results) {
    variants_[original] = {permuted, InternPermutation(variant.output_order)};
    results_.push_back(original);
  }
  return results.front().second;
}

void RegionTransposer::ReconnectUsers() {
  for (const ValueId value : results_) {
    patch_.SetInsertionPoint(graph_.producer(value));
    bool has_original_use = false;
    for (const Use use : graph_.uses(value)) {
      const Node& user = graph_.node(use.node);
      if (const std::optional<Permutation> order = GetPermutation(graph_, user);
          order && user.block == block_) {
        patch_.Replace(user.output(), GetInLayout(value, *order));
      } else {
        has_original_use |= !transposed_nodes_.contains(use.node);
      }
    }
    if (has_original_use) patch_.Replace(value, GetInOriginalLayout(value));
  }
}

}  // namespace lathe
