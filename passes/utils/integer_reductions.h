#ifndef PASSES_UTILS_INTEGER_REDUCTIONS_H_
#define PASSES_UTILS_INTEGER_REDUCTIONS_H_

#include "ir/graph.h"

namespace lathe {

// Whether `node` is an integer sum, mean or product that the evaluator may
// compute incorrectly. ONNX Runtime 1.32 accumulates in float64 and saturates,
// whereas TensorFlow and ONNX Runtime 1.26 are exact and wrap.
bool MayReduceIntegersInexactly(const Graph& graph, const Node& node);

}  // namespace lathe

#endif  // PASSES_UTILS_INTEGER_REDUCTIONS_H_
