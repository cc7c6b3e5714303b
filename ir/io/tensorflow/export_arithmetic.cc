// Elementwise operators and reductions.

#include <cfloat>
#include <cmath>
#include <numbers>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "ir/io/tensorflow/equivalent_operators.h"
#include "ir/io/tensorflow/node_exporter.h"
#include "ir/io/tensorflow/rank_limits.h"
#include "ir/io/tensorflow/source.h"
#include "ir/ops/op_info.h"
#include "ir/ops/params.h"
#include "ir/ops/pattern_matcher.h"
#include "ir/ops/views.h"

namespace lathe::tf {
namespace {

// The producer of operand `index`, if it is an `op` with no other user.
const Node* GetSingleUseProducer(const NodeExporter& ctx, size_t index, Op op) {
  const ValueId value = ctx.node.input(index);
  return ctx.graph.use_count(value) == absl::c_count(ctx.node.inputs, value)
             ? ctx.graph.Producer(value, op)
             : nullptr;
}

TensorRef ExportEquivalentOp(NodeExporter& ctx) {
  const auto* row = absl::c_find_if(kEquivalentElementwiseOps,
                                    [&](const EquivalentOperator& entry) {
                                      return entry.ir_op == ctx.node.op;
                                    });
  if (row == std::end(kEquivalentElementwiseOps)) return ctx.Reject("");
  std::vector<TensorRef> operands;
  operands.reserve(row->operand_count);
  for (int i = 0; i < row->operand_count; ++i)
    operands.push_back(ctx.GetOperand(i));
  return ctx.EmitOp(row->tf_op, operands, {}, ctx.output_type().dtype);
}

TensorRef ExportVariadicOp(NodeExporter& ctx, std::string_view op) {
  TensorRef result = ctx.GetOperand(0);
  for (size_t i = 1; i < ctx.node.inputs.size(); ++i)
    result = ctx.EmitOp(op, {result, ctx.GetOperand(i)});
  return result;
}

// x * scale + shift, omitting identity operations.
TensorRef EmitAffine(NodeExporter& ctx, TensorRef x, double scale,
                     double shift) {
  if (!IsApproximatelyEqual(scale, 1, DataType::kFloat32))
    x = ctx.EmitOp("Mul", {x, ctx.EmitScalar(scale)});
  return shift == 0 ? x : ctx.EmitOp("Add", {x, ctx.EmitScalar(shift)});
}

// BiasAdd is faster than a broadcast, and fuses into the layer before it.
TensorRef ExportAdd(NodeExporter& ctx) {
  for (const int side : {0, 1}) {
    const ValueId x = ctx.node.input(side), bias = ctx.node.input(1 - side);
    const Tensor* tensor = ctx.graph.constant(bias);
    const Type& type = ctx.graph.type(x);
    if (!tensor || !IsFloat(type.dtype) || type.rank() < 2 ||
        type.rank() > kMaxKernelRank || tensor->rank() < 1 ||
        tensor->rank() > type.rank() ||
        tensor->dims().back() != tensor->size() ||
        type.shape->back() != tensor->size()) {
      continue;
    }
    return ctx.EmitOp(
        "BiasAdd",
        {ctx.GetTensorRef(x), ctx.EmitWeight(bias, "list", [](const Tensor& t) {
           return t.WithShape({t.size()});
         })});
  }
  return ExportEquivalentOp(ctx);
}

TensorRef ExportMul(NodeExporter& ctx) {
  if (ctx.node.input(0) != ctx.node.input(1)) return ExportEquivalentOp(ctx);
  const Node* difference = GetSingleUseProducer(ctx, 0, Op::kSub);
  if (difference == nullptr) return ctx.EmitOp("Square", {ctx.GetOperand(0)});
  return ctx.EmitOp("SquaredDifference",
                    {ctx.GetTensorRef(difference->input(0)),
                     ctx.GetTensorRef(difference->input(1))});
}

TensorRef ExportPow(NodeExporter& ctx) {
  if (GetBroadcastScalar(ctx.graph, ctx.node.input(1), ctx.node.input(0)) == 2)
    return ctx.EmitOp("Square", {ctx.GetOperand(0)});
  const TensorRef exponent = ctx.GetOperand(1);
  if (!IsFloat(ctx.input_type().dtype) &&
      exponent.dtype != ctx.input_type().dtype)
    return ctx.Reject("on these types");
  return ctx.EmitOp("Pow", {ctx.GetOperand(0),
                            ctx.EmitCast(exponent, ctx.input_type().dtype)});
}

TensorRef ExportClip(NodeExporter& ctx) {
  TensorRef result = ctx.GetOperand(0);
  // A missing bound is the largest finite number, which clips an infinity.
  const DataType dtype = ctx.input_type().dtype;
  const bool has_default =
      dtype == DataType::kFloat32 || dtype == DataType::kFloat64;
  const double largest = dtype == DataType::kFloat32 ? FLT_MAX : DBL_MAX;
  const auto emit_bound = [&](Param param, double default_bound) {
    const ValueId operand = GetParamOperand(ctx.graph, ctx.node, param);
    return operand ? ctx.GetTensorRef(operand)
                   : ctx.EmitScalar(GetScalarParam(ctx.graph, ctx.node, param,
                                                   default_bound)
                                        .value_or(0));
  };
  const std::optional<ClipView> view = ClipView::FromNode(ctx.graph, ctx.node);
  if (view && view->low == 0 && view->high == 6)
    return ctx.EmitOp("Relu6", {result});
  if (has_default || HasParam(ctx.graph, ctx.node, Param::kMin)) {
    result = view && view->low == 0
                 ? ctx.EmitOp("Relu", {result})
                 : ctx.EmitOp("Maximum",
                              {result, emit_bound(Param::kMin, -largest)});
  }
  const bool bounded =
      (has_default || HasParam(ctx.graph, ctx.node, Param::kMax)) &&
      !(view && std::isinf(view->high));
  return bounded
             ? ctx.EmitOp("Minimum", {result, emit_bound(Param::kMax, largest)})
             : result;
}

TensorRef EmitHardSigmoid(NodeExporter& ctx, double alpha, double beta) {
  return EmitAffine(ctx,
                    ctx.EmitOp("Relu6", {EmitAffine(ctx, ctx.GetOperand(0),
                                                    6 * alpha, 6 * beta)}),
                    1.0 / 6, 0);
}

TensorRef ExportGelu(NodeExporter& ctx) {
  const TensorRef x = ctx.GetOperand(0);
  TensorRef erf;
  if (ctx.node.attributes.GetString("approximate", "none") == "tanh") {
    const double root = std::sqrt(2 / std::numbers::pi);
    erf = ctx.EmitOp(
        "Tanh",
        {ctx.EmitOp("Mul", {x, EmitAffine(ctx, ctx.EmitOp("Square", {x}),
                                          0.044715 * root, root)})});
  } else {
    erf = ctx.EmitOp("Erf", {EmitAffine(ctx, x, 1 / std::numbers::sqrt2, 0)});
  }
  return ctx.EmitOp("Mul", {x, EmitAffine(ctx, erf, 0.5, 0.5)});
}

// max(x, 0) + slope * f(min(x, 0)), where f is `op` or nothing.
TensorRef EmitPiecewiseActivation(NodeExporter& ctx, TensorRef slope,
                                  std::string_view op = "") {
  const TensorRef x = ctx.GetOperand(0);
  TensorRef negative = ctx.EmitOp("Minimum", {x, ctx.EmitScalar(0)});
  if (!op.empty()) negative = ctx.EmitOp(op, {negative});
  return ctx.EmitOp(
      "Add", {ctx.EmitOp("Relu", {x}), ctx.EmitOp("Mul", {negative, slope})});
}

// The Maximum form needs half as many operators. A slope of zero would turn
// infinity to NaN, and a product of integers may wrap.
TensorRef ExportPRelu(NodeExporter& ctx) {
  const Tensor* slopes = ctx.graph.constant(ctx.node.input(1));
  const bool is_float = IsFloat(ctx.input_type().dtype);
  // A non-finite slope must not reach the positive elements.
  if (is_float &&
      !(slopes && absl::c_all_of(slopes->ToDoubles(), [](double slope) {
          return std::isfinite(slope);
        }))) {
    const TensorRef x = ctx.GetOperand(0);
    const TensorRef is_positive =
        ctx.EmitOp("Greater", {x, ctx.EmitScalar(0)}, {}, DataType::kBool);
    return ctx.EmitOp("SelectV2", {is_positive, x,
                                   ctx.EmitOp("Mul", {x, ctx.GetOperand(1)})});
  }
  if (!is_float || !absl::c_all_of(slopes->ToDoubles(), [](double slope) {
        return slope <= 1 && slope != 0;
      }))
    return EmitPiecewiseActivation(ctx, ctx.GetOperand(1));
  return ctx.EmitOp(
      "Maximum", {ctx.GetOperand(0),
                  ctx.EmitOp("Mul", {ctx.GetOperand(0), ctx.GetOperand(1)})});
}

TensorRef ExportEluOrSelu(NodeExporter& ctx) {
  constexpr float kSeluAlpha = 1.67326319F, kSeluGamma = 1.05070102F;
  const bool selu = ctx.node.op == Op::kSelu;
  const float alpha =
                  ctx.node.attributes.GetFloat("alpha", selu ? kSeluAlpha : 1),
              gamma =
                  ctx.node.attributes.GetFloat("gamma", selu ? kSeluGamma : 1);
  if (selu ? alpha == kSeluAlpha && gamma == kSeluGamma : alpha == 1)
    return ExportEquivalentOp(ctx);
  return EmitAffine(ctx,
                    EmitPiecewiseActivation(ctx, ctx.EmitScalar(alpha), "Elu"),
                    gamma, 0);
}

TensorRef ExportCast(NodeExporter& ctx) {
  const Node* shape = GetSingleUseProducer(ctx, 0, Op::kShape);
  if (shape && shape->attributes.AsSpan().empty() &&
      ctx.output_type().dtype == DataType::kInt32)
    return ctx.EmitShape(ctx.GetTensorRef(shape->input(0)));
  return ctx.EmitCast(ctx.GetOperand(0), ctx.output_type().dtype);
}

TensorRef ExportElementwiseOp(NodeExporter& ctx) {
  const Attributes& attributes = ctx.node.attributes;
  const TensorRef x = ctx.GetOperand(0);
  switch (ctx.node.op) {
    case Op::kAdd:
      return ExportAdd(ctx);
    case Op::kClip:
      return ExportClip(ctx);
    case Op::kDiv:
      return ExportVariadicOp(ctx, IsFloat(x.dtype) ? "RealDiv" : "Div");
    case Op::kElu:
    case Op::kSelu:
      return ExportEluOrSelu(ctx);
    case Op::kGelu:
      return ExportGelu(ctx);
    case Op::kHardSigmoid:
      return EmitHardSigmoid(ctx, attributes.GetFloat("alpha", 0.2F),
                             attributes.GetFloat("beta", 0.5F));
    case Op::kHardSwish:
      return ctx.EmitOp("Mul", {x, EmitHardSigmoid(ctx, 1.0 / 6, 0.5)});
    case Op::kLeakyRelu: {
      const float alpha = attributes.GetFloat("alpha", 0.01F);
      // Some of TensorFlow's kernels compute it as max(x, alpha * x).
      return alpha <= 1 ? ctx.EmitOp("LeakyRelu", {x}, {{"alpha", {alpha}}})
                        : EmitPiecewiseActivation(ctx, ctx.EmitScalar(alpha));
    }
    case Op::kMax:
      return ExportVariadicOp(ctx, "Maximum");
    case Op::kMean:
      return EmitAffine(ctx, ExportVariadicOp(ctx, "Add"),
                        1 / static_cast<double>(ctx.node.inputs.size()), 0);
    case Op::kMin:
      return ExportVariadicOp(ctx, "Minimum");
    case Op::kMish:
      return ctx.EmitOp("Mul",
                        {x, ctx.EmitOp("Tanh", {ctx.EmitOp("Softplus", {x})})});
    case Op::kMod:
      return attributes.GetInt("fmod", 0) == 0 && !IsFloat(x.dtype)
                 ? ExportVariadicOp(ctx, "FloorMod")
                 : ctx.Reject("with fmod");
    case Op::kMul:
      return ExportMul(ctx);
    case Op::kNot:
      if (const Node* equal = GetSingleUseProducer(ctx, 0, Op::kEqual))
        return ctx.EmitOp("NotEqual",
                          {ctx.GetTensorRef(equal->input(0)),
                           ctx.GetTensorRef(equal->input(1))},
                          {}, DataType::kBool);
      return ExportEquivalentOp(ctx);
    case Op::kPRelu:
      return ExportPRelu(ctx);
    case Op::kPow:
      return ExportPow(ctx);
    case Op::kReciprocal:
      if (const Node* root = GetSingleUseProducer(ctx, 0, Op::kSqrt))
        return ctx.EmitOp("Rsqrt", {ctx.GetTensorRef(root->input(0))});
      return ExportEquivalentOp(ctx);
    case Op::kSub:
      if (const Node* erf = GetSingleUseProducer(ctx, 1, Op::kErf);
          erf &&
          GetBroadcastScalar(ctx.graph, ctx.node.input(0), erf->input(0)) == 1)
        return ctx.EmitOp("Erfc", {ctx.GetTensorRef(erf->input(0))});
      return ExportEquivalentOp(ctx);
    case Op::kSum:
      return ExportVariadicOp(ctx, "Add");
    case Op::kSwish:
      return ctx.EmitOp(
          "Mul",
          {x, ctx.EmitOp(
                  "Sigmoid",
                  {EmitAffine(ctx, x, attributes.GetFloat("alpha", 1), 0)})});
    case Op::kXor:
      return ctx.EmitOp("NotEqual", {x, ctx.GetOperand(1)});
    default:
      return ExportEquivalentOp(ctx);
  }
}

TensorRef ExportArgMinOrMax(NodeExporter& ctx) {
  if (ctx.node.attributes.GetInt("select_last_index", 0) != 0)
    return ctx.Reject("with select_last_index");
  // TensorFlow 2 has kernels up to this rank, and only a GraphDef that needs
  // them is known to run there.
  constexpr int kMaxRankInTensorFlow2 = 7;
  if (ctx.input_type().rank() >
      (IsFromGraphDef(ctx.graph) ? kMaxRankInTensorFlow2 : kMaxKernelRank))
    return ctx.Reject("in this rank");
  const TensorRef axis = ctx.EmitIndex(ctx.node.attributes.GetInt("axis", 0));
  const TensorRef index = ctx.EmitOp(
      ctx.node.op_type(), {ctx.GetOperand(0), axis}, {}, DataType::kInt64);
  return ctx.node.attributes.GetInt("keepdims", 1) != 0
             ? ctx.EmitOp("ExpandDims", {index, axis})
             : index;
}

TensorRef ExportReduction(NodeExporter& ctx) {
  if (ctx.node.op == Op::kArgMax || ctx.node.op == Op::kArgMin)
    return ExportArgMinOrMax(ctx);
  const std::optional<ReduceView> view =
      ReduceView::FromNode(ctx.graph, ctx.node);
  const std::optional<Ints> axes =
      view ? view->axes : GetIntsParam(ctx.graph, ctx.node, Param::kAxes);
  if (!axes || (!view && axes->empty())) return ctx.Reject("over unknown axes");
  const auto emit_reduction = [&](std::string_view op, TensorRef x) {
    return ctx.EmitOp(
        op, {x, ctx.EmitIntList(*axes)},
        {{"keep_dims", {ctx.node.attributes.GetInt("keepdims", 1) != 0}}});
  };
  const TensorRef x = ctx.GetOperand(0);
  for (const EquivalentOperator& row : kEquivalentReductions) {
    if (row.ir_op == ctx.node.op) return emit_reduction(row.tf_op, x);
  }
  if (!IsFloat(x.dtype)) return ctx.Reject("on integers");
  switch (ctx.node.op) {
    case Op::kReduceL1:
      return emit_reduction("Sum", ctx.EmitOp("Abs", {x}));
    case Op::kReduceL2:
      return ctx.EmitOp("Sqrt",
                        {emit_reduction("Sum", ctx.EmitOp("Square", {x}))});
    case Op::kReduceLogSum:
      return ctx.EmitOp("Log", {emit_reduction("Sum", x)});
    case Op::kReduceSumSquare:
      return emit_reduction("Sum", ctx.EmitOp("Square", {x}));
    default:
      return ctx.Reject("");
  }
}

// Whether TensorFlow 1.14 has kernels that compute with the type.
bool HasArithmeticKernel(Op op, DataType dtype) {
  if (dtype == DataType::kBool)
    return op == Op::kAnd || op == Op::kEqual || op == Op::kNot ||
           op == Op::kOr || op == Op::kWhere || op == Op::kXor;
  return IsFloat(dtype) ||
         ((dtype == DataType::kInt32 || dtype == DataType::kInt64) &&
          op != Op::kErf);
}

}  // namespace

std::optional<TensorRef> ExportArithmeticOp(NodeExporter& ctx) {
  const Op op = ctx.node.op;
  if (op == Op::kCast || op == Op::kCastLike) return ExportCast(ctx);
  if (op == Op::kIdentity ||
      !(IsPointwise(op) || IsBroadcasting(op) || IsReduction(op)))
    return std::nullopt;
  if (const TensorRef x = ctx.GetOperand(0);
      x && !HasArithmeticKernel(op, x.dtype))
    return ctx.Reject(absl::StrCat("on ", GetDataTypeName(x.dtype)));
  if (IsBroadcasting(op) &&
      ComputeBroadcastRank(ctx.graph, ctx.node) > kMaxKernelRank)
    return ctx.Reject(absl::StrCat("with a broadcast over more than ",
                                   kMaxKernelRank, " unmergeable axes"));
  return IsReduction(op) ? ExportReduction(ctx) : ExportElementwiseOp(ctx);
}

}  // namespace lathe::tf
