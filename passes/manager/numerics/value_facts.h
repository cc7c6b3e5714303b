#ifndef PASSES_MANAGER_NUMERICS_VALUE_FACTS_H_
#define PASSES_MANAGER_NUMERICS_VALUE_FACTS_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "ir/graph.h"
#include "passes/manager/numerics/value_range.h"

// The rules of NumericAnalysis for a single node.

namespace lathe {

// How likely an element is to lie exactly on a threshold. In ascending order.
enum class Granularity : uint8_t {
  kContinuous,  // It has passed through a layer with dense, general weights.
  kSaturated,   // The same, but a Relu, Clip or Tanh saturated some elements.
  kDiscrete,    // It may be a function of a few integers or quantized values.
};

// Whether the mean may be far larger than the deviation. In ascending order.
enum class Offset : uint8_t {
  kNone,
  kPerColumn,  // Only along other axes than the last.
  kCommon,
};

// What follows for a value from the nodes upstream. The default is the most
// conservative.
struct ValueFacts {
  static ValueFacts FromInput();
  // Reads `tensor` for its range only if `reads_elements`.
  static ValueFacts FromConstant(const Tensor& tensor, bool reads_elements);

  ValueRange range;
  Granularity granularity = Granularity::kDiscrete;
  Offset offset = Offset::kCommon;
  bool is_constant = false;       // It depends on no input.
  bool follows_layer = true;      // Some ancestor is kContinuous.
  bool is_extremum = false;       // A MaxPool or the like has selected it.
  bool is_peak_distance = false;  // It is zero where x equals such an extremum.
};

using FactsLookup = absl::FunctionRef<ValueFacts(ValueId)>;

// The facts of `result`, an output of `node`, which has no subgraphs.
ValueFacts ComputeFacts(const Graph& graph, const Node& node, ValueId result,
                        FactsLookup get_facts);

// Why the bits of a value must stay. In ascending order of how far upstream
// that applies.
enum class Sensitivity : uint8_t {
  kNone,
  // It may lie exactly on a threshold or singularity, or a large mean is
  // subtracted from it. Applies up to the nearest kContinuous values.
  kThreshold,
  // It is compared with a value that equal windows make equal to it. Applies to
  // all floating-point ancestors.
  kTie,
};

// How `node` amplifies a rounding error in its operand `index`.
Sensitivity GetOperandSensitivity(const Graph& graph, const Node& node,
                                  size_t index, FactsLookup get_facts);

// Whether `node` adds a constant to discrete data that is large enough to be
// its mean. The node's own rounding then matters too.
bool CancelsLargeMean(const Graph& graph, const Node& node,
                      FactsLookup get_facts);

// Adding a constant above this magnitude rounds off what it is added to.
double GetLargeShift(DataType dtype);

}  // namespace lathe

#endif  // PASSES_MANAGER_NUMERICS_VALUE_FACTS_H_
