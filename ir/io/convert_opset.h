#ifndef IR_IO_CONVERT_OPSET_H_
#define IR_IO_CONVERT_OPSET_H_

#include "absl/status/statusor.h"
#include "ir/graph.h"

namespace lathe {

// The same model in another version of ONNX's default domain. Fails, and names
// the node, if one has no equivalent there. Weights are not copied.
absl::StatusOr<Graph> ConvertOpset(const Graph& graph, int opset);

}  // namespace lathe

#endif  // IR_IO_CONVERT_OPSET_H_
