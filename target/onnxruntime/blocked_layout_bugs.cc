#include "target/onnxruntime/blocked_layout_bugs.h"

#include <array>
#include <optional>

#include "absl/algorithm/container.h"
#include "cost/kernel.h"
#include "ir/ops/op_info.h"
#include "ir/ops/views.h"
#include "target/onnxruntime/blocked_layout.h"
#include "target/onnxruntime/fusions.h"
#include "target/onnxruntime/lowering.h"

namespace lathe {
namespace {

using StateLookup = absl::FunctionRef<const BlockedState&(ValueId)>;

constexpr int kHeightAxis = 2;

bool IsBlockedPool(const Graph& graph, const Node& node, int block) {
  if (node.op != Op::kMaxPool && node.op != Op::kAveragePool) return false;
  const Type& y = graph.type(node.output());
  return RunsInFloat32(y) && y.rank() == 4 && !node.output(1) &&
         (*y.shape)[1].constant().value_or(1) % block == 0;
}

// Whether a Conv or a pool downstream of `value` fails if `height` is 0, in any
// layout. It visits at most `budget` nodes.
bool RejectsZeroHeight(const Graph& graph, ValueId value, const Dim& height,
                       int& budget) {
  for (const Use use : graph.uses(value)) {
    if (--budget < 0) return false;
    const Node& user = graph.node(use.node);
    if (user.block != graph.value(value).block) continue;
    if (IsPool(user.op) || IsGlobalPool(user.op)) return true;
    if (user.op == Op::kConv && use.index == 0) {
      const std::optional<WindowView> window =
          WindowView::FromNode(graph, user);
      if (window && !window->same_padding &&
          window->before[0] + window->after[0] < window->GetExtent(0))
        return true;
    }
    const Type& y = graph.type(user.output());
    if (y.rank() == 4 && (*y.shape)[kHeightAxis] == height &&
        RejectsZeroHeight(graph, user.output(), height, budget))
      return true;
  }
  return false;
}

// Whether the node's placement can decide that of a sum with an empty batch.
bool AffectsBlockedSums(const Graph& graph, const Node& node,
                        StateLookup get_state) {
  const auto is_blocked = [&](ValueId id) {
    return get_state(id).placement.blocked;
  };
  const auto is_constant = [&](ValueId id) {
    return !id || graph.constant(id) || get_state(id).placement.folded_at_load;
  };
  if (absl::c_all_of(node.inputs, is_constant)) return true;
  const Type& y = graph.type(node.output());
  return y.rank() == 4 &&
         (node.op == Op::kConv || node.op == Op::kTranspose ||
          IsPool(node.op) || absl::c_any_of(node.inputs, is_blocked)) &&
         !y.shape->front().IsAtLeast(1);
}

// The runtime compares origins, then constants and names. The writer gives
// equal dimensions one name, but the float32 copies of float16 values have only
// the batch's, which shape inference carries through a Conv or a pool.
bool AreShapesProvedEqual(const Graph& graph, ValueId lhs, ValueId rhs,
                          StateLookup get_state) {
  const bool keeps_names = graph.type(lhs).dtype == DataType::kFloat32;
  return absl::c_all_of(std::array{0, 2, 3}, [&](int axis) {
    if (get_state(lhs).origins[axis] == get_state(rhs).origins[axis])
      return true;
    const Dim& lhs_dim = (*graph.type(lhs).shape)[axis];
    const Dim& rhs_dim = (*graph.type(rhs).shape)[axis];
    if (!keeps_names && axis != 0 && !lhs_dim.is_constant()) return false;
    return lhs_dim == rhs_dim ||
           (!lhs_dim.name().empty() && lhs_dim.name() == rhs_dim.name());
  });
}

// A window keeps a dimension's origin if it has "same" padding, no dilation and
// a stride of 1 or 2.
void PropagateThroughWindow(const Graph& graph, const Node& node,
                            const BlockedState& input, BlockedState& state) {
  state.origins[0] = input.origins[0];
  const std::optional<WindowView> window = WindowView::FromNode(graph, node);
  if (!window || window->rank() != 2) return;
  const std::optional<PadView> pad = FindFoldedPad(graph, node.input(0));
  for (const int axis : {0, 1}) {
    const int64_t padding =
        window->before[axis] + window->after[axis] +
        (pad ? pad->before[axis + 2] + pad->after[axis + 2] : 0);
    if (window->dilations[axis] != 1 || window->strides[axis] > 2 ||
        (!window->same_padding && padding + 1 != window->kernel[axis]))
      continue;
    state.origins[axis + 2] = input.origins[axis + 2];
    state.origins[axis + 2].halving_count += window->strides[axis] == 2 ? 1 : 0;
  }
}

}  // namespace

bool TriggersBlockedAverageBug(const Graph& graph, const Node& node,
                               int block) {
  return node.op == Op::kAveragePool && graph.opset() >= 19 &&
         IsBlockedPool(graph, node, block) &&
         node.attributes.GetInt("ceil_mode", 0) != 0 &&
         node.attributes.GetInt("count_include_pad", 0) != 0;
}

bool TriggersEmptyPoolBug(const Graph& graph, const Node& node, int block) {
  if (!IsBlockedPool(graph, node, block)) return false;
  const Dim& height = (*graph.type(node.output()).shape)[kHeightAxis];
  if (height.IsAtLeast(1)) return false;
  // The input has a row or more, and the runtime's division truncates.
  const std::optional<WindowView> window = WindowView::FromNode(graph, node);
  if (!window || window->same_padding ||
      window->GetExtent(0) - 1 - window->before[0] - window->after[0] <
          window->strides[0])
    return false;
  int budget = 32;
  return !RejectsZeroHeight(graph, node.output(), height, budget);
}

BlockedState ComputeBlockedState(const Graph& graph, NodeId id, int block,
                                 StateLookup get_state) {
  const Node& node = graph.node(id);
  if (!AffectsBlockedSums(graph, node, get_state)) return {};
  const Runtime runtime{.channel_block_size = block,
                        .blocks_more_operators = true};
  BlockedState state{
      LowerForOrt({graph, EstimateKernel(graph, node), MatchFusion(graph, id),
                   [&](ValueId input) { return get_state(input).placement; }},
                  node, runtime)
          .placement};
  if (!state.placement.blocked) return state;
  state.origins.fill({id});

  const auto is_blocked = [&](ValueId input) {
    return get_state(input).placement.blocked && graph.type(input).rank() == 4;
  };
  const auto first = absl::c_find_if(node.inputs, is_blocked);
  if (first == node.inputs.end() || !state.placement.reads_blocked ||
      IsResize(node.op))
    return state;
  if (node.op == Op::kConv || IsPool(node.op) || IsGlobalPool(node.op)) {
    PropagateThroughWindow(graph, node, get_state(*first), state);
    return state;
  }
  state.fails_on_empty_batch =
      (node.op == Op::kAdd || node.op == Op::kSum) &&
      absl::c_all_of(node.inputs, is_blocked) &&
      !absl::c_all_of(node.inputs, [&](ValueId input) {
        return AreShapesProvedEqual(graph, *first, input, get_state);
      });
  if (!state.fails_on_empty_batch) state.origins = get_state(*first).origins;
  return state;
}

}  // namespace lathe
