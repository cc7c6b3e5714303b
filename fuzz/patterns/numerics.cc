// Operators that amplify rounding, and operators that produce infinities,
// around the patterns that the rewrites match.

#include <cstdint>
#include <limits>
#include <vector>

#include "fuzz/patterns/patterns.h"
#include "ir/lazy_tensor.h"

namespace lathe::fuzz {
namespace {

using enum Op;

// Integers from 0 to 8, whatever the kind of the inputs.
ValueId AddIntegerInput(Builder& b, const Shape& shape) {
  const ValueId magnitude = b.Add(kAbs, {b.AddInput(shape)});
  // Min broadcasts from opset 8.
  const ValueId x = b.opset() >= 8 ? b.Add(kMin, {magnitude, b.AddScalar(1)})
                                   : b.Add(kTanh, {magnitude});
  return b.Add(kFloor, {b.Add(kMul, {x, b.AddScalar(8.5)})});
}

// (x - mean) / deviation, and the float32 result for x = 3.
struct Scaler {
  ValueId result;
  float threshold;
};

Scaler AddScaler(Builder& b, ValueId x) {
  const auto mean = static_cast<float>(b.GenerateReal(0, 8));
  const auto deviation = static_cast<float>(b.GenerateReal(1, 3));
  return {b.Add(kDiv,
                {b.Add(kSub, {x, b.AddScalar(mean)}), b.AddScalar(deviation)}),
          (3 - mean) / deviation};
}

// Up to eight operators that only move the elements of `x`.
ValueId AddDataMovement(Builder& b, ValueId x) {
  for (int count = b.ChooseInt(0, 8); count > 0 && b.GetRank(x) > 0; --count) {
    switch (b.ChooseInt(0, 3)) {
      case 0:
        x = AddTransposeNode(b, x, b.ChoosePermutation(b.GetRank(x)));
        break;
      case 1:
        x = b.Add(kConcat, {x}, {{"axis", int64_t{0}}});
        break;
      case 2:
        x = AddRandomSlice(b, x);
        break;
      default:
        x = AddRandomReshape(b, x);
    }
  }
  return x;
}

ValueId AddThresholdOnScaledIntegers(Builder& b) {
  const Scaler scaler = AddScaler(b, AddIntegerInput(b, {4, 3, 5}));
  const ValueId x = AddDataMovement(b, scaler.result);
  return AddCastNode(b,
                     b.Add(b.ChooseValue({kLess, kGreater}),
                           {x, b.AddScalar(scaler.threshold)}),
                     b.dtype());
}

// Decision trees as matrix products: a matrix selects each split's feature.
ValueId AddTreesAsProducts(Builder& b) {
  constexpr int kFeatureCount = 3, kSplitCount = 5;
  const Scaler scaler = AddScaler(b, AddIntegerInput(b, {16, kFeatureCount}));
  Floats selection(size_t{kFeatureCount} * kSplitCount);
  for (int split = 0; split < kSplitCount; ++split)
    selection[b.ChooseAxis(kFeatureCount) * kSplitCount + split] = 1;
  const ValueId features = b.Add(
      kMatMul, {scaler.result, b.patch().AddConstant(CreateFloatTensor(
                                   {kFeatureCount, kSplitCount}, selection))});
  const ValueId path = AddCastNode(
      b, b.Add(kGreater, {features, b.AddScalar(scaler.threshold)}), b.dtype());
  return b.Add(kMatMul, {path, b.AddWeight({kSplitCount, 2})});
}

// Integers that are normalized, restored, moved and truncated.
ValueId AddCastBehindDataMovement(Builder& b) {
  const ValueId factor = b.AddScalar(b.GenerateReal(2, 9)),
                shift = b.AddScalar(b.GenerateReal(0, 1));
  ValueId x = b.Add(kDiv, {AddIntegerInput(b, {4, 3, 5}), factor});
  x = b.Add(kAdd, {b.Add(kSub, {x, shift}), shift});
  x = AddDataMovement(b, b.Add(kMul, {x, factor}));
  return b.ChooseBool()
             ? AddCastNode(b, AddCastNode(b, x, DataType::kInt32), b.dtype())
             : b.Add(b.ChooseValue({kFloor, kCeil}), {x});
}

// A mean of quantized values, quantized with the same scale: many are ties.
ValueId AddQuantizedMean(Builder& b) {
  if (b.opset() < 10) return AddCastBehindDataMovement(b);
  const ValueId scale = b.AddScalar(b.GenerateReal(0.01, 0.2));
  const ValueId x = b.Add(
      kDequantizeLinear,
      {AddCastNode(b, AddIntegerInput(b, {1, 64, 2, 3}), DataType::kUint8),
       scale});
  const ValueId mean =
      b.ChooseBool() ? b.Add(kAveragePool, {x}, {{"kernel_shape", Ints{2, 3}}})
                     : AddReduceNode(b, x, kReduceMean,
                                     b.ChooseValue<Ints>({{2, 3}, {2}}), true);
  return b.Add(kDequantizeLinear,
               {b.Add(kQuantizeLinear, {mean, scale}), scale});
}

// MaxPool(x) == x after any image pattern, on images with a single value.
ValueId AddPeakSelection(Builder& b) {
  const ValueId x = b.TransformInputs(
      [](Builder& b, ValueId input) {
        return b.Add(kMax, {b.Add(kTanh, {input}), b.AddScalar(1.3)});
      },
      [&] { return AddRandomPattern(b, GetImagePatterns()); });
  if (b.GetRank(x) != 4 || b.graph().type(x).dtype != b.dtype()) return x;
  const ValueId pooled = b.Add(
      kMaxPool, {x}, {{"kernel_shape", Ints{3, 3}}, {"pads", Ints(4, 1)}});
  const ValueId mask =
      b.ChooseBool()
          ? b.Add(kGreater, {b.Add(kSub, {pooled, x}), b.AddScalar(0)})
          : b.Add(b.opset() >= 11 ? kEqual : kLess, {x, pooled});
  return AddCastNode(b, mask, b.dtype());
}

// A layer whose bias subtracts a large mean, before a layer or a pool.
ValueId AddLargeMean(Builder& b) {
  constexpr int64_t kChannelCount = 4;
  const float mean = b.ChooseValue({1e5F, 3e6F});
  Floats identity(kChannelCount * kChannelCount);
  for (int64_t i = 0; i < kChannelCount; ++i)
    identity[i * (kChannelCount + 1)] = 1;
  const bool is_image = b.ChooseBool();
  Ints dims = {kChannelCount, kChannelCount};
  if (is_image) dims.insert(dims.end(), {1, 1});
  const ValueId input = b.AddInput(is_image ? Shape{1, kChannelCount, 5, 6}
                                            : Shape{3, kChannelCount});
  const ValueId x = b.ExcludeFromReuse(b.Add(kAdd, {input, b.AddScalar(mean)}));
  const Op op = is_image ? kConv : kGemm;
  const ValueId centered =
      b.Add(op, {x, b.patch().AddConstant(CreateFloatTensor(dims, identity)),
                 b.patch().AddConstant(CreateFloatTensor(
                     {kChannelCount}, Floats(kChannelCount, -mean)))});
  if (is_image && b.ChooseBool()) return b.Add(kGlobalAveragePool, {centered});
  return b.Add(op, {centered, b.AddWeight(dims), b.AddWeight({kChannelCount})});
}

// `x` with about one element in fifty infinite.
ValueId AddInfinities(Builder& b, ValueId x) {
  const auto add_some_zeros = [&] {
    return b.ExcludeFromReuse(
        b.Add(kRelu, {b.Add(kSub, {b.AddScalar(0.98), b.Add(kAbs, {x})})}));
  };
  if (b.ChooseBool())
    return b.ExcludeFromReuse(b.Add(kLog, {add_some_zeros()}));
  if (b.opset() < 9 || b.ChooseBool())
    return b.ExcludeFromReuse(
        b.Add(kDiv, {x, b.Add(kCeil, {add_some_zeros()})}));
  return b.ExcludeFromReuse(b.Add(
      kWhere, {b.Add(kGreater, {x, b.AddScalar(0.96)}),
               b.AddScalar(-std::numeric_limits<double>::infinity()), x}));
}

ValueId AddPatternAfterInfinities(Builder& b) {
  return b.TransformInputs(AddInfinities, [&] {
    return AddRandomPattern(b, b.ChooseBool()   ? GetImagePatterns()
                               : b.ChooseBool() ? GetWeightPatterns()
                               : b.ChooseBool() ? GetFunctionPatterns()
                                                : GetIndexingPatterns());
  });
}

}  // namespace

std::vector<Pattern> GetNumericPatterns() {
  return {AddIfFloat32<AddThresholdOnScaledIntegers>,
          AddIfFloat32<AddTreesAsProducts>,
          AddIfFloat32<AddCastBehindDataMovement>,
          AddIfFloat32<AddQuantizedMean>,
          AddIfFloat32<AddPeakSelection>,
          AddIfFloat32<AddLargeMean>,
          AddIfFloat32<AddPatternAfterInfinities>,
          AddIfFloat32<AddPatternAfterInfinities>};
}

}  // namespace lathe::fuzz
