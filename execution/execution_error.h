#ifndef EXECUTION_EXECUTION_ERROR_H_
#define EXECUTION_EXECUTION_ERROR_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/status/status.h"

namespace lathe {

// Why a model could not be run. It is a status payload, so that callers do not
// depend on the text of a message.
enum class ExecutionError : uint8_t {
  kLoadFailed,
  kMissingKernel,
  kRunFailed,
  kOutOfMemory,
  kTimeout,
  kCrashed,
};

absl::Status MakeExecutionError(ExecutionError error, std::string_view message);
// Empty if `status` is OK, or does not come from running a model.
std::optional<ExecutionError> GetExecutionError(const absl::Status& status);

// Whether `status` is a failure of the machine, such as a lack of time, memory
// or disk space. It then says nothing about the model.
bool IsResourceError(const absl::Status& status);

}  // namespace lathe

#endif  // EXECUTION_EXECUTION_ERROR_H_
