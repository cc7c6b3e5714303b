#include <cmath>
#include <numbers>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "ir/ops/idioms.h"
#include "ir/ops/pattern_matcher.h"
#include "ir/ops/schema.h"
#include "ir/ops/views.h"
#include "passes/fuse_operators/fusions.h"

namespace lathe {
namespace {

using enum Op;

// Runtimes lack float64 kernels for most activations.
bool HasFloat32OrFloat16Result(const Site& site) {
  const DataType dtype = site.graph.type(site.node.output()).dtype;
  return dtype == DataType::kFloat32 || dtype == DataType::kFloat16;
}

// Max(x, a * x) => LeakyRelu(x), for 0 < a < 1.
Proposal FuseLeakyRelu(const Site& site) {
  ValueId x;
  double slope = 0;
  const auto pattern =
      m::OpAnyOrder(kMax, m::Capture(&x),
                    m::OpAnyOrder(kMul, m::SameAs(&x), m::Scalar(&slope)));
  if (!HasFloat32OrFloat16Result(site) ||
      !MatchNode(site.graph, site.node, pattern))
    return NoMatch();
  if (!(slope > 0 && slope < 1))
    return Decline(Why::kIllegal,
                   absl::StrCat("slope must be in (0, 1), but is ", slope));
  Patch patch = site.NewPatch();
  patch.Replace(
      site.node.output(),
      patch.Add(kLeakyRelu, {x}, {{"alpha", static_cast<float>(slope)}}));
  return patch;
}

// The k for which `value` is k * min(x, 0), or 0.
double GetNegativePartFactor(const Graph& graph, ValueId value, ValueId x) {
  const auto match = [&](const auto& pattern) {
    return MatchValue(graph, value, pattern);
  };
  const auto input = m::SameAs(&x);
  if (match(m::OpAnyOrder(kMin, input, m::ScalarNear(0)))) return 1;
  if (match(m::Op(kRelu, m::Op(kNeg, input)))) return -1;
  return match(m::Op(kSub, input, m::Op(kAbs, input))) ? 2 : 0;
}

// Relu(x) + a * min(x, 0) => PRelu(x, a). Keras writes the minimum as
// -Relu(-x), and TensorFlow models as (x - |x|) / 2.
Proposal FusePRelu(const Site& site) {
  const Graph& graph = site.graph;
  const Type& y = graph.type(site.node.output());
  const bool subtracts = site.node.op == kSub;
  if (!HasFloat32OrFloat16Result(site) || !y.shape) return NoMatch();
  for (int side = 0; side < (subtracts ? 1 : 2); ++side) {
    ValueId x;
    if (!MatchValue(graph, site.node.input(side),
                    m::Op(kRelu, m::Capture(&x))) ||
        y.shape != graph.type(x).shape)
      continue;
    Factors factors = FlattenProduct(graph, site.node.input(1 - side));
    if (graph.constant(factors.values[0])) absl::c_reverse(factors.values);
    const Tensor one = Tensor::FromScalar(y.dtype, 1);
    const Tensor* slope_tensor =
        factors.values.size() == 1 ? &one : graph.constant(factors.values[1]);
    const double part = GetNegativePartFactor(graph, factors.values[0], x);
    if (!slope_tensor || factors.values.size() > 2 || part == 0) continue;
    std::vector<double> slopes = slope_tensor->ToDoubles();
    for (double& slope : slopes)
      slope *= part * factors.scalar * (subtracts ? -1 : 1);
    constexpr double kMaxSlope = 1024;
    if (!absl::c_all_of(slopes,
                        [](double a) { return std::abs(a) <= kMaxSlope; }))
      return Decline(Why::kImprecise,
                     absl::StrCat("a slope exceeds ", kMaxSlope,
                                  " in magnitude and may overflow its type"));
    Patch patch = site.NewPatch();
    const ValueId slope = patch.AddConstant(
        Tensor::FromDoubles(y.dtype, slope_tensor->dims(), slopes));
    patch.Replace(site.node.output(), patch.Add(kPRelu, {x, slope}));
    return patch;
  }
  return NoMatch();
}

// PRelu(x, a) => LeakyRelu(x), where all slopes are equal.
Proposal FuseUniformSlopes(const Site& site) {
  const std::optional<double> slope =
      GetSplatFloat(site.graph, site.node.input(1));
  const Type& x = site.graph.type(site.node.input(0));
  if (!HasFloat32OrFloat16Result(site) || !slope || !x.shape ||
      x.shape != site.graph.type(site.node.output()).shape)
    return NoMatch();
  Patch patch = site.NewPatch();
  patch.Replace(site.node.output(),
                patch.Add(kLeakyRelu, {site.node.input(0)},
                          {{"alpha", static_cast<float>(*slope)}}));
  return patch;
}

// clamp(alpha * x + beta, 0, 1).
struct ClampedAffine {
  // Matches `value` * `scale`.
  static std::optional<ClampedAffine> FromValue(const Graph& graph,
                                                ValueId value, double scale) {
    const NodeId id = graph.producer(value);
    if (!id) return std::nullopt;
    const Node& node = graph.node(id);
    const DataType dtype = graph.type(value).dtype;
    if (node.op == kHardSigmoid && scale == 1) {
      return ClampedAffine{node.input(0),
                           node.attributes.GetFloat("alpha", 0.2F),
                           node.attributes.GetFloat("beta", 0.5F)};
    }
    const std::optional<ClipView> clip = ClipView::FromNode(graph, node);
    if (!clip || clip->low != 0 || !(clip->high > 0) ||
        !IsApproximatelyEqual(scale, 1 / clip->high, dtype) || scale == 0) {
      return std::nullopt;
    }
    ClampedAffine affine{clip->x, 1 / clip->high, 0};
    ValueId input;
    double scalar = 0;
    const auto match = [&](const auto& pattern) {
      return MatchValue(graph, affine.x, m::OneUse(pattern));
    };
    if (match(m::OpAnyOrder(kAdd, m::Capture(&input), m::Scalar(&scalar))))
      affine = {input, affine.alpha, scalar * affine.alpha};
    if (match(m::OpAnyOrder(kMul, m::Capture(&input), m::Scalar(&scalar)))) {
      affine = {input, affine.alpha * scalar, affine.beta};
    } else if (match(m::Op(kDiv, m::Capture(&input), m::Scalar(&scalar))) &&
               scalar != 0) {
      affine = {input, affine.alpha / scalar, affine.beta};
    }
    return affine;
  }

