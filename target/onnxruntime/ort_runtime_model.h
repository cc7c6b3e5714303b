#ifndef TARGET_ONNXRUNTIME_ORT_RUNTIME_MODEL_H_
#define TARGET_ONNXRUNTIME_ORT_RUNTIME_MODEL_H_

#include <memory>

#include "cost/profile.h"
#include "cost/runtime_model.h"

namespace lathe {

// Models ONNX Runtime on a CPU with all graph optimizations on.
std::unique_ptr<RuntimeModel> CreateOrtRuntimeModel(const Runtime& runtime);

}  // namespace lathe

#endif  // TARGET_ONNXRUNTIME_ORT_RUNTIME_MODEL_H_
