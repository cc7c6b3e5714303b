// Operators whose meaning or limits differ between ONNX and TensorFlow.

#include <cstdint>
#include <vector>

#include "fuzz/patterns/patterns.h"

namespace lathe::fuzz {
namespace {

using enum Op;

// Unlike AddCastNode(), keeps the result from later patterns.
ValueId AddInternalCast(Builder& b, ValueId x, DataType dtype) {
  return b.patch().Add(kCast, {x}, {{"to", static_cast<int64_t>(dtype)}});
}

// Cancelling the Transposes interleaves the broadcast axes with the others.
ValueId AddHighRankBroadcast(Builder& b) {
  const Permutation order = b.ChooseOneIn(3) ? b.ChoosePermutation(6)
                                             : Permutation({0, 2, 4, 1, 3, 5});
  const ValueId x = b.ExcludeFromReuse(b.AddInput({2, 2, 2, 2, 2, 2}));
  const ValueId transposed = b.ExcludeFromReuse(AddTransposeNode(b, x, order));
  const ValueId result = b.ExcludeFromReuse(
      b.AddCommutative(b.ChooseValue({kAdd, kMul}), transposed,
                       b.AddWeight({2, 2, 2, 1, 1, 1})));
  b.MarkAsOutput(
      b.ExcludeFromReuse(AddTransposeNode(b, result, order.Inverse())));
  return b.Any(1, 3);
}

// The remainder shows the low bits that a float64 would lose.
ValueId AddPadWithLargeFill(Builder& b) {
  if (b.opset() < 11) return b.Any(1, 3);
  const int64_t fill = b.ChooseValue<int64_t>(
      {INT64_MAX, INT64_MIN + 1, (int64_t{1} << 53) + 1, int64_t{1} << 40});
  const ValueId padded = b.patch().Add(
      kPad, {AddInternalCast(b, b.AddNewInput(1), DataType::kInt64),
             b.patch().AddIntList({1, b.ChooseInt(0, 2)}), b.AddIndex(fill)});
  return b.Add(kCast, {b.patch().Add(kMod, {padded, b.AddIndex(3)})},
               {{"to", static_cast<int64_t>(b.dtype())}});
}

// limit / delta is a whole number in float32, but not in float64.
ValueId AddFractionalRange(Builder& b) {
  if (b.opset() < 11) return b.Any(1, 3);
  const ValueId limit =
      AddInternalCast(b, b.patch().Add(kSize, {b.AddNewInput(1)}), b.dtype());
  const double delta = b.ChooseValue({0.04, 0.1, 0.25, -0.1});
  b.MarkAsOutput(
      b.patch().Add(kRange, {b.AddScalar(0), limit, b.AddScalar(delta)}));
  return b.Any(1, 3);
}

}  // namespace

std::vector<Pattern> GetConversionPatterns() {
  return {AddHighRankBroadcast, AddPadWithLargeFill,
          AddIfFloat32<AddFractionalRange>};
}

}  // namespace lathe::fuzz
