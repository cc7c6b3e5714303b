#ifndef PASSES_DRIVER_REFERENCE_H_
#define PASSES_DRIVER_REFERENCE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "execution/evaluator.h"
#include "execution/noise_floor.h"
#include "ir/graph.h"
#include "passes/driver/input_search.h"
#include "passes/driver/report.h"
#include "passes/driver/verification_runner.h"

namespace lathe {

struct CheckResult {
  enum class Kind : uint8_t { kEqual, kDifferent, kFailedToRun };

  bool IsEqual() const { return kind == Kind::kEqual; }

  Kind kind = Kind::kEqual;
  std::string difference;  // Unless they are equal.
  // If they are equal: whether that holds of every output, and how it was
  // shown.
  Verification verification;
};

// The outputs of a model on seeded inputs, to check other models against.
class Reference {
 public:
  // Runs `original`. It and `runner` must outlive the reference.
  static absl::StatusOr<Reference> RecordRuns(const Graph& original,
                                              const InputSearchOptions& options,
                                              VerificationRunner& runner);

  // Also checks candidates on these inputs. Returns the first added run.
  absl::StatusOr<RecordedRun> AddRuns(const InputSearchOptions& options);

  const RecordedRun& first_run() const { return runs_.front(); }
  VerificationRunner& runner() const { return *runner_; }

  // Runs `candidate` with the runtime's optimizations off and, if `max_level`
  // says so, on. Fails only with a resource error, such as a timeout.
  absl::StatusOr<CheckResult> CheckCandidate(
      const Graph& candidate,
      OptimizationLevel max_level = OptimizationLevel::kAll);

 private:
  struct Run : RecordedRun {
    // These two are computed only after a mismatch.
    std::vector<NoiseFloor> noise_floors;  // By output.
    std::optional<absl::StatusOr<Outputs>> optimized_outputs;
  };
  struct Comparison;

  Reference(const Graph& original, VerificationRunner& runner)
      : original_(&original), runner_(&runner) {}

  const std::string& GetOutputName(size_t index) const;
  void MeasureNoiseFloors(Run& run);
  Comparison CompareOutputs(const Graph& candidate, const Outputs& actual,
                            Run& run, OptimizationLevel level);
  // Fails if the original gives no reference at that level.
  absl::StatusOr<CheckResult> CheckWithOptimizations(const Graph& candidate,
                                                     const Program& program,
                                                     Run& run);
  Verification SummarizeComparison(const Comparison& comparison,
                                   bool checked_with_optimizations) const;

  const Graph* original_;
  VerificationRunner* runner_;
  Program program_;
  std::vector<Run> runs_;
  bool has_user_inputs_ = false;
};

// One line on why `model`, such as "the original", could not be run, with the
// flag that helps.
std::string FormatRunError(std::string_view model, const absl::Status& status);

}  // namespace lathe

#endif  // PASSES_DRIVER_REFERENCE_H_
