#ifndef IR_OPS_IDIOMS_H_
#define IR_OPS_IDIOMS_H_

#include <optional>
#include <vector>

#include "ir/graph.h"

// Functions that exporters decompose into several operators. The cost model
// needs them to know what a runtime fuses, and passes to replace them by single
// operators.

namespace lathe {

// (x - mean) / sqrt(variance + epsilon) * scale + bias over the last axes, or
// without `centered`, x / sqrt(mean(x * x) + epsilon) * scale.
struct NormIdiom {
  // `y` is the last value of the decomposition. Scale and bias are optional.
  static std::optional<NormIdiom> MatchOutput(const Graph& graph, ValueId y);

  ValueId x, scale, bias;
  int axis = 0;  // The first of the normalized axes.
  double epsilon = 0;
  bool centered = false;
  // Written with Pow and Div, scaled, and if centered also shifted: the only
  // form that ONNX Runtime fuses.
  bool fusible_by_runtime = false;
  std::vector<NodeId> nodes;  // The producer of `y` first.
};

// x * Phi(x), by Erf or by the Tanh formula.
struct GeluIdiom {
  static std::optional<GeluIdiom> MatchOutput(const Graph& graph, ValueId y);

  ValueId x;
  bool tanh = false;
  bool fusible_by_runtime = false;  // In a form that ONNX Runtime fuses.
  std::vector<NodeId> nodes;
};

}  // namespace lathe

#endif  // IR_OPS_IDIOMS_H_
