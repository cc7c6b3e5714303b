#ifndef IR_OPS_PARAMS_H_
#define IR_OPS_PARAMS_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/graph.h"

// Operator parameters that are attributes in some opsets and operands in
// others.

namespace lathe {

enum class Param : uint8_t {
  kAxes,
  kEnds,
  kFill,  // Pad's constant.
  kMax,
  kMin,
  kPads,
  kRepeats,
  kRoi,
  kScales,
  kShape,
  kSizes,
  kSplit,
  kStarts,
  kSteps,
};

// Where a parameter goes in the graph's opset.
struct ParamSlot {
  const char* attribute = nullptr;  // Set if it is an attribute.
  int operand = -1;                 // Set if it is an operand.
};
// Neither is set if the operator lacks the parameter.
ParamSlot GetParamSlot(const Graph& graph, Op op, Param param);

// The operand that holds the parameter, if there is one.
ValueId GetParamOperand(const Graph& graph, const Node& node, Param param);
// An empty tensor counts as absent, as it does for ONNX.
bool HasParam(const Graph& graph, const Node& node, Param param);

// These are empty if the parameter is absent or not known.
std::optional<std::vector<Dim>> GetDimsParam(const Graph& graph,
                                             const Node& node, Param param);
std::optional<Ints> GetIntsParam(const Graph& graph, const Node& node,
                                 Param param);
std::optional<std::vector<double>> GetFloatsParam(const Graph& graph,
                                                  const Node& node,
                                                  Param param);
// `default_value` if the parameter is absent; empty if it is not known.
std::optional<double> GetScalarParam(const Graph& graph, const Node& node,
                                     Param param, double default_value);

}  // namespace lathe

#endif  // IR_OPS_PARAMS_H_
