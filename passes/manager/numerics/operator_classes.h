#ifndef PASSES_MANAGER_NUMERICS_OPERATOR_CLASSES_H_
#define PASSES_MANAGER_NUMERICS_OPERATOR_CLASSES_H_

#include <cstdint>

#include "absl/types/span.h"
#include "ir/graph.h"

namespace lathe {

// How an operator computes the elements of a floating-point result.
enum class OperatorClass : uint8_t {
  kCopy,      // Each is an element of a data operand: Reshape, Concat, Where.
  kExtremum,  // The same, chosen by value: MaxPool, ReduceMin, Clip, Relu.
  kStep,      // From a set of separate values: Floor, DequantizeLinear.
  kElementwise,  // By arithmetic on one element of each operand.
  kSum,          // From many elements: Conv, ReduceMean, Softmax, unknown ones.
};

OperatorClass ClassifyOperator(const Node& node);

// The operands of `node` without indices, shapes and conditions, as far as
// those of a kCopy or kExtremum operator go. Some may be absent.
absl::Span<const ValueId> GetDataOperands(const Node& node);

// Conv, ConvTranspose, Gemm and MatMul.
bool IsLinearLayer(Op op);
bool IsRecurrentLayer(Op op);
bool IsNormalization(Op op);

// Whether `node` is a Resize that interpolates, and resizes at most one axis.
// ONNX Runtime then also reads the neighbors along a second axis, with weight
// zero. Which axis that is depends on the layout.
bool InterpolatesOneAxis(const Graph& graph, const Node& node);

// Whether the type is a float of any width, a container, or unknown.
bool MayHoldFloats(const Type& type);

}  // namespace lathe

#endif  // PASSES_MANAGER_NUMERICS_OPERATOR_CLASSES_H_
