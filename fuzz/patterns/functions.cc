// Activations and normalizations as exporters decompose them, and elementwise
// chains.

#include <cmath>
#include <numbers>
#include <vector>

#include "absl/algorithm/container.h"
#include "fuzz/patterns/patterns.h"

namespace lathe::fuzz {
namespace {

using enum Op;

ValueId AddScaling(Builder& b, ValueId x, double factor) {
  return b.ChooseBool()
             ? b.AddCommutative(kMul, x, b.AddScalar(b.PerturbValue(factor)))
             : b.Add(kDiv, {x, b.AddScalar(b.PerturbValue(1 / factor))});
}

// x * gate * factor, in any association.
ValueId AddGatedProduct(Builder& b, ValueId x, ValueId gate, double factor) {
  if (b.ChooseOneIn(10)) x = AddRandomPointwise(b, x);
  switch (b.ChooseInt(0, 2)) {
    case 0:
      return AddScaling(b, b.AddCommutative(kMul, x, gate), factor);
    case 1:
      return b.AddCommutative(kMul, AddScaling(b, x, factor), gate);
    default:
      return b.AddCommutative(kMul, x, AddScaling(b, gate, factor));
  }
}

ValueId AddDecomposedLeakyRelu(Builder& b) {
  const ValueId x = b.Any(1, 4);
  return b.AddCommutative(
      b.ChooseOneIn(6) ? kMin : kMax, x,
      b.AddCommutative(kMul, x,
                       b.AddScalar(b.ChooseValue({0.1, 0.2, 0.5, 1.5, -0.5}))));
}

ValueId AddDecomposedPRelu(Builder& b) {
  const ValueId x = b.Any(1, 4, -1);
  const ValueId source = b.ChooseOneIn(8) ? AddRandomPointwise(b, x) : x;
  const ValueId part =
      b.ChooseOneIn(3) ? b.Add(kSub, {source, b.Add(kAbs, {x})})
      : b.ChooseBool() || b.opset() < 8
          ? b.Add(kRelu, {b.Add(kNeg, {source})})
          : b.AddCommutative(kMin, source, b.AddScalar(b.PerturbValue(0)));
  const int64_t last = b.GetShape(x).back().sample();
  ValueId negative = b.AddCommutative(
      kMul, part,
      b.AddWeight(b.ChooseValue<Ints>({{last}, {last}, {}, {2, 1, 1, 1, 1}})));
  if (b.ChooseBool()) negative = AddScaling(b, negative, 0.5);
  return b.AddCommutative(b.ChooseValue({kAdd, kSub}), b.Add(kRelu, {x}),
                          negative);
}

ValueId AddDecomposedHardSwish(Builder& b) {
  const ValueId x = b.AddCommutative(kMul, b.Any(1, 4), b.AddScalar(4));
  if (b.ChooseOneIn(5))
    return b.AddCommutative(
        kMul, x,
        b.Add(kHardSigmoid, {x},
              {{"alpha", static_cast<float>(b.PerturbValue(1.0 / 6))}}));
  if (b.ChooseOneIn(5))
    return AddClipNode(
        b, b.AddCommutative(kAdd, AddScaling(b, x, 0.2), b.AddScalar(0.5)),
        b.PerturbValue(0), b.PerturbValue(1));
  const ValueId gate =
      AddClipNode(b, b.AddCommutative(kAdd, x, b.AddScalar(b.PerturbValue(3))),
                  b.PerturbValue(0), b.PerturbValue(6));
  return b.ChooseOneIn(3) ? AddScaling(b, gate, 1.0 / 6)
                          : AddGatedProduct(b, x, gate, 1.0 / 6);
}

ValueId AddHardSigmoid(Builder& b) {
  return b.Add(kHardSigmoid,
               {b.AddCommutative(kMul, b.Any(1, 4), b.AddScalar(4))},
               {{"alpha", b.ChooseValue({1.0F / 6, 0.2F, -0.5F})},
                {"beta", static_cast<float>(b.PerturbValue(0.5))}});
}

// Operators of a layer norm as TensorFlow exports it, with a last axis of
// size 1.
ValueId AddLastUnitAxis(Builder& b) {
  const int64_t channels = b.ChooseInt(2, 5);
  const ValueId x = b.AddInput({b.batch_dim(), channels, b.ChooseInt(1, 6), 1});
  if (b.ChooseOneIn(3)) {
    return b.AddWithParam(kReduceSumSquare, x, Param::kAxes, b.ChooseAxes(4),
                          {{"keepdims", int64_t{b.ChooseBool()}}});
  }
  if (b.ChooseOneIn(3)) {
    return b.Add(kBatchNormalization,
                 {x, b.AddWeight({channels}), b.AddWeight({channels}),
                  b.AddWeight({channels}), b.AddWeight({channels}, 0.5, 2)});
  }
  return b.AddCommutative(
      b.ChooseValue({kAdd, kMul, kSub}), x,
      b.AddWeight(b.ChooseValue<Ints>({{channels, 1, 1}, {1}, {}, {3}})));
}

ValueId AddDecomposedGelu(Builder& b) {
  const ValueId x = b.Any(1, 3);
  ValueId erf_term;
  if (b.opset() >= 9 && b.dtype() != DataType::kFloat64 && b.ChooseBool()) {
    erf_term = b.Add(kErf, {AddScaling(b, x, std::numbers::sqrt2 / 2)});
    if (b.ChooseOneIn(4))
      return b.AddCommutative(
          kMul, x,
          b.AddCommutative(kAdd,
                           b.AddCommutative(kMul, erf_term,
                                            b.AddScalar(b.PerturbValue(0.5))),
                           b.AddScalar(0.5)));
  } else if (b.ChooseOneIn(3)) {
    const ValueId inner = b.AddCommutative(
        kAdd, b.AddCommutative(kMul, AddScaling(b, x, 0.044715), x),
        b.AddScalar(1));
    erf_term = b.Add(
        kTanh, {b.AddCommutative(
                   kMul, AddScaling(b, x, std::sqrt(2 / std::numbers::pi)),
                   b.ExcludeFromReuse(inner))});
  } else {
    const ValueId cube =
        b.ChooseBool() ? b.Add(kPow, {x, b.AddScalar(b.ChooseOneIn(8) ? 2 : 3)})
                       : b.AddCommutative(kMul, x, b.Add(kMul, {x, x}));
    erf_term = b.Add(
        kTanh,
        {AddScaling(
            b,
            b.AddCommutative(kAdd, x,
                             AddScaling(b, b.ExcludeFromReuse(cube), 0.044715)),
            std::sqrt(2 / std::numbers::pi))});
  }
  return AddGatedProduct(
      b, x, b.AddCommutative(kAdd, erf_term, b.AddScalar(b.PerturbValue(1))),
      0.5);
}

ValueId AddBiasBeforeGelu(Builder& b) {
  if (b.opset() < 9) return AddDecomposedGelu(b);
  const ValueId input = b.Any(2, 3, -1);
  const ValueId x = b.AddCommutative(
      kAdd, input, b.AddWeight({b.GetShape(input).back().sample()}));
  if (b.opset() >= 20 && b.ChooseBool()) return b.Add(kGelu, {x});
  const ValueId erf =
      b.Add(kErf, {b.Add(kDiv, {x, b.AddScalar(std::numbers::sqrt2)})});
  const ValueId gate = b.Add(kAdd, {erf, b.AddScalar(1)});
  return b.Add(kMul, {b.Add(kMul, {x, gate}), b.AddScalar(0.5)});
}

ValueId AddDecomposedSoftmax(Builder& b) {
  const ValueId x = b.Any(2, 4);
  const Ints axes = b.ChooseBool() ? Ints{b.ChooseAxis(b.GetRank(x))}
                                   : b.ChooseAxes(b.GetRank(x));
  const ValueId e = b.Add(
      kExp, {b.Add(kSub, {x, AddReduceNode(b, x, kReduceMax, axes, true)})});
  return b.Add(
      kDiv, {e, AddReduceNode(b, e, kReduceSum,
                              b.ChooseOneIn(6)
                                  ? Permutation::Identity(b.GetRank(x)).axes()
                                  : axes,
                              true)});
}

ValueId AddDecomposedNorm(Builder& b) {
  ValueId x = b.Any(2, 4, -2);
  if (b.ChooseOneIn(4)) x = b.Add(kAdd, {x, AddRandomPointwise(b, x)});
  const int rank = b.GetRank(x), first = rank - b.ChooseInt(1, 2);
  Ints axes(rank - first);
  absl::c_iota(axes, first);
  const auto add_mean = [&](ValueId operand) {
    return AddReduceNode(b, operand, kReduceMean,
                         b.ChooseOneIn(16) ? b.ChooseAxes(rank) : axes, true);
  };
  const auto add_parameter = [&] {
    const Ints dims = GetSampleSizes(b.GetShape(x));
    return b.AddWeight(b.ChooseOneIn(8) ? Ints{}
                       : b.ChooseOneIn(8)
                           ? Ints{dims[rank - 2], 1}
                           : Ints(dims.begin() + first, dims.end()));
  };
  const bool centered = !b.ChooseOneIn(3);
  const ValueId mean = add_mean(x);
  const ValueId d = centered ? b.Add(kSub, {x, mean}) : x;
  const ValueId squared =
      centered && b.ChooseOneIn(4) ? b.Add(kSub, {x, mean}) : d;
  const ValueId square = b.ChooseBool() ? b.Add(kPow, {squared, b.AddScalar(2)})
                                        : b.Add(kMul, {squared, squared});
  const ValueId deviation =
      b.Add(kSqrt, {b.AddCommutative(kAdd, add_mean(square),
                                     b.AddScalar(b.ChooseValue({0.1, 0.5})))});
  const auto add_inverse = [&] {
    if (b.ChooseOneIn(4))
      return b.Add(kPow, {b.graph().Producer(deviation, kSqrt)->input(0),
                          b.AddScalar(b.PerturbValue(-0.5))});
    return b.ChooseBool() ? b.Add(kReciprocal, {deviation})
                          : b.Add(kDiv, {b.AddScalar(1), deviation});
  };
  if (centered && b.ChooseOneIn(4)) {
    const ValueId k = b.AddCommutative(kMul, add_inverse(), add_parameter());
    const ValueId shift =
        b.Add(kMul, {b.ChooseBool() ? b.Add(kNeg, {mean}) : mean, k});
    return b.AddCommutative(
        kAdd, b.Add(kMul, {x, k}),
        b.AddCommutative(b.ChooseBool() ? kAdd : kSub, add_parameter(), shift));
  }
  if (b.ChooseOneIn(6))
    return b.Add(kDiv, {b.AddCommutative(kMul, d, add_parameter()), deviation});
  if (b.ChooseOneIn(6))
    return b.AddCommutative(
        kMul, d, b.AddCommutative(kMul, add_inverse(), add_parameter()));
  ValueId y = b.ChooseBool() ? b.Add(kDiv, {d, deviation})
                             : b.AddCommutative(kMul, d, add_inverse());
  if (!b.ChooseOneIn(4)) y = b.AddCommutative(kMul, y, add_parameter());
  return b.ChooseOneIn(3) ? y : b.AddCommutative(kAdd, y, add_parameter());
}

// Large enough that the runtime's fusion of the two is slower.
ValueId AddResidualLayerNorm(Builder& b) {
  constexpr int64_t kWidth = 96;
  const ValueId sum =
      b.Add(kAdd, {b.AddInput({2, 8, kWidth}),
                   b.AddInput({2, b.ChooseOneIn(4) ? 1 : 8, kWidth})});
  if (b.opset() < 17) return sum;
  return b.Add(kLayerNormalization,
               {sum, b.AddWeight({kWidth}), b.AddWeight({kWidth})});
}

// BERT's self-attention, which the cost model must keep whole.
ValueId AddSelfAttention(Builder& b) {
  const ValueId input = b.AddInput({2, 3, 4});
  if (b.opset() < 17 || b.dtype() != DataType::kFloat32)
    return AddDecomposedNorm(b);
  const ValueId x =
      b.Add(kLayerNormalization, {input, b.AddWeight({4}), b.AddWeight({4})},
            {{"epsilon", 0.1F}});
  const auto add_heads = [&](const Ints& order) {
    const ValueId projected = b.Add(
        kAdd, {b.Add(kMatMul, {x, b.AddWeight({4, 4})}), b.AddWeight({4})});
    return AddTransposeNode(
        b, b.AddWithParam(kReshape, projected, Param::kShape, {0, 0, 2, 2}),
        Permutation(order));
  };
  const ValueId unsqueezed_mask = b.AddWithParam(
      kUnsqueeze,
      b.AddWithParam(kUnsqueeze, b.AddInput({2, 3}), Param::kAxes, {1}),
      Param::kAxes, {2});
  const ValueId mask = b.Add(
      kMul, {b.Add(kSub, {b.AddScalar(1), unsqueezed_mask}), b.AddScalar(-2)});
  const ValueId queries = add_heads({0, 2, 1, 3});
  const ValueId scores = b.Add(
      kDiv,
      {b.Add(kMatMul, {queries, add_heads({0, 2, 3, 1})}), b.AddScalar(2)});
  const ValueId weights = b.Add(kSoftmax, {b.Add(kAdd, {scores, mask})});
  const ValueId context = b.Add(kMatMul, {weights, add_heads({0, 2, 1, 3})});
  return b.AddWithParam(kReshape,
                        AddTransposeNode(b, context, Permutation({0, 2, 1, 3})),
                        Param::kShape, {0, 0, 4});
}

ValueId AddClipChain(Builder& b) {
  ValueId x = b.Any(1, 4);
  for (int steps = b.ChooseInt(1, 3); steps > 0; --steps) {
    const double low = b.ChooseValue({-0.75, -0.25, 0.0, 0.5});
    x = b.ChooseOneIn(4) ? b.Add(kRelu, {x})
        : b.opset() >= 8 && b.ChooseBool()
            ? b.AddCommutative(b.ChooseBool() ? kMin : kMax, x,
                               b.AddScalar(low))
            : AddClipNode(b, x, low, low + b.ChooseValue({0.125, 0.5, 2.0}));
  }
  return x;
}

ValueId AddCastChain(Builder& b) {
  if (b.opset() >= 15 && b.ChooseOneIn(4)) {
    const ValueId type_source = b.Any(1, 3);
    return b.Add(
        kMul,
        {type_source,
         b.Add(kCastLike, {b.ChooseBool() ? b.AddIndex(2)
                                          : b.AddInput({}, DataType::kInt32),
                           type_source})});
  }
  ValueId x = b.ExcludeFromReuse(b.Add(
      kMul, {b.AddNewInput(2), b.AddScalar(b.ChooseValue({3.0, 100.0}))}));
  for (int steps = b.ChooseInt(2, 3); steps > 0; --steps) {
    using enum DataType;
    // A negative float has no defined value in an unsigned type.
    const bool from_float = IsFloat(b.graph().type(x).dtype);
    const DataType to = b.ChooseValue({kFloat32, kFloat64, kInt64, kInt32,
                                       kBool, from_float ? kInt16 : kUint8});
    x = b.ExcludeFromReuse(AddCastNode(b, x, to));
  }
  return x;
}

ValueId AddNegations(Builder& b) {
  const ValueId x = b.Any(1, 4), other = AddRandomPointwise(b, x);
  if (b.opset() >= 9 && b.ChooseOneIn(3)) {
    ValueId condition =
        b.Add(kNot, {b.AddInput(b.GetShape(x), DataType::kBool)});
    if (b.ChooseOneIn(3)) condition = b.Add(kNot, {condition});
    return b.Add(kWhere, {condition, x, other});
  }
  const ValueId negated = b.Add(kNeg, {x});
  return b.ChooseOneIn(3)
             ? b.Add(kNeg, {negated})
             : b.AddCommutative(b.ChooseBool() ? kAdd : kSub, negated, other);
}

}  // namespace

ValueId AddRandomPointwise(Builder& b, ValueId x) {
  if (b.ChooseOneIn(8)) return b.AddCommutative(kMul, x, b.Add(kSigmoid, {x}));
  return b.Add(b.ChooseValue({kRelu, kTanh, kSigmoid, kAbs, kNeg}), {x});
}

ValueId AddClipNode(Builder& b, ValueId x, double low, double high) {
  Node node{.op = kClip, .inputs = {x}};
  b.patch().SetParam(node, Param::kMin, Tensor::FromScalar(b.dtype(), low));
  if (!b.ChooseOneIn(10))
    b.patch().SetParam(node, Param::kMax, Tensor::FromScalar(b.dtype(), high));
  return b.Add(std::move(node));
}

ValueId AddCastNode(Builder& b, ValueId x, DataType dtype) {
  return b.Add(kCast, {x}, {{"to", static_cast<int64_t>(dtype)}});
}

std::vector<Pattern> GetFunctionPatterns() {
  return {AddDecomposedLeakyRelu,
          AddDecomposedPRelu,
          AddDecomposedHardSwish,
          AddDecomposedGelu,
          AddDecomposedSoftmax,
          AddDecomposedNorm,
          AddDecomposedNorm,
          AddSelfAttention,
          AddIfFloat32<AddResidualLayerNorm>,
          AddClipChain,
          AddCastChain,
          AddNegations,
          AddIfFloat32<AddBiasBeforeGelu>,
          AddIfFloat32<AddHardSigmoid>,
          AddIfFloat32<AddLastUnitAxis>};
}

}  // namespace lathe::fuzz
