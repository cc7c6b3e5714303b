#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "ir/lazy_tensor.h"
#include "ir/ops/contrib_ops.h"
#include "ir/ops/idioms.h"
#include "ir/ops/pattern_matcher.h"
#include "ir/ops/schema.h"
#include "passes/fuse_operators/fusions.h"
#include "passes/manager/numerics/numeric_analysis.h"
#include "passes/utils/cost_rules.h"
#include "passes/utils/reshapes.h"

namespace lathe {
namespace {

// Whether the decomposition continues after `y` with a scale or a bias.
bool IsPartOfLargerNorm(const Graph& graph, ValueId y) {
  const NodeId user = graph.GetSoleUser(y);
  if (!user) return false;
  const std::optional<NormIdiom> longer =
      NormIdiom::MatchOutput(graph, graph.node(user).output());
  return longer && absl::c_linear_search(longer->nodes, graph.producer(y));
}

// A scale or bias in the shape of the normalized axes, as runtimes require.
ValueId AddParameter(Patch& patch, ValueId parameter, const Ints& dims,
                     DataType dtype) {
  const Graph& graph = patch.graph();
  const int64_t count = CountElements(dims).value_or(0);
  if (parameter && graph.type(parameter).GetSampleElementCount() == count) {
    return AddReshape(patch, parameter, ToShape(dims));
  }
  const Tensor* tensor = graph.constant(parameter);
  const std::optional<double> fill = !parameter ? 1
                                     : tensor   ? tensor->GetSplatValue()
                                                : std::nullopt;
  constexpr int64_t kMaxElementCount = 1 << 20;
  if (!fill || count > kMaxElementCount) return {};
  return patch.AddConstant(
      Tensor::FromDoubles(dtype, dims, std::vector<double>(count, *fill)));
}

ValueId AddMean(Patch& patch, ValueId x, int first_axis) {
  const int rank = *patch.graph().type(x).rank();
  return AddWithAxes(patch, Op::kReduceMean, x,
                     MakeIndexRange(first_axis - rank, 0));
}

ValueId AddMeanSubtraction(Patch& patch, ValueId x, int first_axis) {
  return patch.Add(Op::kSub, {x, AddMean(patch, x, first_axis)});
}

// The decomposition that ONNX Runtime fuses, over the last axis.
ValueId AddFusibleDecomposition(Patch& patch, const NormIdiom& norm, ValueId x,
                                ValueId scale, ValueId bias) {
  const DataType dtype = patch.graph().type(x).dtype;
  const auto add_scalar = [&](double value) {
    return patch.AddConstant(Tensor::FromScalar(dtype, value));
  };
  const ValueId numerator =
      norm.centered ? AddMeanSubtraction(patch, x, norm.axis) : x;
  const ValueId variance = AddMean(
      patch, patch.Add(Op::kPow, {numerator, add_scalar(2)}), norm.axis);
  const ValueId deviation = patch.Add(
      Op::kSqrt, {patch.Add(Op::kAdd, {variance, add_scalar(norm.epsilon)})});
  const ValueId scaled =
      patch.Add(Op::kMul, {patch.Add(Op::kDiv, {numerator, deviation}), scale});
  return norm.centered ? patch.Add(Op::kAdd, {scaled, bias}) : scaled;
}

// A decomposed layer norm or RMS norm => its operator; in older opsets, the
// decomposition that ONNX Runtime fuses.
Proposal FuseNorm(const Site& site, bool centered) {
  const Graph& graph = site.graph;
  const ValueId y = site.node.output();
  const std::optional<NormIdiom> norm = NormIdiom::MatchOutput(graph, y);
  // The operators compute in float32, which would lose a float64's precision.
  const DataType dtype = graph.type(y).dtype;
  if (!norm || norm->centered != centered || dtype == DataType::kFloat64 ||
      IsPartOfLargerNorm(graph, y))
    return NoMatch();
  const Op op = centered ? Op::kLayerNormalization : Op::kRMSNormalization;
  const bool has_operator = IsInOpset(graph, op);
  const Shape& shape = *graph.type(norm->x).shape;
  const bool fused_by_runtime =
      norm->fusible_by_runtime && norm->axis + 1 == std::ssize(shape);
  if (!has_operator &&
      (fused_by_runtime || !norm->scale || (centered && !norm->bias)))
    return NoMatch();
  const std::optional<Ints> dims =
      GetConstantSizes(absl::MakeSpan(shape).subspan(norm->axis));
  Patch patch = site.NewPatch();
  const ValueId scale =
      dims ? AddParameter(patch, norm->scale, *dims, dtype) : ValueId();
  const ValueId bias = scale && norm->bias
                           ? AddParameter(patch, norm->bias, *dims, dtype)
                           : ValueId();
  if (!scale || (norm->bias && !bias)) {
    return Decline(
        Why::kUnsupported,
        absl::StrCat(
            "scale and bias do not have the shape of the normalized axes of ",
            graph.type(norm->x).ToString()));
  }
  // ONNX Runtime 1.26 takes the variance as mean(x * x) - mean(x)^2, which
  // suffers cancellation if the mean is large.
  const bool needs_centering =
      centered &&
      (!fused_by_runtime || site.numerics.MayHaveLargeMean(norm->x));
  const ValueId x = needs_centering
                        ? AddMeanSubtraction(patch, norm->x, norm->axis)
                        : norm->x;
  if (has_operator) {
    patch.Replace(y,
                  patch.Add(op, {x, scale, bias},
                            {{"axis", int64_t{norm->axis} - std::ssize(shape)},
                             {"epsilon", static_cast<float>(norm->epsilon)}}));
    return patch;
  }
  const Shape row = {MultiplyDims(ToShape(*dims))};
  Shape rows(shape.begin(), shape.begin() + norm->axis);
  rows.push_back(row[0]);
  const ValueId flat = AddReshape(patch, x, rows);
  if (!flat) return NoMatch();
  const ValueId flat_scale = AddReshape(patch, scale, row);
  const ValueId flat_bias = bias ? AddReshape(patch, bias, row) : bias;
  const ValueId result = AddReshape(
      patch, AddFusibleDecomposition(patch, *norm, flat, flat_scale, flat_bias),
      shape);
  if (!result) return NoMatch();
  patch.Replace(y, result);
  return patch;
}

// If the sole user of `y` is an `op` with one operand element for each channel,
// advances `y` to its result and returns that operand as a vector. Otherwise
// returns a vector of `neutral_value`.
ValueId AbsorbChannelParameter(Patch& patch, const Graph& graph, ValueId& y,
                               Op op, float neutral_value) {
  const Shape& shape = *graph.type(y).shape;
  const int64_t channel_count = shape[1].sample();
  Shape expected(shape.size(), 1);
  expected[1] = channel_count;
  const NodeId user = graph.GetSoleUser(y);
  ValueId parameter;
  if (user && graph.node(user).block == graph.value(y).block &&
      MatchNode(graph, graph.node(user),
                m::OpAnyOrder(op, m::SameAs(&y), m::Capture(&parameter)))) {
    const std::optional<Shape>& actual = graph.type(parameter).shape;
    if (actual == expected ||
        actual == Shape(expected.begin() + 1, expected.end())) {
      y = graph.node(user).output();
      patch.SetInsertionPoint(user);
      return AddReshape(patch, parameter, {channel_count});
    }
  }
  return patch.AddConstant(
      CreateFloatTensor({channel_count}, Floats(channel_count, neutral_value)));
}

// A decomposed norm over all axes after the channels => InstanceNormalization.
Proposal FuseInstanceNorm(const Site& site) {
  constexpr int64_t kMaxChannelCount = 1 << 14;
  const Graph& graph = site.graph;
  ValueId y = site.node.output();
  const std::optional<NormIdiom> norm = NormIdiom::MatchOutput(graph, y);
  // The idiom includes only the scale and bias of a layer norm.
  if (!norm || !norm->centered || norm->axis != 2 || norm->scale ||
      graph.type(y).dtype != DataType::kFloat32 ||
      graph.type(y).shape != graph.type(norm->x).shape ||
      IsPartOfLargerNorm(graph, y))
    return NoMatch();
  const int64_t channel_count =
      (*graph.type(y).shape)[1].constant().value_or(0);
  if (channel_count < 1 || channel_count > kMaxChannelCount) return NoMatch();
  Patch patch = site.NewPatch();
  const ValueId scale = AbsorbChannelParameter(patch, graph, y, Op::kMul, 1);
  const ValueId bias = AbsorbChannelParameter(patch, graph, y, Op::kAdd, 0);
  patch.Replace(y, patch.Add(Op::kInstanceNormalization, {norm->x, scale, bias},
                             {{"epsilon", static_cast<float>(norm->epsilon)}}));
  return patch;
}

// LayerNormalization(a + b) => LayerNormalization(Sum(a, b)). ONNX Runtime
// fuses only the Add, into a kernel that is several times slower than the two.
Proposal PreventSkipLayerNormFusion(const Site& site) {
  const Graph& graph = site.graph;
  const ValueId y = site.node.output();
  const auto is_residual = [&](ValueId x) { return graph.type(x).rank() == 3; };
  bool has_norm_user = false;
  for (const Use use : graph.uses(y)) {
    const Node& user = graph.node(use.node);
    has_norm_user |= user.op == Op::kLayerNormalization ||
                     user.op == Op::kReduceMean ||
                     IsContribLayerNorm(graph, user);
  }
  // Sum broadcasts from opset 8.
  if (graph.opset() < 8 || graph.type(y).dtype != DataType::kFloat32 ||
      !absl::c_all_of(site.node.inputs, is_residual) || !has_norm_user)
    return NoMatch();
  Patch patch = site.NewPatch();
  patch.Replace(y,
                patch.Add(Op::kSum, {site.node.input(0), site.node.input(1)}));
  return Trial{.patch = std::move(patch), .cost_rule = CheckKernelSpeedup};
}

}  // namespace

std::vector<Rewrite> GetNormalizationRewrites() {
  using enum Op;
  return {
      MarkChangesRounding(
          {"layer-norm",
           {kAdd, kDiv, kMul},
           [](const Site& site) { return FuseNorm(site, true); }}),
      MarkChangesRounding(
          {"rms-norm",
           {kDiv, kMul},
           [](const Site& site) { return FuseNorm(site, false); }}),
      MarkChangesRounding({"instance-norm", {kDiv, kMul}, FuseInstanceNorm}),
      {"residual-sum", {kAdd}, PreventSkipLayerNormFusion, /*late=*/true}};
}

}  // namespace lathe
