#include "passes/decompose/elementary_forms.h"

#include <cmath>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "ir/op_set.h"
#include "ir/ops/op_info.h"
#include "ir/ops/views.h"
#include "passes/utils/clip.h"
#include "passes/utils/reshapes.h"
#include "passes/utils/slices.h"

namespace lathe {
namespace {

using enum Op;

DataType GetResultType(const Graph& graph, const Node& node) {
  return graph.type(node.output()).dtype;
}

ValueId AddScalar(const Node& node, Patch& patch, double value) {
  return patch.AddConstant(
      Tensor::FromScalar(GetResultType(patch.graph(), node), value));
}

// Returns false if `replacement` is absent.
bool ReplaceResult(const Node& node, Patch& patch, ValueId replacement) {
  if (replacement) patch.Replace(node.output(), replacement);
  return static_cast<bool>(replacement);
}

// Reshapes `value` to the shape of the node's result, and replaces that.
bool ReplaceWithReshaped(const Node& node, Patch& patch, ValueId value) {
  const std::optional<Shape> shape = patch.graph().type(node.output()).shape;
  return value && shape &&
         ReplaceResult(node, patch, AddReshape(patch, value, *shape));
}

ValueId AddReluOfNegation(Patch& patch, ValueId x) {
  return patch.Add(kRelu, {patch.Add(kNeg, {x})});
}

// Relu, or Min or Max with a scalar => Clip.
bool RewriteAsClip(const Graph& graph, const Node& node, Patch& patch) {
  const std::optional<ClipView> view = ClipView::FromNode(graph, node);
  return view && ReplaceResult(node, patch,
                               AddClip(patch, view->x, view->low, view->high));
}

// Max(x, 0) => Relu(x), and Min(x, 0) => -Relu(-x).
bool RewriteAsRelu(const Graph& graph, const Node& node, Patch& patch) {
  const std::optional<ClipView> view = ClipView::FromNode(graph, node);
  if (view && view->low == 0 && std::isinf(view->high))
    return ReplaceResult(node, patch, patch.Add(kRelu, {view->x}));
  return view && view->high == 0 && std::isinf(view->low) &&
         ReplaceResult(node, patch,
                       patch.Add(kNeg, {AddReluOfNegation(patch, view->x)}));
}

bool RewriteLeakyReluAsPRelu(const Graph&, const Node& node, Patch& patch) {
  const ValueId slope =
      AddScalar(node, patch, node.attributes.GetFloat("alpha", 0.01F));
  return ReplaceResult(node, patch, patch.Add(kPRelu, {node.input(0), slope}));
}

// PRelu(x, slope) => Relu(x) + Relu(-x) * -slope.
bool RewritePReluAsRelus(const Graph& graph, const Node& node, Patch& patch) {
  const Tensor* slopes = graph.constant(node.input(1));
  if (!slopes || !IsFloat(slopes->dtype()) ||
      !absl::c_all_of(slopes->ToDoubles(),
                      [](double slope) { return std::isfinite(slope); }))
    return false;
  const ValueId x = node.input(0);
  const ValueId negative_part = patch.Add(
      kMul, {AddReluOfNegation(patch, x), patch.Add(kNeg, {node.input(1)})});
  return ReplaceResult(node, patch,
                       patch.Add(kAdd, {patch.Add(kRelu, {x}), negative_part}));
}

// Sigmoid(x) => 1 / (1 + Exp(-x)).
bool RewriteSigmoidAsExp(const Graph&, const Node& node, Patch& patch) {
  const ValueId exp = patch.Add(kExp, {patch.Add(kNeg, {node.input(0)})});
  const ValueId sum = patch.Add(kAdd, {exp, AddScalar(node, patch, 1)});
  return ReplaceResult(node, patch, patch.Add(kReciprocal, {sum}));
}

// Softplus(x) => Relu(x) + Log(1 + Exp(-|x|)), which cannot overflow.
bool RewriteSoftplusAsLog(const Graph&, const Node& node, Patch& patch) {
  const ValueId x = node.input(0);
  const ValueId exp =
      patch.Add(kExp, {patch.Add(kNeg, {patch.Add(kAbs, {x})})});
  const ValueId log =
      patch.Add(kLog, {patch.Add(kAdd, {exp, AddScalar(node, patch, 1)})});
  return ReplaceResult(node, patch,
                       patch.Add(kAdd, {patch.Add(kRelu, {x}), log}));
}

bool RewriteNegAsMul(const Graph&, const Node& node, Patch& patch) {
  return ReplaceResult(
      node, patch,
      patch.Add(kMul, {node.input(0), AddScalar(node, patch, -1)}));
}

bool RewriteSubAsAdd(const Graph&, const Node& node, Patch& patch) {
  return ReplaceResult(
      node, patch,
      patch.Add(kAdd, {node.input(0), patch.Add(kNeg, {node.input(1)})}));
}

// x / k => x * (1 / k), where each reciprocal is a normal number in any type.
bool RewriteDivAsMul(const Graph& graph, const Node& node, Patch& patch) {
  const Tensor* divisors = graph.constant(node.input(1));
  if (!divisors || !IsFloat(divisors->dtype())) return false;
  const double limit =
      divisors->dtype() == DataType::kFloat16 ? 0x1p14 : 0x1p126;
  std::vector<double> factors = divisors->ToDoubles();
  for (double& factor : factors) {
    if (!(std::abs(factor) <= limit && std::abs(factor) >= 1 / limit))
      return false;
    factor = 1 / factor;
  }
  const ValueId reciprocals = patch.AddConstant(
      Tensor::FromDoubles(divisors->dtype(), divisors->dims(), factors));
  return ReplaceResult(node, patch,
                       patch.Add(kMul, {node.input(0), reciprocals}));
}

bool RewriteCubeAsMul(const Graph& graph, const Node& node, Patch& patch) {
  const ValueId x = node.input(0);
  return GetBroadcastScalar(graph, node.input(1), x) == 3 &&
         ReplaceResult(node, patch,
                       patch.Add(kMul, {patch.Add(kMul, {x, x}), x}));
}

bool RewriteGemmAsMatMul(const Graph& graph, const Node& node, Patch& patch) {
  if (!IsFloat(GetResultType(graph, node))) return false;
  const auto add_operand = [&](size_t index, const char* flag) {
    return node.attributes.GetInt(flag, 0) != 0
               ? AddTranspose(patch, node.input(index), Permutation({1, 0}))
               : node.input(index);
  };
  const auto add_scaled = [&](ValueId value, float factor) {
    return factor == 1
               ? value
               : patch.Add(kMul, {value, AddScalar(node, patch, factor)});
  };
  ValueId y = add_scaled(
      patch.Add(kMatMul, {add_operand(0, "transA"), add_operand(1, "transB")}),
      node.attributes.GetFloat("alpha", 1));
  const float beta = node.attributes.GetFloat("beta", 1);
  if (node.input(2) && beta != 0)
    y = patch.Add(kAdd, {y, add_scaled(node.input(2), beta)});
  return ReplaceResult(node, patch, y);
}

bool RewriteAsReshape(const Graph&, const Node& node, Patch& patch) {
  return ReplaceWithReshaped(node, patch, node.input(0));
}

bool RewriteSplitAsSlices(const Graph& graph, const Node& node, Patch& patch) {
  const std::optional<int> axis = GetAxis(graph, node);
  int64_t begin = 0;
  for (const ValueId part : node.outputs) {
    const Type& type = graph.type(part);
    const int64_t size = axis && type.rank() > axis
                             ? (*type.shape)[*axis].constant().value_or(0)
                             : 0;
    if (size == 0) return false;
    patch.Replace(part,
                  AddSlice(patch, node.input(0), *axis, begin, begin + size));
    begin += size;
  }
  return true;
}

// A global pool, or a reduction over the same axes => a pool with one window.
bool RewriteAsWindowPool(const Graph& graph, const Node& node, Patch& patch) {
  const Type& type = graph.type(node.input(0));
  if (type.rank() < 3 || type.rank() > 5 || !IsFloat(type.dtype)) return false;
  Ints spatial_axes(*type.rank() - 2);
  absl::c_iota(spatial_axes, 2);
  const std::optional<ReduceView> view = ReduceView::FromNode(graph, node);
  const std::optional<Ints> kernel =
      GetConstantSizes(Shape(type.shape->begin() + 2, type.shape->end()));
  if (!kernel ||
      (!IsGlobalPool(node.op) && (!view || view->axes != spatial_axes)))
    return false;
  const bool is_max = node.op == kGlobalMaxPool || node.op == kReduceMax;
  return ReplaceWithReshaped(
      node, patch,
      patch.Add(is_max ? kMaxPool : kAveragePool, {node.input(0)},
                {{"kernel_shape", *kernel}}));
}

// DepthToSpace or SpaceToDepth => a Transpose between Reshapes.
bool RewriteBlocksAsTranspose(const Graph& graph, const Node& node,
                              Patch& patch) {
  const bool to_space = node.op == kDepthToSpace;
  const bool is_crd = node.attributes.GetString("mode", "DCR") == "CRD";
  const Type &x = graph.type(node.input(0)), &y = graph.type(node.output());
  if (x.rank() != 4 || y.rank() != 4) return false;
  const Shape &deep = *(to_space ? x : y).shape,
              &wide = *(to_space ? y : x).shape;
  const Dim block = node.attributes.GetInt("blocksize", 1);
  const Shape wide_parts = {wide[0], wide[1], deep[2], block, deep[3], block};
  const Permutation to_deep(is_crd ? Ints{0, 1, 3, 5, 2, 4}
                                   : Ints{0, 3, 5, 1, 2, 4});
  const ValueId parts = AddReshape(
      patch, node.input(0), to_space ? to_deep.Apply(wide_parts) : wide_parts);
  return parts && ReplaceWithReshaped(
                      node, patch,
                      AddTranspose(patch, parts,
                                   to_space ? to_deep.Inverse() : to_deep));
}

constexpr std::pair<OpSet, ElementaryForm> kForms[] = {
    {{kMax, kMin, kRelu}, RewriteAsClip},
    {{kClip, kMax, kMin}, RewriteAsRelu},
    {{kLeakyRelu}, RewriteLeakyReluAsPRelu},
    {{kPRelu}, RewritePReluAsRelus},
    {{kSigmoid}, RewriteSigmoidAsExp},
    {{kSoftplus}, RewriteSoftplusAsLog},
    {{kNeg}, RewriteNegAsMul},
    {{kSub}, RewriteSubAsAdd},
    {{kDiv}, RewriteDivAsMul},
    {{kPow}, RewriteCubeAsMul},
    {{kGemm}, RewriteGemmAsMatMul},
    {{kFlatten, kSqueeze, kUnsqueeze}, RewriteAsReshape},
    {{kSplit}, RewriteSplitAsSlices},
    {{kGlobalAveragePool, kGlobalMaxPool, kReduceMax, kReduceMean},
     RewriteAsWindowPool},
    {{kDepthToSpace, kSpaceToDepth}, RewriteBlocksAsTranspose}};

}  // namespace

std::vector<ElementaryForm> GetElementaryForms(Op op) {
  std::vector<ElementaryForm> forms;
  for (const auto& [ops, form] : kForms) {
    if (ops.Contains(op)) forms.push_back(form);
  }
  return forms;
}

}  // namespace lathe
