#include "passes/quantize/emitter.h"

#include <utility>
#include <vector>

#include "ir/op_set.h"
#include "passes/quantize/weights.h"

namespace lathe::quantize {
namespace {

using enum Op;

// Whether a node with float weights reads `value`, possibly through nodes that
// only move data.
bool FeedsWeightedNode(const Graph& graph, ValueId value, int depth = 3) {
  static constexpr OpSet kWeightedOps = {kConv, kConvTranspose, kGemm, kMatMul};
  static constexpr OpSet kMovingOps = {kMaxPool, kReshape,   kSlice,
                                       kSqueeze, kTranspose, kUnsqueeze};
  for (const Use use : graph.uses(value)) {
    const Node& user = graph.node(use.node);
    if (kWeightedOps.Contains(user.op) ||
        (depth > 0 && kMovingOps.Contains(user.op) &&
         FeedsWeightedNode(graph, user.output(), depth - 1)))
      return true;
  }
  return false;
}

}  // namespace

ValueId Emitter::AddLayer(const Layer& layer, const Variant& variant) {
  const Node node = patch_.graph().node(layer.node);
  if (variant.method != QuantizationMethod::kStatic) {
    const ValueId product = variant.method == QuantizationMethod::kDynamic
                                ? AddDynamicProduct(node, variant)
                                : AddBlockwiseProduct(node, variant);
    return variant.bias
               ? patch_.Add(kAdd, {product, patch_.AddConstant(*variant.bias)})
               : product;
  }
  const ValueId y = static_forms_[layer.output] = AddStaticLayer(node, variant);
  Encoding encoding = variant.output_encoding;
  if (!FeedsWeightedNode(patch_.graph(), layer.output))
    return AddConversion(kDequantizeLinear, y, encoding);
  // ONNX Runtime quantizes a float layer between DequantizeLinear and
  // QuantizeLinear on its own. An exact Mul prevents that.
  encoding.scale /= 2;
  return patch_.Add(
      kMul, {AddConversion(kDequantizeLinear, y, encoding), AddScale({2})});
}

// ONNX Runtime fuses these nodes, from DynamicQuantizeLinear to the bias.
ValueId Emitter::AddDynamicProduct(const Node& node, const Variant& variant) {
  std::vector<ValueId>& input = dynamic_forms_[node.input(0)];
  if (input.empty()) {
    const ValueId equalized = patch_.Add(
        kMul, {node.input(0), patch_.AddConstant(*variant.input_factors)});
    const NodeId quantize =
        patch_.AddNode({.op = kDynamicQuantizeLinear,
                        .inputs = {equalized},
                        .outputs = std::vector(3, equalized)});
    input = patch_.graph().node(quantize).outputs;
  }
  const ValueId sums = patch_.Add(
      {.op = kMatMulInteger,
       .inputs = {input[0], patch_.AddConstant(*variant.weight, node.input(1)),
                  input[2]},
       .name = node.name});
  return patch_.Add(
      kMul, {patch_.Add(kCast, {sums},
                        {{"to", static_cast<int64_t>(DataType::kFloat32)}}),
             patch_.Add(kMul, {input[1],
                               patch_.AddConstant(*variant.weight_scales)})});
}

ValueId Emitter::AddBlockwiseProduct(const Node& node, const Variant& variant) {
  // The kernel then rounds each block of the input to int8.
  constexpr int64_t kInt8AccuracyLevel = 4;
  const Ints dims = GetWeightByOutput(patch_.graph(), node).dims();
  return patch_.Add(
      {.op = kMsMatMulNBits,
       .inputs = {node.input(0),
                  patch_.AddConstant(*variant.weight, node.input(1)),
                  patch_.AddConstant(*variant.weight_scales)},
       .attributes = {{"K", dims[1]},
                      {"N", dims[0]},
                      {"bits", int64_t{8}},
                      {"block_size", kBlockSize},
                      {"accuracy_level", kInt8AccuracyLevel}},
       .name = node.name});
}

ValueId Emitter::AddStaticLayer(const Node& node, const Variant& variant) {
  const std::vector<Encoding>& encodings = variant.input_encodings;
  std::vector<ValueId> inputs;
  for (size_t i = 0; i < encodings.size(); ++i) {
    ValueId& input = static_forms_[node.input(i)];
    if (!input) input = AddRegionInput(node.input(i), encodings[i]);
    inputs.push_back(input);
  }
  if (node.op == kConv) {
    return patch_.Add(
        {.op = kQLinearConv,
         .inputs = {inputs[0], AddScale(encodings[0]),
                    AddZeroPoint(encodings[0]),
                    patch_.AddConstant(*variant.weight, node.input(1)),
                    patch_.AddConstant(*variant.weight_scales),
                    patch_.AddConstant(Tensor::FromScalar(DataType::kInt8, 0)),
                    AddScale(variant.output_encoding),
                    AddZeroPoint(variant.output_encoding),
                    patch_.AddConstant(*variant.bias)},
         .attributes = node.attributes,
         .name = node.name});
  }
  // ONNX has no integer form of these; runtimes fuse this pattern into theirs.
  for (size_t i = 0; i < inputs.size(); ++i)
    inputs[i] = AddConversion(kDequantizeLinear, inputs[i], encodings[i]);
  return AddConversion(kQuantizeLinear,
                       patch_.CloneNode(node, std::move(inputs)),
                       variant.output_encoding);
}

ValueId Emitter::AddRegionInput(ValueId x, Encoding encoding) {
  // ONNX Runtime would move the QuantizeLinear before the pool, whose uint8
  // kernel is over ten times slower than the blocked one. An exact Mul prevents
  // that.
  if (patch_.graph().Producer(x, kMaxPool)) {
    x = patch_.Add(kMul, {x, AddScale({0.5})});
    encoding.scale /= 2;
  }
  return AddConversion(kQuantizeLinear, x, encoding);
}

ValueId Emitter::AddScale(const Encoding& encoding) {
  return patch_.AddConstant(
      Tensor::FromScalar(DataType::kFloat32, encoding.scale));
}

ValueId Emitter::AddZeroPoint(const Encoding& encoding) {
  return patch_.AddConstant(
      Tensor::FromScalar(DataType::kUint8, encoding.zero_point));
}

ValueId Emitter::AddConversion(Op op, ValueId x, const Encoding& encoding) {
  return patch_.Add(op, {x, AddScale(encoding), AddZeroPoint(encoding)});
}

}  // namespace lathe::quantize