  ValueId x;
  double alpha, beta;
};

// Clip(x + 3, 0, 6) / 6 => HardSigmoid(x), and x times that => HardSwish(x),
// with the factors in any order.
Proposal FuseHardSigmoid(const Site& site) {
  const Graph& graph = site.graph;
  const ValueId y = site.node.output();
  if (!HasFloat32OrFloat16Result(site)) return NoMatch();
  Factors factors = FlattenProduct(graph, y);
  for (size_t i = 0; i < factors.values.size() && factors.values.size() <= 2;
       ++i) {
    const ValueId gate = factors.values[i];
    const std::optional<ClampedAffine> affine =
        ClampedAffine::FromValue(graph, gate, factors.scalar);
    if (!affine) continue;
    const ValueId other =
        factors.values.size() == 2 ? factors.values[1 - i] : ValueId();
    // The attributes are float32, whatever the tensor's type.
    const DataType dtype = graph.Producer(gate, kHardSigmoid)
                               ? DataType::kFloat32
                               : graph.type(y).dtype;
    const bool swish = other == affine->x &&
                       IsApproximatelyEqual(affine->alpha, 1.0 / 6, dtype) &&
                       IsApproximatelyEqual(affine->beta, 0.5, dtype) &&
                       IsInOpset(graph, kHardSwish);
    if (!swish && factors.scalar == 1 &&
        graph.node(graph.producer(gate)).input(0) == affine->x)
      continue;
    Patch patch = site.NewPatch();
    ValueId result =
        swish ? patch.Add(kHardSwish, {affine->x})
              : patch.Add(kHardSigmoid, {affine->x},
                          {{"alpha", static_cast<float>(affine->alpha)},
                           {"beta", static_cast<float>(affine->beta)}});
    if (other && !swish) result = patch.Add(kMul, {other, result});
    patch.Replace(y, result);
    return patch;
  }
  return NoMatch();
}

// x * (1 + Erf(x / sqrt(2))) / 2 => Gelu(x); before opset 20, the decomposition
// that ONNX Runtime fuses.
Proposal FuseGelu(const Site& site) {
  const ValueId y = site.node.output();
  const auto gelu = HasFloat32OrFloat16Result(site)
                        ? GeluIdiom::MatchOutput(site.graph, y)
                        : std::nullopt;
  if (!gelu) return NoMatch();
  Patch patch = site.NewPatch();
  if (IsInOpset(site.graph, kGelu)) {
    patch.Replace(y, patch.Add(kGelu, {gelu->x},
                               {{"approximate",
                                 std::string(gelu->tanh ? "tanh" : "none")}}));
    return patch;
  }
  if (gelu->fusible_by_runtime) return NoMatch();
  const auto add_scalar_op = [&](Op op, ValueId x, double scalar) {
    return patch.Add(op, {x, patch.AddConstant(Tensor::FromScalar(
                                 site.graph.type(y).dtype, scalar))});
  };
  if (gelu->tanh) {
    const ValueId cubic = patch.Add(
        kAdd, {gelu->x,
               add_scalar_op(kMul, add_scalar_op(kPow, gelu->x, 3), 0.044715)});
    const ValueId tanh = patch.Add(
        kTanh, {add_scalar_op(kMul, cubic, std::sqrt(2 / std::numbers::pi))});
    patch.Replace(y, patch.Add(kMul, {add_scalar_op(kMul, gelu->x, 0.5),
                                      add_scalar_op(kAdd, tanh, 1)}));
    return patch;
  }
  const ValueId shifted_erf = add_scalar_op(
      kAdd,
      patch.Add(kErf, {add_scalar_op(kDiv, gelu->x, std::numbers::sqrt2)}), 1);
  patch.Replace(
      y, add_scalar_op(kMul, patch.Add(kMul, {gelu->x, shifted_erf}), 0.5));
  return patch;
}

// e / ReduceSum(e), with e = Exp(x - ReduceMax(x)) => Softmax(x). Without the
// maximum the decomposition overflows where Softmax does not, so it is not
// fused.
Proposal FuseSoftmax(const Site& site) {
  const Graph& graph = site.graph;
  ValueId x, e;
  const Node *sum = nullptr, *maximum = nullptr;
  const auto shifted =
      m::Op(kSub, m::Capture(&x),
            m::Capture(&maximum, m::Op(kReduceMax, m::SameAs(&x))));
  const auto pattern =
      m::Op(kDiv, m::Capture(&e, m::Op(kExp, shifted)),
            m::Capture(&sum, m::Op(kReduceSum, m::SameAs(&e))));
  if (!MatchNode(graph, site.node, pattern)) return NoMatch();
  const std::optional<ReduceView> sum_view = ReduceView::FromNode(graph, *sum),
                                  max_view =
                                      ReduceView::FromNode(graph, *maximum);
  if (!sum_view || !max_view || !sum_view->keep_dims || !max_view->keep_dims ||
      sum_view->axes != max_view->axes || sum_view->axes.empty()) {
    return NoMatch();
  }
  const Node softmax{.op = kSoftmax,
                     .inputs = {x},
                     .attributes = {{"axis", sum_view->axes[0]}}};
  if (GetSoftmaxAxes(graph, softmax) != sum_view->axes) {
    return Decline(Why::kUnsupported,
                   absl::StrCat("Softmax in opset ", graph.opset(),
                                " cannot normalize over axes [",
                                absl::StrJoin(sum_view->axes, ","), "]"));
  }
  Patch patch = site.NewPatch();
  patch.Replace(site.node.output(), patch.Add(softmax));
  return patch;
}

}  // namespace

std::vector<Rewrite> GetActivationRewrites() {
  return {{"leaky-relu", {kMax}, FuseLeakyRelu},
          MarkAssumesFinite({"prelu", {kAdd, kSub}, FusePRelu}),
          {"uniform-slopes", {kPRelu}, FuseUniformSlopes},
          MarkChangesRounding(
              {"hard-sigmoid", {kClip, kDiv, kMul}, FuseHardSigmoid}),
          MarkChangesRounding({"gelu", {kDiv, kMul}, FuseGelu}),
          MarkChangesRounding({"softmax", {kDiv}, FuseSoftmax})};
}

}  // namespace lathe
