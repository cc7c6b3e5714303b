// Kernels with weights or windows.

#include <algorithm>
#include <string>
#include <vector>

#include "calibration/workloads.h"
#include "passes/utils/upsampling.h"

namespace lathe::calibration {
namespace {

using enum Op;

// No layer has more multiply-accumulates, variant keeps a workload to a few ms.
constexpr int64_t kMaxMacCount = 60'000'000;
constexpr int64_t kMaxElementCount = 1'500'000;

ValueId AddBoundedImageInput(WorkloadBuilder& builder, int64_t channels,
                             int64_t macs_per_element) {
  return builder.AddImageInput(
      channels, builder.ChooseSize(
                    4000, std::clamp<int64_t>(kMaxMacCount / macs_per_element,
                                              4000, kMaxElementCount)));
}

ValueId BuildBlockedConvs(WorkloadBuilder& builder) {
  builder.optimized = true;
  const int64_t a = builder.ChooseMultiple(8, 4, 256),
                b = builder.ChooseMultiple(8, 4, 256);
  const Ints kernel = builder.ChooseValue<Ints>(
      {{3, 3}, {3, 3}, {1, 3}, {5, 5}, {1, 7}, {5, 1}});
  const ValueId x = AddBoundedImageInput(builder, a, b * kernel[0] * kernel[1]);
  return builder.AddConv(builder.AddConv(x, b, kernel), a, kernel,
                         builder.ChooseValue({1, 1, 2}));
}

ValueId BuildBlockedPointwiseConvs(WorkloadBuilder& builder) {
  builder.optimized = true;
  const int64_t a = builder.ChooseMultiple(8, 4, 256),
                b = builder.ChooseMultiple(8, 8, 1024);
  const bool residual = builder.ChooseValue({false, true});
  ValueId x = builder.AddConv(
      AddBoundedImageInput(builder, a, std::max(3 * b, 80 * b / a)), a, {1, 1});
  for (int i = 0; i < 2; ++i) {
    const ValueId y = builder.AddConv(
        builder.Add(kRelu, {builder.AddConv(x, b, {1, 1})}), a, {1, 1});
    x = residual ? builder.Add(kAdd, {y, x}) : y;
  }
  return x;
}

ValueId BuildFirstConv(WorkloadBuilder& builder) {
  builder.optimized = true;
  const int64_t inputs = builder.ChooseValue({1, 3, 3, 4}),
                outputs = builder.ChooseMultiple(8, 4, 64);
  const Ints kernel = builder.ChooseValue<Ints>(
      {{3, 3}, {3, 3}, {5, 5}, {7, 7}, {1, 65}, {1, 1}});
  const ValueId x = AddBoundedImageInput(
      builder, inputs, outputs * std::max<int64_t>(kernel[0] * kernel[1], 40));
  return builder.Add(
      kGlobalAveragePool,
      {builder.AddConv(x, outputs, kernel, builder.ChooseValue({1, 2}))});
}

// With fewer channels than a block, a Conv reads outside the blocked layout.
ValueId BuildNarrowConvs(WorkloadBuilder& builder) {
  builder.optimized = true;
  const int64_t narrow = builder.ChooseValue({4, 8, 8, 12}),
                wide = builder.ChooseValue({4, 16, 32, 64});
  const Ints kernel =
      builder.ChooseValue<Ints>({{1, 1}, {1, 1}, {3, 3}, {3, 15}});
  const ValueId x = builder.AddImageInput(
      narrow,
      builder.ChooseSize(4000, kMaxElementCount / kernel[0] / kernel[1] *
                                   narrow / std::max<int64_t>(wide, 24) * 3));
  return builder.Add(
      kGlobalAveragePool,
      {builder.AddConv(builder.AddConv(x, narrow, {1, 1}, 1, narrow), wide,
                       kernel)});
}

ValueId AddDepthwiseConvs(WorkloadBuilder& builder, int64_t channels,
                          int layers) {
  const int64_t side = builder.ChooseValue({1, 3, 3, 3, 5, 7});
  ValueId x =
      AddBoundedImageInput(builder, channels, side * side * 24 / layers);
  for (int i = 0; i < layers; ++i)
    x = builder.AddConv(x, channels, {side, side},
                        i == 1 ? builder.ChooseValue({1, 1, 2}) : 1, channels);
  return x;
}

ValueId BuildBlockedDepthwiseConvs(WorkloadBuilder& builder) {
  builder.optimized = true;
  return AddDepthwiseConvs(builder, builder.ChooseMultiple(16, 8, 512), 4);
}

ValueId BuildPlainDepthwiseConvs(WorkloadBuilder& builder) {
  return AddDepthwiseConvs(builder, builder.ChooseSize(3, 256), 2);
}

ValueId BuildPlainConvs(WorkloadBuilder& builder) {
  const int64_t a = builder.ChooseSize(2, 200), b = builder.ChooseSize(1, 200),
                side = builder.ChooseValue({1, 3, 3});
  const ValueId x =
      AddBoundedImageInput(builder, a, (b + 16) * side * side * 2);
  return builder.AddConv(builder.AddConv(x, b, {side, side}), a, {side, side},
                         builder.ChooseValue({1, 1, 1, 2}));
}

ValueId BuildSequenceConvs(WorkloadBuilder& builder) {
  const int64_t a = builder.ChooseSize(16, 256),
                b = builder.ChooseSize(16, 256),
                taps = builder.ChooseValue({1, 3, 5});
  const ValueId x = builder.AddInput({1, a, builder.ChooseSize(1, 256)});
  return builder.AddConv(builder.AddConv(x, b, {taps}), a, {taps},
                         builder.ChooseValue({1, 2}));
}

ValueId BuildTransposedConv(WorkloadBuilder& builder) {
  const int64_t a = builder.ChooseSize(4, 128), b = builder.ChooseSize(1, 64),
                side = builder.ChooseValue({2, 2, 3, 4});
  return builder.Add(
      kConvTranspose,
      {AddBoundedImageInput(builder, a, b * side * side * (1 + 100 / a)),
       builder.AddWeight({a, b, side, side}, a), builder.AddWeight({b})},
      {{"strides", Ints{2, 2}}});
}

// Adds `add_body` after a Conv, since only then does the runtime keep some
// operators in the blocked layout.
ValueId AddAfterConv(WorkloadBuilder& builder, int64_t max_elements,
                     ValueId (*add_body)(WorkloadBuilder&, ValueId)) {
  builder.optimized = builder.ChooseValue({true, true, false});
  const int64_t channels = builder.ChooseMultiple(16, 8, 256);
  const ValueId x =
      builder.AddImageInput(channels, builder.ChooseSize(4000, max_elements));
  if (!builder.optimized) return add_body(builder, x);
  return builder.Add(
      kGlobalAveragePool,
      {add_body(builder, builder.AddConv(x, channels, {1, 1}, 1, channels))});
}

ValueId BuildPools(WorkloadBuilder& outer) {
  return AddAfterConv(
      outer, kMaxElementCount / 2, [](WorkloadBuilder& builder, ValueId x) {
        const int64_t side = builder.ChooseValue({2, 3, 3, 5}),
                      stride = builder.ChooseValue({1, 2, 2});
        const Op op = builder.ChooseValue({kMaxPool, kMaxPool, kAveragePool});
        for (int i = 0; i < 2; ++i) {
          x = builder.Add(op, {x},
                          {{"kernel_shape", Ints{side, side}},
                           {"strides", Ints(2, i == 0 ? 1 : stride)},
                           {"pads", Ints(4, (side - 1) / 2)}});
        }
        return x;
      });
}

ValueId AddLinearResize(WorkloadBuilder& builder, ValueId x,
                        const Ints& factors) {
  const Tensor scales = Tensor::FromInts(DataType::kFloat32, {4}, factors);
  return builder.Add(kResize, {x, {}, builder.patch().AddConstant(scales)},
                     {{"mode", std::string("linear")}});
}

ValueId BuildResizes(WorkloadBuilder& outer) {
  return AddAfterConv(
      outer, kMaxElementCount / 16, [](WorkloadBuilder& builder, ValueId x) {
        const int64_t factor = builder.ChooseValue({2, 2, 4});
        return builder.ChooseValue({true, false})
                   ? AddRepeat(builder.patch(), x, {1, 1, factor, factor})
                   : AddLinearResize(builder, x, {1, 1, factor, factor});
      });
}

ValueId BuildChannelsLastResize(WorkloadBuilder& builder) {
  const int64_t side = builder.ChooseSize(8, 48),
                factor = builder.ChooseValue({2, 4});
  return AddLinearResize(
      builder, builder.AddInput({1, side, side, builder.ChooseSize(2, 32)}),
      {1, factor, factor, 1});
}

// Each plain kernel between two Convs costs two layout conversions.
ValueId BuildLayoutConversions(WorkloadBuilder& builder) {
  builder.optimized = true;
  const int64_t channels = builder.ChooseMultiple(16, 8, 256);
  const int64_t elements = builder.ChooseSize(2000, 2 * kMaxElementCount);
  ValueId x = builder.ChooseValue({false, false, true})
                  ? builder.AddInput({1, channels, 32,
                                      32 * (elements / 1024 / channels + 1)})
                  : builder.AddImageInput(channels, elements);
  const bool channels_last =
      channels <= 32 && builder.ChooseValue({false, true});
  for (int i = 0; i < 3; ++i) {
    x = builder.AddConv(x, channels, {1, 1}, 1, channels);
    if (channels_last)
      x = builder.Add(kTranspose, {x}, {{"perm", Ints{0, 2, 3, 1}}});
    // The runtime sinks no Transpose through a MatMul.
    x = channels_last
            ? builder.Add(kMatMul, {x, builder.AddWeight({channels, channels},
                                                         channels)})
            : builder.Add(kNeg, {x});
    if (channels_last)
      x = builder.Add(kTranspose, {x}, {{"perm", Ints{0, 3, 1, 2}}});
  }
  return x;
}

// Sums and activations in the blocked layout, up to sizes that leave the
// caches.
ValueId BuildResiduals(WorkloadBuilder& builder) {
  builder.optimized = true;
  const int64_t channels = builder.ChooseMultiple(16, 8, 64);
  const auto add_scaling = [&](ValueId x) {
    return builder.AddConv(x, channels, {1, 1}, 1, channels);
  };
  const Op op = builder.ChooseValue({kAdd, kMul});
  ValueId x = add_scaling(builder.AddImageInput(
      channels, builder.ChooseSize(4000, 2 * kMaxElementCount)));
  for (int i = 0; i < 2; ++i) {
    const ValueId y = builder.ChooseValue({false, true})
                          ? add_scaling(x)
                          : builder.AddConv(x, channels, {1, 1});
    x = builder.Add(
        op,
        {builder.ChooseValue({false, true}) ? y : builder.Add(kRelu, {y}), x});
  }
  return builder.Add(kGlobalAveragePool, {x});
}

ValueId AddDenseLayers(WorkloadBuilder& builder, int64_t rows, int64_t a,
                       int64_t b, int layers) {
  const bool biased = builder.ChooseValue({false, true});
  ValueId x = builder.AddInput({rows, a});
  for (int i = 0; i < layers; ++i, std::swap(a, b)) {
    const ValueId weight = builder.AddWeight({a, b}, a);
    x = biased ? builder.Add(kGemm, {x, weight, builder.AddWeight({b})})
               : builder.Add(kMatMul, {x, weight});
  }
  return x;
}

ValueId BuildDenseLayers(WorkloadBuilder& builder) {
  const int64_t a = builder.ChooseSize(3, 768), b = builder.ChooseSize(3, 1536);
  return AddDenseLayers(
      builder,
      builder.ChooseSize(
          1, std::min<int64_t>(kMaxMacCount / (a + 16) / (b + 16), 4000)),
      a, b, 2);
}

// Too many weights for the caches. These are slow to load, so most are left
// out.
ValueId BuildLargeLayers(WorkloadBuilder& builder) {
  const int64_t variant = builder.ChooseValue({0, 1, 2, 3, 4, 5, 6, 7, 8, 9});
  if (variant < 2)
    return AddDenseLayers(builder, variant == 0 ? 1 : builder.ChooseSize(4, 64),
                          768, 2048, builder.ChooseValue({2, 4, 6}));
  if (variant > 4) return BuildDenseLayers(builder);
  builder.optimized = true;
  ValueId x = variant == 4 ? builder.AddInput({36, 256, 16})
                           : builder.AddInput({1, 512, 7, 7});
  for (int i = 0; i < 4; ++i) {
    x = variant == 4
            ? builder.Add(kMatMul, {builder.AddWeight({36, 256, 256}, 256), x})
        : variant == 3
            ? builder.AddConv(x, 512, {3, 3})
            : builder.AddConv(builder.AddConv(x, 2048, {1, 1}), 512, {1, 1});
  }
  return x;
}

// Many small layers, each with its own weights, as in the middle of a model.
ValueId BuildDeepChain(WorkloadBuilder& builder) {
  builder.optimized = true;
  builder.cache_state =
      builder.ChooseValue({CacheState::kCoreCold, CacheState::kAllCold});
  const int64_t channels = builder.ChooseMultiple(16, 16, 128);
  ValueId x = builder.AddImageInput(channels, builder.ChooseSize(2000, 20000));
  const int64_t mix = builder.ChooseValue({0, 1, 2, 3});
  for (int64_t remaining = builder.ChooseSize(8, 40); remaining > 0;
       --remaining) {
    const int64_t kind = mix < 3 ? mix : builder.ChooseValue({0, 1, 2});
    const ValueId y =
        kind == 0 ? builder.AddConv(x, channels, {1, 3})
        : kind == 1
            ? builder.AddConv(x, channels, {1, 1})
            : builder.AddConv(x, channels, {builder.ChooseValue({1, 5}), 1}, 1,
                              channels);
    x = builder.ChooseValue({false, false, true})
            ? builder.Add(kAdd, {builder.Add(kRelu, {y}), x})
            : y;
  }
  return x;
}

// Products of matrices that are not packed beforehand.
ValueId BuildUnpackedProducts(WorkloadBuilder& builder) {
  const int64_t parts = builder.ChooseSize(2, 48),
                k = builder.ChooseSize(4, 256), n = builder.ChooseSize(4, 400);
  const int64_t m = builder.ChooseSize(
      1,
      std::clamp<int64_t>(kMaxMacCount / parts / (k + 24) / (n + 8), 1, 600));
  const bool left_is_weight = builder.ChooseValue({false, false, true});
  const ValueId a = left_is_weight ? builder.AddWeight({parts, m, k}, k)
                                   : builder.AddInput({parts, m, k});
  const ValueId b = left_is_weight || builder.ChooseValue({false, true})
                        ? builder.AddInput({parts, k, n})
                        : builder.AddWeight({parts, k, n}, k);
  return builder.Add(kMatMul, {a, b});
}

// A small matrix times a matrix with a few long rows.
ValueId BuildSmallMatrixProducts(WorkloadBuilder& builder) {
  const int64_t k = builder.ChooseSize(3, 12);
  ValueId x = builder.AddInput(
      {builder.ChooseValue({1, 6}), k, builder.ChooseSize(1000, 200000) / k});
  for (int i = 0; i < 2; ++i)
    x = builder.Add(
        kMatMul,
        {builder.AddWeight({i == 0 ? k : builder.ChooseSize(1, k), k}, k), x});
  return x;
}

ValueId BuildRecurrentLayer(WorkloadBuilder& builder) {
  const Op op = builder.ChooseValue({kLSTM, kGRU});
  const int64_t hidden = builder.ChooseSize(4, 256),
                inputs = builder.ChooseSize(8, 256);
  const int64_t gates = hidden * (op == kLSTM ? 4 : 3);
  Attributes attributes = {{"hidden_size", hidden}};
  if (op == kGRU)
    attributes = attributes.CopyWith("linear_before_reset", int64_t{1});
  return builder.Add(
      op,
      {builder.AddInput({builder.ChooseSize(1, 48),
                         builder.ChooseValue({1, 1, 4, 16}), inputs}),
       builder.AddWeight({1, gates, inputs}, inputs),
       builder.AddWeight({1, gates, hidden}, hidden),
       builder.AddWeight({1, 2 * gates}, 8)},
      attributes);
}

// A scalar is 0, and any other element 1.
ValueId AddIntegers(WorkloadBuilder& builder, const Ints& dims,
                    DataType dtype) {
  return builder.patch().AddConstant(Tensor::FromBytes(
      dtype, dims, std::string(*CountElements(dims), dims.empty() ? 0 : 1)));
}

// The input of a square layer. As in a decoder, it often has one row, and the
// weights then come from memory.
ValueId AddQuantizedLayerInput(WorkloadBuilder& builder) {
  builder.optimized = true;
  const int64_t width = builder.ChooseMultiple(32, 64, 1024);
  if (builder.ChooseValue({false, true})) {
    return builder.AddInput(
        {builder.ChooseSize(2, kMaxMacCount / 2 / width / width), width});
  }
  builder.cache_state =
      builder.ChooseValue({CacheState::kCoreCold, CacheState::kAllCold});
  return builder.AddInput({1, width});
}

ValueId BuildDynamicProducts(WorkloadBuilder& builder) {
  ValueId x = AddQuantizedLayerInput(builder);
  const int64_t width = builder.GetDims(x).back();
  for (int i = 0; i < 2; ++i) {
    const NodeId quantize = builder.patch().AddNode(
        {.op = kDynamicQuantizeLinear, .inputs = {x}, .outputs = {x, x, x}});
    const std::vector<ValueId> input =
        builder.patch().graph().node(quantize).outputs;
    const ValueId sums = builder.Add(
        kMatMulInteger,
        {input[0], AddIntegers(builder, {width, width}, DataType::kInt8),
         input[2]});
    x = builder.Add(
        kMul,
        {builder.Add(kCast, {sums},
                     {{"to", static_cast<int64_t>(DataType::kFloat32)}}),
         builder.Add(kMul, {input[1], builder.AddWeight({width}, width)})});
  }
  return x;
}

ValueId BuildBlockwiseProducts(WorkloadBuilder& builder) {
  constexpr int64_t kBlockSize = 32;
  ValueId x = AddQuantizedLayerInput(builder);
  const int64_t width = builder.GetDims(x).back();
  for (int i = 0; i < 2; ++i) {
    x = builder.Add(
        kMsMatMulNBits,
        {x,
         AddIntegers(builder, {width, width / kBlockSize, kBlockSize},
                     DataType::kUint8),
         builder.AddWeight({width, width / kBlockSize}, width)},
        {{"K", width},
         {"N", width},
         {"bits", int64_t{8}},
         {"block_size", kBlockSize},
         {"accuracy_level", int64_t{4}}});
  }
  return x;
}

ValueId BuildQuantizedConv(WorkloadBuilder& builder) {
  builder.optimized = true;
  const bool depthwise = builder.ChooseValue({false, false, true});
  const int64_t channels = builder.ChooseMultiple(
                    depthwise ? 8 : builder.ChooseValue({8, 8, 3}), 8, 128),
                side = depthwise ? 3 : builder.ChooseValue({1, 3});
  const ValueId scale = builder.AddWeight({}, 16),
                zero = AddIntegers(builder, {}, DataType::kUint8);
  ValueId x = builder.Add(
      kQuantizeLinear,
      {builder.AddImageInput(channels, builder.ChooseSize(4000, 60000)), scale,
       zero});
  for (int i = 0; i < 3; ++i) {
    x = builder.Add(
        kQLinearConv,
        {x, scale, zero,
         AddIntegers(builder, {channels, depthwise ? 1 : channels, side, side},
                     DataType::kInt8),
         scale, AddIntegers(builder, {}, DataType::kInt8), scale, zero},
        {{"group", depthwise ? channels : 1}, {"pads", Ints(4, side / 2)}});
  }
  return x;
}

}  // namespace

std::vector<Workload> GetLayerWorkloads() {
  return {BuildBlockedConvs,
          BuildBlockedConvs,
          BuildBlockedPointwiseConvs,
          BuildBlockedPointwiseConvs,
          BuildFirstConv,
          BuildNarrowConvs,
          BuildBlockedDepthwiseConvs,
          BuildBlockedDepthwiseConvs,
          BuildPlainDepthwiseConvs,
          BuildPlainConvs,
          BuildPlainConvs,
          BuildSequenceConvs,
          BuildTransposedConv,
          BuildPools,
          BuildPools,
          BuildResizes,
          BuildResizes,
          BuildChannelsLastResize,
          BuildLayoutConversions,
          BuildLayoutConversions,
          BuildResiduals,
          BuildDeepChain,
          BuildDeepChain,
          BuildDenseLayers,
          BuildLargeLayers,
          BuildUnpackedProducts,
          BuildUnpackedProducts,
          BuildSmallMatrixProducts,
          BuildRecurrentLayer,
          BuildRecurrentLayer,
          BuildQuantizedConv,
          BuildDynamicProducts,
          BuildBlockwiseProducts};
}

}  // namespace lathe::calibration
