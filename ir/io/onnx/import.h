#ifndef IR_IO_ONNX_IMPORT_H_
#define IR_IO_ONNX_IMPORT_H_

#include "absl/status/statusor.h"
#include "ir/graph.h"
#include "ir/io/onnx/tensor_loader.h"
#include "onnx/onnx_pb.h"

namespace lathe {

// Builds the typed graph of an ONNX model, consuming `model`. Constant nodes
// become constants. Nodes need not be sorted.
absl::StatusOr<Graph> ImportModel(onnx::ModelProto& model,
                                  TensorLoader& loader);

}  // namespace lathe

#endif  // IR_IO_ONNX_IMPORT_H_
