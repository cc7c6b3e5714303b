#ifndef IR_OPS_CONTRIB_TYPES_H_
#define IR_OPS_CONTRIB_TYPES_H_

#include <vector>

#include "absl/status/statusor.h"
#include "ir/graph.h"

namespace lathe {

// The result types of a node for which IsContribOp() holds, as ONNX Runtime's
// CPU kernels compute them. Fails if the node lacks its data operands or its
// first result.
absl::StatusOr<std::vector<Type>> InferContribTypes(const Graph& graph,
                                                    const Node& node);

}  // namespace lathe

#endif  // IR_OPS_CONTRIB_TYPES_H_
