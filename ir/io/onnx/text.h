#ifndef IR_IO_ONNX_TEXT_H_
#define IR_IO_ONNX_TEXT_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "onnx/onnx_pb.h"

// ONNX's text syntax.

namespace lathe {

absl::Status ParseText(std::string_view text, onnx::ModelProto& model);

// ONNX's own printer rounds floats to six digits and leaves most element types
// out. This one is exact, and fails on what the syntax cannot express.
absl::StatusOr<std::string> PrintText(const onnx::ModelProto& model);

}  // namespace lathe

#endif  // IR_IO_ONNX_TEXT_H_
