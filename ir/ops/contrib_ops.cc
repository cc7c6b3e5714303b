#include "ir/ops/contrib_ops.h"

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>

#include "ir/limits.h"
#include "ir/op_set.h"
#include "ir/ops/schema.h"

namespace lathe {
namespace {

using enum Op;

Node CreateCoreNode(const Node& node, Op op,
                    std::initializer_list<size_t> operand_indices) {
  Node core{
      .op = op, .attributes = node.attributes, .outputs = {node.output()}};
  for (const size_t index : operand_indices)
    core.inputs.push_back(node.input(index));
  return core;
}

// Far above any model's, and low enough that no product of sizes overflows.
constexpr int64_t kMaxAttributeSize = 1 << 20;

bool IsValidSize(int64_t size) { return size > 0 && size <= kMaxAttributeSize; }

// The sizes of the queries, keys or values.
struct HeadLayout {
  Dim batch_size, length, head_count, head_size;
};

// Accepts [batch, heads, length, size], and [batch, length, heads * size] with
// a valid `head_count`.
std::optional<HeadLayout> GetHeadLayout(const Type& type, int64_t head_count) {
  if (!type.shape) return std::nullopt;
  const Shape& dims = *type.shape;
  if (dims.size() == 4) return HeadLayout{dims[0], dims[2], dims[1], dims[3]};
  if (dims.size() != 3 || !IsValidSize(head_count)) return std::nullopt;
  return HeadLayout{dims[0], dims[1], head_count,
                    FloorDiv(dims[2], head_count)};
}

// For operators whose first three operands are the queries, keys and values.
std::optional<AttentionView> ViewSeparateOperands(const Graph& graph,
                                                  const Node& node,
                                                  int64_t query_head_count,
                                                  int64_t key_head_count) {
  const auto queries =
      GetHeadLayout(graph.type(node.input(0)), query_head_count);
  const auto values = GetHeadLayout(graph.type(node.input(2)), key_head_count);
  if (!queries || !values) return std::nullopt;
  return AttentionView{.batch_size = queries->batch_size,
                       .query_length = queries->length,
                       .key_length = values->length,
                       .query_head_count = queries->head_count,
                       .key_head_count = values->head_count,
                       .head_size = queries->head_size,
                       .value_head_size = values->head_size};
}

// For self-attention on `x`, which is [batch, length, any size]. The heads of
// the queries, keys and values together have `packed_size` elements.
std::optional<AttentionView> ViewPackedOperand(const Type& x,
                                               const Dim& packed_size,
                                               int64_t query_head_count,
                                               int64_t key_head_count) {
  if (x.rank() != 3 || !IsValidSize(query_head_count) ||
      !IsValidSize(key_head_count))
    return std::nullopt;
  const Dim head_size =
      FloorDiv(packed_size, query_head_count + 2 * key_head_count);
  return AttentionView{.batch_size = (*x.shape)[0],
                       .query_length = (*x.shape)[1],
                       .key_length = (*x.shape)[1],
                       .query_head_count = query_head_count,
                       .key_head_count = key_head_count,
                       .head_size = head_size,
                       .value_head_size = head_size};
}

// For the operators that project their input by a weight.
std::optional<AttentionView> ViewProjectedOperand(const Graph& graph,
                                                  const Node& node,
                                                  int64_t head_count) {
  const Type& weight = graph.type(node.input(1));
  if (weight.rank() != 2) return std::nullopt;
  std::optional<AttentionView> view = ViewPackedOperand(
      graph.type(node.input(0)), weight.shape->back(), head_count, head_count);
  const Ints sizes = node.attributes.GetInts("qkv_hidden_sizes");
  if (!view || sizes.empty()) return view;
  if (sizes.size() != 3 || !IsValidSize(sizes[0]) || !IsValidSize(sizes[2]))
    return std::nullopt;
  view->head_size = sizes[0] / head_count;
  view->value_head_size = sizes[2] / head_count;
  return view;
}

}  // namespace

std::optional<Node> GetCoreNode(const Node& node) {
  switch (node.op) {
    case kMsFusedConv:
      return CreateCoreNode(node, kConv, {0, 1, 2});
    case kMsFusedGemm:
      return CreateCoreNode(node, kGemm, {0, 1, 2});
    case kMsQGemm:
      return CreateCoreNode(node, kGemm, {0, 3});
    case kMsDynamicQuantizeMatMul:
    case kMsMatMulIntegerToFloat:
      return CreateCoreNode(node, kMatMulInteger, {0, 1});
    case kMsBiasGelu:
    case kMsFastGelu:
    case kMsGelu:
      return CreateCoreNode(node, kGelu, {0});
    case kMsQuickGelu:
      return CreateCoreNode(node, kSwish, {0});
    case kMsSimplifiedLayerNormalization:
    case kMsSkipSimplifiedLayerNormalization:
      return CreateCoreNode(node, kRMSNormalization, {0});
    case kMsSkipLayerNormalization:
      return CreateCoreNode(node, kLayerNormalization, {0});
    case kMsRotaryEmbedding:
      return CreateCoreNode(node, kRotaryEmbedding, {0});
    case kMsDequantizeLinear:
      return CreateCoreNode(node, kDequantizeLinear, {0});
    case kMsQuantizeLinear:
      return CreateCoreNode(node, kQuantizeLinear, {0});
    case kMsQLinearAdd:
      return CreateCoreNode(node, kAdd, {0, 3});
    case kMsQLinearMul:
      return CreateCoreNode(node, kMul, {0, 3});
    case kMsQLinearWhere:
      return CreateCoreNode(node, kWhere, {0, 1, 4});
    case kMsQLinearLeakyRelu:
      return CreateCoreNode(node, kLeakyRelu, {0});
    case kMsQLinearSigmoid:
      return CreateCoreNode(node, kSigmoid, {0});
    case kMsQLinearSoftmax:
      return CreateCoreNode(node, kSoftmax, {0});
    case kMsQLinearAveragePool:
    case kMsQLinearGlobalAveragePool:
      if (node.attributes.GetInt("channels_last", 0) != 0) return std::nullopt;
      return CreateCoreNode(
          node,
          node.op == kMsQLinearAveragePool ? kAveragePool : kGlobalAveragePool,
          {0});
    case kMsQLinearConcat: {
      // The result's scale and zero point, then each part with its own.
      Node core = CreateCoreNode(node, kConcat, {});
      for (size_t i = 2; i < node.inputs.size(); i += 3)
        core.inputs.push_back(node.inputs[i]);
      return core;
    }
    default:
      return std::nullopt;
  }
}

bool IsContribLayerNorm(const Graph& graph, const Node& node) {
  return node.op == kOther && node.op_type() == "LayerNormalization" &&
         node.domain().empty() && graph.opset() >= kMinOpset &&
         !IsInOpset(graph, kLayerNormalization) &&
         graph.opset() <= GetNewestOpset() &&
         !graph.info().FindFunction(*node.other) && node.input(0) &&
         node.input(1) && node.output();
}

Op GetFusedActivation(const Node& node) {
  static constexpr OpSet kActivations = {kClip, kHardSigmoid, kLeakyRelu,
                                         kRelu, kSigmoid,     kTanh};
  const Op op = FindOpByName(node.attributes.GetString("activation", ""));
  return kActivations.Contains(op) ? op : kOther;
}

std::optional<AttentionView> AttentionView::FromNode(const Graph& graph,
                                                     const Node& node) {
  const int64_t head_count = node.attributes.GetInt(
      node.op == kAttention ? "q_num_heads" : "num_heads", 0);
  const int64_t key_head_count =
      node.attributes.GetInt("kv_num_heads", head_count);
  const Type& x = graph.type(node.input(0));
  std::optional<AttentionView> view;
  ValueId past;
  switch (node.op) {
    case kAttention:
    case kMsMultiHeadAttention:
      view = ViewSeparateOperands(graph, node, head_count, key_head_count);
      past = node.input(node.op == kAttention ? 4 : 6);
      break;
    case kMsGroupQueryAttention:
      if (x.rank() != 3) return std::nullopt;
      view = node.input(1)
                 ? ViewSeparateOperands(graph, node, head_count, key_head_count)
                 : ViewPackedOperand(x, x.shape->back(), head_count,
                                     key_head_count);
      past = node.input(3);
      break;
    case kMsAttention:
    case kMsQAttention:
      view = ViewProjectedOperand(graph, node, head_count);
      past = node.input(node.op == kMsAttention ? 4 : 8);
      break;
    default:
      break;
  }
  if (!view || !past) return view;
  const std::optional<Shape>& past_shape = graph.type(past).shape;
  if (!past_shape || past_shape->size() < 4) return std::nullopt;
  view->past_length = (*past_shape)[past_shape->size() - 2];
  return view;
}

}  // namespace lathe
