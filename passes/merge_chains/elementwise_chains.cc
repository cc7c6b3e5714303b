// Merges chains of elementwise operators into one operator, or removes them.

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "ir/ops/params.h"
#include "ir/ops/pattern_matcher.h"
#include "ir/ops/views.h"
#include "passes/merge_chains/chains.h"
#include "passes/passes.h"
#include "passes/utils/clip.h"

namespace lathe {
namespace {

// Clip(Clip(x)), Min(Max(x, a), b), Relu(Clip(x))... => Clip(x) or Relu(x).
Proposal MergeClips(const Site& site) {
  const Graph& graph = site.graph;
  std::optional<ClipView> clip = ClipView::FromNode(graph, site.node);
  // Before opset 12, runtimes clip only float32.
  const DataType dtype = graph.type(site.node.output()).dtype;
  if (!clip || (dtype != DataType::kFloat32 && graph.opset() < 12))
    return NoMatch();
  const NodeId producer = graph.producer(clip->x);
  const auto inner =
      producer ? ClipView::FromNode(graph, graph.node(producer)) : std::nullopt;
  if (inner) {
    clip = {inner->x, std::clamp(inner->low, clip->low, clip->high),
            std::clamp(inner->high, clip->low, clip->high)};
  }
  const bool is_relu = clip->low == 0 && std::isinf(clip->high);
  if (!inner &&
      (!is_relu || site.node.op == Op::kRelu || site.node.op == Op::kClip))
    return NoMatch();
  Patch patch = site.NewPatch();
  patch.Replace(site.node.output(),
                is_relu ? patch.Add(Op::kRelu, {clip->x})
                        : AddClip(patch, clip->x, clip->low, clip->high));
  return patch;
}

int GetSignificantBitCount(DataType dtype) {
  switch (dtype) {
    case DataType::kBool:
      return 1;
    case DataType::kFloat16:
      return 11;
    case DataType::kFloat32:
      return 24;
    case DataType::kFloat64:
      return 53;
    default:
      return GetBitWidth(dtype) - (IsUnsigned(dtype) ? 0 : 1);
  }
}

bool IsNumericType(DataType dtype) {
  return IsFloat(dtype) || IsInteger(dtype) || dtype == DataType::kBool;
}

bool IsLosslessCast(DataType from, DataType to) {
  const bool has_negatives = !IsUnsigned(from) && from != DataType::kBool;
  return IsNumericType(to) && IsNumericType(from) &&
         GetSignificantBitCount(to) >= GetSignificantBitCount(from) &&
         (IsFloat(to) || !IsFloat(from)) && !(has_negatives && IsUnsigned(to));
}

// Cast(Cast(x)) => Cast(x), or x, if the inner Cast is lossless.
Proposal MergeCasts(const Site& site) {
  const Graph& graph = site.graph;
  ValueId x;
  if (!MatchNode(graph, site.node,
                 m::Op(Op::kCast, m::Op(Op::kCast, m::Capture(&x)))))
    return NoMatch();
  const DataType from = graph.type(x).dtype;
  const DataType intermediate = graph.type(site.node.input(0)).dtype;
  const DataType to = graph.type(site.node.output()).dtype;
  // An out-of-range integer wraps, but the result for a float is CPU-dependent.
  if (!IsLosslessCast(from, intermediate) || !IsNumericType(to) ||
      (IsFloat(intermediate) && !IsFloat(from) && !IsLosslessCast(from, to))) {
    return Decline(Why::kIllegal, absl::StrCat("the intermediate type ",
                                               GetDataTypeName(intermediate),
                                               " changes some values"));
  }
  if (to == DataType::kBool && graph.Producer(x, Op::kCast)) {
    return Decline(
        Why::kUnsupported,
        "ONNX Runtime skips a Cast before one to bool, even if it truncates");
  }
  if (from == to) return site.ReplaceWith(x);
  Patch patch = site.NewPatch();
  patch.Replace(site.node.output(), patch.CloneNode(site.node, {x}));
  return patch;
}

// Cast(i) < 7.0 => i < 7, which lets inference find a Loop's trip count.
Proposal CompareIntegers(const Site& site) {
  const Graph& graph = site.graph;
  ValueId x;
  const Tensor* bound = nullptr;
  const auto pattern = m::Op(site.node.op, m::Op(Op::kCast, m::Capture(&x)),
                             m::Constant(&bound));
  if (!MatchNode(graph, site.node, pattern) || bound->size() != 1 ||
      bound->dtype() != DataType::kFloat32 || graph.opset() < 9)
    return NoMatch();
  const DataType dtype = graph.type(x).dtype;
  if (dtype != DataType::kInt32 && dtype != DataType::kInt64) return NoMatch();
  const double float_bound = bound->ToDoubles()[0];
  if (!(std::abs(float_bound) < 0x1p24))
    return Decline(
        Why::kIllegal,
        absl::StrCat("float32 rounds integers near the bound ", float_bound));
  const double integer_bound = site.node.op == Op::kLess
                                   ? std::ceil(float_bound)
                                   : std::floor(float_bound);
  Patch patch = site.NewPatch();
  patch.Replace(
      site.node.output(),
      patch.CloneNode(site.node,
                      {x, patch.AddConstant(Tensor::FromDoubles(
                              dtype, bound->dims(), {integer_bound}))}));
  return patch;
}

// CastLike(x, y) => Cast(x), which no longer needs y, and may fold.
Proposal ResolveCastLike(const Site& site) {
  const DataType to = site.graph.type(site.node.output()).dtype;
  if (to == DataType::kUndefined) return NoMatch();
  Patch patch = site.NewPatch();
  patch.Replace(
      site.node.output(),
      patch.Add(Op::kCast, {site.node.input(0)},
                site.node.attributes.CopyWith("to", static_cast<int64_t>(to))));
  return Trial{std::move(patch), {FoldConstants()}};
}

// Neg(Neg(x)) and Not(Not(x)) => x. a + Neg(b) => a - b. Where(Not(c), a, b) =>
// Where(c, b, a).
Proposal AbsorbNegation(const Site& site) {
  using enum Op;
  const auto matches = [&](const auto& pattern) {
    return MatchNode(site.graph, site.node, pattern);
  };
  ValueId x, a, b;
  const auto neg_x = m::Op(kNeg, m::Capture(&x));
  const auto not_x = m::Op(kNot, m::Capture(&x));
  if (matches(m::AnyOf(m::Op(kNeg, neg_x), m::Op(kNot, not_x))))
    return site.ReplaceWith(x);
  Node replacement;
  if (matches(m::OpAnyOrder(kAdd, m::Capture(&a), neg_x))) {
    replacement = {.op = kSub, .inputs = {a, x}};
  } else if (matches(m::Op(kSub, m::Capture(&a), neg_x))) {
    replacement = {.op = kAdd, .inputs = {a, x}};
  } else if (matches(m::Op(kWhere, not_x, m::Capture(&a), m::Capture(&b)))) {
    replacement = {.op = kWhere, .inputs = {x, b, a}};
  } else {
    return NoMatch();
  }
  Patch patch = site.NewPatch();
  patch.Replace(site.node.output(), patch.Add(std::move(replacement)));
  return patch;
}

}  // namespace

std::vector<Rewrite> GetElementwiseChainRewrites() {
  using enum Op;
  return {{"clips", {kClip, kMax, kMin, kRelu}, MergeClips},
          {"casts", {kCast}, MergeCasts},
          {"integer-comparison", {kGreater, kLess}, CompareIntegers},
          {"cast-like", {kCastLike}, ResolveCastLike},
          {"negations", {kAdd, kNeg, kNot, kSub, kWhere}, AbsorbNegation}};
}

}  // namespace lathe
