#ifndef EXECUTION_RUNTIME_ERRORS_H_
#define EXECUTION_RUNTIME_ERRORS_H_

#include <string_view>

#include "absl/status/status.h"

namespace lathe {

// Classifies an exception message of ONNX Runtime as an ExecutionError. The
// status has one line, without C++ source locations, signatures or assertions.
absl::Status ConvertOrtError(std::string_view message);

// The same for an error message of OpenVINO.
absl::Status ConvertOpenVinoError(std::string_view message);

}  // namespace lathe

#endif  // EXECUTION_RUNTIME_ERRORS_H_
