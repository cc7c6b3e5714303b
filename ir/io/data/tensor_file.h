#ifndef IR_IO_DATA_TENSOR_FILE_H_
#define IR_IO_DATA_TENSOR_FILE_H_

#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "ir/tensor.h"

namespace lathe {

// What numpy.save writes, for booleans, integers and floats.
bool IsNpy(std::string_view bytes);
absl::StatusOr<Tensor> ParseNpy(std::string_view bytes);

// A serialized TensorProto, as in ONNX's test data.
absl::StatusOr<Tensor> ParseTensorProto(std::string_view bytes);
// Its name, which may be empty, and the tensor.
absl::StatusOr<std::pair<std::string, Tensor>> ParseNamedTensorProto(
    std::string_view bytes);

}  // namespace lathe

#endif  // IR_IO_DATA_TENSOR_FILE_H_
