// Elementwise operators, reductions and matrix products.

#include <algorithm>
#include <bit>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "ir/io/tensorflow/conventions.h"
#include "ir/io/tensorflow/equivalent_operators.h"
#include "ir/io/tensorflow/node_importer.h"
#include "ir/ops/views.h"

namespace lathe::tf {
namespace {

ValueId AddUnaryOp(NodeImporter& ctx, Op op) {
  return ctx.Add(op, {ctx.GetOperand(0)});
}
ValueId AddBinaryOp(NodeImporter& ctx, Op op) {
  return ctx.Add(op, {ctx.GetOperand(0), ctx.GetOperand(1)});
}
ValueId AddSquare(NodeImporter& ctx, ValueId x) {
  return ctx.Add(Op::kMul, {x, x});
}

// The producer of `x`, if it is a layer without a bias that can take this one.
const Node* FindLayerWithoutBias(const NodeImporter& ctx, ValueId x,
                                 const Dim& channels) {
  const NodeId id = ctx.graph.producer(x);
  if (!id || !ctx.context.has_first_operand_alone ||
      ctx.graph.type(ctx.GetOperand(1)).shape != Shape{channels})
    return nullptr;
  const Node& layer = ctx.graph.node(id);
  const bool accepts_bias = layer.op == Op::kConv ||
                            layer.op == Op::kConvTranspose ||
                            layer.op == Op::kGemm;
  return accepts_bias && layer.inputs.size() == 2 ? &layer : nullptr;
}

ValueId ImportBiasAdd(NodeImporter& ctx) {
  const bool channels_last = ctx.IsChannelsLast();
  const int rank = ctx.input_type().rank().value_or(0);
  if (rank < 2)
    return channels_last ? AddBinaryOp(ctx, Op::kAdd)
                         : ctx.Reject("in an unknown rank");
  const Permutation order = channels_last ? GetChannelsLastPermutation(rank)
                                          : Permutation::Identity(rank);
  ValueId x = ctx.GetOperand(0);
  if (!order.IsIdentity()) {
    const Node* transpose = ctx.graph.Producer(x, Op::kTranspose);
    x = transpose && GetPermutation(ctx.graph, *transpose) == order
            ? transpose->input(0)
            : ValueId();
  }
  if (const Node* layer = FindLayerWithoutBias(
          ctx, x, (*ctx.input_type().shape)[channels_last ? rank - 1 : 1])) {
    ctx.name = layer->name;
    const ValueId biased = ctx.Add(
        layer->op, {layer->input(0), layer->input(1), ctx.GetOperand(1)},
        layer->attributes);
    return order.IsIdentity() ? biased : ctx.AddTranspose(biased, order);
  }
  if (channels_last) return AddBinaryOp(ctx, Op::kAdd);
  Ints dims(rank - 1, 1);
  dims[0] =
      ctx.graph.type(ctx.GetOperand(1)).GetStaticShape()
          ? static_cast<int64_t>(
                *ctx.graph.type(ctx.GetOperand(1)).GetSampleElementCount())
          : -1;
  return ctx.Add(Op::kAdd,
                 {ctx.GetOperand(0), ctx.AddReshape(ctx.GetOperand(1), dims)});
}

ValueId ImportFloorDiv(NodeImporter& ctx) {
  if (IsFloat(ctx.input_type().dtype))
    return ctx.Add(Op::kFloor, {AddBinaryOp(ctx, Op::kDiv)});
  const auto is_size = [&](size_t index) {
    const auto& contents = ctx.graph.type(ctx.GetOperand(index)).contents;
    return contents && std::ranges::all_of(*contents, [](const Dim& dim) {
             return dim.IsAtLeast(0);
           });
  };
  if (is_size(0) && is_size(1)) return AddBinaryOp(ctx, Op::kDiv);
  const ValueId x = ctx.GetOperand(0), divisor = ctx.GetOperand(1);
  const ValueId remainder = AddBinaryOp(ctx, Op::kMod);
  // x - remainder cannot overflow for a size, or if the divisor divides the
  // type's minimum. Inference tracks sizes through this form.
  const int64_t known_divisor = ctx.GetConstantScalar(1).value_or(0);
  if ((ctx.input_type().contents && !ctx.GetConstantInts(0)) ||
      (known_divisor > 0 &&
       std::has_single_bit(static_cast<uint64_t>(known_divisor))))
    return ctx.Add(Op::kDiv, {ctx.Add(Op::kSub, {x, remainder}), divisor});
  // Div rounds toward zero, which is 1 too high if it leaves another remainder.
  const ValueId quotient = AddBinaryOp(ctx, Op::kDiv);
  const ValueId truncated_remainder =
      ctx.Add(Op::kSub, {x, ctx.Add(Op::kMul, {quotient, divisor})});
  const ValueId differs = ctx.Add(
      Op::kNot, {ctx.Add(Op::kEqual, {remainder, truncated_remainder})});
  return ctx.Add(Op::kSub,
                 {quotient, ctx.AddCast(differs, ctx.input_type().dtype)});
}

// Unlike SelectV2, Select aligns a vector condition with the first axis.
ValueId ImportSelect(NodeImporter& ctx) {
  const std::optional<int> rank = ctx.input_type().rank();
  if (!rank || (rank == 1 && ctx.graph.type(ctx.GetOperand(1)).rank() != 1))
    return ctx.Reject("of whole rows");
  return ctx.Add(Op::kWhere, ctx.operands);
}

ValueId ImportCast(NodeImporter& ctx) {
  if (ctx.GetAttr("Truncate", false)) return ctx.Reject("with Truncate");
  return ctx.AddCast(ctx.GetOperand(0),
                     ctx.GetAttr("DstT", DataType::kUndefined));
}

ValueId ImportMatMul(NodeImporter& ctx) {
  return ctx.Add(Op::kGemm, {ctx.GetOperand(0), ctx.GetOperand(1)},
                 {{"transA", int64_t{ctx.GetAttr("transpose_a", false)}},
                  {"transB", int64_t{ctx.GetAttr("transpose_b", false)}}});
}

ValueId ImportBatchMatMul(NodeImporter& ctx) {
  const auto import_operand = [&](size_t index, const char* flag) {
    const int rank = ctx.graph.type(ctx.GetOperand(index)).rank().value_or(0);
    if (rank < 2) return ctx.Reject("in an unknown rank");
    Ints order = Permutation::Identity(rank).axes();
    std::swap(order[rank - 2], order[rank - 1]);
    return ctx.GetAttr(flag, false)
               ? ctx.AddTranspose(ctx.GetOperand(index), Permutation(order))
               : ctx.GetOperand(index);
  };
  if (ctx.GetAttr("Tout", ctx.input_type().dtype) != ctx.input_type().dtype)
    return ctx.Reject("on these types");
  return ctx.Add(Op::kMatMul,
                 {import_operand(0, "adj_x"), import_operand(1, "adj_y")});
}

ValueId ImportReduction(NodeImporter& ctx, Op op) {
  const int64_t keep = ctx.GetAttr("keep_dims", false) ? 1 : 0;
  const std::optional<Ints> axes = ctx.GetConstantInts(1);
  if (!axes) return ctx.Reject("over unknown axes");
  if (axes->empty()) return ctx.GetOperand(0);
  if (op == Op::kReduceSum)
    return ctx.Add(op, {ctx.GetOperand(0), ctx.AddIntList(*axes)},
                   {{"keepdims", keep}});
  return ctx.Add(op, {ctx.GetOperand(0)},
                 {{"axes", *axes}, {"keepdims", keep}});
}

ValueId ImportArgMinOrMax(NodeImporter& ctx) {
  const std::optional<int64_t> axis = ctx.GetConstantScalar(1);
  if (!axis) return ctx.Reject("over an unknown axis");
  return ctx.AddCast(ctx.Add(FindOpByName(ctx.op), {ctx.GetOperand(0)},
                             {{"axis", *axis}, {"keepdims", int64_t{0}}}),
                     ctx.GetAttr("output_type", DataType::kInt64));
}

}  // namespace

std::optional<ValueId> ImportArithmeticOp(NodeImporter& importer) {
  using enum Op;
  static const auto* const kRules =
      new absl::flat_hash_map<std::string_view, ValueId (*)(NodeImporter&)>{
          {"AddN",
           [](NodeImporter& ctx) { return ctx.Add(kSum, ctx.operands); }},
          {"ArgMax", ImportArgMinOrMax},
          {"ArgMin", ImportArgMinOrMax},
          {"BatchMatMul", ImportBatchMatMul},
          {"BatchMatMulV2", ImportBatchMatMul},
          {"BatchMatMulV3", ImportBatchMatMul},
          {"BiasAdd", ImportBiasAdd},
          {"Cast", ImportCast},
          {"ClipByValue",
           [](NodeImporter& ctx) {
             return ctx.Add(
                 kMax, {ctx.Add(kMin, {ctx.GetOperand(0), ctx.GetOperand(2)}),
                        ctx.GetOperand(1)});
           }},
          {"FloorDiv", ImportFloorDiv},
          {"FloorMod",
           [](NodeImporter& ctx) { return AddBinaryOp(ctx, kMod); }},
          {"LeakyRelu",
           [](NodeImporter& ctx) {
             return ctx.Add(kLeakyRelu, {ctx.GetOperand(0)},
                            {{"alpha", ctx.GetAttr("alpha", 0.2F)}});
           }},
          {"LogSoftmax",
           [](NodeImporter& ctx) { return AddUnaryOp(ctx, kLogSoftmax); }},
          {"MatMul", ImportMatMul},
          {"NotEqual",
           [](NodeImporter& ctx) {
             return ctx.Add(kNot, {AddBinaryOp(ctx, kEqual)});
           }},
          {"Relu6",
           [](NodeImporter& ctx) {
             return ctx.Add(kClip, {ctx.GetOperand(0), ctx.AddScalar(0),
                                    ctx.AddScalar(6)});
           }},
          {"Rsqrt",
           [](NodeImporter& ctx) {
             return ctx.Add(kReciprocal, {AddUnaryOp(ctx, kSqrt)});
           }},
          {"Select", ImportSelect},
          {"Softmax",
           [](NodeImporter& ctx) { return AddUnaryOp(ctx, kSoftmax); }},
          {"Square",
           [](NodeImporter& ctx) { return AddSquare(ctx, ctx.GetOperand(0)); }},
          {"SquaredDifference", [](NodeImporter& ctx) {
             return AddSquare(ctx, AddBinaryOp(ctx, kSub));
           }}};
  if (!importer.GetAttr("incompatible_shape_error", true))
    return importer.Reject("without incompatible_shape_error");
  if (const auto it = kRules->find(importer.op); it != kRules->end())
    return it->second(importer);
  for (const EquivalentOperator& row : kEquivalentElementwiseOps) {
    if (row.tf_op == importer.op)
      return std::ssize(importer.operands) == row.operand_count
                 ? importer.Add(row.ir_op, importer.operands)
                 : ValueId();
  }
  for (const EquivalentOperator& row : kEquivalentReductions) {
    if (row.tf_op == importer.op) return ImportReduction(importer, row.ir_op);
  }
  return std::nullopt;
}

}  // namespace lathe::tf
