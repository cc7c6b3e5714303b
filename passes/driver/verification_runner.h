#ifndef PASSES_DRIVER_VERIFICATION_RUNNER_H_
#define PASSES_DRIVER_VERIFICATION_RUNNER_H_

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "execution/evaluator.h"
#include "ir/eval/ort_evaluator.h"
#include "ir/graph.h"

namespace lathe {

// Whether ONNX Runtime's own graph optimizations are enabled.
enum class OptimizationLevel : uint8_t { kNone, kAll };

// Runs all models of one verification, within one budget of time and memory.
class VerificationRunner {
 public:
  // While any exists, elapsed time counts against the budget.
  class ScopedTimer {
   public:
    explicit ScopedTimer(VerificationRunner& runner);
    ScopedTimer(const ScopedTimer&) = delete;
    ScopedTimer& operator=(const ScopedTimer&) = delete;
    ~ScopedTimer();

   private:
    VerificationRunner& runner_;
  };

  explicit VerificationRunner(ExecutionLimits budget) : limits_(budget) {}

  // The evaluator of OptimizationLevel::kNone, outside the budget.
  Evaluator& evaluator() { return *evaluator_; }
  int64_t memory_bytes() const { return limits_.memory_bytes; }
  absl::Duration GetRemainingTime() const;
  // Fails with ExecutionError::kTimeout if no time remains.
  absl::Status CheckRemainingTime() const;

  // Serializes `graph`, with fixed seeds for its random operators. With
  // `prefer_source`, the file that it was read from is used where it can be.
  absl::StatusOr<Program> CreateProgram(const Graph& graph,
                                        bool prefer_source = false);
  absl::StatusOr<Outputs> RunProgram(const Program& program, const Feeds& feeds,
                                     OptimizationLevel level);
  absl::StatusOr<Outputs> RunGraph(const Graph& graph, const Feeds& feeds,
                                   OptimizationLevel level);

 private:
  absl::Status MakeTimeoutError() const;

  ExecutionLimits limits_;
  std::unique_ptr<Evaluator> evaluator_ = NewOrtEvaluator();
  std::unique_ptr<Evaluator> optimizing_evaluator_ =
      NewOptimizingOrtEvaluator();
  absl::Duration elapsed_;  // Of the timers that have ended.
  absl::Time timer_start_;
  int timer_count_ = 0;
};

}  // namespace lathe

#endif  // PASSES_DRIVER_VERIFICATION_RUNNER_H_
