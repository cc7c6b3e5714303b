#ifndef TARGET_ONNXRUNTIME_LOWERING_H_
#define TARGET_ONNXRUNTIME_LOWERING_H_

#include "cost/profile.h"
#include "cost/runtime_model.h"
#include "ir/graph.h"

namespace lathe {

// Predicts what ONNX Runtime executes for `node` with all optimizations on.
LoweredNode LowerForOrt(const LoweringContext& context, const Node& node,
                        const Runtime& runtime);

}  // namespace lathe

#endif  // TARGET_ONNXRUNTIME_LOWERING_H_
