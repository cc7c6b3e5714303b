#include "analysis/inspect/likely_layout.h"

#include <deque>
#include <optional>
#include <string>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "ir/ops/op_info.h"
#include "ir/ops/views.h"

namespace lathe {
namespace {

using enum Op;

bool IsChannelsFirstOp(Op op) {
  return op == kConv || op == kConvTranspose || op == kQLinearConv ||
         op == kConvInteger || op == kBatchNormalization ||
         op == kInstanceNormalization || op == kDepthToSpace ||
         op == kSpaceToDepth || op == kLRN || IsPool(op) || IsGlobalPool(op);
}

// Whether `op` keeps the axis order between an operand and a result of equal
// rank.
bool PreservesAxisOrder(Op op) {
  return IsPointwise(op) || IsBroadcasting(op) || IsResize(op) ||
         IsSoftmax(op) || IsReduction(op) || op == kIdentity || op == kCast ||
         op == kConcat || op == kSplit || op == kSlice || op == kPad ||
         op == kQuantizeLinear || op == kDequantizeLinear ||
         op == kLayerNormalization;
}

// Searches downstream of an input, or upstream of an output.
std::string InferLayoutFromOperators(const Graph& graph, ValueId start,
                                     int rank) {
  const bool downstream = !graph.producer(start);
  // Each value with the Transpose that turns `start` into its layout.
  std::deque<std::pair<ValueId, Permutation>> queue = {
      {start, Permutation::Identity(rank)}};
  absl::flat_hash_set<NodeId> visited;
  for (; !queue.empty(); queue.pop_front()) {
    const auto [value, order] = queue.front();
    std::vector<Use> steps;
    if (downstream) {
      for (const Use use : graph.uses(value)) steps.push_back(use);
    } else if (graph.producer(value)) {
      steps.push_back({graph.producer(value)});
    }
    for (const Use step : steps) {
      if (!visited.insert(step.node).second) continue;
      const Node& node = graph.node(step.node);
      if (IsChannelsFirstOp(node.op) && step.index == 0) {
        const std::string channels_first =
            "nc" + std::string("dhw").substr(5 - rank);
        std::string layout(rank, ' ');
        for (int axis = 0; axis < rank; ++axis)
          layout[order[axis]] = channels_first[axis];
        return layout;
      }
      Permutation next = order;
      if (const auto permutation = GetPermutation(graph, node);
          permutation && permutation->rank() == rank) {
        next = order.ComposeWith(downstream ? *permutation
                                            : permutation->Inverse());
      } else if (!PreservesAxisOrder(node.op)) {
        continue;
      }
      for (const ValueId neighbour : downstream ? node.outputs : node.inputs) {
        if (graph.type(neighbour).rank() == rank)
          queue.emplace_back(neighbour, next);
      }
    }
  }
  return "";
}

// Recognizes only images: a short channel axis next to two long axes.
std::string InferLayoutFromShape(const Shape& shape) {
  static constexpr int64_t kMaxChannelCount = 4, kMinSpatialSize = 8;
  if (shape.size() > 4) return "";
  const auto is_channel_dim = [](const Dim& dim) {
    return dim.constant().value_or(kMinSpatialSize) <= kMaxChannelCount;
  };
  const auto is_spatial_dim = [](const Dim& dim) {
    // A decoder's cache, [batch, heads, sequence, width], is no image.
    return dim.constant().value_or(kMinSpatialSize) >= kMinSpatialSize &&
           !absl::StrContainsIgnoreCase(dim.name(), "seq");
  };
  const bool batched = shape.size() == 4;
  const Dim &a = shape.end()[-3], &b = shape.end()[-2], &c = shape.back();
  // Otherwise every [batch, length, width] would count.
  if (!batched && a != 3 && (c != 3 || a.sample() == 1)) return "";
  const std::string batch = batched ? "n" : "";
  if (is_channel_dim(a) && is_spatial_dim(b) && is_spatial_dim(c))
    return batch + "chw";
  return is_spatial_dim(a) && is_spatial_dim(b) && is_channel_dim(c)
             ? batch + "hwc"
             : "";
}

}  // namespace

std::string InferLikelyLayout(const Graph& graph, ValueId id) {
  const int rank = graph.type(id).rank().value_or(0);
  if (rank < 3 || rank > 5) return "";
  const std::string layout = InferLayoutFromOperators(graph, id, rank);
  return layout.empty() ? InferLayoutFromShape(*graph.type(id).shape) : layout;
}

}  // namespace lathe
