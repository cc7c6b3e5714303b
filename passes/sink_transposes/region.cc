#include "passes/sink_transposes/region.h"

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "cost/kernel.h"
#include "ir/ops/op_info.h"
#include "ir/ops/views.h"
#include "passes/sink_transposes/min_cut.h"
#include "passes/sink_transposes/region_transposer.h"

namespace lathe {
namespace {

// Each node is a boolean variable: transposed or unchanged. Each value costs
// one Transpose unless its producer and all its users agree. An existing
// Transpose counts as a transposed node.
class RegionSelector {
 public:
  RegionSelector(const Graph& graph, const CostModel& cost_model, BlockId block,
                 PermutedValueSet& explored)
      : graph_(graph),
        cost_model_(cost_model),
        block_(block),
        explored_(explored) {}

  std::optional<std::vector<std::pair<NodeId, TransposedVariant>>> SelectNodes(
      const PermutedValue& seed) {
    if (explored_.Contains(seed)) return std::nullopt;
    EnqueueValue(seed);
    while (!pending_.empty()) {
      const PermutedValue next = std::move(pending_.back());
      pending_.pop_back();
      AddTransposeCost(next.first, next.second);
    }
    if (members_.empty()) return std::nullopt;
    const std::vector<bool> assignment = solver_.Solve();
    std::vector<std::pair<NodeId, TransposedVariant>> variants;
    std::vector<NodeId> selected;
    for (const Member& member : members_) {
      if (assignment[member.variable]) selected.push_back(member.node);
    }
    graph_.SortByPosition(selected);
    variants.reserve(selected.size());
    for (const NodeId id : selected)
      variants.emplace_back(id, std::move(members_[indices_[id]].variant));
    return variants;
  }

 private:
  struct Member {
    NodeId node;
    TransposedVariant variant;
    int variable;
  };

  void EnqueueValue(const PermutedValue& permuted) {
    if (permuted.second.IsIdentity() || graph_.constant(permuted.first)) return;
    if (!visited_.Insert(permuted)) return;
    explored_.Insert(permuted);
    pending_.push_back(permuted);
  }

  double EstimateNodeCost(const Graph& graph, const Node& node) const {
    return cost_model_.EstimateNanoseconds(
        EstimateKernel(graph, node).value_or(Kernel{}));
  }

  // Runtimes fuse elementwise nodes into a directly preceding Conv. Returns 1
  // if `node` follows a Conv, -1 if `variant` would, and otherwise 0.
  int GetConvAffinity(const Node* node,
                      const TransposedVariant& variant) const {
    constexpr int kMaxFusedChainLength = 4;
    for (int i = 0; i < kMaxFusedChainLength; ++i) {
      const ValueId x = node->input(0);
      if (!(IsPointwise(node->op) || IsBroadcasting(node->op)) ||
          !graph_.producer(x) || graph_.use_count(x) != 1) {
        break;
      }
      node = &graph_.node(graph_.producer(x));
      if (node->op == Op::kConv) return 1;
      if (GetPermutation(graph_, *node) == variant.input_order.Inverse()) {
        return graph_.Producer(node->input(0), Op::kConv) ? -1 : 0;
      }
    }
    return 0;
  }

  // The added cost of `variant`, excluding the Transposes of the region's
  // values.
  double EstimateVariantCostDelta(NodeId id,
                                  const TransposedVariant& variant) const {
    const Node& node = graph_.node(id);
    const double original_ns = EstimateNodeCost(graph_, node);
    double cost = original_ns * GetConvAffinity(&node, variant) / 2;
    if (node.op == Op::kShape) return original_ns;
    if (IsPointwise(node.op) || IsReshaping(node.op)) return cost;
    Patch scratch(graph_, id);
    const ValueId result =
        RegionTransposer(graph_, scratch).TransposeNode(id, variant);
    cost += EstimateNodeCost(
                scratch.graph(),
                scratch.graph().node(scratch.graph().producer(result))) -
            original_ns;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const Type& type = graph_.type(node.inputs[i]);
      if (variant.TransposesOperand(graph_, node, i) &&
          type.rank() != variant.input_order.rank() &&
          !graph_.constant(node.inputs[i])) {
        cost += cost_model_.EstimateNanoseconds(
            EstimateElementwiseKernel(KernelKind::kTranspose, type));
      }
    }
    return cost;
  }

