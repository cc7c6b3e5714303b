// Arithmetic on sizes, no-ops and duplicates.

#include <vector>

#include "fuzz/patterns/patterns.h"

namespace lathe::fuzz {
namespace {

using enum Op;

// Adds the size of `axis` of `x` as a one-element list, in one of the forms
// that exporters emit.
ValueId AddAxisSize(Builder& b, ValueId x, int axis) {
  if (b.opset() >= 15 && b.ChooseOneIn(4))
    return b.Add(kShape, {x},
                 {{"start", int64_t{axis}}, {"end", int64_t{axis + 1}}});
  ValueId shape = b.Add(kShape, {x});
  const bool via_int32 = b.ChooseOneIn(4);
  if (via_int32) shape = AddCastNode(b, shape, DataType::kInt32);
  const ValueId size = b.AddWithParam(
      kUnsqueeze,
      b.Add(kGather,
            {shape, b.AddIndex(b.RandomizeAxisSign(axis, b.GetRank(x)))}),
      Param::kAxes, {0});
  return via_int32 ? AddCastNode(b, size, DataType::kInt64) : size;
}

ValueId AddListConcat(Builder& b, const std::vector<ValueId>& parts) {
  return b.Add(kConcat, parts, {{"axis", int64_t{0}}});
}

ValueId AddComputedReshape(Builder& b) {
  const ValueId source = b.Any(2, 4);
  const ValueId x =
      b.ChooseOneIn(4)
          ? b.AddCommutative(kAdd, source, b.AddInput(b.GetShape(source)))
          : AddRandomPointwise(b, source);
  const int rank = b.GetRank(x), axis = b.ChooseAxis(rank - 1);
  std::vector<ValueId> sizes;
  sizes.reserve(rank + 1);
  for (int i = 0; i < rank; ++i) sizes.push_back(AddAxisSize(b, source, i));
  switch (b.ChooseInt(0, 3)) {
    case 0:
      std::swap(sizes[axis], sizes[axis + 1]);
      break;
    case 1:
      sizes.insert(sizes.begin() + axis, b.patch().AddIntList({1}));
      break;
    default:
      sizes[axis] = b.ChooseBool()
                        ? b.patch().AddIntList({-1})
                        : b.Add(kMul, {sizes[axis], sizes[axis + 1]});
      sizes.erase(sizes.begin() + axis + 1);
  }
  const ValueId target = AddListConcat(b, sizes);
  if (b.ChooseOneIn(4))
    b.MarkAsOutput(b.Add(kReshape, {AddRandomPointwise(b, source), target}));
  const ValueId y =
      b.Add(kReshape, {b.ChooseOneIn(4) ? AddRandomReshape(b, x) : x, target});
  return b.GetShape(y).back().is_constant() && b.GetRank(y) > 1 &&
                 b.ChooseOneIn(3)
             ? AddRandomDense(b, y)
             : y;
}

ValueId AddSizeArithmetic(Builder& b) {
  ValueId x = b.Any(2, 4);
  if (b.ChooseBool())
    x = b.ChooseBool() ? AddRandomSlice(b, x) : AddRandomPad(b, x, 0);
  const auto add_size = [&] {
    return AddAxisSize(b, x, b.ChooseAxis(b.GetRank(x)));
  };
  const auto add_constant = [&](int low) {
    return b.patch().AddIntList({b.ChooseInt(low, 4)});
  };
  ValueId n = add_size();
  for (int steps = b.ChooseInt(1, 3); steps > 0; --steps) {
    const Op op = b.ChooseValue(
        {kAdd, kSub, kMul, kDiv, b.opset() >= 10 ? kMod : kSub,
         b.opset() >= 12 ? kMin : kAdd, b.opset() >= 12 ? kMax : kSub});
    n = op == kDiv || op == kMod
            ? b.Add(op, {n, add_constant(1)})
            : b.AddCommutative(op, n,
                               b.ChooseBool() ? add_size() : add_constant(-3));
  }
  if (b.opset() >= 12 && b.ChooseBool()) {
    ValueId condition = b.AddCommutative(
        b.ChooseValue({kEqual, kLess, kGreater, kLessOrEqual, kGreaterOrEqual}),
        n, b.ChooseBool() ? add_size() : add_constant(-1));
    if (b.ChooseBool()) condition = b.Add(kNot, {condition});
    n = b.Add(kWhere, {condition, add_size(), n});
  }
  return AddListConcat(b, {n, add_size(), add_constant(0), add_size()});
}

ValueId AddExpand(Builder& b) {
  const ValueId x = b.Any(2, 4);
  if (b.opset() < 8) return x;
  Shape shape = b.GetShape(x);
  shape[b.ChooseAxis(b.GetRank(x))] = 1;
  const ValueId operand =
      b.ChooseBool() ? b.AddInput(shape)
                     : AddReduceNode(b, x, kReduceMean,
                                     {b.ChooseAxis(b.GetRank(x))}, true);
  const ValueId expanded = b.Add(kExpand, {operand, b.Add(kShape, {x})});
  return b.ChooseOneIn(4)
             ? expanded
             : b.AddCommutative(b.ChooseBool() ? kSub : kMul, expanded,
                                b.ChooseOneIn(4) ? operand : x);
}

ValueId AddNoOp(Builder& b) {
  ValueId x = b.Any(1, 4);
  if (b.ChooseBool()) x = AddRandomPointwise(b, x);
  const int rank = b.GetRank(x);
  const Ints dims = b.ChooseValue(
      {Ints{}, Ints{1}, Ints{b.GetShape(x).back().constant().value_or(1)},
       Ints(rank + 1, 1)});
  switch (b.ChooseInt(0, 10)) {
    case 0:
      x = b.Add(kIdentity, {x});
      break;
    case 1:
      x = b.AddCommutative(
          b.ChooseBool() ? kAdd : kSub, x,
          AddFilledConstant(b, b.dtype(), dims, b.PerturbValue(0)));
      break;
    case 2:
      x = b.AddCommutative(
          kMul, x, AddFilledConstant(b, b.dtype(), dims, b.PerturbValue(1)));
      break;
    case 3:
      x = b.Add(kDiv,
                {x, AddFilledConstant(b, b.dtype(), dims, b.PerturbValue(1))});
      break;
    case 4:
      x = AddCastNode(b, x, b.dtype());
      break;
    case 5:
      x = b.Add(kDropout, {x});
      break;
    case 6:
      x = b.Add(b.ChooseBool() ? kSum : kMax, {x});
      break;
    case 7:
      x = b.AddWithParam(kPad, x, Param::kPads, Ints(size_t{2} * rank));
      break;
    case 8:
      x = b.AddWithParam(kTile, x, Param::kRepeats, Ints(rank, 1));
      break;
    case 9: {
      const int size =
          static_cast<int>(b.GetShape(x)[0].constant().value_or(1));
      x = b.Add(kGather,
                {x, b.patch().AddIntList(
                        b.ChooseBool() ? b.ChoosePermutation(size).axes()
                                       : Permutation::Identity(size).axes())});
      break;
    }
    default:
      if (b.opset() < 9) break;
      x = b.Add(kWhere, {b.patch().AddConstant(Tensor::FromScalar(
                             DataType::kBool, b.ChooseInt(0, 1))),
                         x, b.AddInput(b.GetShape(x))});
  }
  return b.ChooseBool() ? AddRandomPointwise(b, x) : x;
}

ValueId AddRecurrentLayer(Builder& b) {
  if (b.dtype() != DataType::kFloat32 || b.opset() < 9) return AddNoOp(b);
  const ValueId x = b.AddInput({2, b.ChooseInt(1, 3), 3});
  const auto add_initial_state = [&] {
    const ValueId shape =
        AddListConcat(b, {b.patch().AddIntList({1}), AddAxisSize(b, x, 1),
                          b.patch().AddIntList({2})});
    return b.Add(
        kConstantOfShape, {shape},
        {{"value", Tensor::FromScalar(b.dtype(), b.ChooseValue({0.0, 0.0, 0.5}))
                       .WithShape({1})}});
  };
  const bool lstm = b.ChooseBool();
  const int rows = lstm ? 8 : 6;
  return b.Add(
      lstm ? kLSTM : kGRU,
      {x, b.AddWeight({1, rows, 3}), b.AddWeight({1, rows, 2}), ValueId(),
       ValueId(), add_initial_state(), lstm ? add_initial_state() : ValueId()},
      {{"hidden_size", int64_t{2}}});
}

ValueId AddDuplicateNodes(Builder& b) {
  const ValueId x = b.Any(2, 4), other = AddRandomPointwise(b, x);
  const int kind = b.ChooseInt(0, 3);
  const auto add_duplicate = [&] {
    if (kind == 0)
      return b.Add(kSoftmax, {x}, {{"axis", int64_t{b.ChooseInt(0, 1)}}});
    if (kind == 1)
      return b.AddCommutative(b.ChooseBool() ? kSub : kMul, x, other);
    return b.Add(kAdd, {x, b.AddScalar(b.ChooseValue({0.5, 0.5, 0.25}))});
  };
  const ValueId first = add_duplicate();
  return b.Add(kConcat, {first, add_duplicate()}, {{"axis", int64_t{1}}});
}

// The output, whether two random tensors differ, is deterministic although the
// tensors are not.
ValueId AddDuplicateRandomNodes(Builder& b) {
  const Attributes uniform = {{"shape", Ints{16}}};
  const ValueId first = b.patch().Add(kRandomUniform, {}, uniform);
  const ValueId difference =
      b.patch().Add(kSub, {first, b.patch().Add(kRandomUniform, {}, uniform)});
  return b.patch().Add(
      kGreater,
      {b.patch().Add(kReduceL1, {difference}),
       b.patch().AddConstant(Tensor::FromScalar(DataType::kFloat32, 0))});
}

ValueId AddResizeByIntegerFactors(Builder& b) {
  const ValueId x = b.Any(4, 4);
  if (b.opset() < 11 || b.dtype() != DataType::kFloat32) return x;
  const ValueId empty_tensor =
      b.patch().AddConstant(Tensor::FromBytes(DataType::kFloat32, {0}, ""));
  const ValueId sizes = b.Add(
      b.ChooseOneIn(6) ? kAdd : kMul,
      {b.Add(kShape, {x}), b.patch().AddIntList({1, 1, b.ChooseInt(1, 3), 2})});
  const ValueId unused = b.opset() < 13 ? empty_tensor : ValueId();
  return b.Add(kResize, {x, unused, unused, sizes});
}

}  // namespace

std::vector<Pattern> GetShapePatterns() {
  return {AddResizeByIntegerFactors,
          AddComputedReshape,
          AddComputedReshape,
          AddSizeArithmetic,
          AddExpand,
          AddNoOp,
          AddNoOp,
          AddRecurrentLayer,
          AddDuplicateNodes,
          AddDuplicateRandomNodes};
}

}  // namespace lathe::fuzz
