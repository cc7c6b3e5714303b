#ifndef IR_IO_ONNX_NODE_ORDER_H_
#define IR_IO_ONNX_NODE_ORDER_H_

#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "onnx/onnx_pb.h"

namespace lathe {

void ForEachSubgraph(const onnx::NodeProto& node,
                     absl::FunctionRef<void(const onnx::GraphProto&)> visit);

// The indices of a graph's nodes in an order of execution, as close to the
// file's as possible. Fails on a cycle.
absl::StatusOr<std::vector<int>> ComputeExecutionOrder(
    const onnx::GraphProto& graph);

}  // namespace lathe

#endif  // IR_IO_ONNX_NODE_ORDER_H_
