#include "execution/execution_error.h"

#include <optional>
#include <string_view>

#include "absl/strings/cord.h"

namespace lathe {
namespace {

constexpr std::string_view kPayloadUrl = "graphlathe/ExecutionError";

absl::StatusCode GetStatusCode(ExecutionError error) {
  switch (error) {
    case ExecutionError::kOutOfMemory:
      return absl::StatusCode::kResourceExhausted;
    case ExecutionError::kTimeout:
      return absl::StatusCode::kDeadlineExceeded;
    case ExecutionError::kCrashed:
      return absl::StatusCode::kAborted;
    default:
      return absl::StatusCode::kFailedPrecondition;
  }
}

}  // namespace

absl::Status MakeExecutionError(ExecutionError error,
                                std::string_view message) {
  absl::Status status(GetStatusCode(error), message);
  const auto byte = static_cast<char>(error);
  status.SetPayload(kPayloadUrl, absl::Cord(std::string_view(&byte, 1)));
  return status;
}

std::optional<ExecutionError> GetExecutionError(const absl::Status& status) {
  const std::optional<absl::Cord> payload = status.GetPayload(kPayloadUrl);
  if (!payload) return std::nullopt;
  return static_cast<ExecutionError>((*payload)[0]);
}

bool IsResourceError(const absl::Status& status) {
  return !status.ok() && !absl::IsFailedPrecondition(status) &&
         !absl::IsAborted(status);
}

}  // namespace lathe
