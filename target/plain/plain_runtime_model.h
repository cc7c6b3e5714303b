#ifndef TARGET_PLAIN_PLAIN_RUNTIME_MODEL_H_
#define TARGET_PLAIN_PLAIN_RUNTIME_MODEL_H_

#include <memory>

#include "cost/runtime_bug_tracker.h"
#include "cost/runtime_model.h"
#include "ir/graph.h"

namespace lathe {

// Models a runtime that executes each node as written. `create_bug_tracker`
// covers the other runtimes that may load the same file.
std::unique_ptr<RuntimeModel> CreatePlainRuntimeModel(
    BugTrackerFactory create_bug_tracker);

}  // namespace lathe

#endif  // TARGET_PLAIN_PLAIN_RUNTIME_MODEL_H_
