#ifndef COST_COMPOSITE_KERNELS_H_
#define COST_COMPOSITE_KERNELS_H_

#include "cost/runtime_model.h"
#include "ir/graph.h"

// Operators that do the work of several kernels in one call: Attention,
// RotaryEmbedding, and ONNX Runtime's contrib operators.

namespace lathe {

bool IsCompositeOp(Op op);

// The kernels of a composite node whose operands and results have known ranks.
// The first is the main one, which EstimateKernel returns; the CostModel adds
// the others to any lowering. Empty if the work is unknown.
Kernels EstimateCompositeKernels(const Graph& graph, const Node& node);

}  // namespace lathe

#endif  // COST_COMPOSITE_KERNELS_H_
