#ifndef TARGET_ONNXRUNTIME_BUG_TRACKER_H_
#define TARGET_ONNXRUNTIME_BUG_TRACKER_H_

#include <memory>

#include "cost/runtime_bug_tracker.h"
#include "ir/graph.h"

namespace lathe {

// Tracks the bugs of ONNX Runtime's optimizer. An ONNX file may run on any CPU,
// so the result does not depend on a profile.
std::unique_ptr<RuntimeBugTracker> CreateOrtBugTracker(const Graph& graph);

}  // namespace lathe

#endif  // TARGET_ONNXRUNTIME_BUG_TRACKER_H_
