#ifndef PASSES_QUANTIZE_LAYERS_H_
#define PASSES_QUANTIZE_LAYERS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "passes/manager/remark.h"
#include "passes/quantize/quantize.h"

namespace lathe::quantize {

// A float is `scale` * (a uint8 - `zero_point`).
struct Encoding {
  float scale = 1;
  int zero_point = 0;
};

// One quantized form of a layer.
struct Variant {
  QuantizationMethod method;
  // The constant operands, as the integer operator takes them.
  std::optional<Tensor> weight, weight_scales, bias;
  // For kDynamic: multiplies the channels of the input, to equalize them.
  std::optional<Tensor> input_factors;
  // For kStatic.
  std::vector<Encoding> input_encodings;
  Encoding output_encoding;

  // For kStatic, without the conversions at the border of a region.
  double saved_ns = 0;
  // Of the model's outputs, if only this layer is quantized.
  std::optional<double> error;
};

// A node that can be quantized, with the bias or activation after it.
struct Layer {
  enum class Kind : uint8_t {
    kMatrix,     // A MatMul or Gemm by a constant.
    kConv,       // A Conv with constant weights.
    kConnector,  // An operator without weights that may join Convs in a region.
  };

  // The axis of the channels in `value`, which is an input or the output.
  int GetChannelAxis(const Graph& graph, ValueId value) const {
    return kind == Kind::kMatrix ? *graph.type(value).rank() - 1 : 1;
  }

  Kind kind;
  NodeId node;
  std::vector<ValueId> inputs;  // The leading operands: the activations.
  ValueId output;
  std::vector<Variant> variants;
  std::string skip_reason;  // Why `variants` is empty.
};

// The variant of each layer, or null where it stays float.
using Plan = std::vector<const Variant*>;

// In execution order, without variants. Layers that cannot be quantized have
// a skip reason.
std::vector<Layer> FindLayers(const Graph& graph);

// Whether `conv` has one filter for each input channel.
bool IsDepthwise(const Graph& graph, const Node& conv);

// The weight of a matrix or Conv layer as [outputs, inputs per group, ...].
Tensor GetWeightByOutput(const Graph& graph, const Node& node);
// The bias of such a layer, or empty if it has none.
std::vector<float> ReadBias(const Graph& graph, const Layer& layer);

}  // namespace lathe::quantize

#endif  // PASSES_QUANTIZE_LAYERS_H_
