#include "passes/driver/verification_runner.h"

#include <cmath>
#include <optional>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "execution/execution_error.h"
#include "execution/random_seeds.h"

namespace lathe {

VerificationRunner::ScopedTimer::ScopedTimer(VerificationRunner& runner)
    : runner_(runner) {
  if (runner_.timer_count_++ == 0) runner_.timer_start_ = absl::Now();
}

VerificationRunner::ScopedTimer::~ScopedTimer() {
  if (--runner_.timer_count_ == 0)
    runner_.elapsed_ += absl::Now() - runner_.timer_start_;
}

absl::Duration VerificationRunner::GetRemainingTime() const {
  return absl::Seconds(limits_.timeout_seconds) - elapsed_ -
         (timer_count_ > 0 ? absl::Now() - timer_start_ : absl::ZeroDuration());
}

absl::Status VerificationRunner::MakeTimeoutError() const {
  return MakeExecutionError(ExecutionError::kTimeout,
                            absl::StrCat("verification timed out after ",
                                         limits_.timeout_seconds, " s"));
}

absl::Status VerificationRunner::CheckRemainingTime() const {
  return GetRemainingTime() > absl::ZeroDuration() ? absl::OkStatus()
                                                   : MakeTimeoutError();
}

absl::StatusOr<Program> VerificationRunner::CreateProgram(const Graph& graph,
                                                          bool prefer_source) {
  const ScopedTimer timer(*this);
  ABSL_RETURN_IF_ERROR(CheckRemainingTime());
  if (const int64_t weight_bytes = CountWeightBytes(graph);
      weight_bytes >= limits_.memory_bytes) {
    return MakeExecutionError(
        ExecutionError::kOutOfMemory,
        absl::StrCat("the weights take ", weight_bytes,
                     " bytes, more than half of the free memory"));
  }
  if (const std::optional<Graph> seeded = SeedRandomOperators(graph))
    return Program::FromGraph(*seeded);
  return prefer_source ? Program::FromSourceOrGraph(graph)
                       : Program::FromGraph(graph);
}

absl::StatusOr<Outputs> VerificationRunner::RunProgram(
    const Program& program, const Feeds& feeds, OptimizationLevel level) {
  const ScopedTimer timer(*this);
  const auto seconds =
      static_cast<int>(std::ceil(absl::ToDoubleSeconds(GetRemainingTime())));
  if (seconds <= 0) return MakeTimeoutError();
  Evaluator& evaluator =
      level == OptimizationLevel::kAll ? *optimizing_evaluator_ : *evaluator_;
  absl::StatusOr<Outputs> outputs =
      evaluator.Run(program, feeds, {seconds, limits_.memory_bytes});
  if (GetExecutionError(outputs.status()) == ExecutionError::kTimeout)
    return MakeTimeoutError();
  return outputs;
}

absl::StatusOr<Outputs> VerificationRunner::RunGraph(const Graph& graph,
                                                     const Feeds& feeds,
                                                     OptimizationLevel level) {
  ABSL_ASSIGN_OR_RETURN(const Program program, CreateProgram(graph));
  return RunProgram(program, feeds, level);
}

}  // namespace lathe
