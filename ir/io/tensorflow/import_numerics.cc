// Operators whose ONNX equivalent computes in another precision: Erfc, Pow on
// integers and Range on float32.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <optional>

#include "absl/algorithm/container.h"
#include "ir/io/tensorflow/node_importer.h"

namespace lathe::tf {
namespace {

using enum Op;

// erfc(z) = t * exp(P(t) - z^2) for z >= 0, where t = 1 / (1 + z / 2). P is a
// least-squares fit for z up to 10.5, past which float32 underflows, with an
// error below 1e-6. The highest degree comes first.
constexpr double kErfcCoefficients[] = {-0.189426172, 0.758297998,  -1.01233646,
                                        0.359836252,  -0.044624996, 0.39532731,
                                        0.998391272,  -1.26546595};

ValueId AddFloat32Erfc(NodeImporter& ctx, ValueId x) {
  const auto add_scalar = [&](double value) {
    return ctx.AddConstant(Tensor::FromScalar(DataType::kFloat32, value));
  };
  const ValueId two = add_scalar(2);
  const ValueId t =
      ctx.Add(kDiv, {two, ctx.Add(kAdd, {ctx.Add(kAbs, {x}), two})});
  ValueId polynomial;
  for (const double coefficient : kErfcCoefficients) {
    polynomial = polynomial ? ctx.Add(kAdd, {ctx.Add(kMul, {polynomial, t}),
                                             add_scalar(coefficient)})
                            : add_scalar(coefficient);
  }
  const ValueId exponent = ctx.Add(kSub, {polynomial, ctx.Add(kMul, {x, x})});
  const ValueId tail = ctx.Add(kMul, {t, ctx.Add(kExp, {exponent})});
  return ctx.Add(kWhere, {ctx.Add(kLess, {x, add_scalar(0)}),
                          ctx.Add(kSub, {two, tail}), tail});
}

// 1 - Erf(x) cancels to 0 from x = 4. Only a Gelu is defined by that form.
ValueId ImportErfc(NodeImporter& ctx) {
  if (ctx.context.is_gelu_factor)
    return ctx.Add(kSub,
                   {ctx.AddScalar(1), ctx.Add(kErf, {ctx.GetOperand(0)})});
  const DataType dtype = ctx.input_type().dtype;
  if (ctx.context.output_is_graph_def || dtype == DataType::kFloat64)
    return ctx.Reject("outside a Gelu");
  return ctx.AddCast(
      AddFloat32Erfc(ctx, ctx.AddCast(ctx.GetOperand(0), DataType::kFloat32)),
      dtype);
}

// Exponentiation by squaring, for `exponent` >= 1.
ValueId AddConstantPower(NodeImporter& ctx, ValueId base, int64_t exponent) {
  if (exponent == 1) return base;
  const ValueId power =
      AddConstantPower(ctx, ctx.Add(kMul, {base, base}), exponent / 2);
  return exponent % 2 == 0 ? power : ctx.Add(kMul, {power, base});
}

// The same by the lowest `bit_count` bits of each element of `exponent`.
ValueId AddElementwisePower(NodeImporter& ctx, ValueId base, ValueId exponent,
                            int bit_count) {
  const ValueId one = ctx.AddScalar(1), two = ctx.AddScalar(2);
  const ValueId bit =
      ctx.AddCast(ctx.Add(kMod, {exponent, two}), DataType::kBool);
  const ValueId factor = ctx.Add(kWhere, {bit, base, one});
  if (bit_count <= 1) return factor;
  const ValueId square = ctx.Add(kMul, {base, base});
  return ctx.Add(kMul, {factor, AddElementwisePower(
                                    ctx, square, ctx.Add(kDiv, {exponent, two}),
                                    bit_count - 1)});
}

// ONNX Runtime computes it in float64, which neither holds every int64 nor
// wraps on overflow.
ValueId ImportIntegerPow(NodeImporter& ctx) {
  const Tensor* constant = ctx.graph.constant(ctx.GetOperand(1));
  const Ints exponents =
      constant && constant->IsNumeric() ? constant->ToInts() : Ints();
  if (absl::c_any_of(exponents, [](int64_t value) { return value < 0; }))
    return ctx.Reject("of integers with a negative exponent");
  if (exponents.size() == 1 && constant->rank() == 0 && exponents[0] > 0)
    return AddConstantPower(ctx, ctx.GetOperand(0), exponents[0]);
  if (ctx.context.output_is_graph_def)
    return ctx.Reject("of integers with this exponent");
  if (!exponents.empty()) {
    return AddElementwisePower(
        ctx, ctx.GetOperand(0), ctx.GetOperand(1),
        std::bit_width(static_cast<uint64_t>(*absl::c_max_element(exponents))));
  }
  // With a larger exponent, only the bases -1, 0 and 1 do not overflow, and
  // their powers depend on its parity alone.
  constexpr int kBitCount = 6;
  const ValueId limit =
      ctx.Add(kAdd, {ctx.Add(kMod, {ctx.GetOperand(1), ctx.AddScalar(2)}),
                     ctx.AddScalar((1 << kBitCount) - 2)});
  return AddElementwisePower(ctx, ctx.GetOperand(0),
                             ctx.Add(kMin, {ctx.GetOperand(1), limit}),
                             kBitCount);
}

// The element count of a float32 Range, if its operands are valid constants.
std::optional<int64_t> ComputeRangeLength(const NodeImporter& ctx) {
  float values[3];
  for (size_t i = 0; i < 3; ++i) {
    const Tensor* tensor = ctx.graph.constant(ctx.GetOperand(i));
    if (!tensor || tensor->size() != 1 || !tensor->IsNumeric())
      return std::nullopt;
    values[i] = static_cast<float>(tensor->ToDoubles()[0]);
  }
  const auto [start, limit, delta] = values;
  const float length = std::ceil((limit - start) / delta);
  return length >= 0 && length < 0x1p62F ? std::optional<int64_t>(length)
                                         : std::nullopt;
}

// TensorFlow computes the length in float32, and ONNX Runtime in float64.
ValueId ImportFloat32Range(NodeImporter& ctx) {
  const auto add_index = [&](int64_t value) {
    return ctx.AddReshape(ctx.AddIntList({value}), {});
  };
  const ValueId start = ctx.GetOperand(0), delta = ctx.GetOperand(2);
  ValueId length;
  if (const std::optional<int64_t> known = ComputeRangeLength(ctx)) {
    length = add_index(*known);
  } else if (ctx.context.output_is_graph_def) {
    return ctx.Reject("of float32 with bounds that are not constant");
  } else {
    const ValueId span = ctx.Add(kSub, {ctx.GetOperand(1), start});
    length = ctx.CastToInt64(ctx.Add(kCeil, {ctx.Add(kDiv, {span, delta})}));
  }
  const ValueId indices = ctx.Add(kRange, {add_index(0), length, add_index(1)});
  return ctx.Add(
      kAdd, {ctx.Add(kMul, {ctx.AddCast(indices, DataType::kFloat32), delta}),
             start});
}

}  // namespace

std::optional<ValueId> ImportNumericOp(NodeImporter& importer) {
  const DataType dtype = importer.input_type().dtype;
  const size_t operand_count = importer.operands.size();
  if (importer.op == "Erfc" && IsFloat(dtype)) return ImportErfc(importer);
  if (importer.op == "Pow" && IsInteger(dtype) && operand_count == 2)
    return ImportIntegerPow(importer);
  if (importer.op == "Range" && dtype == DataType::kFloat32 &&
      operand_count == 3)
    return ImportFloat32Range(importer);
  return std::nullopt;
}

}  // namespace lathe::tf
