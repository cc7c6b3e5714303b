#include "ir/ops/params.h"

#include <limits>
#include <optional>
#include <vector>

#include "ir/ops/op_info.h"

namespace lathe {
namespace {

struct Row {
  Op op;
  Param param;
  const char* attribute;  // Before `operand_since`; null if there was none.
  int operand;
  int operand_since;
};

constexpr int kNever = std::numeric_limits<int>::max();

// Of rows for the same parameter, the first whose opset is reached applies.
constexpr Row kRows[] = {
    {Op::kClip, Param::kMin, "min", 1, 11},
    {Op::kClip, Param::kMax, "max", 2, 11},
    {Op::kConstantOfShape, Param::kShape, nullptr, 0, 0},
    {Op::kExpand, Param::kShape, nullptr, 1, 0},
    {Op::kPad, Param::kPads, "pads", 1, 11},
    {Op::kPad, Param::kFill, "value", 2, 11},
    {Op::kPad, Param::kAxes, nullptr, 3, 18},
    {Op::kReduceMean, Param::kAxes, "axes", 1, 18},
    {Op::kReduceSum, Param::kAxes, "axes", 1, 13},
    {Op::kReshape, Param::kShape, nullptr, 1, 0},
    {Op::kResize, Param::kAxes, "axes", -1, kNever},
    {Op::kResize, Param::kRoi, nullptr, 1, 11},
    {Op::kResize, Param::kScales, nullptr, 2, 11},
    {Op::kResize, Param::kScales, nullptr, 1, 0},
    {Op::kResize, Param::kSizes, nullptr, 3, 11},
    {Op::kSlice, Param::kStarts, "starts", 1, 10},
    {Op::kSlice, Param::kEnds, "ends", 2, 10},
    {Op::kSlice, Param::kAxes, "axes", 3, 10},
    {Op::kSlice, Param::kSteps, nullptr, 4, 10},
    {Op::kSplit, Param::kSplit, "split", 1, 13},
    {Op::kSqueeze, Param::kAxes, "axes", 1, 13},
    {Op::kTile, Param::kRepeats, nullptr, 1, 0},
    {Op::kUnsqueeze, Param::kAxes, "axes", 1, 13},
    {Op::kUpsample, Param::kScales, "scales", 1, 9},
};

const Attribute* FindParamAttribute(const Graph& graph, const Node& node,
                                    Param param) {
  const char* name = GetParamSlot(graph, node.op, param).attribute;
  return name ? node.attributes.Find(name) : nullptr;
}

}  // namespace

ParamSlot GetParamSlot(const Graph& graph, Op op, Param param) {
  // The other Reduce* operators changed together with ReduceMean.
  if (IsReduction(op) && op != Op::kReduceSum) op = Op::kReduceMean;
  for (const Row& row : kRows) {
    if (row.op != op || row.param != param) continue;
    if (graph.opset() >= row.operand_since) return {.operand = row.operand};
    if (row.attribute != nullptr) return {.attribute = row.attribute};
  }
  return {};
}

ValueId GetParamOperand(const Graph& graph, const Node& node, Param param) {
  const int operand = GetParamSlot(graph, node.op, param).operand;
  return operand >= 0 ? node.input(operand) : ValueId();
}

bool HasParam(const Graph& graph, const Node& node, Param param) {
  if (const ValueId operand = GetParamOperand(graph, node, param)) {
    return graph.type(operand).shape != Shape{0};
  }
  return FindParamAttribute(graph, node, param) != nullptr;
}

std::optional<std::vector<Dim>> GetDimsParam(const Graph& graph,
                                             const Node& node, Param param) {
  if (const Attribute* attribute = FindParamAttribute(graph, node, param)) {
    const auto* list = std::get_if<Ints>(&attribute->value);
    return list ? std::optional(ToShape(*list)) : std::nullopt;
  }
  const ValueId operand = GetParamOperand(graph, node, param);
  const Type& type = graph.type(operand);
  const Tensor* tensor = graph.constant(operand);
  if (!type.contents && tensor && tensor->rank() == 1 &&
      IsInteger(tensor->dtype())) {
    return ToShape(tensor->ToInts());  // Too long to be tracked.
  }
  return type.contents;
}

std::optional<Ints> GetIntsParam(const Graph& graph, const Node& node,
                                 Param param) {
  const std::optional<std::vector<Dim>> dims = GetDimsParam(graph, node, param);
  return dims ? GetConstantSizes(*dims) : std::nullopt;
}

std::optional<std::vector<double>> GetFloatsParam(const Graph& graph,
                                                  const Node& node,
                                                  Param param) {
  if (const Attribute* attribute = FindParamAttribute(graph, node, param)) {
    if (const auto* number = std::get_if<float>(&attribute->value)) {
      return std::vector<double>{*number};
    }
    const auto* list = std::get_if<std::vector<float>>(&attribute->value);
    if (list != nullptr) return std::vector<double>(list->begin(), list->end());
  }
  const Tensor* tensor = graph.constant(GetParamOperand(graph, node, param));
  if (tensor == nullptr || !tensor->IsNumeric()) return std::nullopt;
  return tensor->ToDoubles();
}

std::optional<double> GetScalarParam(const Graph& graph, const Node& node,
                                     Param param, double default_value) {
  if (!HasParam(graph, node, param)) return default_value;
  const std::optional<std::vector<double>> list =
      GetFloatsParam(graph, node, param);
  if (!list || list->size() != 1) return std::nullopt;
  return list->front();
}

}  // namespace lathe
