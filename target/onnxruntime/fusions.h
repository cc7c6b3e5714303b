#ifndef TARGET_ONNXRUNTIME_FUSIONS_H_
#define TARGET_ONNXRUNTIME_FUSIONS_H_

#include <optional>

#include "cost/runtime_model.h"
#include "ir/graph.h"

namespace lathe {

// Returns the fusion of ONNX Runtime whose root is node `id`, if there is one.
std::optional<Fusion> MatchFusion(const Graph& graph, NodeId id);

// No fusion spans a longer path, and only such operators lie inside one.
inline constexpr int kMaxFusionPathLength = 16;
bool MayBeInFusion(Op op);

}  // namespace lathe

#endif  // TARGET_ONNXRUNTIME_FUSIONS_H_
