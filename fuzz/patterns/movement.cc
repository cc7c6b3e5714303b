// Transposes with what they sink through, and chains of operators that move
// elements.

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "fuzz/patterns/patterns.h"
#include "passes/utils/reshapes.h"
#include "passes/utils/upsampling.h"

namespace lathe::fuzz {
namespace {

using enum Op;

constexpr int64_t kSliceEndSentinel = std::numeric_limits<int64_t>::max();

// Adds a value that broadcasts to the shape of `x`, often of lower rank.
ValueId AddBroadcastOperand(Builder& b, ValueId x) {
  Shape shape = b.GetShape(x);
  if (b.ChooseBool())
    shape.erase(shape.begin(), shape.begin() + b.ChooseInt(0, b.GetRank(x)));
  for (Dim& dim : shape) dim = b.ChooseOneIn(3) ? 1 : dim;
  const std::optional<Ints> dims = GetConstantSizes(shape);
  return dims && b.ChooseBool() ? b.AddWeight(*dims) : b.AddInput(shape);
}

ValueId AddRandomSplit(Builder& b, ValueId x, int axis) {
  const int64_t size = b.GetShape(x)[axis].constant().value_or(1);
  if (size < 2) return x;
  const int64_t first = b.ChooseInt(1, static_cast<int>(size) - 1);
  Node split{.op = kSplit,
             .inputs = {x},
             .attributes = {{"axis", b.RandomizeAxisSign(axis, b.GetRank(x))}},
             .outputs = {x, x}};
  b.patch().SetParam(split, Param::kSplit, {first, size - first});
  return b.Add(std::move(split));
}

ValueId AddRandomGather(Builder& b, ValueId x, int axis) {
  const Ints dims = b.ChooseValue({Ints{}, Ints{1}, Ints{2}, Ints{2, 2}});
  Ints indices(*CountElements(dims));
  const int size = static_cast<int>(b.GetShape(x)[axis].constant().value_or(1));
  for (int64_t& index : indices)
    index = b.RandomizeAxisSign(b.ChooseAxis(size), size);
  return b.Add(
      kGather,
      {x, b.patch().AddConstant(Tensor::FromIntList(indices).WithShape(dims))},
      {{"axis", b.RandomizeAxisSign(axis, b.GetRank(x))}});
}

ValueId AddRandomResize(Builder& b, ValueId x) {
  const int rank = b.GetRank(x);
  if (b.dtype() != DataType::kFloat32) return x;
  const bool linear = rank == 4 && b.ChooseOneIn(3);
  std::vector<double> scales(rank, 1);
  const int first = linear ? b.ChooseInt(1, 2) : b.ChooseAxis(rank);
  for (int axis = first; axis < std::min(first + 2, rank); ++axis)
    scales[axis] = b.ChooseValue({1.0, 2.0, 2.0, 3.0, 1.5});
  Node node{
      .op = b.opset() < 10 ? kUpsample : kResize,
      .inputs = {x},
      .attributes = {{"mode", std::string(linear ? "linear" : "nearest")}}};
  if (b.opset() >= 11) {
    node.attributes =
        node.attributes
            .CopyWith("coordinate_transformation_mode",
                      std::string(b.ChooseValue(
                          {"asymmetric", "half_pixel", "align_corners"})))
            .CopyWith("nearest_mode",
                      std::string(b.ChooseValue(
                          {"floor", "floor", "round_prefer_floor", "ceil"})));
    b.patch().SetParam(node, Param::kRoi,
                       Tensor::FromBytes(DataType::kFloat32, {0}, ""));
  }
  if (b.opset() < 13 || b.ChooseBool()) {
    b.patch().SetParam(node, Param::kScales,
                       Tensor::FromDoubles(DataType::kFloat32, {rank}, scales));
  } else {
    const ValueId factors =
        b.patch().AddIntList(Ints(scales.begin(), scales.end()));
    node.inputs.insert(node.inputs.end(),
                       {ValueId(), b.Add(kMul, {b.Add(kShape, {x}), factors})});
  }
  return b.Add(std::move(node));
}

// One step that a Transpose may sink through.
ValueId AddTransposableOp(Builder& b, ValueId x) {
  const int rank = b.GetRank(x), axis = b.ChooseAxis(rank);
  switch (b.ChooseInt(0, 14)) {
    case 0:
      return AddRandomPointwise(b, x);
    case 1:
      return b.AddCommutative(b.ChooseValue({kAdd, kMul, kSub}), x,
                              AddBroadcastOperand(b, x));
    case 2:
      return b.dtype() == DataType::kFloat64
                 ? x
                 : b.Add(kPRelu, {x, AddBroadcastOperand(b, x)});
    case 3: {
      const Permutation order = b.ChoosePermutation(rank);
      const ValueId other =
          GetConstantSizes(b.GetShape(x))
              ? AddTransposeNode(
                    b, b.AddInput(order.Inverse().Apply(b.GetShape(x))), order)
              : AddRandomPointwise(b, x);
      return b.ChooseBool()
                 ? b.AddCommutative(kAdd, x, other)
                 : b.Add(kConcat, {x, other},
                         {{"axis", b.RandomizeAxisSign(axis, rank)}});
    }
    case 4: {
      const Node* split =
          b.graph().Producer(AddRandomSplit(b, x, axis), kSplit);
      return split ? split->outputs[b.ChooseInt(0, 1) % split->outputs.size()]
                   : x;
    }
    case 5:
      return AddRandomSlice(b, x);
    case 6:
      return AddRandomPad(b, x, 0);
    case 7:
      return AddRandomGather(b, x, axis);
    case 8:
      return AddReduceNode(
          b, x, b.ChooseValue({kReduceMean, kReduceMax, kReduceSum, kReduceL2}),
          b.ChooseAxes(rank), b.ChooseBool());
    case 9:
      return b.Add(b.ChooseBool() ? kSoftmax : kLogSoftmax, {x},
                   b.ChooseOneIn(4) && rank > 1
                       ? Attributes()
                       : Attributes{{"axis", b.RandomizeAxisSign(axis, rank)}});
    case 10:
      return AddRandomResize(b, x);
    case 11: {
      Ints repeats(rank, 1);
      repeats[axis] = 2;
      return b.AddWithParam(kTile, x, Param::kRepeats, repeats);
    }
    case 12:
      b.MarkAsOutput(b.Add(kShape, {x}));
      return x;
    default:
      return AddRandomReshape(b, x);
  }
}

ValueId AddTransposeRegion(Builder& b) {
  ValueId x = b.ChooseOneIn(4) ? AddRandomConv(b, b.Any(4, 4, 1)) : b.Any(2, 4);
  const Permutation order = b.ChoosePermutation(b.GetRank(x));
  x = AddTransposeNode(b, x, order);
  for (int steps = b.ChooseInt(0, 3);
       steps > 0 && b.GetRank(x) > 0 && b.GetRank(x) < 6; --steps)
    x = AddTransposableOp(b, x);
  if (b.GetRank(x) == 0 || b.ChooseOneIn(5)) return x;
  return AddTransposeNode(b, x,
                          b.GetRank(x) == order.rank() && !b.ChooseOneIn(4)
                              ? order.Inverse()
                              : b.ChoosePermutation(b.GetRank(x)));
}

// These operators amplify rounding errors, so their operand is a new input.
ValueId AddDiscontinuousRegion(Builder& b) {
  const int rank = b.ChooseInt(2, 4), axis = b.ChooseAxis(rank);
  const Permutation order = b.ChoosePermutation(rank);
  ValueId x = AddTransposeNode(b, b.AddNewInput(rank, 0), order);
  if (b.opset() >= 10 && b.dtype() == DataType::kFloat32 && !b.ChooseOneIn(3)) {
    const Ints dims = b.opset() >= 13 && b.ChooseBool()
                          ? Ints{b.GetShape(x)[axis].sample()}
                          : Ints{};
    const ValueId scale = b.AddWeight(dims, 0.01, 0.2);
    const ValueId zero = b.patch().AddConstant(Tensor::FromInts(
        DataType::kUint8, dims, Ints(*CountElements(dims), 128)));
    const auto make_axis_attribute = [&] {
      return dims.empty() || (axis == 1 && b.ChooseBool())
                 ? Attributes()
                 : Attributes{{"axis", b.RandomizeAxisSign(axis, rank)}};
    };
    x = b.Add(kDequantizeLinear,
              {b.Add(kQuantizeLinear, {x, scale, zero}, make_axis_attribute()),
               scale, zero},
              make_axis_attribute());
  } else {
    x = b.Add(kArgMax, {x},
              {{"axis", b.RandomizeAxisSign(axis, rank)},
               {"keepdims", int64_t{b.ChooseBool()}}});
  }
  return AddTransposeNode(
      b, x,
      b.GetRank(x) == rank ? order.Inverse() : b.ChoosePermutation(rank - 1));
}

ValueId AddFlattenedDense(Builder& b) {
  ValueId x = AddTransposeNode(
      b, b.Any(4, 4, 1),
      Permutation(b.ChooseValue(
          {Ints{0, 2, 3, 1}, Ints{0, 3, 1, 2}, Ints{0, 1, 3, 2}})));
  if (b.ChooseBool()) x = AddRandomPointwise(b, x);
  const Shape shape = b.GetShape(x);
  x = b.ChooseBool()
          ? b.Add(kFlatten, {x}, {{"axis", int64_t{b.ChooseInt(1, 2)}}})
          : b.AddWithParam(
                kReshape, x, Param::kShape,
                {-1, shape[1].sample(), (shape[2] * shape[3]).sample()});
  return AddRandomDense(b, x);
}

ValueId AddLayoutChain(Builder& b) {
  ValueId x = b.Any(1, 4);
  for (int steps = b.ChooseInt(2, 5); steps > 0 && b.GetRank(x) > 0; --steps) {
    x = b.ChooseOneIn(3)
            ? AddTransposeNode(b, x, b.ChoosePermutation(b.GetRank(x)))
            : AddRandomReshape(b, x);
  }
  return x;
}

ValueId AddRowOpsBetweenReshapes(Builder& b) {
  const ValueId source = b.Any(3, 4, 1);
  Shape shape = b.GetShape(source);
  ValueId x =
      b.ChooseOneIn(3)
          ? AddRandomReshape(b, source)
          : b.Add(kFlatten, {source},
                  {{"axis", int64_t{b.GetRank(source) - b.ChooseInt(1, 2)}}});
  for (int steps = b.ChooseInt(1, 3);
       steps > 0 && b.GetRank(x) > 1 && b.GetShape(x).back().is_constant();
       --steps) {
    x = b.ChooseOneIn(3) ? AddRandomDense(b, x)
        : b.ChooseBool() ? AddRandomPointwise(b, x)
                         : AddRandomAffineStep(b, x, b.GetRank(x) - 1);
  }
  if (b.GetRank(x) == 0) return x;
  shape.back() = b.GetShape(x).back();
  const std::optional<Ints> target = ComputeReshapeTarget(b.GetShape(x), shape);
  return target && MultiplyDims(shape) == MultiplyDims(b.GetShape(x))
             ? b.AddWithParam(kReshape, x, Param::kShape, *target)
             : AddRandomReshape(b, x);
}

ValueId AddOpWithAdjacentReshape(Builder& b) {
  ValueId x = b.Any(2, 4);
  const int rank = b.GetRank(x), axis = b.ChooseAxis(rank);
  if (b.ChooseOneIn(3)) {
    const Ints axes = b.ChooseAxes(rank);
    const bool keep_dims = b.ChooseBool();
    x = AddReduceNode(b, x, kReduceMean, axes, keep_dims);
    return b.ChooseOneIn(4) && b.GetRank(x) > 0
               ? AddRandomReshape(b, x)
               : b.AddWithParam(keep_dims ? kSqueeze : kUnsqueeze, x,
                                Param::kAxes, axes);
  }
  if (b.ChooseBool()) {
    x = b.ChooseBool() ? AddRandomGather(b, x, axis) : AddRandomSlice(b, x);
    return b.GetRank(x) > 0 ? AddRandomReshape(b, x) : x;
  }
  const Ints new_axis = {b.ChooseInt(0, rank)};
  const ValueId first = b.AddWithParam(kUnsqueeze, x, Param::kAxes, new_axis);
  return b.Add(kConcat,
               {first, b.AddWithParam(kUnsqueeze, AddRandomPointwise(b, x),
                                      Param::kAxes, new_axis)},
               {{"axis", b.RandomizeAxisSign(
                             b.ChooseBool() ? new_axis[0] : axis, rank + 1)}});
}

ValueId AddSliceNode(Builder& b, ValueId x, const Ints& starts,
                     const Ints& ends, const Ints& axes, const Ints& steps) {
  Node node{.op = kSlice, .inputs = {x}};
  b.patch().SetParam(node, Param::kStarts, starts);
  b.patch().SetParam(node, Param::kEnds, ends);
  if (axes != Permutation::Identity(static_cast<int>(axes.size())).axes() ||
      b.ChooseBool()) {
    b.patch().SetParam(node, Param::kAxes,
                       b.RandomizeAxisSign(axes, b.GetRank(x)));
  }
  if (steps != Ints(steps.size(), 1))
    b.patch().SetParam(node, Param::kSteps, steps);
  return b.Add(std::move(node));
}

ValueId AddCopyChain(Builder& b) {
  const ValueId x = b.Any(1, 4);
  const int rank = b.GetRank(x), axis = b.ChooseAxis(rank);
  const auto make_axis_attribute = [&] {
    return Attributes{
        {"axis", b.RandomizeAxisSign(
                     b.ChooseOneIn(5) ? b.ChooseAxis(rank) : axis, rank)}};
  };
  switch (b.ChooseInt(0, 6)) {
    case 0:
      if (b.opset() < 10) return AddRandomSlice(b, x);
      return AddSliceNode(
          b,
          AddSliceNode(b, b.AddInput({3, 9}), {b.ChooseInt(0, 1)}, {9}, {1},
                       {b.ChooseInt(1, 3)}),
          {b.ChooseInt(0, 2)}, {kSliceEndSentinel}, {1}, {b.ChooseInt(1, 2)});
    case 1:
      return AddRandomSlice(b, AddRandomSlice(b, x));
    case 2:
      return AddRandomPad(b, AddRandomPad(b, x, 0), 0);
    case 3:
      return AddRandomResize(b,
                             b.ChooseBool() || b.dtype() != DataType::kFloat32
                                 ? AddRandomResize(b, x)
                                 : AddRepeat(b.patch(), x, Ints(rank, 2)));
    case 4: {
      const ValueId inner = b.Add(kConcat, {x, AddRandomPointwise(b, x)},
                                  {{"axis", int64_t{axis}}});
      const ValueId empty = AddSliceNode(b, x, {0}, {0}, {axis}, {1});
      const ValueId other = b.ExcludeFromReuse(
          b.ChooseOneIn(3) ? empty : AddRandomPointwise(b, x));
      if (b.ChooseOneIn(4))
        return b.Add(kConcat,
                     {inner, b.Add(kConcat, {x, x}, {{"axis", int64_t{axis}}})},
                     make_axis_attribute());
      return b.Add(kConcat, {other, inner},
                   {{"axis", b.RandomizeAxisSign(axis, rank)}});
    }
    case 5: {
      const Node* split = b.graph().Producer(
          AddRandomSplit(b, AddRandomPointwise(b, x), axis), kSplit);
      if (split == nullptr) return x;
      std::vector<ValueId> parts = split->outputs;
      if (b.ChooseOneIn(3)) absl::c_reverse(parts);
      return b.Add(kConcat, parts, {{"axis", b.RandomizeAxisSign(axis, rank)}});
    }
    default: {
      const int split_index = b.ChooseInt(1, 2);
      b.MarkAsOutput(AddSliceNode(b, x,
                                  {split_index + (b.ChooseOneIn(6) ? 1 : 0)},
                                  {kSliceEndSentinel}, {axis}, {1}));
      return AddSliceNode(b, x, {0}, {split_index}, {axis}, {1});
    }
  }
}

ValueId AddTiledUpsampling(Builder& b) {
  ValueId x = b.Any(4, 4, 1);
  for (int axis = b.ChooseInt(1, 3),
           last = std::min(axis + b.ChooseInt(0, 1), 3);
       axis <= last; ++axis) {
    Ints target = GetSampleSizes(b.GetShape(x)), repeats(5, 1);
    const int new_axis = b.ChooseOneIn(5) ? axis : axis + 1;
    const Op op =
        b.ChooseValue({kTile, kConcat, b.opset() >= 8 ? kExpand : kTile});
    target[0] = 0;
    target[axis] *= repeats[new_axis] = op == kConcat ? 2 : b.ChooseInt(2, 3);
    x = b.AddWithParam(kUnsqueeze, x, Param::kAxes, {new_axis});
    x = op == kConcat
            ? b.Add(kConcat, {x, x}, {{"axis", int64_t{new_axis}}})
            : b.AddWithParam(op, x,
                             op == kTile ? Param::kRepeats : Param::kShape,
                             repeats);
    x = b.AddWithParam(kReshape, x, Param::kShape, target);
  }
  return x;
}

}  // namespace

ValueId AddTransposeNode(Builder& b, ValueId x, const Permutation& order) {
  const bool implicit =
      order == Permutation::Reversed(order.rank()) && b.ChooseBool();
  return b.Add(kTranspose, {x},
               implicit ? Attributes() : Attributes{{"perm", order.axes()}});
}

ValueId AddRandomReshape(Builder& b, ValueId x) {
  Shape shape = b.GetShape(x);
  const int rank = b.GetRank(x), axis = b.ChooseAxis(rank);
  const int64_t size = shape[axis].constant().value_or(1);
  const int kind = b.ChooseInt(0, 5);
  if (const Ints unit_axes = FindUnitAxes(shape);
      kind <= 1 && !unit_axes.empty()) {
    if (GetConstantSizes(shape) && b.ChooseOneIn(4))
      return b.Add(kSqueeze, {x});
    return b.AddWithParam(
        kSqueeze, x, Param::kAxes,
        {b.RandomizeAxisSign(
            b.ChooseBool() ? unit_axes.front() : unit_axes.back(), rank)});
  }
  if (kind == 2)
    return b.Add(kFlatten, {x}, {{"axis", b.RandomizeAxisSign(axis, rank)}});
  if (kind == 3 && axis + 1 < rank) {
    shape[axis] = shape[axis] * shape[axis + 1];
    shape.erase(shape.begin() + axis + 1);
  } else if (kind == 4 && size % 2 == 0 && size > 0) {
    shape[axis] = b.ChooseBool() ? 2 : size / 2;
    shape.insert(shape.begin() + axis + 1, size / shape[axis].sample());
  } else if (kind == 5) {
    std::swap(shape[axis], shape[b.ChooseAxis(rank)]);
  } else {
    return b.AddWithParam(
        kUnsqueeze, x, Param::kAxes,
        {b.RandomizeAxisSign(b.ChooseInt(0, rank), rank + 1)});
  }
  Ints target = ComputeReshapeTarget(b.GetShape(x), shape).value_or(Ints{-1});
  const int inferred_axis = b.ChooseAxis(static_cast<int>(target.size()));
  if (!absl::c_linear_search(target, -1) && b.ChooseOneIn(3))
    target[inferred_axis] = -1;
  return b.AddWithParam(kReshape, x, Param::kShape, target);
}

ValueId AddRandomSlice(Builder& b, ValueId x) {
  const Ints axes = b.ChooseBool() ? Ints{b.ChooseAxis(b.GetRank(x))}
                                   : b.ChooseAxes(b.GetRank(x));
  Ints starts, ends, steps;
  for (const int64_t axis : axes) {
    const int size =
        static_cast<int>(b.GetShape(x)[axis].constant().value_or(2));
    const int first = b.ChooseBool() ? 0 : b.ChooseAxis(size),
              end = b.ChooseInt(first + 1, size);
    steps.push_back(b.opset() < 10 ? 1 : b.ChooseValue({1, 1, 1, 2, -1}));
    starts.push_back(steps.back() < 0   ? end - 1
                     : b.ChooseOneIn(4) ? first - size
                                        : first);
    ends.push_back(steps.back() < 0               ? -kSliceEndSentinel
                   : b.ChooseOneIn(3)             ? kSliceEndSentinel
                   : end < size && b.ChooseBool() ? end - size
                                                  : end);
  }
  return AddSliceNode(b, x, starts, ends, axes, steps);
}

ValueId AddRandomPad(Builder& b, ValueId x, int first_axis) {
  const Shape shape = b.GetShape(x);
  const bool constant = !b.ChooseOneIn(6);
  Ints pads(2 * shape.size());
  for (size_t axis = first_axis; axis < shape.size(); ++axis) {
    pads[axis] = constant && shape[axis].IsAtLeast(3) && b.ChooseOneIn(12)
                     ? -1
                     : b.ChooseInt(0, 1);
    pads[axis + shape.size()] = b.ChooseInt(0, 1);
  }
  Node node{
      .op = kPad,
      .inputs = {x},
      .attributes = {{"mode", std::string(constant ? "constant" : "edge")}}};
  b.patch().SetParam(node, Param::kPads, pads);
  if (b.ChooseOneIn(3))
    b.patch().SetParam(
        node, Param::kFill,
        Tensor::FromScalar(b.dtype(), b.ChooseValue({0.0, 0.5})));
  return b.Add(std::move(node));
}

ValueId AddReduceNode(Builder& b, ValueId x, Op op, const Ints& axes,
                      bool keep_dims) {
  return b.AddWithParam(op, x, Param::kAxes,
                        b.RandomizeAxisSign(axes, b.GetRank(x)),
                        {{"keepdims", int64_t{keep_dims}}});
}

std::vector<Pattern> GetMovementPatterns() {
  return {AddTransposeRegion,
          AddTransposeRegion,
          AddTransposeRegion,
          AddTransposeRegion,
          AddTransposeRegion,
          AddDiscontinuousRegion,
          AddFlattenedDense,
          AddLayoutChain,
          AddLayoutChain,
          AddRowOpsBetweenReshapes,
          AddOpWithAdjacentReshape,
          AddCopyChain,
          AddCopyChain,
          AddTiledUpsampling};
}

}  // namespace lathe::fuzz