  // Returns the variable of node `id`, or kSourceVertex if the node has no
  // compatible variant.
  int GetOrAddVariable(
      NodeId id,
      absl::FunctionRef<std::optional<TransposedVariant>()> create_variant,
      absl::FunctionRef<bool(const TransposedVariant&)> is_compatible) {
    const Node& node = graph_.node(id);
    if (const auto it = indices_.find(id); it != indices_.end()) {
      const Member& member = members_[it->second];
      return is_compatible(member.variant) ? member.variable
                                           : MinCutSolver::kSourceVertex;
    }
    const std::optional<TransposedVariant> variant =
        node.block == block_ ? create_variant() : std::nullopt;
    if (!variant) return MinCutSolver::kSourceVertex;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      if (variant->TransposesOperand(graph_, node, i) &&
          graph_.type(node.inputs[i]).rank() == variant->input_order.rank()) {
        EnqueueValue({node.inputs[i], variant->input_order});
      }
    }
    for (const ValueId result : node.outputs) {
      if (result) EnqueueValue({result, variant->output_order});
    }
    const int variable =
        solver_.AddVariable(EstimateVariantCostDelta(id, *variant));
    indices_[id] = members_.size();
    members_.push_back({id, *variant, variable});
    return variable;
  }

  void AddTransposeCost(ValueId value, const Permutation& order) {
    std::vector<int> endpoints;
    const NodeId producer = graph_.producer(value);
    if (!producer) {
      endpoints.push_back(MinCutSolver::kSourceVertex);
    } else if (const auto producer_order =
                   GetPermutation(graph_, graph_.node(producer))) {
      // Any other Transpose can produce either order at the same cost.
      if (producer_order == order.Inverse())
        endpoints.push_back(MinCutSolver::kSinkVertex);
    } else {
      endpoints.push_back(GetOrAddVariable(
          producer,
          [&] {
            return TransposedVariant::FromResultOrder(
                graph_, graph_.node(producer), order);
          },
          [&](const TransposedVariant& variant) {
            return variant.output_order == order;
          }));
    }
    for (const Use use : graph_.uses(value)) {
      const Node& user = graph_.node(use.node);
      if (const auto user_order = GetPermutation(graph_, user);
          user_order && user.block == block_) {
        if (user_order == order) endpoints.push_back(MinCutSolver::kSinkVertex);
        continue;
      }
      endpoints.push_back(GetOrAddVariable(
          use.node,
          [&] {
            return TransposedVariant::FromOperandOrder(graph_, user, use.index,
                                                       order);
          },
          [&](const TransposedVariant& variant) {
            return variant.input_order == order &&
                   variant.TransposesOperand(graph_, user, use.index);
          }));
    }
    solver_.AddDisagreementCost(
        endpoints, cost_model_.EstimateNanoseconds(
                       EstimateTransposeKernel(graph_.type(value), order)));
  }

  const Graph& graph_;
  const CostModel& cost_model_;
  BlockId block_;
  PermutedValueSet& explored_;
  PermutedValueSet visited_;
  std::vector<PermutedValue> pending_;
  std::vector<Member> members_;
  absl::flat_hash_map<NodeId, uint32_t> indices_;
  MinCutSolver solver_;
};

}  // namespace

std::optional<std::vector<std::pair<NodeId, TransposedVariant>>>
SelectNodesToTranspose(const Graph& graph, const CostModel& cost_model,
                       BlockId block, const PermutedValue& seed,
                       PermutedValueSet& explored) {
  return RegionSelector(graph, cost_model, block, explored).SelectNodes(seed);
}

}  // namespace lathe
