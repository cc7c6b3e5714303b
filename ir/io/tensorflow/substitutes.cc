// The forms that the exporter falls back to for operators outside
// ModelInfo::allowed_operators.

#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "ir/io/tensorflow/node_exporter.h"

namespace lathe::tf {
namespace {

// The second computes what the first does, from the same operands and
// attributes.
constexpr std::pair<std::string_view, std::string_view> kSynonyms[] = {
    {"Add", "AddV2"},
    {"FusedBatchNorm", "FusedBatchNormV3"},
    {"FusedBatchNorm", "FusedBatchNormV2"},
    {"RealDiv", "Div"},
    {"Round", "Rint"}};

}  // namespace

std::optional<std::string_view> FindAllowedSynonym(const Graph& graph,
                                                   std::string_view op) {
  if (graph.info().AllowsOperator(op)) return op;
  for (const auto& [preferred, synonym] : kSynonyms) {
    if (preferred == op && graph.info().AllowsOperator(synonym)) return synonym;
  }
  return std::nullopt;
}

std::optional<TensorRef> EmitSubstitute(NodeExporter& ctx, std::string_view op,
                                        const std::vector<TensorRef>& inputs) {
  const TensorRef x = inputs[0];
  if (!x) return std::nullopt;
  const auto emit_scalar = [&](double value) {
    return ctx.EmitConstant(Tensor::FromScalar(x.dtype, value));
  };
  if (op == "BiasAdd") return ctx.EmitOp("Add", inputs);
  if (op == "Erfc")
    return ctx.EmitOp("Sub", {emit_scalar(1), ctx.EmitOp("Erf", {x})});
  if (op == "NotEqual")
    return ctx.EmitOp("LogicalNot",
                      {ctx.EmitOp("Equal", inputs, {}, DataType::kBool)});
  if (op == "Pad" && x.dtype != DataType::kString &&
      ctx.AllowsOperator("PadV2"))
    return ctx.EmitOp("PadV2", {x, inputs[1], emit_scalar(0)});
  if (op == "Reciprocal" && IsFloat(x.dtype))
    return ctx.EmitOp("RealDiv", {emit_scalar(1), x});
  if (op == "Relu6")
    return ctx.EmitOp("Minimum", {ctx.EmitOp("Relu", {x}), emit_scalar(6)});
  if (op == "Rsqrt") return ctx.EmitOp("Reciprocal", {ctx.EmitOp("Sqrt", {x})});
  if (op == "Square") return ctx.EmitOp("Mul", {x, x});
  if (op == "SquaredDifference")
    return ctx.EmitOp("Square", {ctx.EmitOp("Sub", inputs)});
  return std::nullopt;
}

}  // namespace lathe::tf
