#ifndef TARGET_REGISTRY_H_
#define TARGET_REGISTRY_H_

#include <memory>

#include "cost/cost_model.h"
#include "cost/profile.h"
#include "cost/runtime_model.h"
#include "ir/graph.h"
#include "target/target.h"

namespace lathe {

// The only code that selects a model from a profile's fields: OpenVINO if
// `runtime.name` starts with "openvino", else ONNX Runtime if
// `runtime.optimizes`, else TensorFlow if `runtime.name` is "tensorflow", else
// the plain model.
std::unique_ptr<RuntimeModel> CreateRuntimeModel(const Runtime& runtime);

RuntimeCapabilities GetRuntimeCapabilities(const Profile& profile);

// `target` must outlive the result.
CostModel CreateCostModel(const Graph& graph, const Target& target);

}  // namespace lathe

#endif  // TARGET_REGISTRY_H_
