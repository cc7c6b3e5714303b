// Matrix products, normalizations and Softmax.

#include <algorithm>
#include <cmath>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "ir/io/tensorflow/node_exporter.h"
#include "ir/io/tensorflow/rank_limits.h"
#include "ir/ops/op_info.h"
#include "ir/ops/views.h"

namespace lathe::tf {
namespace {

TensorRef EmitScaled(NodeExporter& ctx, TensorRef x, double factor) {
  return factor == 1 ? x : ctx.EmitOp("Mul", {x, ctx.EmitScalar(factor)});
}

TensorRef ExportGemm(NodeExporter& ctx) {
  const Attributes& attributes = ctx.node.attributes;
  const TensorRef product = EmitScaled(
      ctx,
      ctx.EmitOp("MatMul", {ctx.GetOperand(0), ctx.GetOperand(1)},
                 {{"transpose_a", {attributes.GetInt("transA", 0) != 0}},
                  {"transpose_b", {attributes.GetInt("transB", 0) != 0}}}),
      attributes.GetFloat("alpha", 1));
  const float beta = attributes.GetFloat("beta", 1);
  if (!ctx.node.input(2) || beta == 0) return product;
  const std::optional<LinearView> linear =
      LinearView::FromNode(ctx.graph, ctx.node);
  const bool has_vector_bias =
      linear && ctx.graph.type(linear->bias).shape == Shape{linear->outputs};
  return ctx.EmitOp(has_vector_bias ? "BiasAdd" : "Add",
                    {product, EmitScaled(ctx, ctx.GetOperand(2), beta)});
}

// An operand as a matrix or a batch of them, and whether it is to be
// transposed.
std::pair<TensorRef, bool> EmitMatrixOperand(NodeExporter& ctx, int side) {
  const ValueId value = ctx.node.input(side);
  const int rank = *ctx.graph.type(value).rank();
  if (rank == 1)
    return {ctx.EmitOp("ExpandDims",
                       {ctx.GetTensorRef(value), ctx.EmitIndex(side)}),
            false};
  Ints swapped = Permutation::Identity(rank).axes();
  std::swap(swapped[rank - 2], swapped[rank - 1]);
  const Node* transpose = ctx.graph.Producer(value, Op::kTranspose);
  if (transpose &&
      GetPermutation(ctx.graph, *transpose) == Permutation(swapped))
    return {ctx.GetTensorRef(transpose->input(0)), true};
  return {ctx.GetTensorRef(value), false};
}

// The first version of BatchMatMul does not broadcast.
std::string_view SelectBatchMatMul(const NodeExporter& ctx) {
  const Shape &left = *ctx.input_type().shape,
              &right = *ctx.graph.type(ctx.node.input(1)).shape;
  return !ctx.AllowsOperator("BatchMatMulV2") &&
                 ctx.AllowsOperator("BatchMatMul") &&
                 left.size() == right.size() &&
                 std::equal(left.begin(), left.end() - 2, right.begin())
             ? "BatchMatMul"
             : "BatchMatMulV2";
}

TensorRef ExportMatMul(NodeExporter& ctx) {
  const int left = ctx.input_type().rank().value_or(0),
            right = ctx.graph.type(ctx.node.input(1)).rank().value_or(0);
  if (left == 0 || right == 0) return ctx.Reject("in an unknown rank");
  const auto [a, transpose_a] = EmitMatrixOperand(ctx, 0);
  const auto [b, transpose_b] = EmitMatrixOperand(ctx, 1);
  const TensorRef product =
      left <= 2 && right <= 2
          ? ctx.EmitOp("MatMul", {a, b},
                       {{"transpose_a", {transpose_a}},
                        {"transpose_b", {transpose_b}}})
          : ctx.EmitOp(SelectBatchMatMul(ctx), {a, b},
                       {{"adj_x", {transpose_a}}, {"adj_y", {transpose_b}}});
  Ints added;
  if (left == 1) added.push_back(-2);
  if (right == 1) added.push_back(-1);
  return added.empty()
             ? product
             : ctx.EmitOp("Squeeze", {product}, {{"squeeze_dims", {added}}});
}

// The channels are last: in rank 2 by definition, and else by
// GetRequiredPermutation().
TensorRef ExportBatchNorm(NodeExporter& ctx) {
  if (IsRandomOrTraining(ctx.graph, ctx.node) ||
      ctx.node.attributes.GetInt("spatial", 1) == 0)
    return ctx.Reject("in training mode");
  if (ctx.input_type().rank() < 2) return ctx.Reject("in an unknown rank");
  const float epsilon = ctx.node.attributes.GetFloat("epsilon", 1e-5F);
  const TensorRef x = ctx.GetOperand(0);
  if (ctx.input_type().rank() == 4 && x.dtype == DataType::kFloat32 &&
      ctx.AllowsOperator("FusedBatchNorm")) {
    return ctx.EmitOp("FusedBatchNorm",
                      {x, ctx.GetOperand(1), ctx.GetOperand(2),
                       ctx.GetOperand(3), ctx.GetOperand(4)},
                      {{"epsilon", {epsilon}}, {"is_training", {false}}});
  }
  std::vector<std::vector<double>> lists;
  for (size_t i = 1; i < ctx.node.inputs.size(); ++i) {
    const Tensor* tensor = ctx.graph.constant(ctx.node.inputs[i]);
    if (!tensor || !IsFloat(tensor->dtype()) ||
        tensor->size() != ctx.graph.constant(ctx.node.input(1))->size())
      return ctx.Reject("with statistics that are not constant");
    lists.push_back(tensor->ToDoubles());
  }
  std::vector<double>&scale = lists[0], &shift = lists[1], &mean = lists[2],
  &variance = lists[3];
  for (size_t c = 0; c < scale.size(); ++c)
    scale[c] /= std::sqrt(variance[c] + epsilon);
  const auto emit_vector = [&](const std::vector<double>& values) {
    return ctx.EmitConstant(
        Tensor::FromDoubles(x.dtype, {std::ssize(values)}, values));
  };
  return ctx.EmitOp(
      ctx.input_type().rank() > kMaxKernelRank ? "Add" : "BiasAdd",
      {ctx.EmitOp("Mul", {ctx.EmitOp("Sub", {x, emit_vector(mean)}),
                          emit_vector(scale)}),
       emit_vector(shift)});
}

Ints MakeAxisRange(int begin, int end) {
  Ints axes(end - begin);
  absl::c_iota(axes, begin);
  return axes;
}

TensorRef ExportNormalization(NodeExporter& ctx) {
  const bool instance = ctx.node.op == Op::kInstanceNormalization;
  const int rank = ctx.input_type().rank().value_or(0);
  const std::optional<int> first = GetAxis(ctx.graph, ctx.node);
  if (!first || (instance && rank < 3)) return ctx.Reject("in an unknown rank");
  // Above rank 3 an instance's channels are last; see GetRequiredPermutation().
  const TensorRef axes =
      ctx.EmitIntList(!instance   ? MakeAxisRange(*first, rank)
                      : rank == 3 ? Ints{2}
                                  : MakeAxisRange(1, rank - 1));
  const auto emit_mean = [&](TensorRef value) {
    return ctx.EmitOp("Mean", {value, axes}, {{"keep_dims", {true}}});
  };
  const auto emit_parameter = [&](size_t index) {
    return instance && rank == 3
               ? ctx.EmitOp("ExpandDims",
                            {ctx.GetOperand(index), ctx.EmitIndex(1)})
               : ctx.GetOperand(index);
  };
  // Squares overflow float16.
  const DataType compute_type = ctx.input_type().dtype == DataType::kFloat16
                                    ? DataType::kFloat32
                                    : ctx.input_type().dtype;
  TensorRef x = ctx.EmitCast(ctx.GetOperand(0), compute_type);
  if (!x) return x;
  if (ctx.node.op != Op::kRMSNormalization)
    x = ctx.EmitOp("Sub", {x, emit_mean(x)});
  const TensorRef variance = ctx.EmitOp(
      "Add",
      {emit_mean(ctx.EmitOp("Square", {x})),
       ctx.EmitConstant(Tensor::FromScalar(
           compute_type, ctx.node.attributes.GetFloat("epsilon", 1e-5F)))});
  x = ctx.EmitOp(
      "Mul",
      {ctx.EmitCast(ctx.EmitOp("Mul", {x, ctx.EmitOp("Rsqrt", {variance})}),
                    ctx.output_type().dtype),
       emit_parameter(1)});
  return ctx.node.input(2) ? ctx.EmitOp("Add", {x, emit_parameter(2)}) : x;
}

// TensorFlow's Softmax works along the last axis.
TensorRef ExportSoftmax(NodeExporter& ctx) {
  const TensorRef x = ctx.GetOperand(0);
  const std::string_view op = ctx.node.op_type();
  if (!ctx.input_type().shape &&
      ctx.node.attributes.GetInt("axis", ctx.graph.opset() >= 13 ? -1 : 1) ==
          -1)
    return ctx.EmitOp(op, {x});
  const std::optional<Ints> axes = GetSoftmaxAxes(ctx.graph, ctx.node);
  if (!axes) return ctx.Reject("in an unknown rank");
  if (axes->size() == 1) {
    Ints order = Permutation::Identity(*ctx.input_type().rank()).axes();
    std::rotate(order.begin() + axes->front(),
                order.begin() + axes->front() + 1, order.end());
    return ctx.EmitTranspose(
        ctx.EmitOp(op, {ctx.EmitTranspose(x, Permutation(order))}),
        Permutation(order).Inverse());
  }
  const Dim row = MultiplyDims(
      absl::MakeSpan(*ctx.input_type().shape).subspan(axes->front()));
  if (!row.is_constant() || row == 0) return ctx.Reject(kDynamicSizeReason);
  return ctx.EmitOp(
      "Reshape",
      {ctx.EmitOp(op, {ctx.EmitOp("Reshape",
                                  {x, ctx.EmitIntList({-1, row.sample()})})}),
       ctx.EmitShape(x)});
}

}  // namespace

std::optional<TensorRef> ExportLayerOp(NodeExporter& ctx) {
  TensorRef (*export_op)(NodeExporter&) = nullptr;
  switch (ctx.node.op) {
    case Op::kBatchNormalization:
      export_op = ExportBatchNorm;
      break;
    case Op::kGemm:
      export_op = ExportGemm;
      break;
    case Op::kInstanceNormalization:
    case Op::kLayerNormalization:
    case Op::kRMSNormalization:
      export_op = ExportNormalization;
      break;
    case Op::kLogSoftmax:
    case Op::kSoftmax:
      export_op = ExportSoftmax;
      break;
    case Op::kMatMul:
      export_op = ExportMatMul;
      break;
    default:
      return std::nullopt;
  }
  return IsFloat(ctx.input_type().dtype) ? export_op(ctx)
                                         : ctx.Reject("other than on floats");
}

}  // namespace lathe::tf
