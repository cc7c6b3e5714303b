#include "passes/manager/numerics/value_range.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <optional>
#include <string_view>
#include <type_traits>

#include "absl/algorithm/container.h"
#include "ir/elements.h"
#include "ir/ops/op_info.h"
#include "ir/ops/pattern_matcher.h"
#include "ir/ops/views.h"
#include "passes/manager/numerics/operator_classes.h"

namespace lathe {
namespace {

using enum Op;

constexpr double kInfinity = ValueRange::kInfinity;
constexpr double kFiniteBound = ValueRange::kFiniteBound;
constexpr ValueRange kEmpty = {kInfinity, -kInfinity, false};

ValueRange MakePoint(double number) { return {number, number, false}; }

ValueRange NegateRange(const ValueRange& x) {
  return {-x.high, -x.low, x.may_be_nan};
}

ValueRange ComputeAbs(const ValueRange& x) {
  return {std::max({0.0, x.low, -x.high}), std::max(-x.low, x.high),
          x.may_be_nan};
}

ValueRange ComputeMax(const ValueRange& a, const ValueRange& b) {
  return {std::max(a.low, b.low), std::max(a.high, b.high),
          a.may_be_nan || b.may_be_nan};
}

ValueRange ComputeMin(const ValueRange& a, const ValueRange& b) {
  return NegateRange(ComputeMax(NegateRange(a), NegateRange(b)));
}

ValueRange AddRanges(const ValueRange& a, const ValueRange& b) {
  const bool cancels = (a.low == -kInfinity && b.high == kInfinity) ||
                       (a.high == kInfinity && b.low == -kInfinity);
  if (cancels) return {};
  return {a.low + b.low, a.high + b.high, a.may_be_nan || b.may_be_nan};
}

ValueRange MultiplyRanges(const ValueRange& a, const ValueRange& b) {
  if ((!a.IsBounded() && b.Contains(0)) || (!b.IsBounded() && a.Contains(0)))
    return {};
  const auto [low, high] = std::minmax(
      {a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
  return {low, high, a.may_be_nan || b.may_be_nan};
}

ValueRange InvertRange(const ValueRange& x) {
  if (x.Contains(0)) return {.may_be_nan = x.may_be_nan};
  return {1 / x.high, 1 / x.low, x.may_be_nan};
}

// `function` increases on its domain, which is [min, max].
ValueRange ApplyIncreasing(const ValueRange& x,
                           absl::FunctionRef<double(double)> function,
                           double min = -kInfinity, double max = kInfinity) {
  return {function(std::clamp(x.low, min, max)),
          function(std::clamp(x.high, min, max)),
          x.may_be_nan || x.low < min || x.high > max};
}

// Magnitudes above the largest float16 become infinite.
ValueRange NarrowToFloat16(const ValueRange& x) {
  constexpr double kMaxFloat16 = 65504;
  return ApplyIncreasing(x, [](double v) {
    return std::abs(v) > kMaxFloat16 ? std::copysign(kInfinity, v) : v;
  });
}

ValueRange ComputeLog(const ValueRange& x) {
  return ApplyIncreasing(x, [](double v) { return std::log(v); }, 0);
}

ValueRange ComputeExp(const ValueRange& x, DataType dtype) {
  const double max_exponent = dtype == DataType::kFloat16 ? 11 : 88;
  return ApplyIncreasing(
      x, [&](double v) { return v > max_exponent ? kInfinity : std::exp(v); });
}

ValueRange ComputePow(ValueRange base, const ValueRange& exponent,
                      DataType dtype) {
  if (exponent.low != exponent.high || !exponent.IsFinite())
    return ComputeExp(MultiplyRanges(ComputeLog(base), exponent), dtype);
  const double degree = std::abs(exponent.low);
  if (std::fmod(degree, 2) == 0) base = ComputeAbs(base);
  const ValueRange power = ApplyIncreasing(
      base,
      [&](double v) {
        return std::isinf(v) ? std::pow(v, degree)
                             : std::clamp(std::pow(v, degree), -kFiniteBound,
                                          kFiniteBound);
      },
      degree == std::floor(degree) ? -kInfinity : 0);
  return exponent.low < 0 ? InvertRange(power) : power;
}

// A sum of one or more elements of `x`.
ValueRange AccumulateRange(const ValueRange& x) {
  if (!x.IsBounded()) return AddRanges(x, x).UnionWith(ValueRange::AnyFinite());
  return {x.low < 0 ? -kFiniteBound : x.low, x.high > 0 ? kFiniteBound : x.high,
          x.may_be_nan};
}

// Matches a constant whose elements all equal `number`.
auto MatchSplat(double number) {
  return m::Satisfies([=](const m::Operand& operand) {
    return GetSplatFloat(operand.graph, operand.value) == number;
  });
}

// Whether `value` is x - ReduceMax(x), as in a softmax.
bool SubtractsMaximum(const Graph& graph, ValueId value) {
  ValueId x, maximum, operand;
  if (!MatchValue(graph, value,
                  m::Op(kSub, m::Capture(&x), m::Capture(&maximum))))
    return false;
  for (const Op op : {kExpand, kReshape, kUnsqueeze}) {
    if (const Node* node = graph.Producer(maximum, op))
      maximum = node->input(0);
  }
  // Keras takes the maximum with -inf, for empty rows.
  if (MatchValue(
          graph, maximum,
          m::OpAnyOrder(kMax, m::Capture(&operand), MatchSplat(-kInfinity))))
    maximum = operand;
  return MatchValue(graph, maximum, m::Op(kReduceMax, m::SameAs(&x)));
}

// The Div if `where` is Where(Equal(d, 0), c, Div(n, d)), or else null.
const Node* FindGuardedDivision(const Graph& graph, const Node& where) {
  ValueId divisor;
  const Node* division = nullptr;
  const auto pattern =
      m::Op(kWhere, m::OpAnyOrder(kEqual, m::Capture(&divisor), MatchSplat(0)),
            m::Any(),
            m::Capture(&division, m::Op(kDiv, m::Any(), m::SameAs(&divisor))));
  return MatchNode(graph, where, pattern) ? division : nullptr;
}

// Whether an operator without a rule of its own gives finite results for finite
// operands.
bool PreservesFiniteness(const Node& node) {
  if (IsNormalization(node.op))
    return node.attributes.GetFloat("epsilon", 1e-5F) > 0;
  if (node.op == kLRN) return node.attributes.GetFloat("bias", 1) > 0;
  // A row whose keys are all masked gives NaNs.
  if (node.op_type().ends_with("Attention"))
    return node.op == kMsMultiHeadAttention && node.inputs.size() == 3;
  if (node.op != kOther) return true;
  // It may also be an operator above that its schema rejects.
  return node.domain().empty() && FindOpByName(node.op_type()) == kOther &&
         !node.op_type().ends_with("Loss");
}

ValueRange ComputeUnclampedRange(const Graph& graph, const Node& node,
                                 DataType dtype, RangeLookup get_range) {
  const auto get_operand = [&](size_t index) {
    return get_range(node.input(index));
  };
  const auto fold_operands = [&](auto combine) {
    const absl::Span<const ValueId> operands = GetDataOperands(node);
    ValueRange range = get_range(operands[0]);
    for (const ValueId id : operands.subspan(1)) {
      if (id) range = combine(range, get_range(id));
    }
    return range;
  };
  const auto unite_operands = [&] {
    return fold_operands([](const ValueRange& a, const ValueRange& b) {
      return a.UnionWith(b);
    });
  };
  const auto get_range_if = [](bool condition, const ValueRange& range) {
    return condition ? range : ValueRange();
  };
  if (node.inputs.empty())
    return get_range_if(node.op != kConstant && PreservesFiniteness(node),
                        ValueRange::AnyFinite());
  const ValueRange x = get_operand(0);
  switch (node.op) {
    case kShape:
    case kSize:
      // A size of zero only ever divides an empty tensor.
      return {1, kFiniteBound, false};
    case kConstantOfShape: {
      const Tensor* fill = node.attributes.Get<Tensor>("value");
      return fill ? ValueRange::FromTensor(*fill) : MakePoint(0);
    }
    case kCast:
    case kCastLike:
      return dtype == DataType::kFloat16 &&
                     graph.type(node.input(0)).dtype != dtype
                 ? NarrowToFloat16(x)
                 : x;
    case kGlobalAveragePool:
    case kReduceMean:
      return x.IsBounded() ? x : AccumulateRange(x);
    case kAveragePool:
      return x.IsBounded() ? x.UnionWith(MakePoint(0)) : ValueRange();
    case kPad:
      return x.UnionWith(node.input(2)
                             ? get_operand(2)
                             : MakePoint(node.attributes.GetFloat("value", 0)));
    case kWhere:
      if (const Node* division = FindGuardedDivision(graph, node)) {
        return get_range_if(get_range(division->input(0)).IsFinite() &&
                                get_range(division->input(1)).IsFinite(),
                            get_operand(1).UnionWith(ValueRange::AnyFinite()));
      }
      return unite_operands();
    case kNeg:
      return NegateRange(x);
    case kAbs:
      return ComputeAbs(x);
    case kRelu:
      return ComputeMax(x, MakePoint(0));
    case kMax:
      return fold_operands(ComputeMax);
    case kMin:
      return fold_operands(ComputeMin);
    case kClip: {
      const auto get_bound = [&](size_t index, std::string_view name,
                                 float default_value) {
        return node.input(index)
                   ? get_operand(index)
                   : MakePoint(node.attributes.GetFloat(name, default_value));
      };
      constexpr float kNoBound = std::numeric_limits<float>::infinity();
      return ComputeMin(ComputeMax(x, get_bound(1, "min", -kNoBound)),
                        get_bound(2, "max", kNoBound));
    }
    case kAdd:
    case kSum:
      return fold_operands(AddRanges);
    case kSub:
      if (x.IsFinite() && SubtractsMaximum(graph, node.output()))
        return {-kFiniteBound, 0, false};
      return AddRanges(x, NegateRange(get_operand(1)));
    case kMul:
      return node.input(0) == node.input(1) ? ComputePow(x, MakePoint(2), dtype)
                                            : MultiplyRanges(x, get_operand(1));
    case kDiv:
      return MultiplyRanges(x, InvertRange(get_operand(1)));
    case kReciprocal:
      return InvertRange(x);
    case kMod:
      return get_range_if(
          x.IsFinite() && InvertRange(get_operand(1)).IsFinite(),
          ValueRange::AnyFinite());
    case kPow:
      return ComputePow(x, get_operand(1), dtype);
    case kSqrt:
      return ComputePow(x, MakePoint(0.5), dtype);
    case kExp:
      return ComputeExp(x, dtype);
    case kCosh:
    case kSinh:
      return get_range_if(ComputeExp(ComputeAbs(x), dtype).IsFinite(),
                          ValueRange::AnyFinite());
    case kLog:
      return ComputeLog(x);
    case kReduceLogSum:
      return ComputeLog(AccumulateRange(x));
    case kAcos:
    case kAcosh:
    case kAsin:
    case kAtanh:
      return get_range_if(
          x.IsFinite() && !MayReachSingularity(graph, node, 0, get_range),
          ValueRange::AnyFinite());
    case kCeil:
    case kFloor:
    case kRound:
      return {std::floor(x.low), std::ceil(x.high), x.may_be_nan};
    case kHardSigmoid:
    case kSigmoid:
      return {0, 1, x.may_be_nan};
    case kErf:
    case kSign:
    case kTanh:
      return {-1, 1, x.may_be_nan};
    case kCos:
    case kSin:
    case kSoftsign:
      return {-1, 1, !x.IsFinite()};
    case kSoftmax:
      return {0, 1, !x.IsFinite()};
    case kSoftplus:
      return {0, std::max(x.high, 0.0) + 1, x.may_be_nan};
    case kCumSum:
      return AccumulateRange(x).UnionWith(MakePoint(0));
    case kReduceSum: {
      ValueId exponent;
      const bool includes_one =
          MatchValue(graph, node.input(0),
                     m::Op(kExp, m::Capture(&exponent))) &&
          SubtractsMaximum(graph, exponent);
      return includes_one ? ComputeMax(AccumulateRange(x), MakePoint(1))
                          : AccumulateRange(x);
    }
    case kReduceL1:
    case kReduceL2:
      return AccumulateRange(ComputeAbs(x));
    case kReduceSumSquare:
      return AccumulateRange(ComputePow(x, MakePoint(2), dtype));
    case kReduceProd:
      if (x.low >= 1) return AccumulateRange(x);
      break;
    case kConv:
    case kMatMul: {
      // The sign matters for a mean, or a filter bank on a power spectrum.
      const std::optional<WindowView> window =
          WindowView::FromNode(graph, node);
      const bool is_padded =
          node.op == kConv && !(window && window->IsUnpadded());
      const ValueRange sum = AccumulateRange(MultiplyRanges(
          is_padded ? x.UnionWith(MakePoint(0)) : x, get_operand(1)));
      return node.input(2) ? AddRanges(sum, get_operand(2)) : sum;
    }
    case kBatchNormalization: {
      if (IsRandomOrTraining(graph, node)) break;
      const ValueRange variance =
          AddRanges(get_operand(4),
                    MakePoint(node.attributes.GetFloat("epsilon", 1e-5F)));
      const ValueRange scale = MultiplyRanges(
          get_operand(1), ComputePow(variance, MakePoint(-0.5), dtype));
      return AddRanges(
          MultiplyRanges(AddRanges(x, NegateRange(get_operand(3))), scale),
          get_operand(2));
    }
    default:
      if (ClassifyOperator(node) <= OperatorClass::kExtremum)
        return unite_operands();
  }
  return get_range_if(PreservesFiniteness(node) && unite_operands().IsFinite(),
                      ValueRange::AnyFinite());
}

// Keeps independent bounds in several lanes, so that the loop is vectorized.
template <typename T>
ValueRange ComputeChunkRange(std::string_view chunk) {
  using Number = std::conditional_t<std::is_same_v<T, float>, float, double>;
  constexpr size_t kLaneCount = 64;
  std::array<Number, kLaneCount> lows, highs;
  lows.fill(std::numeric_limits<Number>::infinity());
  highs.fill(-std::numeric_limits<Number>::infinity());
  int nan_mask = 0;
  const size_t count = chunk.size() / sizeof(T);
  for (size_t start = 0; start < count; start += kLaneCount) {
    const size_t lane_count = std::min(kLaneCount, count - start);
    for (size_t lane = 0; lane < lane_count; ++lane) {
      const auto number =
          static_cast<Number>(LoadElement<T>(chunk.data(), start + lane));
      lows[lane] = number < lows[lane] ? number : lows[lane];
      highs[lane] = number > highs[lane] ? number : highs[lane];
      nan_mask |= std::isnan(number) ? 1 : 0;
    }
  }
  return {*absl::c_min_element(lows), *absl::c_max_element(highs),
          nan_mask != 0};
}

}  // namespace

ValueRange ValueRange::FromTensor(const Tensor& tensor) {
  ValueRange range = kEmpty;
  const bool is_numeric = VisitNumericType(tensor.dtype(), [&]<typename T>(T) {
    tensor.ForEachChunk([&](std::string_view chunk) {
      range = range.UnionWith(ComputeChunkRange<T>(chunk));
    });
  });
  if (!is_numeric) return AnyFinite();
  if (range.low > range.high) return {0, 0, range.may_be_nan};
  const double limit = tensor.dtype() == DataType::kFloat16 ? 6e4 : 1e30;
  if (range.low <= -limit) range.low = -kInfinity;
  if (range.high >= limit) range.high = kInfinity;
  return range;
}

ValueRange ValueRange::UnionWith(const ValueRange& other) const {
  return {std::min(low, other.low), std::max(high, other.high),
          may_be_nan || other.may_be_nan};
}

ValueRange ComputeRange(const Graph& graph, const Node& node, ValueId result,
                        RangeLookup get_range) {
  const Type& type = graph.type(result);
  if (type.dtype == DataType::kBool) return {0, 1, false};
  ValueRange range = ComputeUnclampedRange(graph, node, type.dtype, get_range);
  if (!(range.low <= range.high)) range = {};
  if (!MayHoldFloats(type)) {
    // The rules describe an operator's first result, and not its indices.
    if (result != node.output() || !range.IsFinite())
      range = ValueRange::AnyFinite();
    range = {std::floor(range.low), std::ceil(range.high), false};
    if (IsUnsigned(type.dtype) && range.low < 0)
      range = {0, kFiniteBound, false};
  }
  const double min_magnitude = type.dtype == DataType::kFloat16
                                   ? 0x1p-24
                                   : std::numeric_limits<float>::min();
  for (double* bound : {&range.low, &range.high}) {
    if (std::isfinite(*bound))
      *bound = std::clamp(*bound, -kFiniteBound, kFiniteBound);
    if (std::abs(*bound) < min_magnitude) *bound = 0;
  }
  return range;
}

bool MayReachSingularity(const Graph& graph, const Node& node, size_t index,
                         RangeLookup get_range) {
  if (index != (node.op == kDiv ? 1 : 0)) return false;
  const auto get_operand = [&] { return get_range(node.input(index)); };
  switch (node.op) {
    case kDiv:
    case kReciprocal:
      return get_operand().Contains(0);
    case kPow: {
      const double exponent = GetSplatFloat(graph, node.input(1)).value_or(-1);
      const bool is_polynomial =
          exponent >= 0 && exponent == std::floor(exponent);
      return !is_polynomial && get_operand().low <= 0;
    }
    case kLog:
    case kReduceLogSum:
    case kSqrt:
      return get_operand().low <= 0;
    case kAcos:
    case kAsin:
    case kAtanh:
      return ComputeAbs(get_operand()).high >= 1;
    case kAcosh:
      return get_operand().low <= 1;
    default:
      return false;
  }
}

}  // namespace lathe
