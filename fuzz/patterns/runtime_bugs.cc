// Patterns that ONNX Runtime's optimizer mishandles once a no-op inside them is
// removed, or once their channels are padded.

#include <cmath>
#include <cstdint>
#include <vector>

#include "fuzz/patterns/patterns.h"

namespace lathe::fuzz {
namespace {

using enum Op;

// A no-op that GraphLathe removes, and the runtime does not.
ValueId AddBarrier(Builder& b, ValueId x) {
  if (b.ChooseOneIn(6)) x = b.Add(kIdentity, {x});
  return b.GetRank(x) > 0 && !b.ChooseOneIn(3)
             ? b.Add(kConcat, {x}, {{"axis", int64_t{0}}})
             : b.Add(kNeg, {b.Add(kNeg, {x})});
}

// The scales are powers of two, so that no rounding error moves a threshold.
ValueId AddQuantizationPair(Builder& b, ValueId x, bool per_axis = false) {
  const Ints dims = per_axis ? Ints{b.GetShape(x)[1].sample()} : Ints();
  const ValueId scale = AddFilledConstant(b, DataType::kFloat32, dims,
                                          std::ldexp(1, -b.ChooseInt(2, 6)));
  const ValueId zero =
      AddFilledConstant(b, DataType::kInt8, dims, b.ChooseInt(0, 1) * 20);
  return b.Add(kDequantizeLinear,
               {b.Add(kQuantizeLinear, {x, scale, zero}), scale, zero});
}

// Multiples of 1/64, whose products with quantized values are exact.
ValueId AddExactWeight(Builder& b, const Ints& dims) {
  std::vector<double> values(*CountElements(dims));
  for (double& value : values) value = std::round(b.GenerateReal(-50, 50)) / 64;
  return b.patch().AddConstant(Tensor::FromDoubles(b.dtype(), dims, values));
}

ValueId AddQuantizedMatrixProduct(Builder& b, ValueId x) {
  const int64_t size = b.GetShape(x)[1].sample();
  Ints values(size * size);
  for (int64_t& value : values) value = std::llround(b.GenerateReal(-100, 100));
  const ValueId weight =
      b.Add(kDequantizeLinear,
            {b.patch().AddConstant(
                 Tensor::FromInts(DataType::kInt8, {size, size}, values)),
             b.AddWeight({size}, 0.002, 0.02),
             AddFilledConstant(b, DataType::kInt8, {size}, 0)},
            {{"axis", int64_t{b.ChooseAxis(2)}}});
  return b.ChooseBool()
             ? b.Add(kMatMul, {x, AddBarrier(b, weight)})
             : b.Add(kMatMul,
                     {AddBarrier(b, AddQuantizationPair(b, x)), weight});
}

ValueId AddQuantizedChain(Builder& b) {
  const ValueId x = b.AddNewInput(2, 1);
  if (b.opset() < 13) return AddBarrier(b, x);
  const int64_t size = b.GetShape(x)[1].sample();
  switch (b.ChooseInt(0, 4)) {
    case 0:
      return AddQuantizationPair(b, AddBarrier(b, AddQuantizationPair(b, x)));
    case 1:
      return b.Add(
          kTranspose,
          {AddBarrier(b, AddQuantizationPair(b, x, /*per_axis=*/true))});
    case 2:
      return AddQuantizedMatrixProduct(b, x);
    case 3: {
      const ValueId y =
          AddBarrier(b, AddQuantizationPair(b, x, b.ChooseBool()));
      return AddQuantizationPair(b, b.Add(kLeakyRelu, {y}, {{"alpha", 0.25f}}),
                                 /*per_axis=*/true);
    }
    default:
      ValueId y = b.Add(kMatMul, {AddBarrier(b, AddQuantizationPair(b, x)),
                                  AddExactWeight(b, {size, size})});
      y = b.Add(kAdd, {y, AddExactWeight(b, {size})});
      return AddQuantizationPair(b, b.ChooseBool() ? b.Add(kRelu, {y}) : y);
  }
}

ValueId AddTransposedVectorProduct(Builder& b) {
  const ValueId x = b.Any(2, 2, 0);
  return b.Add(kMatMul,
               {AddBarrier(b, AddTransposeNode(b, x, Permutation({1, 0}))),
                b.AddWeight({b.GetShape(x)[0].sample()})});
}

ValueId AddReciprocalProduct(Builder& b) {
  const ValueId x = b.AddNewInput(1);
  const DataType dtype = b.ChooseBool() ? DataType::kInt32 : b.dtype();
  const ValueId divisor =
      AddCastNode(b, b.Add(kAdd, {b.Add(kAbs, {x}), b.AddScalar(2)}), dtype);
  const ValueId quotient = b.Add(
      kDiv,
      {AddFilledConstant(b, dtype, Ints(b.ChooseInt(0, 2), 1), 1), divisor});
  return AddCastNode(
      b, b.AddCommutative(kMul, AddBarrier(b, quotient), divisor), b.dtype());
}

ValueId AddReluBeforeClip(Builder& b) {
  const ValueId x = b.Any(1, 3);
  if (b.opset() < 14) return AddBarrier(b, x);
  if (b.ChooseBool()) {
    const ValueId bound = AddBarrier(b, b.Add(kRelu, {b.AddInput({})}));
    return b.Add(kClip, {x, b.AddScalar(-2), bound});
  }
  const DataType dtype = b.ChooseBool() ? DataType::kInt32 : DataType::kFloat64;
  const ValueId positive =
      b.Add(kRelu, {AddCastNode(b, b.AddNewInput(2), dtype)});
  return AddCastNode(
      b,
      b.Add(kClip, {AddBarrier(b, positive),
                    AddFilledConstant(b, dtype, {}, b.ChooseInt(-1, 1))}),
      b.dtype());
}

ValueId AddGatherByRange(Builder& b) {
  const ValueId x = b.Any(1, 3);
  if (b.opset() < 11) return AddBarrier(b, x);
  const ValueId size = b.Add(kGather, {b.Add(kShape, {x}), b.AddIndex(0)});
  const ValueId indices =
      b.ChooseBool()
          ? b.Add(kRange, {b.Add(kNeg, {size}), b.AddIndex(0), b.AddIndex(1)})
          : b.Add(kRange, {b.Add(kSub, {size, b.AddIndex(1)}), b.AddIndex(-1),
                           b.AddIndex(-1)});
  return b.Add(kGather, {x, AddBarrier(b, indices)});
}

// The 0 of the shape is a constant only to symbolic shape inference.
ValueId AddEmptyExpand(Builder& b) {
  const ValueId x = b.AddNewInput(2);
  if (b.opset() < 9) return AddBarrier(b, x);
  const ValueId shape = b.Add(kShape, {x});
  const ValueId expanded = b.Add(kExpand, {b.Add(kNeg, {b.AddInput({1, 1})}),
                                           b.Add(kSub, {shape, shape})});
  b.MarkAsOutput(b.Add(kAbs, {expanded}));
  return AddBarrier(b, x);
}

// A layer norm with at most one deviation from the standard form.
ValueId AddNonStandardLayerNorm(Builder& b) {
  enum Deviation : uint8_t {
    kSubOrder,
    kDivOrder,
    kExponent,
    kEpsilonOrder,
    kEpsilonRank,
    kEpsilonVector,
    kNoKeepDims,
    kNone
  };
  const int deviation = b.ChooseInt(kSubOrder, kNone);
  const auto add_binary = [&](Op op, ValueId lhs, ValueId rhs, bool swapped) {
    return swapped ? b.Add(op, {rhs, lhs}) : b.Add(op, {lhs, rhs});
  };
  const auto add_mean = [&](ValueId x) {
    return AddReduceNode(b, x, kReduceMean, {1}, deviation != kNoKeepDims);
  };
  const ValueId x = b.AddInput({4, 4});
  const ValueId centered =
      add_binary(kSub, x, add_mean(x), deviation == kSubOrder);
  const ValueId power =
      b.Add(kPow, {centered, b.AddScalar(deviation == kExponent ? 4 : 2)});
  const ValueId epsilon = b.AddWeight(deviation == kEpsilonRank ? Ints{1, 1, 1}
                                      : deviation == kEpsilonVector ? Ints{4}
                                                                    : Ints{},
                                      0.25, 1);
  const ValueId root =
      b.Add(kSqrt, {add_binary(kAdd, AddBarrier(b, add_mean(power)), epsilon,
                               deviation == kEpsilonOrder)});
  const ValueId quotient = b.ExcludeFromReuse(
      add_binary(kDiv, centered, root, deviation == kDivOrder));
  const ValueId scaled =
      b.ExcludeFromReuse(b.Add(kMul, {quotient, b.AddWeight({4})}));
  return b.Add(kTanh,
               {b.ExcludeFromReuse(b.Add(kAdd, {scaled, b.AddWeight({4})}))});
}

ValueId AddSumBeforeLayerNorm(Builder& b) {
  const ValueId x = b.AddInput({2, 3, 4});
  const ValueId sum = AddBarrier(b, b.Add(kAdd, {x, b.AddInput({2, 3, 4})}));
  if (b.opset() < 17) return sum;
  return b.Add(kLayerNormalization,
               {sum, b.AddWeight({b.ChooseBool() ? 1 : 4}),
                b.AddWeight({b.ChooseBool() ? 1 : 4})},
               {{"axis", int64_t{b.ChooseInt(1, 2)}}});
}

ValueId AddPadBeforeWindow(Builder& b) {
  const auto add_pad = [&](ValueId x) {
    return AddBarrier(
        b, b.AddWithParam(kPad, x, Param::kPads, {0, 0, 1, 1, 0, 0, 1, 1}));
  };
  const ValueId x = b.AddInput({1, 2, 6, 6});
  if (b.ChooseOneIn(3))
    return b.Add(kConv, {x, add_pad(b.AddInput({3, 2, 1, 1}))});
  Attributes window = {{"kernel_shape", Ints{3, 3}}, {"strides", Ints{2, 2}}};
  if (b.opset() >= 10)
    window = window.CopyWith("ceil_mode", int64_t{b.ChooseBool()});
  return b.Add(b.ChooseBool() ? kMaxPool : kAveragePool, {add_pad(x)}, window);
}

// A sum, or a pool, that enters the blocked layout once the barrier is gone.
ValueId AddBlockedBranches(Builder& b) {
  const Shape dynamic = b.GetShape(b.AddNewInput(3));
  const ValueId x = b.AddInput({dynamic[0], 16, dynamic[1], 4});
  const auto add_conv = [&](ValueId input, int64_t channels) {
    return b.Add(
        kConv,
        {input, b.AddWeight({channels, b.GetShape(input)[1].sample(), 1, 1},
                            -0.3, 0.3)});
  };
  if (b.ChooseOneIn(3)) {
    return b.Add(kMaxPool, {add_conv(x, 14)}, {{"kernel_shape", Ints{3, 1}}});
  }
  const ValueId other = b.ChooseBool() ? x : b.Add(kGlobalAveragePool, {x});
  return b.Add(kAdd, {add_conv(x, 16), AddBarrier(b, add_conv(other, 16))});
}

// Grouped, so that the generator draws the rewrites' patterns as often.
ValueId AddRuntimeBug(Builder& b) {
  return b.ChooseValue<Pattern>(
      {AddQuantizedChain, AddQuantizedChain, AddQuantizedChain,
       AddTransposedVectorProduct, AddReciprocalProduct, AddReluBeforeClip,
       AddGatherByRange, AddNonStandardLayerNorm, AddNonStandardLayerNorm,
       AddSumBeforeLayerNorm, AddPadBeforeWindow, AddBlockedBranches,
       AddEmptyExpand})(b);
}

}  // namespace

std::vector<Pattern> GetRuntimeBugPatterns() {
  return {AddIfFloat32<AddRuntimeBug>, AddIfFloat32<AddRuntimeBug>,
          AddIfFloat32<AddRuntimeBug>};
}

}  // namespace lathe::fuzz
