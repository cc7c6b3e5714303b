// Elementwise operators and table lookups do not depend on the shape, so a
// region of them between reshapes can run on the outer shape.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "ir/ops/op_info.h"
#include "passes/merge_chains/chains.h"
#include "passes/utils/reshapes.h"

namespace lathe {
namespace {

// These limits keep the running time linear.
constexpr size_t kMaxRegionSize = 128;
constexpr int kMaxUseCount = 16;

// The shape-independent nodes downstream of `entry`, which reshapes from the
// outer shape to the inner shape.
class ReshapedRegion {
 public:
  ReshapedRegion(const Graph& graph, const Node& entry)
      : graph_(graph),
        block_(entry.block),
        outer_(*graph.type(entry.input(0)).shape),
        inner_(*graph.type(entry.output()).shape) {
    std::set<std::pair<int64_t, NodeId>> worklist;
    const auto visit_users = [&](ValueId id) {
      for (const Use use : graph.uses(id))
        worklist.emplace(graph.node(use.node).position, use.node);
    };
    visit_users(entry.output());
    while (!worklist.empty() && nodes_.size() < kMaxRegionSize) {
      const NodeId id = worklist.extract(worklist.begin()).value().second;
      const Node& node = graph.node(id);
      if (node.block != block_) continue;
      if (IsReshaping(node.op)) {
        has_exit_reshape_ |= values_.contains(node.input(0)) &&
                             graph.type(node.output()).shape == outer_;
        continue;
      }
      const size_t previous_size = nodes_.size();
      const bool is_added =
          values_.contains(node.output()) || TryAddNode(id, 0);
      for (size_t i = previous_size; i < nodes_.size(); ++i) {
        const ValueId result = graph.node(nodes_[i]).output();
        if (is_added) {
          visit_users(result);
        } else {
          values_.erase(result);
        }
      }
      if (!is_added) nodes_.resize(previous_size);
    }
  }

  // Whether some result is reshaped back to the outer shape.
  bool has_exit_reshape() const { return has_exit_reshape_; }

  // Returns false if a result cannot be reshaped to the inner shape for an
  // external user.
  bool RebuildInOuterShape(Patch& patch) const {
    absl::flat_hash_map<ValueId, ValueId> rebuilt;
    for (const NodeId id : nodes_) {
      const Node& node = graph_.node(id);
      std::vector<ValueId> inputs = node.inputs;
      for (size_t i = 0; i < inputs.size(); ++i) {
        if (IsParameter(node, i)) continue;
        inputs[i] = values_.contains(inputs[i]) ? rebuilt[inputs[i]]
                                                : GetOuterValue(inputs[i]);
      }
      patch.SetInsertionPoint(id);
      rebuilt[node.output()] = patch.CloneNode(node, std::move(inputs));
      if (!ReplaceExternalUses(patch, node.output(), rebuilt[node.output()]))
        return false;
    }
    return true;
  }

 private:
  // If `x` is a reshape from the outer shape, its operand; or else no value.
  ValueId GetOuterValue(ValueId x) const {
    const NodeId id = graph_.producer(x);
    if (!id || !IsReshaping(graph_.node(id).op)) return {};
    const ValueId source = graph_.node(id).input(0);
    return graph_.type(source).shape == outer_ && graph_.type(x).shape == inner_
               ? source
               : ValueId();
  }

  // Whether operand `index` keeps its shape: a table, a bound or a scalar.
  bool IsParameter(const Node& node, size_t index) const {
    if (node.op == Op::kGather) return index == 0;
    if (IsPointwise(node.op)) return index > 0;
    // Max and the like broadcast only from opset 8.
    return graph_.opset() >= 8 && graph_.type(node.input(index)).rank() == 0;
  }

  // Adds node `id`, after the nodes on its paths from other entry reshapes.
  bool TryAddNode(NodeId id, int depth) {
    constexpr int kMaxDepth = 3;
    if (!id || depth > kMaxDepth) return false;
    const Node& node = graph_.node(id);
    const bool is_lookup =
        node.op == Op::kGather && graph_.type(node.input(0)).rank() == 1;
    if (!(is_lookup || IsPointwise(node.op) || IsBroadcasting(node.op)) ||
        node.block != block_ || node.inputs.size() > kMaxUseCount ||
        node.outputs.size() != 1 ||
        graph_.type(node.output()).shape != inner_ ||
        graph_.use_count(node.output()) > kMaxUseCount)
      return false;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (!IsParameter(node, i) && !values_.contains(node.input(i)) &&
          !GetOuterValue(node.input(i)) &&
          !TryAddNode(graph_.producer(node.input(i)), depth + 1))
        return false;
    }
    nodes_.push_back(id);
    values_.insert(node.output());
    return true;
  }

  bool ReplaceExternalUses(Patch& patch, ValueId old, ValueId rebuilt) const {
    bool needs_inner_shape = false;
    for (const Use use : graph_.uses(old)) {
      const Node& user = graph_.node(use.node);
      if (values_.contains(user.output()) && !IsParameter(user, use.index))
        continue;
      if (IsReshaping(user.op) && use.index == 0 &&
          graph_.type(user.output()).shape == outer_) {
        patch.Replace(user.output(), rebuilt);
      } else {
        needs_inner_shape = true;
      }
    }
    if (!needs_inner_shape) return true;
    const ValueId restored = AddReshape(patch, rebuilt, inner_);
    if (restored) patch.Replace(old, restored);
    return static_cast<bool>(restored);
  }

  const Graph& graph_;
  BlockId block_;
  Shape outer_, inner_;
  std::vector<NodeId> nodes_;  // In order of execution.
  absl::flat_hash_set<ValueId> values_;
  bool has_exit_reshape_ = false;
};

// Reshape(f(Reshape(a), Reshape(b))) => f(a, b).
Proposal RemoveReshapesAroundRegion(const Site& site) {
  const Graph& graph = site.graph;
  const Type &x = graph.type(site.node.input(0)),
             &y = graph.type(site.node.output());
  // simplify-shapes handles tensors of sizes.
  if (x.rank() < 1 || y.rank() < 1 || x.shape == y.shape || y.contents ||
      graph.use_count(site.node.output()) > kMaxUseCount)
    return NoMatch();
  const ReshapedRegion region(graph, site.node);
  if (!region.has_exit_reshape()) return NoMatch();
  Patch patch = site.NewPatch();
  if (!region.RebuildInOuterShape(patch)) return NoMatch();
  return patch;
}

}  // namespace

std::vector<Rewrite> GetReshapedRegionRewrites() {
  return {{"reshapes-around-region", OpSet::FromPredicate(IsReshaping),
           RemoveReshapesAroundRegion,
           /*late=*/true}};
}

}  // namespace lathe
