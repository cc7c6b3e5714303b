#include "ir/ops/schema_changes.h"

#include <string_view>

namespace lathe {
namespace {

// The new version only adds element types or attributes, which the linked
// schema rejects.
bool IsExtended(const Graph&, const Node&) { return true; }

// The operator is new, or its result or the meaning of a default changed.
bool IsRedefined(const Graph&, const Node&) { return false; }

bool HasFloatOperand(const Graph& graph, const Node& node) {
  return IsFloat(graph.type(node.input(0)).dtype);
}

bool HasMatrixOperand(const Graph& graph, const Node& node) {
  return graph.type(node.input(0)).rank() == 2;
}

bool HasOldModMode(const Graph& graph, const Node& node) {
  return node.attributes.GetInt("fmod", 0) == 0
             ? IsInteger(graph.type(node.input(0)).dtype)
             : HasFloatOperand(graph, node);
}

bool HasOldReduction(const Graph&, const Node& node) {
  return node.attributes.GetString("reduction", "none") != "mean";
}

struct SchemaChange {
  std::string_view op_type;
  int opset;
  bool (*keeps_meaning)(const Graph&, const Node&);
};

// .ci/checks/test_new_opsets.py compares this with the onnx package. Ordered by
// opset, with at most one row for each operator.
constexpr SchemaChange kSchemaChanges[] = {
    {"BitShift", 28, IsRedefined},
    {"Cast", 28, IsExtended},
    {"Celu", 28, IsExtended},
    {"Compress", 28, IsExtended},
    {"DepthToSpace", 28, IsExtended},
    {"DequantizeLinear", 28, IsExtended},
    {"Einsum", 28, IsExtended},
    {"Mod", 28, HasOldModMode},
    {"OneHot", 28, IsExtended},
    {"Optional", 28, IsExtended},
    {"OptionalGetElement", 28, IsExtended},
    {"OptionalHasElement", 28, IsExtended},
    {"QuantizeLinear", 28, IsExtended},
    {"ReduceLogSum", 28, HasFloatOperand},
    {"ReduceLogSumExp", 28, HasFloatOperand},
    {"ReverseSequence", 28, IsExtended},
    {"SpaceToDepth", 28, IsExtended},
    {"SwiGLU", 28, IsRedefined},
    {"Unique", 28, IsExtended},
    {"CausalConvWithState", 29, IsExtended},
    {"DequantizePacked", 29, IsRedefined},
    {"Expm1", 29, IsRedefined},
    {"GatherND", 29, IsExtended},
    {"GeGLU", 29, IsRedefined},
    {"Gemm", 29, HasMatrixOperand},
    {"GroupedMatMul", 29, IsRedefined},
    {"HammingWindow", 29, IsRedefined},
    {"LinearAttention", 29, IsRedefined},
    {"Log1p", 29, IsRedefined},
    {"LogCumSumExp", 29, IsRedefined},
    {"MeanVarianceNormalization", 29, IsRedefined},
    {"Pack", 29, IsRedefined},
    {"ScatterElements", 29, HasOldReduction},
    {"ScatterND", 29, HasOldReduction},
    {"Unpack", 29, IsRedefined},
};

const SchemaChange* FindSchemaChange(std::string_view op_type, int opset) {
  for (const SchemaChange& change : kSchemaChanges) {
    if (change.opset > opset) break;
    if (change.op_type == op_type) return &change;
  }
  return nullptr;
}

}  // namespace

bool HasUnlinkedSchema(std::string_view op_type, int opset) {
  return FindSchemaChange(op_type, opset) != nullptr;
}

bool IsLinkedSchemaApplicable(const Graph& graph, const Node& node) {
  // In a still newer opset, any operator may have changed.
  if (graph.opset() > kMaxOpset) return false;
  const SchemaChange* change = FindSchemaChange(node.op_type(), graph.opset());
  return change == nullptr || change->keeps_meaning(graph, node);
}

}  // namespace lathe
