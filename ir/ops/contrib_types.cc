#include "ir/ops/contrib_types.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "ir/limits.h"
#include "ir/ops/contrib_ops.h"
#include "ir/ops/op_info.h"
#include "ir/ops/shape_rules.h"
#include "ir/ops/views.h"

namespace lathe {
namespace {

using enum Op;
using MaybeShape = std::optional<Shape>;

// The element type of the first result.
DataType InferElementType(const Graph& graph, const Node& node) {
  const auto get_dtype = [&](size_t index) {
    return graph.type(node.input(index)).dtype;
  };
  switch (node.op) {
    case kMsDequantizeLinear:
    case kMsQLinearWhere:
    case kMsSimplifiedLayerNormalization:
      return get_dtype(1);
    case kMsEmbedLayerNormalization:
    case kMsGatherBlockQuantized:
    case kMsMatMulIntegerToFloat:
    case kMsQAttention:
    case kMsQLinearConcat:
      return get_dtype(2);
    case kMsQuantizeLinear:
      return node.input(2) ? get_dtype(2) : DataType::kUint8;
    case kMsQGemm:
      return node.input(8) ? get_dtype(8) : DataType::kFloat32;
    default:
      return get_dtype(0);
  }
}

// The shape of an operand of FusedMatMul or Gemm, with its transpositions
// applied. `side` is 'A' or 'B'.
MaybeShape GetMatrixShape(const Graph& graph, const Node& node, char side) {
  MaybeShape shape = graph.type(node.input(side - 'A')).shape;
  if (!shape || shape->size() < 2) return std::nullopt;
  const std::string_view suffix(&side, 1);
  if (node.attributes.GetInt(absl::StrCat("transBatch", suffix), 0) != 0)
    std::rotate(shape->begin(), shape->begin() + 1, shape->end() - 1);
  if (node.attributes.GetInt(absl::StrCat("trans", suffix), 0) != 0)
    std::iter_swap(shape->end() - 2, shape->end() - 1);
  return shape;
}

MaybeShape InferProductShape(const Graph& graph, const Node& node) {
  return MultiplyMatrixShapes(GetMatrixShape(graph, node, 'A'),
                              GetMatrixShape(graph, node, 'B'));
}

MaybeShape InferCoreShape(const Graph& graph, const Node& core) {
  MaybeShape shape = graph.type(core.input(0)).shape;
  if (core.op == kGemm || core.op == kMatMulInteger)
    return InferProductShape(graph, core);
  if (core.op == kGlobalAveragePool) {
    if (!shape || shape->size() < 3) return std::nullopt;
    std::fill(shape->begin() + 2, shape->end(), 1);
  }
  const ShapeRule rule = GetOpInfo(core.op).refine_shape;
  return rule != nullptr ? rule(graph, core) : shape;
}

MaybeShape InferBlockQuantizedProductShape(const Graph& graph,
                                           const Node& node) {
  MaybeShape shape = graph.type(node.input(0)).shape;
  const int64_t column_count = node.attributes.GetInt("N", 0);
  if (!shape || shape->empty() || column_count < 1) return std::nullopt;
  shape->back() = column_count;
  return shape;
}

MaybeShape InferBlockQuantizedGatherShape(const Graph& graph,
                                          const Node& node) {
  const Type &data = graph.type(node.input(0)),
             &indices = graph.type(node.input(1));
  const std::optional<int> axis = NormalizeAxis(
      node.attributes.GetInt("gather_axis", 0), data.rank().value_or(0));
  if (!axis || !indices.shape) return std::nullopt;
  Shape shape = *data.shape;
  if (data.dtype == DataType::kUint8) {
    // Each byte packs several elements of the last axis.
    const int64_t bits = node.attributes.GetInt("bits", 4);
    if (bits != 2 && bits != 4 && bits != 8) return std::nullopt;
    shape.back() = shape.back() * (8 / bits);
  }
  shape.insert(shape.erase(shape.begin() + *axis), indices.shape->begin(),
               indices.shape->end());
  return shape;
}

// The length of the keys and values that an attention operator returns.
Dim InferPresentLength(const Graph& graph, const Node& node,
                       const AttentionView& view) {
  const Dim total = view.past_length + view.key_length;
  const bool appends =
      node.op == kMsMultiHeadAttention
          ? !node.input(8) && graph.type(node.input(1)).rank() == 3
          : node.op != kMsGroupQueryAttention &&
                node.attributes.GetInt("past_present_share_buffer", 0) == 0;
  if (appends) return total;
  // Otherwise the length depends on whether the past is a preallocated buffer.
  const MaybeShape& known = graph.type(node.output(1)).shape;
  return known && known->size() >= 4 ? (*known)[known->size() - 2]
                                     : total.CreateSymbolWithSameSamples();
}

std::vector<MaybeShape> InferAttentionShapes(const Graph& graph,
                                             const Node& node) {
  const std::optional<AttentionView> view =
      AttentionView::FromNode(graph, node);
  if (!view) return {};
  const Shape result = {view->batch_size, view->query_length,
                        view->query_head_count * view->value_head_size};
  Shape keys = {view->batch_size, view->key_head_count,
                InferPresentLength(graph, node, *view), view->head_size};
  if (node.op == kMsAttention || node.op == kMsQAttention) {
    keys.insert(keys.begin(), 2);  // Stacked with the values.
    return {result, keys};
  }
  // A quantized cache packs its elements.
  if (node.attributes.GetInt("kv_cache_bit_width", 0) != 0) return {result};
  Shape values = keys;
  values.back() = view->value_head_size;
  return {result, keys, values};
}

std::vector<MaybeShape> InferEmbeddingShapes(const Graph& graph,
                                             const Node& node) {
  const Type &ids = graph.type(node.input(0)),
             &table = graph.type(node.input(2));
  if (ids.rank() != 2 || table.rank() != 2) return {};
  const Shape shape = {(*ids.shape)[0], (*ids.shape)[1], (*table.shape)[1]};
  return {shape, Shape{shape[0]}, shape};
}

std::vector<MaybeShape> InferLstmShapes(const Graph& graph, const Node& node) {
  const Type &x = graph.type(node.input(0)),
             &recurrence = graph.type(node.input(2));
  if (x.rank() != 3 || recurrence.rank() != 3) return {};
  const Shape state = {(*recurrence.shape)[0], (*x.shape)[1],
                       (*recurrence.shape)[1]};
  return {Shape{(*x.shape)[0], state[0], state[1], state[2]}, state, state};
}

// By result; it may have fewer or more elements than `node` has results.
std::vector<MaybeShape> InferShapes(const Graph& graph, const Node& node) {
  switch (node.op) {
    case kMsAttention:
    case kMsGroupQueryAttention:
    case kMsMultiHeadAttention:
    case kMsQAttention:
      return InferAttentionShapes(graph, node);
    case kMsDynamicQuantizeLSTM:
      return InferLstmShapes(graph, node);
    case kMsEmbedLayerNormalization:
      return InferEmbeddingShapes(graph, node);
    case kMsFusedMatMul:
      return {InferProductShape(graph, node)};
    case kMsGatherBlockQuantized:
      return {InferBlockQuantizedGatherShape(graph, node)};
    case kMsMatMulBnb4:
    case kMsMatMulNBits:
      return {InferBlockQuantizedProductShape(graph, node)};
    case kMsSkipLayerNormalization:
    case kMsSkipSimplifiedLayerNormalization: {
      // The fourth result is the sum before the normalization.
      const MaybeShape& shape = graph.type(node.input(0)).shape;
      return {shape, std::nullopt, std::nullopt, shape};
    }
    default: {
      const std::optional<Node> core = GetCoreNode(node);
      return {core ? InferCoreShape(graph, *core) : std::nullopt};
    }
  }
}

bool HasDataOperands(const Node& node) {
  const std::optional<Node> core = GetCoreNode(node);
  if (!core) return static_cast<bool>(node.input(0));
  // Only the bias of a Conv or a Gemm is optional.
  const size_t count =
      core->op == kConv || core->op == kGemm ? 2 : core->inputs.size();
  return count > 0 &&
         std::all_of(core->inputs.begin(),
                     core->inputs.begin() + static_cast<ptrdiff_t>(count),
                     [](ValueId id) { return static_cast<bool>(id); });
}

}  // namespace

absl::StatusOr<std::vector<Type>> InferContribTypes(const Graph& graph,
                                                    const Node& node) {
  if (!HasDataOperands(node) || !node.attributes.GetBlocks().empty() ||
      (!node.output() && node.op != kMsDynamicQuantizeLSTM) ||
      node.outputs.empty() ||
      (IsPointwise(node.op) && node.inputs.size() + node.outputs.size() != 2)) {
    return absl::UnimplementedError(
        absl::StrCat("this form of ", node.op_type(), " is unknown"));
  }
  std::vector<MaybeShape> shapes = InferShapes(graph, node);
  shapes.resize(node.outputs.size());
  const DataType dtype = InferElementType(graph, node);
  std::vector<Type> types(node.outputs.size());
  types[0].dtype = dtype;
  for (size_t i = 0; i < types.size(); ++i) {
    if (shapes[i] && shapes[i]->size() <= kMaxRank)
      types[i] = {dtype, std::move(shapes[i])};
  }
  if (node.op == kMsEmbedLayerNormalization && types.size() > 1)
    types[1].dtype = DataType::kInt32;
  return types;
}

}  // namespace lathe
