#ifndef TARGET_OPENVINO_OPENVINO_RUNTIME_MODEL_H_
#define TARGET_OPENVINO_OPENVINO_RUNTIME_MODEL_H_

#include <memory>

#include "cost/profile.h"
#include "cost/runtime_model.h"

namespace lathe {

// Models OpenVINO's CPU plugin. `create_bug_tracker` covers the other runtimes
// that may load the same file.
std::unique_ptr<RuntimeModel> CreateOpenVinoRuntimeModel(
    const Runtime& runtime, BugTrackerFactory create_bug_tracker);

}  // namespace lathe

#endif  // TARGET_OPENVINO_OPENVINO_RUNTIME_MODEL_H_
