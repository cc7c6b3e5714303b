// Layers with weights, what folds into them, and constants.

#include <cmath>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "fuzz/patterns/patterns.h"
#include "ir/edit/fused_layers.h"

namespace lathe::fuzz {
namespace {

using enum Op;

// Scales the weight so that a sum of `term_count` products has a magnitude of
// about 1.
ValueId AddLayerWeight(Builder& b, const Ints& dims, int64_t term_count) {
  const double bound = 1.5 / std::sqrt(static_cast<double>(term_count));
  return b.AddWeight(dims, -bound, bound);
}

ValueId AddAffineChain(Builder& b, ValueId x, int axis) {
  for (int steps = b.ChooseInt(1, 4); steps > 0 && b.GetRank(x) > 0; --steps) {
    if (b.ChooseOneIn(8)) {
      const Permutation order = b.ChoosePermutation(b.GetRank(x));
      axis =
          static_cast<int>(order.Inverse()[std::min(axis, order.rank() - 1)]);
      x = AddTransposeNode(b, x, order);
    } else if (b.ChooseOneIn(10)) {
      x = AddRandomReshape(b, x);
    }
    if (b.GetRank(x) == 0) break;
    x = AddRandomAffineStep(b, x,
                            axis >= b.GetRank(x) || b.ChooseOneIn(10)
                                ? b.ChooseAxis(b.GetRank(x))
                                : axis);
  }
  return x;
}

ValueId AddAffineAfterConv(Builder& b) {
  return AddAffineChain(b, AddRandomConv(b, b.Any(3, 5, 1)), 1);
}

ValueId AddAffineAfterConcat(Builder& b) {
  const ValueId x = b.AddInput({b.batch_dim(), 2, 3, 4});
  const int axis = b.ChooseValue({1, 1, 0, 2, 3});
  std::vector<ValueId> parts;
  for (int remaining = b.ChooseInt(2, 3); remaining > 0; --remaining) {
    const int64_t channels = axis == 1 ? b.ChooseInt(1, 3) : 3;
    const ValueId part =
        b.Add(kConv, {x, AddLayerWeight(b, {channels, 2, 1, 1}, 2)});
    parts.push_back(b.ChooseOneIn(8) ? b.Add(kRelu, {part}) : part);
  }
  return AddAffineChain(
      b, b.Add(kConcat, parts, {{"axis", b.RandomizeAxisSign(axis, 4)}}), 1);
}

ValueId AddAffineAfterDense(Builder& b) {
  const ValueId y = AddRandomDense(b, b.Any(2, 3, -1));
  return AddAffineChain(b, y, b.GetRank(y) - 1);
}

ValueId AddAffineBeforeConv(Builder& b) {
  const ValueId x = AddAffineChain(b, b.Any(3, 4, 1), 1);
  return b.GetRank(x) >= 3 && b.GetShape(x)[1].is_constant()
             ? AddRandomConv(b, x)
             : x;
}

ValueId AddAffineBeforeDense(Builder& b) {
  ValueId x = b.Any(2, 4, 1);
  x = AddAffineChain(b, x, b.ChooseBool() ? 1 : b.GetRank(x) - 1);
  if (b.GetRank(x) > 2 && b.ChooseBool()) x = b.Add(kFlatten, {x});
  return b.GetRank(x) >= 2 && b.GetShape(x).back().is_constant()
             ? AddRandomDense(b, x)
             : x;
}

// A FusedConv or a FusedGemm, between nodes that could fold into its layer.
ValueId AddFusedLayer(Builder& b) {
  ValueId x =
      AddAffineChain(b, b.ChooseBool() ? b.Any(3, 4, 1) : b.Any(2, 2, 1), 1);
  if (b.GetRank(x) < 2 || !b.GetShape(x)[1].is_constant() ||
      !b.GetShape(x).back().is_constant())
    return x;
  x = b.GetRank(x) == 2 ? AddRandomDense(b, x) : AddRandomConv(b, x);
  Node activation{.op = b.ChooseValue({kHardSigmoid, kLeakyRelu, kRelu, kTanh}),
                  .inputs = {x}};
  if (activation.op == kLeakyRelu) activation.attributes = {{"alpha", 0.3F}};
  std::optional<Node> fused = CreateFusedLayer(b.graph(), activation);
  if (!fused) return x;
  if (fused->op == kMsFusedConv && activation.op == kTanh) {
    fused->attributes =
        fused->attributes.CopyWith("activation", std::string("Clip"))
            .CopyWith("activation_params", std::vector{-0.5F, 0.75F});
  }
  if (fused->op == kMsFusedConv && b.ChooseOneIn(4)) {
    fused->inputs.resize(3);
    fused->inputs.push_back(x);
  }
  return b.Add(*std::move(fused));
}

ValueId AddScaledMatMul(Builder& b) {
  ValueId a = AddRandomDense(b, b.Any(2, 3, -2));
  if (b.ChooseBool()) a = AddRandomAffineStep(b, a, b.GetRank(a) - 1);
  if (b.ChooseBool())
    a = AddTransposeNode(b, a, b.ChoosePermutation(b.GetRank(a)));
  const Shape shape = b.GetShape(a);
  const ValueId product =
      b.ChooseBool()
          ? b.Add(kMatMul, {a, b.AddInput({shape.back(), 2})})
          : b.Add(kMatMul, {b.AddInput({2, shape[shape.size() - 2]}), a});
  return b.Add(b.ChooseOneIn(6) ? kAdd
               : b.ChooseBool() ? kMul
                                : kDiv,
               {product, b.AddScalar(2)});
}

ValueId AddParallelBranches(Builder& b) {
  const ValueId x = b.AddInput({b.ChooseInt(1, 2), 4, 5, 5});
  const int64_t group = b.ChooseValue({1, 1, 2, 4}),
                stride = b.ChooseOneIn(4) ? 2 : 1;
  const auto add_branch = [&]() -> ValueId {
    if (stride == 1 && b.ChooseOneIn(3))
      return b.ChooseBool()
                 ? x
                 : AddRandomAffineStep(b, x, b.ChooseOneIn(6) ? 2 : 1);
    const int64_t branch_group = b.ChooseOneIn(8) ? 1 : group,
                  height = b.ChooseValue({1, 3}),
                  width = b.ChooseValue({1, 3, 3, 5});
    const int64_t top = b.ChooseOneIn(6) ? 0 : height / 2,
                  dilation = b.ChooseOneIn(3) ? 2 : 1;
    const Ints pads = {top, width / 2 * dilation, height - 1 - top,
                       width / 2 * dilation};
    return b.Add(
        kConv,
        {x, AddLayerWeight(b, {4, 4 / branch_group, height, width}, 16),
         b.ChooseBool() ? b.AddWeight({4}) : ValueId()},
        {{"group", branch_group},
         {"strides", Ints(2, stride)},
         {"pads", pads},
         {"dilations", Ints{1, dilation}}});
  };
  ValueId sum = add_branch();
  for (int remaining = b.ChooseInt(1, 2); remaining > 0; --remaining)
    sum = b.AddCommutative(kAdd, sum, add_branch());
  return sum;
}

ValueId AddStandaloneAffineChain(Builder& b) {
  const ValueId x = b.Any(1, 4);
  return AddAffineChain(b, x, b.ChooseAxis(b.GetRank(x)));
}

// Constants that would round differently, or overflow, once multiplied out.
ValueId AddChainWithExtremeConstants(Builder& b) {
  if (b.dtype() != DataType::kFloat32) return AddStandaloneAffineChain(b);
  const bool rounds = b.ChooseBool();
  const ValueId extreme =
      b.AddScalar(rounds ? 0x1.8p23 : b.ChooseValue({1e-30, 1e30}));
  ValueId x = b.ExcludeFromReuse(
      b.Add(rounds ? kAdd : kMul, {b.AddNewInput(3, 1), extreme}));
  x = b.ExcludeFromReuse(b.Add(rounds ? kSub : kDiv, {x, extreme}));
  return b.ChooseBool() ? AddRandomConv(b, x) : x;
}

ValueId AddPaddedConvOrPool(Builder& b) {
  ValueId x = b.Any(3, 4, 1);
  if (b.ChooseBool()) x = b.Add(kRelu, {x});
  x = AddRandomPad(b, x, b.ChooseOneIn(8) ? 0 : 2);
  if (b.GetRank(x) == 4 && b.ChooseOneIn(3))
    x = AddTransposeNode(b, x, Permutation({0, 1, 3, 2}));
  ValueId y;
  for (int users = b.ChooseOneIn(5) ? 2 : 1; users > 0; --users) {
    b.MarkAsOutput(y);
    const size_t spatial = b.GetRank(x) - 2;
    Ints kernel(spatial), pads(2 * spatial);
    for (size_t i = 0; i < spatial; ++i) {
      kernel[i] =
          std::min<int64_t>(b.ChooseInt(1, 3), b.GetShape(x)[i + 2].sample());
      if (kernel[i] > 1 && b.ChooseOneIn(4))
        pads[i + spatial * b.ChooseInt(0, 1)] = 1;
    }
    Attributes window = {{"kernel_shape", kernel},
                         {"pads", pads},
                         {"strides", Ints(spatial, b.ChooseInt(1, 2))}};
    if (b.opset() >= 10 && b.ChooseOneIn(6))
      window = window.CopyWith("ceil_mode", int64_t{1});
    y = b.ChooseBool()   ? AddRandomConv(b, x)
        : b.ChooseBool() ? b.Add(kMaxPool, {x}, window)
                         : b.Add(kAveragePool, {x},
                                 window.CopyWith("count_include_pad",
                                                 int64_t{b.ChooseBool()}));
  }
  return y;
}

ValueId AddGlobalMean(Builder& b) {
  const ValueId x = b.Any(4, 4, b.ChooseBool() ? 2 : 4);
  const std::optional<Ints> spatial =
      GetConstantSizes({b.GetShape(x)[2], b.GetShape(x)[3]});
  if (spatial && b.ChooseBool())
    return b.Add(kAveragePool, {x}, {{"kernel_shape", *spatial}});
  return AddReduceNode(b, x, b.ChooseOneIn(6) ? kReduceSum : kReduceMean,
                       b.ChooseOneIn(4) ? b.ChooseAxes(4) : Ints{2, 3},
                       b.ChooseBool());
}

ValueId AddMatrixProduct(Builder& b) {
  const int m = b.ChooseInt(1, 4), k = b.ChooseBool() ? m : b.ChooseInt(1, 4),
            n = b.ChooseBool() ? k : b.ChooseInt(1, 4);
  const auto add_operand = [&](int rows, int columns, bool trans_attribute) {
    const bool has_transpose = b.ChooseBool();
    if (trans_attribute != has_transpose) std::swap(rows, columns);
    const ValueId x = b.ChooseOneIn(3) ? b.AddWeight({rows, columns})
                                       : b.AddInput({rows, columns});
    return has_transpose ? AddTransposeNode(b, x, Permutation::Reversed(2)) : x;
  };
  const auto add_bias = [&] {
    return b.AddWeight(
        b.ChooseValue({Ints{n}, Ints{m, n}, Ints{m, 1}, Ints{}}));
  };
  ValueId y;
  if (b.ChooseBool()) {
    y = b.Add(kMatMul, {add_operand(m, k, false), add_operand(k, n, false)});
  } else {
    const bool trans_a = b.ChooseBool(), trans_b = b.ChooseBool();
    y = b.Add(kGemm,
              {add_operand(m, k, trans_a), add_operand(k, n, trans_b),
               b.opset() < 11 || b.ChooseBool() ? add_bias() : ValueId()},
              {{"transA", int64_t{trans_a}},
               {"transB", int64_t{trans_b}},
               {"alpha", b.ChooseValue({1.0F, 0.5F})},
               {"beta", b.ChooseValue({1.0F, 2.0F})}});
  }
  if (b.ChooseBool()) return AddTransposeNode(b, y, Permutation::Reversed(2));
  return b.AddCommutative(kAdd, y,
                          b.ChooseOneIn(4) ? b.AddInput({2, m, n})
                          : b.ChooseBool() ? b.AddInput({m, n})
                                           : add_bias());
}

ValueId AddEinsum(Builder& b) {
  if (b.opset() < 12) return AddMatrixProduct(b);
  std::string terms[3];
  Shape shapes[2];
  const int common_size = b.ChooseBool() ? 3 : 0;
  for (char letter = 'a', last = static_cast<char>('b' + b.ChooseInt(1, 3));
       letter <= last; ++letter) {
    // Bit i is set if terms[i] has `letter`. The letter 'a' is contracted.
    const int term_mask =
        letter == 'a' ? 3 : b.ChooseValue({7, 5, 6, 5, 6, 7, 3, 1});
    const int size = common_size > 0 ? common_size : b.ChooseInt(1, 4);
    for (int i = 0; i < 3; ++i) {
      if ((term_mask >> i & 1) == 0) continue;
      const int position = b.ChooseInt(0, static_cast<int>(terms[i].size()));
      terms[i].insert(terms[i].begin() + position, letter);
      if (i < 2) shapes[i].insert(shapes[i].begin() + position, size);
    }
  }
  if (b.ChooseOneIn(8)) {
    const std::string reversed(terms[0].rbegin(), terms[0].rend());
    return b.Add(kEinsum, {b.AddInput(shapes[0])},
                 {{"equation", terms[0] + "->" + reversed}});
  }
  if (b.ChooseOneIn(4)) {
    for (std::string& term : terms) term.insert(0, "...");
    for (Shape& shape : shapes) shape.insert(shape.begin(), 2);
  }
  return b.Add(kEinsum, {b.AddInput(shapes[0]), b.AddInput(shapes[1])},
               {{"equation", terms[0] + ", " + terms[1] + " -> " + terms[2]}});
}

ValueId AddConstantExpression(Builder& b) {
  ValueId k =
      b.AddWeight({b.ChooseInt(1, 3), b.ChooseInt(2, 4), b.ChooseInt(1, 3)});
  for (int steps = b.ChooseInt(1, 3); steps > 0 && b.GetRank(k) > 0; --steps) {
    const int rank = b.GetRank(k);
    switch (b.ChooseInt(0, 5)) {
      case 0:
        k = AddRandomReshape(b, k);
        break;
      case 1:
        k = AddTransposeNode(b, k, b.ChoosePermutation(rank));
        break;
      case 2:
        k = b.Add(kConcat, {k, b.AddWeight(GetSampleSizes(b.GetShape(k)))},
                  {{"axis", b.RandomizeAxisSign(b.ChooseAxis(rank), rank)}});
        break;
      case 3:
        k = AddRandomSlice(b, k);
        break;
      default:
        k = AddRandomPointwise(b, k);
    }
  }
  return b.ChooseOneIn(4)
             ? k
             : b.AddCommutative(kMul, k, b.AddInput(b.GetShape(k)));
}

// A large constant that is either an intermediate or the final folded value.
ValueId AddLargeConstant(Builder& b) {
  ValueId k = b.AddWithParam(kTile, b.AddWeight({2, 3}), Param::kRepeats,
                             {b.ChooseInt(14, 40), 20});
  if (b.ChooseBool()) k = AddTransposeNode(b, k, Permutation::Reversed(2));
  if (b.ChooseBool()) k = AddReduceNode(b, k, kReduceMean, {0}, b.ChooseBool());
  return b.Add(kMul, {k, b.AddInput(b.GetShape(k))});
}

// A weight large enough to become a lazy tensor that is read in chunks.
ValueId AddLargeWeight(Builder& b) {
  const Permutation order = b.ChoosePermutation(3);
  ValueId k = AddTransposeNode(
      b, b.AddWeight({b.ChooseInt(20, 40), 7, 9}, -0.1, 0.1), order);
  if (b.ChooseBool())
    k = b.Add(kConcat, {k, k}, {{"axis", int64_t{b.ChooseAxis(3)}}});
  k = b.Add(kFlatten, {k}, {{"axis", int64_t{b.ChooseInt(1, 2)}}});
  return AddAffineChain(
      b, b.Add(kMatMul, {b.AddInput({2, b.GetShape(k)[0]}), k}), 1);
}

ValueId AddQuantizedWeight(Builder& b) {
  if (b.opset() < 10 || b.dtype() != DataType::kFloat32)
    return AddConstantExpression(b);
  const ValueId x = b.Any(2, 3, -1);
  const Ints dims = {b.GetShape(x).back().sample(), b.ChooseValue({3, 90})};
  Ints values(*CountElements(dims));
  for (int64_t& value : values) value = std::llround(b.GenerateReal(-100, 100));
  const ValueId stored =
      b.patch().AddConstant(Tensor::FromInts(DataType::kInt8, dims, values));
  const ValueId weight =
      b.ChooseBool() ? b.Add(kDequantizeLinear, {stored, b.AddScalar(0.005)})
                     : b.Add(kMul, {b.ExcludeFromReuse(b.Add(
                                        kCast, {stored}, {{"to", int64_t{1}}})),
                                    b.AddScalar(0.005)});
  return AddAffineChain(b, b.Add(kMatMul, {x, weight}), b.GetRank(x) - 1);
}

}  // namespace

ValueId AddRandomConv(Builder& b, ValueId x) {
  const Shape shape = b.GetShape(x);
  const int64_t channels = shape[1].sample();
  const int64_t group = b.ChooseOneIn(4)                      ? channels
                        : channels % 2 == 0 && b.ChooseBool() ? 2
                                                              : 1;
  const int64_t outputs =
      group *
      (b.ChooseOneIn(3) ? channels / group : b.ChooseValue({1, 2, 3, 8}));
  const bool transposed = b.ChooseOneIn(4);
  const size_t spatial = shape.size() - 2;
  Ints dims = transposed ? Ints{channels, outputs / group}
                         : Ints{outputs, channels / group};
  Ints pads(2 * spatial), dilations(spatial, 1);
  const bool padded = b.ChooseBool();
  for (size_t i = 0; i < spatial; ++i) {
    const int64_t size = shape[i + 2].constant().value_or(2);
    dims.push_back(std::min<int64_t>(b.ChooseInt(1, 3), size));
    if (size >= 2 * dims.back() - 1 && b.ChooseOneIn(6)) dilations[i] = 2;
    if (padded && (!transposed || dims.back() > 1))
      pads[i + spatial * b.ChooseInt(0, 1)] = 1;
  }
  Attributes attributes = {{"group", group},
                           {"strides", Ints(spatial, b.ChooseInt(1, 2))}};
  attributes =
      !transposed && b.ChooseOneIn(5)
          ? attributes.CopyWith("auto_pad",
                                std::string(b.ChooseValue(
                                    {"SAME_UPPER", "SAME_LOWER", "VALID"})))
          : attributes.CopyWith("pads", pads).CopyWith("dilations", dilations);
  const ValueId weight =
      AddLayerWeight(b, dims, *CountElements(dims) / outputs);
  return b.Add(transposed ? kConvTranspose : kConv,
               {x, weight, b.ChooseBool() ? b.AddWeight({outputs}) : ValueId()},
               attributes);
}

ValueId AddRandomDense(Builder& b, ValueId x) {
  const Shape shape = b.GetShape(x);
  const bool gemm = shape.size() == 2 && b.ChooseBool();
  const bool transpose_x = gemm && shape[0].is_constant() && b.ChooseOneIn(4),
             transpose_weight = gemm && b.ChooseBool();
  const int64_t inputs = (transpose_x ? shape[0] : shape.back()).sample();
  const int64_t outputs =
      inputs < 8 && b.ChooseBool() ? inputs : b.ChooseInt(1, 5);
  const ValueId weight = AddLayerWeight(
      b, transpose_weight ? Ints{outputs, inputs} : Ints{inputs, outputs},
      inputs);
  if (!gemm) return b.Add(kMatMul, {x, weight});
  const Dim& rows = transpose_x ? shape[1] : shape[0];
  const Ints bias =
      b.ChooseValue({Ints{outputs}, Ints{outputs}, Ints{1, outputs}, Ints{1},
                     Ints{rows.constant().value_or(1), 1}});
  return b.Add(
      kGemm,
      {x, weight,
       b.opset() < 11 || b.ChooseBool() ? b.AddWeight(bias) : ValueId()},
      {{"transA", int64_t{transpose_x}},
       {"transB", int64_t{transpose_weight}},
       {"alpha", b.ChooseValue({1.0F, 1.0F, 0.5F})},
       {"beta", b.ChooseValue({1.0F, 1.0F, -2.0F})}});
}

ValueId AddRandomAffineStep(Builder& b, ValueId x, int axis) {
  const int64_t channels = b.GetShape(x)[axis].constant().value_or(0);
  if (axis == 1 && channels > 0 && b.ChooseBool()) {
    Node norm{
        .op = kBatchNormalization,
        .inputs = {x, b.AddWeight({channels}), b.AddWeight({channels}),
                   b.AddWeight({channels}), b.AddWeight({channels}, 0.25, 2)}};
    if (b.ChooseBool()) norm.attributes = {{"epsilon", 0.5F}};
    if (b.opset() >= 14 && b.dtype() == DataType::kFloat32 &&
        b.ChooseOneIn(12)) {
      // The running statistics are updated in place, so they must not be
      // shared.
      norm.inputs[3] = b.AddInput({channels});
      norm.inputs[4] = b.patch().Add(kAbs, {b.AddInput({channels})});
      norm.attributes = {{"training_mode", int64_t{1}}, {"epsilon", 0.5F}};
      norm.outputs = {x, x, x};
      return b.patch().Add(std::move(norm));
    }
    return b.Add(std::move(norm));
  }
  Ints dims;
  if (channels > 0 && !b.ChooseOneIn(4)) {
    dims.assign(b.GetRank(x) - axis, 1);
    dims[0] = channels;
  }
  if (b.ChooseOneIn(4))
    dims.insert(dims.begin(),
                b.GetRank(x) - dims.size() + (b.ChooseOneIn(6) ? 1 : 0), 1);
  switch (b.ChooseInt(0, 6)) {
    case 0:
      return b.Add(kNeg, {x});
    case 1:
      return b.Add(kDiv, {x, b.AddWeight(dims, 0.5, 2)});
    case 2:
      return b.AddCommutative(kSub, x, b.AddWeight(dims));
    default:
      return b.AddCommutative(b.ChooseBool() ? kMul : kAdd, x,
                              b.AddWeight(dims));
  }
}

ValueId AddFilledConstant(Builder& b, DataType dtype, const Ints& dims,
                          double value) {
  return b.patch().AddConstant(Tensor::FromDoubles(
      dtype, dims, std::vector<double>(*CountElements(dims), value)));
}

std::vector<Pattern> GetWeightPatterns() {
  return {AddAffineAfterConv,
          AddAffineAfterConv,
          AddAffineAfterConcat,
          AddAffineAfterDense,
          AddAffineBeforeConv,
          AddAffineBeforeDense,
          AddIfFloat32<AddFusedLayer>,
          AddScaledMatMul,
          AddParallelBranches,
          AddStandaloneAffineChain,
          AddChainWithExtremeConstants,
          AddPaddedConvOrPool,
          AddPaddedConvOrPool,
          AddGlobalMean,
          AddMatrixProduct,
          AddEinsum,
          AddConstantExpression,
          AddLargeConstant,
          AddLargeWeight,
          AddQuantizedWeight};
}

}  // namespace lathe::fuzz
