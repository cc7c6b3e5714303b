#include "passes/quantize/layers.h"

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "cost/kernel.h"
#include "ir/lazy_tensor.h"
#include "ir/op_set.h"
#include "ir/ops/views.h"

namespace lathe::quantize {
namespace {

using enum Op;

// DynamicQuantizeLinear is the newest of the operators that are needed.
constexpr int kMinQuantizedOpset = 11;
// ONNX Runtime 1.32 has no later QuantizeLinear.
constexpr int kMaxStaticOpset = 27;
// Up to this many products of a uint8 and an int8 have an int32 sum.
constexpr int64_t kMaxSumLength = 1 << 16;

// ONNX Runtime runs these on integers between DequantizeLinear and
// QuantizeLinear.
constexpr OpSet kConnectorOps = {
    kAdd, kAveragePool, kConcat,    kMaxPool,
    kMul, kSigmoid,     kLeakyRelu, kGlobalAveragePool};

bool IsActivation(const Graph& graph, ValueId value, int min_rank) {
  const Type& type = graph.type(value);
  return type.dtype == DataType::kFloat32 && type.rank() >= min_rank &&
         !IsWeight(graph, value);
}

// Whether `value` is a constant with one element for each of the last axis of
// `product`.
bool IsBiasVector(const Graph& graph, ValueId value, ValueId product) {
  const Tensor* bias = graph.constant(value);
  const Type& type = graph.type(product);
  return bias && bias->rank() >= 1 && bias->rank() <= type.rank() &&
         bias->dims().back() == bias->size() &&
         type.shape->back() == bias->size();
}

ValueId GetOtherOperand(const Node& node, ValueId operand) {
  return node.input(node.input(0) == operand ? 1 : 0);
}

// The result of the node after `layer` if the layer absorbs it, or else its
// own.
ValueId FindLayerOutput(const Graph& graph, const Layer& layer) {
  const Node& node = graph.node(layer.node);
  const ValueId y = node.output();
  const NodeId user_id = graph.GetSoleUser(y);
  if (!user_id || graph.node(user_id).block != node.block) return y;
  const Node& user = graph.node(user_id);
  if (layer.kind == Layer::Kind::kMatrix) {
    return node.op == kMatMul && user.op == kAdd &&
                   IsBiasVector(graph, GetOtherOperand(user, y), y)
               ? user.output()
               : y;
  }
  // The range of the encoding then starts at 0, so saturation clips.
  const std::optional<ClipView> clip = ClipView::FromNode(graph, user);
  return node.op != kMaxPool && clip && clip->low == 0 &&
                 graph.type(user.output()).shape == graph.type(y).shape
             ? user.output()
             : y;
}

std::string FindSkipReason(const Graph& graph, const Layer& layer) {
  const Node& node = graph.node(layer.node);
  if (graph.opset() < kMinQuantizedOpset) {
    return absl::StrCat(
        "opset ", graph.opset(),
        " lacks the integer operators; pass --opset=", kMinQuantizedOpset);
  }
  if (graph.opset() > kMaxStaticOpset && layer.kind != Layer::Kind::kMatrix) {
    return absl::StrCat("ONNX Runtime lacks the QuantizeLinear of opset ",
                        graph.opset(), "; pass --opset=", kMaxStaticOpset);
  }
  if (node.block != Graph::kMain) return "it is inside a subgraph";
  if (graph.type(node.output()).dtype != DataType::kFloat32)
    return "it is not known to be float32";
  if (!IsActivation(graph, node.input(0), 2) || !EstimateKernel(graph, node))
    return "its input is constant, a vector or of unknown shape";
  if (layer.kind == Layer::Kind::kConnector) return "";
  const Tensor* weight = graph.constant(node.input(1));
  if (!weight || (node.input(2) && !graph.constant(node.input(2))))
    return "its weights are not constant";
  if (layer.kind == Layer::Kind::kMatrix &&
      (weight->rank() != 2 || node.attributes.GetInt("transA", 0) != 0 ||
       (node.input(2) && !IsBiasVector(graph, node.input(2), node.output()))))
    return "it is not a product by one matrix, plus a vector";
  if (weight->size() == 0 ||
      weight->size() / GetWeightByOutput(graph, node).dims()[0] > kMaxSumLength)
    return "its sums are empty, or could overflow int32";
  return "";
}

std::optional<Layer::Kind> ClassifyNode(const Graph& graph, const Node& node) {
  if (node.op == kMatMul || node.op == kGemm) return Layer::Kind::kMatrix;
  if (node.op == kConv) return Layer::Kind::kConv;
  const auto is_feature_map = [&](ValueId input) {
    return IsActivation(graph, input, 3) &&
           graph.type(input).rank() == graph.type(node.output()).rank();
  };
  // The runtime would copy this attribute to an operator that rejects it.
  if (node.op == kAveragePool && node.attributes.Find("dilations"))
    return std::nullopt;
  if (kConnectorOps.Contains(node.op) && !node.output(1) &&
      absl::c_all_of(node.inputs, is_feature_map))
    return Layer::Kind::kConnector;
  return std::nullopt;
}

}  // namespace

std::vector<Layer> FindLayers(const Graph& graph) {
  std::vector<Layer> layers;
  // Connectors matter only downstream of a Conv, before any matrix product.
  std::vector<bool> follows_conv(graph.value_capacity());
  for (const NodeId id : graph.GetAllNodes()) {
    const Node& node = graph.node(id);
    const std::optional<Layer::Kind> kind = ClassifyNode(graph, node);
    if (!node.output()) continue;
    follows_conv[node.output().index()] =
        node.op == kConv || (kind != Layer::Kind::kMatrix &&
                             absl::c_any_of(node.inputs, [&](ValueId input) {
                               return input && follows_conv[input.index()];
                             }));
    if (!kind) continue;
    const bool is_connector = kind == Layer::Kind::kConnector;
    Layer layer{*kind, id,
                is_connector ? node.inputs : std::vector{node.input(0)},
                node.output()};
    layer.skip_reason = FindSkipReason(graph, layer);
    if (is_connector &&
        (!layer.skip_reason.empty() || !follows_conv[node.output().index()]))
      continue;
    if (layer.skip_reason.empty()) layer.output = FindLayerOutput(graph, layer);
    layers.push_back(std::move(layer));
  }
  return layers;
}

bool IsDepthwise(const Graph& graph, const Node& conv) {
  const Ints& dims = graph.constant(conv.input(1))->dims();
  return dims[1] == 1 && dims[0] == conv.attributes.GetInt("group", 1);
}

Tensor GetWeightByOutput(const Graph& graph, const Node& node) {
  const Tensor& weight = *graph.constant(node.input(1));
  if (node.op == kConv) return weight;
  const Tensor matrix = node.attributes.GetInt("transB", 0) != 0
                            ? weight
                            : TransposeTensor(weight, Permutation::Reversed(2));
  const double alpha = node.attributes.GetFloat("alpha", 1);
  return ScaleChannels(matrix, {.factors = {alpha}, .inner = matrix.size()});
}

std::vector<float> ReadBias(const Graph& graph, const Layer& layer) {
  const Node& node = graph.node(layer.node);
  const Node* sum = graph.Producer(layer.output, kAdd);
  const Tensor* tensor = graph.constant(
      sum ? GetOtherOperand(*sum, node.output()) : node.input(2));
  Floats bias = tensor ? ReadFloats(*tensor) : Floats();
  for (float& element : bias) element *= node.attributes.GetFloat("beta", 1);
  return bias;
}

}  // namespace lathe::quantize
