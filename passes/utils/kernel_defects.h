#ifndef PASSES_UTILS_KERNEL_DEFECTS_H_
#define PASSES_UTILS_KERNEL_DEFECTS_H_

#include "ir/graph.h"

namespace lathe {

// Whether ONNX Runtime 1.32 may give `node`, or a node in its subgraphs,
// another result than the ONNX specification or an older release does. Such a
// result must not be stored: verification would see the same one.
bool MayTriggerKernelDefect(const Graph& graph, const Node& node);

}  // namespace lathe

#endif  // PASSES_UTILS_KERNEL_DEFECTS_H_
