#ifndef IR_IO_ONNX_ZERO_COPY_PARSER_H_
#define IR_IO_ONNX_ZERO_COPY_PARSER_H_

#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "ir/io/file/mapped_file.h"
#include "onnx/onnx_pb.h"

namespace lathe {

// Tensor data that was left in the source: raw_data, or the same bytes written
// as packed float_data or double_data.
struct Payload {
  int field;
  std::string_view bytes;
};
using Payloads = absl::flat_hash_map<const onnx::TensorProto*, Payload>;

// Parses a model as protobuf would, but without copying the data of
// initializers and tensor attributes of `min_bytes` or more. Returns false if
// it is malformed.
bool ParseModelZeroCopy(const MappedFile& source, onnx::ModelProto& model,
                        Payloads& payloads, size_t min_bytes = 1024);

// Copies a payload to where protobuf would have put it.
void RestorePayload(const Payload& payload, onnx::TensorProto& tensor);

}  // namespace lathe

#endif  // IR_IO_ONNX_ZERO_COPY_PARSER_H_
