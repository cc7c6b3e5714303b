#include "passes/quantize/variants.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "ir/lazy_tensor.h"
#include "ir/ops/views.h"
#include "passes/quantize/equalization.h"
#include "passes/quantize/weights.h"

namespace lathe::quantize {
namespace {

using enum QuantizationMethod;

Tensor CreateVector(const Floats& values) {
  return CreateFloatTensor({std::ssize(values)}, values);
}

class VariantBuilder {
 public:
  VariantBuilder(const Graph& graph, const Statistics& statistics,
                 const std::vector<Layer>& layers)
      : graph_(graph), statistics_(statistics) {
    for (const Layer& layer : layers) {
      if (layer.kind == Layer::Kind::kMatrix && layer.skip_reason.empty())
        matrix_consumers_[layer.inputs[0]].push_back(layer.node);
    }
  }

  std::optional<Variant> BuildDynamicVariant(const Layer& layer) {
    const ValueId x = layer.inputs[0];
    const ChannelStatistics* input =
        FindStatistics(x, layer.GetChannelAxis(graph_, x));
    if (input == nullptr) return std::nullopt;
    // Layers that read the same value share its quantization.
    std::vector<double>& divisors = divisors_[x];
    if (divisors.empty())
      divisors =
          ComputeEqualizingDivisors(graph_, {input}, matrix_consumers_[x]);
    Floats factors(divisors.size()), means = input->mean;
    for (size_t c = 0; c < divisors.size(); ++c) {
      factors[c] = static_cast<float>(1 / divisors[c]);
      means[c] *= factors[c];
    }
    const std::optional<RoundedWeight> rounded =
        RoundByOutput(ScaleInputChannels(GetWeight(layer), divisors), means,
                      /*limit_pair_sums=*/true);
    if (!rounded) return std::nullopt;
    const Tensor by_input =
        TransposeTensor(rounded->values, Permutation::Reversed(2));
    return Variant{
        .method = kDynamic,
        // It is written once for each plan that is tried.
        .weight = Tensor::FromBytes(by_input.dtype(), by_input.dims(),
                                    std::string(by_input.Read().view)),
        .weight_scales = CreateVector(rounded->scales),
        .bias = CreateVector(CorrectBias(layer, *rounded)),
        .input_factors = CreateVector(factors)};
  }

  std::optional<Variant> BuildBlockwiseVariant(const Layer& layer) const {
    const ValueId x = layer.inputs[0];
    if (!FindStatistics(x, layer.GetChannelAxis(graph_, x)))
      return std::nullopt;
    const std::optional<RoundedWeight> rounded = RoundByBlock(GetWeight(layer));
    if (!rounded) return std::nullopt;
    const Ints& dims = rounded->values.dims();
    const Floats bias = ReadBias(graph_, layer);
    return Variant{
        .method = kBlockwise,
        .weight = rounded->values,
        .weight_scales = CreateFloatTensor({dims[0], dims[1]}, rounded->scales),
        .bias =
            bias.empty() ? std::nullopt : std::optional(CreateVector(bias))};
  }

  // Layers must come in execution order.
  std::optional<Variant> BuildStaticVariant(const Layer& layer) {
    const Node& node = graph_.node(layer.node);
    Variant variant{.method = kStatic};
    for (const ValueId input : layer.inputs) {
      const std::optional<Encoding> encoding = GetEncoding(input);
      if (!encoding) return std::nullopt;
      variant.input_encodings.push_back(*encoding);
    }
    // The runtime pools integers only if both sides have the same encoding.
    if (node.op == Op::kMaxPool)
      inherited_encodings_[layer.output] = variant.input_encodings[0];
    const std::optional<Encoding> output = GetEncoding(layer.output);
    if (!output) return std::nullopt;
    variant.output_encoding = *output;
    if (layer.kind == Layer::Kind::kConv && !AddConvWeights(layer, variant))
      return std::nullopt;
    return variant;
  }

 private:
  const ChannelStatistics* FindStatistics(ValueId value, int axis) const {
    const auto it = statistics_.find({value, axis});
    return it == statistics_.end() ? nullptr : &it->second;
  }

  Tensor GetWeight(const Layer& layer) const {
    return GetWeightByOutput(graph_, graph_.node(layer.node));
  }

