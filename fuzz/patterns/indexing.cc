// Lookups, ranges and other computations that have a cheaper equivalent.

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "fuzz/patterns/patterns.h"
#include "ir/lazy_tensor.h"
#include "passes/utils/slices.h"

namespace lathe::fuzz {
namespace {

using enum Op;

// Adds integers from `low` to about `low + count`, computed from a new input of
// `shape`.
ValueId AddRandomIntegers(Builder& b, const Shape& shape, int64_t low,
                          int64_t count) {
  const ValueId scaled = b.ExcludeFromReuse(
      b.patch().Add(kMul, {b.patch().Add(kAbs, {b.AddInput(shape)}),
                           b.AddScalar(static_cast<double>(count))}));
  return b.Add(kAdd,
               {AddCastNode(b, scaled, DataType::kInt64), b.AddIndex(low)});
}

ValueId AddOneHot(Builder& b, ValueId indices, int64_t depth, int64_t axis) {
  const ValueId values = b.patch().AddConstant(
      Tensor::FromDoubles(b.dtype(), {2}, {0, b.PerturbValue(1)}));
  return b.Add(kOneHot, {indices, b.patch().AddIntList({depth}), values},
               {{"axis", axis}});
}

ValueId AddOneHotLookup(Builder& b) {
  if (b.opset() < 11) return b.Any(1, 3);
  const int64_t depth = b.ChooseInt(2, 4), first = b.ChooseInt(-1, 1);
  Ints numbers = MakeIndexRange(first, first + depth);
  if (b.ChooseOneIn(6)) absl::c_reverse(numbers);
  const Shape shape = {b.ChooseInt(2, 4),
                       b.ChooseValue({1, 1, 1, static_cast<int>(depth)})};
  const ValueId indices =
      AddRandomIntegers(b, shape, -depth - 2, 2 * depth + 4);
  const ValueId one_hot =
      b.ChooseBool()
          ? AddOneHot(b, indices, depth, -1)
          : AddCastNode(b,
                        b.AddCommutative(kEqual, indices,
                                         b.patch().AddIntList(numbers)),
                        b.dtype());
  const ValueId rows = b.Add(kMatMul, {one_hot, b.AddWeight({depth, 3})});
  return b.AddCommutative(
      kMul, rows,
      AddRandomPointwise(
          b, AddRandomAffineStep(b, rows, b.ChooseAxis(b.GetRank(rows)))));
}

ValueId AddOneHotSelection(Builder& b) {
  if (b.opset() < 9) return b.Any(1, 3);
  const ValueId x = b.AddNewInput(2, 1);
  const int64_t depth = b.GetShape(x)[1].sample(), axis = b.ChooseInt(1, 2);
  const ValueId features = b.patch().AddIntList(
      {0, depth - 1, b.ChooseOneIn(5) ? depth : depth / 2});
  const ValueId indices = b.Add(
      kGather, {features, AddRandomIntegers(b, {b.GetShape(x)[0], 3}, 0, 3)});
  const ValueId product = b.AddCommutative(
      kMul, b.AddWithParam(kUnsqueeze, x, Param::kAxes, {3 - axis}),
      AddOneHot(b, indices, depth, axis));
  return AddReduceNode(b, product, kReduceSum,
                       {b.ChooseOneIn(6) ? 3 - axis : axis}, false);
}

ValueId AddScatterUpdate(Builder& b, ValueId x, int axis) {
  Ints dims = GetSampleSizes(b.GetShape(x));
  const int64_t begin = b.ChooseAxis(static_cast<int>(dims[axis]));
  dims[axis] = b.ChooseInt(1, static_cast<int>(dims[axis] - begin));
  const bool backwards = b.ChooseOneIn(6);
  Ints index_values;
  for (int64_t i = 0; i < dims[0] * dims[1]; ++i) {
    const int64_t index = backwards ? dims[0] * dims[1] - 1 - i : i;
    index_values.insert(index_values.end(),
                        {index / dims[1] + (axis == 0 ? begin : 0),
                         index % dims[1] + (axis == 1 ? begin : 0)});
  }
  ValueId indices = b.patch().AddConstant(
      Tensor::FromIntList(index_values).WithShape({dims[0], dims[1], 2}));
  if (b.ChooseOneIn(4)) indices = b.Add(kAbs, {indices});
  return b.Add(kScatterND, {x, indices, b.AddInput(ToShape(dims))});
}

ValueId AddScatterChain(Builder& b) {
  ValueId x = b.Any(2, 3, 0);
  if (b.opset() < 11) return x;
  const int axis = b.ChooseInt(0, 1);
  for (int updates = b.ChooseInt(1, 3); updates > 0; --updates) {
    x = AddScatterUpdate(b, x, b.ChooseOneIn(5) ? 1 - axis : axis);
    if (b.ChooseBool())
      b.MarkAsOutput(b.Add(kGather, {x, b.AddIndex(b.ChooseInt(-1, 0))},
                           {{"axis", int64_t{axis}}}));
  }
  return x;
}

// PyTorch's unfold, and a 1x1 Conv of it.
ValueId AddUnfold(Builder& b) {
  const Ints input_dims = {b.ChooseInt(1, 2), b.ChooseInt(1, 3),
                           b.ChooseInt(3, 6), b.ChooseInt(4, 7)};
  const Ints pads = {0, 0, b.ChooseInt(0, 1), b.ChooseInt(0, 2),
                     0, 0, b.ChooseInt(0, 1), 1};
  ValueId x =
      b.AddWithParam(kPad, b.AddInput(ToShape(input_dims)), Param::kPads, pads);
  Ints output_dims = input_dims;
  for (const int64_t axis : {3, 2}) {
    const int64_t taps = b.ChooseInt(1, 2) + axis - 2,
                  stride = b.ChooseInt(1, 2),
                  dilation = b.ChooseOneIn(4) ? 2 : 1,
                  first = b.ChooseOneIn(8) ? 1 : 0;
    output_dims[axis] = (input_dims[axis] + pads[axis] + pads[axis + 4] - 1 -
                         first - (taps - 1) * dilation) /
                            stride +
                        1;
    output_dims[axis] = std::max<int64_t>(output_dims[axis], 1);
    output_dims[1] *= taps;
    Ints index_values;
    for (int64_t i = 0; i < taps * output_dims[axis]; ++i)
      index_values.push_back(first + i / output_dims[axis] * dilation +
                             i % output_dims[axis] * stride);
    if (b.ChooseOneIn(10)) std::swap(index_values.front(), index_values.back());
    x = b.Add(
        kGather,
        {x, b.patch().AddConstant(Tensor::FromIntList(index_values)
                                      .WithShape({taps, output_dims[axis]}))},
        {{"axis", axis}});
  }
  const Permutation order(b.ChooseValue<Ints>({{0, 1, 2, 4, 3, 5},
                                               {0, 4, 2, 1, 3, 5},
                                               {0, 1, 2, 4, 3, 5},
                                               {0, 1, 2, 4, 5, 3}}));
  x = b.AddWithParam(kReshape, AddTransposeNode(b, x, order), Param::kShape,
                     output_dims);
  const bool transposed = b.ChooseOneIn(3);
  return b.Add(transposed ? kConvTranspose : kConv,
               {x,
                b.AddWeight(transposed ? Ints{output_dims[1], 2, 1, 1}
                                       : Ints{2, output_dims[1], 1, 1},
                            -0.4, 0.4),
                b.AddWeight({2})});
}

// Arithmetic and lookups on flattened matrices.
ValueId AddFlattenedOps(Builder& b) {
  const ValueId x = b.AddNewInput(2, 1);
  const Shape shape = b.GetShape(x);
  const auto flatten_value = [&](ValueId y) {
    return b.AddWithParam(kReshape, y, Param::kShape, {-1});
  };
  ValueId y = b.AddCommutative(b.ChooseValue({kAdd, kMul}), flatten_value(x),
                               flatten_value(b.AddInput(shape)));
  if (b.ChooseBool())
    y = b.AddCommutative(
        kMul, y,
        b.Add(kGather, {b.AddWeight({9}),
                        flatten_value(AddRandomIntegers(b, shape, 0, 2))}));
  if (b.ChooseBool())
    y = b.AddCommutative(kAdd, y,
                         b.ChooseBool() ? b.AddScalar(2) : b.AddWeight({1}));
  if (b.ChooseBool()) y = b.Add(kSub, {y, AddRandomPointwise(b, y)});
  return b.AddWithParam(
      kReshape, y, Param::kShape,
      b.ChooseOneIn(6) ? Ints{-1, 1} : Ints{-1, shape[1].sample()});
}

// A Slice or Gather of the result of a few layers.
ValueId AddSlicedLayers(Builder& b) {
  ValueId x = b.Any(2, 4, 1);
  for (int steps = b.ChooseInt(1, 3);
       steps > 0 && b.GetRank(x) >= 2 && b.GetShape(x).back().is_constant();
       --steps) {
    switch (b.ChooseInt(0, 6)) {
      case 0:
        x = b.AddCommutative(kAdd, x, AddRandomPointwise(b, x));
        break;
      case 1:
        x = b.GetRank(x) > 2 && b.GetShape(x)[1].is_constant() && b.ChooseBool()
                ? AddRandomConv(b, x)
                : AddRandomDense(b, x);
        break;
      case 2:
        x = b.Add(kSoftmax, {x},
                  {{"axis", int64_t{b.ChooseAxis(b.GetRank(x))}}});
        break;
      case 3:
        x = b.ChooseBool()
                ? AddRandomReshape(b, x)
                : AddTransposeNode(b, x, b.ChoosePermutation(b.GetRank(x)));
        break;
      case 4:
        x = b.Add(kSub, {x, AddReduceNode(b, x, kReduceMean,
                                          {b.ChooseAxis(b.GetRank(x))}, true)});
        break;
      case 5:
        x = b.Add(kConcat, {x, AddRandomPointwise(b, x)},
                  {{"axis", int64_t{b.ChooseAxis(b.GetRank(x))}}});
        break;
      default:
        x = AddRandomAffineStep(b, x, b.ChooseAxis(b.GetRank(x)));
    }
  }
  if (b.GetRank(x) == 0) return x;
  return b.ChooseBool()
             ? AddRandomSlice(b, x)
             : b.Add(kGather, {x, b.AddIndex(b.ChooseInt(-1, 0))},
                     {{"axis", int64_t{b.ChooseAxis(b.GetRank(x))}}});
}

ValueId AddSlicedConcat(Builder& b) {
  const ValueId x = b.Any(1, 3, 0);
  const int64_t axis = b.ChooseAxis(b.GetRank(x));
  const ValueId concatenated =
      b.Add(kConcat, {x, AddRandomPointwise(b, x)}, {{"axis", axis}});
  return b.ChooseBool()
             ? AddRandomSlice(b, concatenated)
             : b.Add(kGather, {concatenated, b.AddIndex(b.ChooseInt(-2, 1))},
                     {{"axis", axis}});
}

ValueId AddColumnSlice(Builder& b) {
  const ValueId x = b.AddInput({b.ChooseInt(1, 3), b.ChooseValue({5, 60}), 3});
  const int first = b.ChooseInt(0, 2);
  return AddRandomReshape(
      b,
      AddSlice(b.patch(), b.ChooseBool() ? x : AddSlice(b.patch(), x, 1, 1, 4),
               2, first, b.ChooseOneIn(6) ? 3 : first + 1));
}

ValueId AddLongAttention(Builder& b) {
  const int64_t queries = b.ChooseValue({128, 131});
  ValueId scores =
      b.Add(kMatMul, {b.AddInput({2, queries, 2}), b.AddInput({2, 2, 9})});
  if (b.ChooseBool())
    scores = b.AddCommutative(kAdd, scores,
                              b.AddWeight({b.ChooseBool() ? queries : 1, 9}));
  return b.Add(kMatMul, {b.Add(kSoftmax, {scores},
                               {{"axis", int64_t{b.ChooseOneIn(5) ? 1 : 2}}}),
                         b.AddInput({2, 9, 2})});
}

ValueId AddBiasBeforeErf(Builder& b) {
  const ValueId x = b.Any(1, 3, -1);
  const ValueId biased =
      b.AddCommutative(kAdd, x, b.AddWeight({b.GetShape(x).back().sample()}));
  return b.opset() < 9 ? biased
                       : b.Add(kErf, {b.Add(kDiv, {biased, b.AddScalar(1.5)})});
}

ValueId AddTwoPads(Builder& b) {
  ValueId x = b.Any(2, 2);
  for (int i = 0; i < 2; ++i)
    x = b.AddWithParam(
        kPad, x, Param::kPads,
        {b.ChooseInt(0, 1), b.ChooseInt(0, 2), b.ChooseOneIn(8) ? -1 : 1, 0});
  return x;
}

ValueId AddCastLike(Builder& b) {
  const ValueId type_source = b.Any(1, 3);
  return b.opset() < 15
             ? type_source
             : b.Add(kMul, {type_source,
                            b.Add(kCastLike, {b.AddIndex(2), type_source})});
}

ValueId AddTwoDenseLayers(Builder& b) {
  return AddRandomDense(b, AddRandomDense(b, b.Any(2, 3, -1)));
}

ValueId AddShortAxisReduction(Builder& b) {
  const ValueId x = b.Any(3, 4, 1);
  const int axis = b.ChooseInt(1, b.GetRank(x) - 1);
  return b.ChooseBool()
             ? b.Add(kSoftmax, {x},
                     {{"axis", b.RandomizeAxisSign(axis, b.GetRank(x))}})
             : AddReduceNode(b, x, b.ChooseValue({kReduceSum, kReduceMean}),
                             {axis}, b.ChooseBool());
}

ValueId AddIntegerComparisonInFloat(Builder& b) {
  if (b.opset() < 9) return b.Any(1, 3);
  const ValueId x = b.patch().Add(kCast, {AddRandomIntegers(b, {8}, -2, 5)},
                                  {{"to", static_cast<int64_t>(b.dtype())}});
  return AddCastNode(
      b,
      b.Add(b.ChooseValue({kLess, kGreater}),
            {x, b.AddScalar(b.ChooseValue({0.0, 0.5, -0.5, 1.0}))}),
      b.dtype());
}

ValueId AddParallelRecurrentLayers(Builder& b) {
  const Op op = b.ChooseValue({kGRU, kLSTM, kRNN});
  const int64_t gates = op == kLSTM  ? 4
                        : op == kGRU ? 3
                                     : 1,
                directions = b.ChooseInt(1, 2);
  const bool stateful = b.ChooseBool();
  const auto add_layer = [&](ValueId x) {
    const int64_t hidden = b.ChooseInt(1, 3);
    const ValueId y = b.Add(
        {.op = op,
         .inputs = {x,
                    b.AddWeight({directions, gates * hidden,
                                 b.GetShape(x)[2].sample()}),
                    b.AddWeight({directions, gates * hidden, hidden}),
                    b.AddWeight({directions, 2 * gates * hidden}),
                    {},
                    stateful ? b.AddInput({directions, 2, hidden}) : ValueId()},
         .attributes = {{"hidden_size", hidden},
                        {"direction",
                         std::string(directions == 2    ? "bidirectional"
                                     : b.ChooseOneIn(6) ? "reverse"
                                                        : "forward")}},
         .outputs = std::vector(b.ChooseInt(1, 2), x)});
    for (const ValueId result : b.graph().node(b.graph().producer(y)).outputs)
      b.MarkAsOutput(result);
    return y;
  };
  const ValueId first = add_layer(b.AddInput({3, 2, b.ChooseInt(1, 3)}));
  return add_layer(b.ChooseOneIn(5) ? b.AddWithParam(kReshape, first,
                                                     Param::kShape, {3, 2, -1})
                                    : b.AddInput({3, 2, b.ChooseInt(1, 3)}));
}

}  // namespace

std::vector<Pattern> GetIndexingPatterns() {
  return {AddIfFloat32<AddOneHotLookup>,
          AddIfFloat32<AddOneHotSelection>,
          AddScatterChain,
          AddFlattenedOps,
          AddIfFloat32<AddUnfold>,
          AddSlicedConcat,
          AddTwoPads,
          AddCastLike,
          AddColumnSlice,
          AddIfFloat32<AddLongAttention>,
          AddIfFloat32<AddSlicedLayers>,
          AddIfFloat32<AddTwoDenseLayers>,
          AddIfFloat32<AddBiasBeforeErf>,
          AddIfFloat32<AddShortAxisReduction>,
          AddIfFloat32<AddIntegerComparisonInFloat>,
          AddIfFloat32<AddParallelRecurrentLayers>};
}

}  // namespace lathe::fuzz
