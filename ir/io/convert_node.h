#ifndef IR_IO_CONVERT_NODE_H_
#define IR_IO_CONVERT_NODE_H_

#include "absl/status/status.h"
#include "ir/graph.h"

namespace lathe {

// `target` is a copy of `source` with another opset, in which the nodes before
// `id` are converted. Replaces node `id` there by nodes that compute the same
// and that the schemas of that opset accept, or returns the reason that there
// are none.
absl::Status ConvertNode(const Graph& source, NodeId id, Graph& target);

}  // namespace lathe

#endif  // IR_IO_CONVERT_NODE_H_
