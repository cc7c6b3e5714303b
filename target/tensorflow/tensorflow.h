#ifndef TARGET_TENSORFLOW_TENSORFLOW_H_
#define TARGET_TENSORFLOW_TENSORFLOW_H_

#include <memory>
#include <optional>

#include "cost/profile.h"
#include "cost/runtime_model.h"
#include "ir/graph.h"

// TensorFlow on a CPU. The cost of a node is that of the NodeDefs it is
// exported as, and is unknown if it cannot be exported. A Conv or pool is
// estimated as if it were channels-last already; the driver assigns that layout
// afterwards.

namespace lathe {

// The name of the target, and of the runtime in a profile for it.
inline constexpr char kTensorFlow[] = "tensorflow";

Profile CreateTensorFlowProfile();

std::unique_ptr<RuntimeModel> CreateTensorFlowRuntimeModel();

// Returns `graph` with its channels pinned last, which has exactly the
// Transposes that the export writes. Nullopt if pinning fails.
std::optional<Graph> PredictTensorFlowGraph(const Graph& graph);

}  // namespace lathe

#endif  // TARGET_TENSORFLOW_TENSORFLOW_H_
