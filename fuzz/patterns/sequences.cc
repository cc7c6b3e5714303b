// Patterns of speech models and decoders.

#include <cstdint>
#include <limits>
#include <vector>

#include "fuzz/builder.h"
#include "fuzz/patterns/patterns.h"

namespace lathe::fuzz {
namespace {

using enum Op;

Dim ChooseLength(Builder& b, int min_length) {
  const int length = b.ChooseInt(min_length, min_length + 6);
  return b.ChooseBool() ? Dim(length) : Dim::CreateSymbol(length, "length");
}

// Adds a sequence that may hold NaNs, or one that cannot.
ValueId AddSequence(Builder& b, int64_t channel_count, const Dim& length) {
  const ValueId x = b.AddInput({b.batch_dim(), channel_count, length});
  if (b.ChooseBool()) return x;
  // Only an offset below 1 leaves the domain of Sqrt.
  return b.ExcludeFromReuse(
      b.Add(kSqrt, {b.ExcludeFromReuse(b.Add(
                       kAdd, {x, b.AddScalar(b.ChooseValue({0.99, 4.0}))}))}));
}

ValueId AddDilatedConv(Builder& b) {
  const int64_t tap_count = b.ChooseValue({2, 3, 5, 7, 9, 11}),
                dilation = b.ChooseValue({1, 1, 2, 3, 5, 6}),
                group = b.ChooseOneIn(4) ? 2 : 1,
                reach = (tap_count - 1) * dilation,
                before = b.ChooseValue({int64_t{0}, reach / 2, reach});
  const int64_t channel_count = 16 * group;
  const ValueId y = b.Add(
      kConv,
      {AddSequence(b, channel_count, ChooseLength(b, 3)),
       b.AddWeight({channel_count, 16, tap_count}, -0.1, 0.1),
       b.AddWeight({channel_count})},
      {{"dilations", Ints{dilation}},
       {"group", group},
       {"pads",
        Ints{before, reach - before - (before < reach && b.ChooseOneIn(4))}},
       {"strides", Ints{b.ChooseOneIn(8) ? 2 : 1}}});
  return b.ChooseBool() ? y : b.Add(kLeakyRelu, {y});
}

ValueId AddResidualConvs(Builder& b) {
  const int64_t channel_count = b.ChooseValue({4, 12, 16});
  ValueId x = AddSequence(b, channel_count, ChooseLength(b, 3));
  for (int layer = 0; layer < 2; ++layer) {
    const ValueId y = b.Add(
        kConv, {b.Add(kLeakyRelu, {x}),
                b.AddWeight({channel_count, channel_count, 1}, -0.2, 0.2)});
    x = b.AddCommutative(kAdd, x, y);
    if (b.ChooseBool())
      x = b.Add(b.ChooseValue({kDiv, kMul}), {x, b.AddScalar(1.5)});
  }
  return x;
}

ValueId AddOverlappingConvTranspose(Builder& b) {
  const int rank = b.ChooseInt(1, 2);
  const int64_t output_count = b.ChooseValue({1, 3, 8});
  Shape shape = {b.batch_dim(), 4};
  Ints dims = {4, output_count}, strides, pads(2 * rank), output_padding;
  for (int axis = 0; axis < rank; ++axis) {
    const int stride = b.ChooseInt(1, 4), size = stride + b.ChooseInt(0, 4);
    shape.push_back(axis == 0 ? ChooseLength(b, 3) : Dim(4));
    dims.push_back(size);
    strides.push_back(stride);
    pads[axis] = b.ChooseInt(0, size / 2);
    pads[rank + axis] = b.ChooseInt(0, size / 2);
    output_padding.push_back(b.ChooseInt(0, stride - 1));
  }
  const ValueId y = b.Add(kConvTranspose,
                          {b.AddInput(shape), b.AddWeight(dims, -0.4, 0.4),
                           b.AddWeight({output_count})},
                          {{"output_padding", output_padding},
                           {"pads", pads},
                           {"strides", strides}});
  return b.ChooseBool() ? y : b.Add(kTanh, {y});
}

ValueId AddRepeatedKeyProduct(Builder& b) {
  if (b.opset() < 8) return b.Any(1, 3);
  const int64_t group_count = b.ChooseInt(1, 3);
  // On axis 1, the heads repeat as a whole instead of in place.
  const int64_t axis = b.ChooseOneIn(5) ? 1 : 2;
  Ints factors(5, 1);
  factors[axis] = 2;
  ValueId keys =
      b.AddWithParam(kUnsqueeze, b.AddInput({b.batch_dim(), group_count, 5, 4}),
                     Param::kAxes, {axis});
  keys = b.Add(b.ChooseValue({kExpand, kTile}),
               {keys, b.patch().AddIntList(factors)});
  keys = AddTransposeNode(
      b,
      b.AddWithParam(kReshape, keys, Param::kShape, {0, 2 * group_count, 5, 4}),
      Permutation({0, 1, 3, 2}));
  if (b.ChooseBool()) keys = b.AddCommutative(kMul, keys, b.AddScalar(0.5));
  const ValueId scores = b.Add(
      kMatMul,
      {b.AddInput({b.batch_dim(), 2 * group_count, ChooseLength(b, 1), 4}),
       keys});
  return b.ChooseBool() ? scores : b.Add(kDiv, {scores, b.AddScalar(2)});
}

ValueId AddGuardedSoftmaxProduct(Builder& b) {
  if (b.opset() < 9) return b.Any(1, 3);
  constexpr double kMasked = -std::numeric_limits<double>::infinity();
  const ValueId mask = b.patch().AddConstant(Tensor::FromDoubles(
      b.dtype(), {3, 1}, std::vector<double>{0, kMasked, 0}));
  const ValueId weights = b.ExcludeFromReuse(
      b.Add(kSoftmax,
            {b.ExcludeFromReuse(b.Add(kAdd, {b.AddInput({2, 3, 7}), mask}))},
            {{"axis", int64_t{b.ChooseOneIn(5) ? 1 : 2}}}));
  const ValueId guarded = b.Add(
      kWhere,
      {b.Add(kIsNaN, {weights}), b.AddScalar(b.PerturbValue(0)), weights});
  return b.Add(kMatMul, {guarded, b.AddInput({2, 7, 2})});
}

ValueId AddDecomposedInstanceNorm(Builder& b) {
  const ValueId x = b.AddInput({b.batch_dim(), 3, ChooseLength(b, 5)});
  const auto add_mean = [&](ValueId operand) {
    return AddReduceNode(b, operand, kReduceMean, {b.ChooseOneIn(12) ? 1 : 2},
                         true);
  };
  const auto add_parameter = [&] {
    return b.ChooseBool() ? b.AddWeight({3, 1})
                          : b.AddInput({b.batch_dim(), 3, 1});
  };
  const ValueId centered = b.Add(kSub, {x, add_mean(x)});
  const ValueId variance = add_mean(b.Add(kMul, {centered, centered}));
  const ValueId normalized = b.Add(
      kDiv,
      {centered, b.Add(kSqrt, {b.Add(kAdd, {variance, b.AddScalar(0.1)})})});
  const ValueId scaled = b.AddCommutative(kMul, normalized, add_parameter());
  return b.AddCommutative(kAdd, scaled, add_parameter());
}

ValueId AddUnmaskedAttention(Builder& b) {
  const Dim key_length = ChooseLength(b, 2);
  const auto add_heads = [&](const Dim& length, const Ints& order) {
    return AddTransposeNode(
        b, b.AddInput({2, length, b.ChooseOneIn(12) ? 1 : 2, 4}),
        Permutation(order));
  };
  const ValueId queries = add_heads(b.ChooseInt(1, 5), {0, 2, 1, 3});
  const ValueId product =
      b.Add(kMatMul, {queries, add_heads(key_length, {0, 2, 3, 1})});
  const ValueId scores =
      b.Add(b.ChooseValue({kDiv, kMul}), {product, b.AddScalar(0.7)});
  const ValueId weights =
      b.Add(kSoftmax, {scores}, {{"axis", int64_t{b.ChooseOneIn(8) ? 2 : 3}}});
  return b.Add(kMatMul, {weights, add_heads(key_length, {0, 2, 1, 3})});
}

}  // namespace

std::vector<Pattern> GetSequencePatterns() {
  return {AddIfFloat32<AddDilatedConv>,
          AddIfFloat32<AddDilatedConv>,
          AddIfFloat32<AddResidualConvs>,
          AddIfFloat32<AddOverlappingConvTranspose>,
          AddRepeatedKeyProduct,
          AddIfFloat32<AddUnmaskedAttention>,
          AddIfFloat32<AddUnmaskedAttention>,
          AddIfFloat32<AddDecomposedInstanceNorm>,
          AddIfFloat32<AddGuardedSoftmaxProduct>};
}

}  // namespace lathe::fuzz
