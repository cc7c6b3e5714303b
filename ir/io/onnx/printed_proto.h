#ifndef IR_IO_ONNX_PRINTED_PROTO_H_
#define IR_IO_ONNX_PRINTED_PROTO_H_

#include <string_view>

#include "absl/status/status.h"
#include "onnx/onnx_pb.h"

// A ModelProto in protobuf's text format or in JSON, as onnx.save writes it.

namespace lathe {

bool LooksLikePrintedProto(std::string_view bytes);

absl::Status ParsePrintedProto(std::string_view bytes, onnx::ModelProto& model);

}  // namespace lathe

#endif  // IR_IO_ONNX_PRINTED_PROTO_H_