  Floats CorrectBias(const Layer& layer, const RoundedWeight& rounded) const {
    Floats bias = ReadBias(graph_, layer);
    bias.resize(rounded.bias_corrections.size());
    for (size_t i = 0; i < bias.size(); ++i)
      bias[i] += rounded.bias_corrections[i];
    return bias;
  }

  // Covers 0 and all that the samples gave.
  std::optional<Encoding> GetEncoding(ValueId value) const {
    constexpr float kMaxLevel = 255, kMinScale = 1e-12f;
    constexpr float kMinHeadroom = 1.1f, kMaxHeadroom = 1.5f;
    if (inherited_encodings_.contains(value))
      return inherited_encodings_.at(value);
    const ChannelStatistics* statistics = FindStatistics(value, 1);
    if (statistics == nullptr) return std::nullopt;
    float low = std::min(*absl::c_min_element(statistics->min), 0.0f),
          high = std::max(*absl::c_max_element(statistics->max), 0.0f);
    // The more the samples differ, the further other inputs may exceed them.
    const float typical_peak =
                    std::max(*absl::c_max_element(statistics->peak), kMinScale),
                headroom = std::clamp(std::max(-low, high) / typical_peak,
                                      kMinHeadroom, kMaxHeadroom);
    low *= headroom;
    high *= headroom;
    // A layer that absorbs a Clip relies on saturation.
    if (const NodeId producer = graph_.producer(value)) {
      if (const auto clip = ClipView::FromNode(graph_, graph_.node(producer)))
        high = static_cast<float>(
            std::min<double>(high, std::max(clip->high, 0.0)));
    }
    const float scale = std::max(high / kMaxLevel - low / kMaxLevel, kMinScale);
    return Encoding{scale, static_cast<int>(std::lround(-low / scale))};
  }

  bool AddConvWeights(const Layer& layer, Variant& variant) const {
    // Leaves half of the int32 range to the products.
    constexpr double kMaxBiasLevel = 1 << 30;
    const ChannelStatistics* input = FindStatistics(layer.inputs[0], 1);
    if (input == nullptr) return false;
    const float input_scale = variant.input_encodings[0].scale;
    Floats min_scales = ReadBias(graph_, layer);
    for (float& scale : min_scales)
      scale = static_cast<float>(std::abs(scale) / input_scale / kMaxBiasLevel);
    // Depthwise kernels widen each product.
    const std::optional<RoundedWeight> rounded = RoundByOutput(
        GetWeight(layer), input->mean,
        !IsDepthwise(graph_, graph_.node(layer.node)), min_scales);
    if (!rounded) return false;
    const Floats bias = CorrectBias(layer, *rounded);
    Ints levels(bias.size());
    for (size_t i = 0; i < bias.size(); ++i)
      levels[i] = std::llround(bias[i] / input_scale / rounded->scales[i]);
    variant.weight = rounded->values;
    variant.weight_scales = CreateVector(rounded->scales);
    variant.bias =
        Tensor::FromInts(DataType::kInt32, {std::ssize(levels)}, levels);
    return true;
  }

  const Graph& graph_;
  const Statistics& statistics_;
  std::map<ValueId, std::vector<NodeId>> matrix_consumers_;
  std::map<ValueId, std::vector<double>> divisors_;
  std::map<ValueId, Encoding> inherited_encodings_;
};

}  // namespace

void AddVariants(const Graph& graph, const Statistics& statistics,
                 const Target& target, const ProgressCallback& progress,
                 std::vector<Layer>& layers) {
  VariantBuilder builder(graph, statistics, layers);
  for (Layer& layer : layers) {
    if (!layer.skip_reason.empty()) continue;
    progress("Rounding weights", static_cast<double>(&layer - layers.data()) /
                                     static_cast<double>(layers.size()));
    const auto add_variant = [&](std::optional<Variant> variant) {
      if (variant) layer.variants.push_back(*std::move(variant));
    };
    if (layer.kind == Layer::Kind::kMatrix) {
      add_variant(builder.BuildDynamicVariant(layer));
      if (target.AllowsDomain("com.microsoft"))
        add_variant(builder.BuildBlockwiseVariant(layer));
    } else {
      add_variant(builder.BuildStaticVariant(layer));
    }
    if (layer.variants.empty())
      layer.skip_reason = "its weights or activations are empty or not finite";
  }
}

}  // namespace lathe::quantize
