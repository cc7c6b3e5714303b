#include "execution/isolated_evaluator.h"

#include <unistd.h>

#include <csignal>

#include "execution/execution_error.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace lathe {
namespace {

absl::Status RunInWorker(absl::Status (*work)()) {
  return IsolatedEvaluator(
             [work](const Program&, const Feeds&) -> absl::StatusOr<Outputs> {
               return work();
             })
      .Run({}, {}, {.timeout_seconds = 1})
      .status();
}

TEST(IsolatedEvaluator, TransfersExecutionErrors) {
  const auto fail = [] {
    return MakeExecutionError(ExecutionError::kLoadFailed, "no such operator");
  };
  EXPECT_EQ(RunInWorker(fail), fail());
  EXPECT_EQ(GetExecutionError(
                RunInWorker([] { return absl::InternalError("other"); })),
            std::nullopt);
}

TEST(IsolatedEvaluator, ClassifiesTheEndOfTheWorker) {
  EXPECT_EQ(GetExecutionError(RunInWorker(
                [] { return absl::ErrnoToStatus(raise(SIGKILL), ""); })),
            ExecutionError::kOutOfMemory);
  EXPECT_EQ(GetExecutionError(RunInWorker(
                [] { return absl::ErrnoToStatus(raise(SIGFPE), ""); })),
            ExecutionError::kCrashed);
  EXPECT_EQ(GetExecutionError(
                RunInWorker([] { return absl::ErrnoToStatus(pause(), ""); })),
            ExecutionError::kTimeout);
}

}  // namespace

}  // namespace lathe
