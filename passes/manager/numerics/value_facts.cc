#include "passes/manager/numerics/value_facts.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_set.h"
#include "ir/op_set.h"
#include "ir/ops/op_info.h"
#include "ir/ops/views.h"
#include "passes/manager/numerics/operator_classes.h"

namespace lathe {
namespace {

using enum Op;

// Their results reach the ends of a bounded range.
constexpr OpSet kSaturatingOps = {kErf, kHardSigmoid, kSigmoid, kTanh};

// Whether each output of a layer with this weight sums several terms with
// unrelated factors. Selection matrices, stencils and color transforms do not.
bool IsGeneralWeight(const Tensor& weight, int64_t term_count) {
  constexpr int64_t kSampleSize = 1024, kMinDistinctCount = 17,
                    kMinTermCount = 2;
  if (!IsFloat(weight.dtype())) return false;
  const int64_t count = std::min(weight.size(), kSampleSize);
  const Bytes bytes = weight.Read(0, GetByteSize(weight.dtype(), count));
  absl::flat_hash_set<double> magnitudes;
  int64_t fraction_count = 0;
  for (const double element :
       Tensor::FromBytes(weight.dtype(), {count}, std::string(bytes.view))
           .ToDoubles()) {
    if (!std::isfinite(element) || element == std::floor(element)) continue;
    ++fraction_count;
    magnitudes.insert(std::abs(element));
  }
  return std::ssize(magnitudes) >= kMinDistinctCount &&
         fraction_count * term_count >= kMinTermCount * count;
}

// Whether `node` turns discrete data into continuous data.
bool IsDenseLayer(const Graph& graph, const Node& node, FactsLookup get_facts) {
  if (IsRecurrentLayer(node.op)) return true;
  if (!IsLinearLayer(node.op) && node.op != kEinsum && node.op != kOther &&
      !IsContribOp(node.op))
    return false;
  for (const size_t index : {1, 0}) {
    const ValueId id = node.input(index);
    const std::optional<Ints> dims = graph.type(id).GetStaticShape();
    if (!dims || dims->size() < 2 || !get_facts(id).is_constant) continue;
    const int64_t size = CountElements(*dims).value_or(0);
    const std::optional<Tensor>& weight = graph.value(id).tensor;
    if (!weight) {
      // With quantized operands on both sides, the sums are quantized too.
      constexpr int64_t kMinWeightCount = 256;
      return size >= kMinWeightCount &&
             !graph.Producer(node.input(1 - index), kDequantizeLinear);
    }
    const std::optional<LinearView> linear = LinearView::FromNode(graph, node);
    const int64_t output_count = linear ? linear->outputs : dims->front();
    return size > 0 && IsGeneralWeight(*weight, size / output_count);
  }
  return false;
}

// Whether `node` adds or subtracts a constant with a large element.
bool HasLargeShift(const Graph& graph, const Node& node,
                   FactsLookup get_facts) {
  const double limit = GetLargeShift(graph.type(node.output()).dtype);
  const auto is_large = [&](size_t index) {
    if (!node.input(index)) return false;
    const ValueFacts facts = get_facts(node.input(index));
    return graph.constant(node.input(index)) && facts.range.IsFinite() &&
           facts.range.high < ValueRange::kFiniteBound &&
           std::max(-facts.range.low, facts.range.high) > limit;
  };
  if (node.op == kAdd || node.op == kSub) return is_large(0) || is_large(1);
  if (node.op == kBatchNormalization) return is_large(2) || is_large(3);
  return (IsLinearLayer(node.op) || IsNormalization(node.op)) && is_large(2);
}

Granularity ComputeGranularity(const Graph& graph, const Node& node,
                               FactsLookup get_facts) {
  using enum Granularity;
  Granularity min = kDiscrete, max = kContinuous;
  bool has_constant = node.op == kPad || node.op == kRelu || node.op == kClip;
  for (const ValueId id : GetDataOperands(node)) {
    if (!id || !MayHoldFloats(graph.type(id))) continue;
    const ValueFacts facts = get_facts(id);
    has_constant |= facts.is_constant;
    if (facts.is_constant) continue;
    min = std::min(min, facts.granularity);
    max = std::max(max, facts.granularity);
  }
  // Only constants and integers went in.
  if (max < min) return kDiscrete;
  switch (ClassifyOperator(node)) {
    case OperatorClass::kCopy:
    case OperatorClass::kExtremum:
      return has_constant ? std::max(max, kSaturated) : max;
    case OperatorClass::kStep:
      return kDiscrete;
    case OperatorClass::kElementwise:
      return kSaturatingOps.Contains(node.op) ? std::max(min, kSaturated) : min;
    case OperatorClass::kSum:
      break;
  }
  return min == kDiscrete && !IsDenseLayer(graph, node, get_facts)
             ? kDiscrete
             : kContinuous;
}

Offset ComputeOffset(const Graph& graph, const Node& node,
                     const ValueFacts& result, FactsLookup get_facts) {
  if (HasLargeShift(graph, node, get_facts)) return Offset::kCommon;
  constexpr double kMaxUnitMagnitude = 8;
  const Node* mean = graph.Producer(node.input(1), kReduceMean);
  if (IsNormalization(node.op) || IsRecurrentLayer(node.op) ||
      std::max(-result.range.low, result.range.high) <= kMaxUnitMagnitude ||
      (node.op == kSub && mean && mean->input(0) == node.input(0)))
    return Offset::kNone;
  Offset offset = Offset::kNone;
  for (const ValueId id : GetDataOperands(node)) {
    if (id) offset = std::max(offset, get_facts(id).offset);
  }
  if (offset == Offset::kNone) return offset;
  // Each column of a general matrix multiplies the offset by another factor.
  if (LinearView::FromNode(graph, node) && result.follows_layer)
    return Offset::kPerColumn;
  return ClassifyOperator(node) == OperatorClass::kElementwise ||
                 node.op == kRelu
             ? offset
             : Offset::kCommon;
}

// Whether the result of `node` jumps where operand `index` crosses some number.
bool HasThreshold(const Graph& graph, const Node& node, size_t index) {
  if (node.op == kCast || node.op == kCastLike)
    return index == 0 && !MayHoldFloats(graph.type(node.output()));
  // These round a float to get a size or an index.
  if (IsResize(node.op) || node.op == kGridSample) return index > 0;
  if (node.op == kOneHot || node.op == kRange) return true;
  return node.op != kSigmoid && IsDiscontinuous(graph, node);
}

// Whether `node` compares the elements of an operand with each other.
bool OrdersElements(const Node& node) {
  static constexpr OpSet kOps = {kArgMax, kArgMin, kHardmax,          kMaxPool,
                                 kTopK,   kUnique, kNonMaxSuppression};
  return kOps.Contains(node.op);
}

bool IsComparison(Op op) {
  static constexpr OpSet kOps = {kEqual, kGreater, kGreaterOrEqual, kLess,
                                 kLessOrEqual};
  return kOps.Contains(op);
}

}  // namespace

ValueFacts ValueFacts::FromInput() {
  return {.range = ValueRange::AnyFinite(), .follows_layer = false};
}

ValueFacts ValueFacts::FromConstant(const Tensor& tensor, bool reads_elements) {
  const ValueRange range =
      reads_elements ? ValueRange::FromTensor(tensor) : ValueRange::AnyFinite();
  const bool is_large = IsFloat(tensor.dtype()) &&
                        range.high < ValueRange::kFiniteBound &&
                        (range.low > GetLargeShift(tensor.dtype()) ||
                         range.high < -GetLargeShift(tensor.dtype()));
  return {
      .range = range,
      .offset = is_large && tensor.size() > 1 ? Offset::kCommon : Offset::kNone,
      .is_constant = true,
      .follows_layer = false};
}

ValueFacts ComputeFacts(const Graph& graph, const Node& node, ValueId result,
                        FactsLookup get_facts) {
  ValueFacts facts{
      .range = ComputeRange(graph, node, result,
                            [&](ValueId id) { return get_facts(id).range; }),
      .is_constant = absl::c_all_of(
          node.inputs,
          [&](ValueId id) { return !id || get_facts(id).is_constant; }),
      .follows_layer = false};
  if (!MayHoldFloats(graph.type(result))) return facts;
  facts.granularity = ComputeGranularity(graph, node, get_facts);
  facts.follows_layer = facts.granularity != Granularity::kDiscrete;
  bool has_extremum = false, has_only_extrema = true, has_peak_distance = false;
  for (const ValueId id : GetDataOperands(node)) {
    if (!id) continue;
    const ValueFacts operand = get_facts(id);
    facts.follows_layer |= operand.follows_layer;
    has_extremum |= operand.is_extremum;
    has_only_extrema &= operand.is_extremum || operand.is_constant;
    has_peak_distance |= operand.is_peak_distance;
  }
  facts.offset = ComputeOffset(graph, node, facts, get_facts);
  const OperatorClass operator_class = ClassifyOperator(node);
  const bool is_copy = operator_class == OperatorClass::kCopy;
  const bool is_clamp = node.op == kRelu || node.op == kClip;
  if (is_clamp || operator_class == OperatorClass::kElementwise) {
    // f(MaxPool(x)) equals f(x) wherever MaxPool(x) equals x.
    facts.is_extremum = has_extremum && has_only_extrema;
  } else {
    facts.is_extremum =
        is_copy ? has_extremum : operator_class == OperatorClass::kExtremum;
  }
  static constexpr OpSet kZeroPreservingOps = {kAbs, kCast, kMul, kNeg};
  facts.is_peak_distance =
      node.op == kSub
          ? has_extremum
          : has_peak_distance &&
                (is_copy || is_clamp || kZeroPreservingOps.Contains(node.op));
  return facts;
}

Sensitivity GetOperandSensitivity(const Graph& graph, const Node& node,
                                  size_t index, FactsLookup get_facts) {
  const ValueId id = node.input(index);
  if (!id || graph.constant(id) || !MayHoldFloats(graph.type(id)))
    return Sensitivity::kNone;
  const ValueFacts operand = get_facts(id);
  const bool is_discrete = operand.granularity == Granularity::kDiscrete;
  bool amplifies = false;
  if (node.op == kOther) {
    // A tree ensemble, a quantizer or a function may hold thresholds.
    amplifies = is_discrete && !IsDenseLayer(graph, node, get_facts);
  } else if (!HasThreshold(graph, node, index)) {
    amplifies = MayReachSingularity(graph, node, index, [&](ValueId value) {
      return get_facts(value).range;
    });
  } else if (OrdersElements(node)) {
    amplifies = is_discrete;
  } else if (operand.is_peak_distance ||
             (IsComparison(node.op) && operand.follows_layer &&
              get_facts(node.input(1 - index)).follows_layer)) {
    return Sensitivity::kTie;
  } else {
    amplifies = true;
  }
  return amplifies ? Sensitivity::kThreshold : Sensitivity::kNone;
}

bool CancelsLargeMean(const Graph& graph, const Node& node,
                      FactsLookup get_facts) {
  return node.output() && MayHoldFloats(graph.type(node.output())) &&
         get_facts(node.output()).granularity == Granularity::kDiscrete &&
         HasLargeShift(graph, node, get_facts);
}

double GetLargeShift(DataType dtype) {
  return dtype == DataType::kFloat16   ? 16
         : dtype == DataType::kFloat32 ? 256
                                       : 1e5;
}

}  // namespace lathe
