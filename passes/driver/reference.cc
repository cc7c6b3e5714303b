#include "passes/driver/reference.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "execution/comparison.h"
#include "execution/execution_error.h"
#include "passes/driver/discontinuity_check.h"

namespace lathe {
namespace {

constexpr uint32_t kNoiseSampleCount = 4;

bool IsEmpty(const Output& output) {
  return absl::c_all_of(
      output, [](const Tensor& tensor) { return tensor.size() == 0; });
}

// Whether the output at `index` has an axis of size 0 for all inputs.
bool IsAlwaysEmpty(const Graph& graph, size_t index) {
  const Node& output = graph.node(graph.block(Graph::kMain).outputs[index]);
  return absl::c_linear_search(
      graph.type(output.input(0)).shape.value_or(Shape()), Dim(0));
}

bool AreOutputsEqual(const Outputs& actual, const Outputs& expected) {
  return absl::c_equal(
      actual, expected, [](const Output& lhs, const Output& rhs) {
        return !FindDifference(lhs, rhs, Tolerance::kDeepNetwork);
      });
}

std::string_view GetFlagHint(const absl::Status& status) {
  switch (GetExecutionError(status).value_or(ExecutionError::kRunFailed)) {
    case ExecutionError::kLoadFailed:
    case ExecutionError::kMissingKernel:
      return "--inputs and --outputs can select a part that it supports";
    case ExecutionError::kOutOfMemory:
      return "--typical-shape can make the inputs smaller";
    case ExecutionError::kTimeout:
      return "--verify-timeout allows more time";
    default:
      return "give an input with --input=NAME:FILE, or its size with "
             "--typical-shape";
  }
}

}  // namespace

struct Reference::Comparison {
  std::optional<std::string> difference;
  // By output: why the agreement says nothing about it, or "".
  std::vector<std::string_view> skip_reasons;
  bool used_noise_floor = false;
};

absl::StatusOr<Reference> Reference::RecordRuns(
    const Graph& original, const InputSearchOptions& options,
    VerificationRunner& runner) {
  Reference reference(original, runner);
  // The file itself, where there is one, so that our reader is checked too.
  ABSL_ASSIGN_OR_RETURN(reference.program_,
                        runner.CreateProgram(original, /*prefer_source=*/true));
  ABSL_RETURN_IF_ERROR(reference.AddRuns(options).status());
  reference.has_user_inputs_ = !options.user_inputs.empty();
  return reference;
}

absl::StatusOr<RecordedRun> Reference::AddRuns(
    const InputSearchOptions& options) {
  ABSL_ASSIGN_OR_RETURN(
      const std::vector<RecordedRun> runs,
      FindAcceptedInputs(*original_, program_, options, *runner_));
  for (const RecordedRun& run : runs) runs_.push_back({run});
  return runs.front();
}

const std::string& Reference::GetOutputName(size_t index) const {
  return original_->node(original_->block(Graph::kMain).outputs[index]).name;
}

void Reference::MeasureNoiseFloors(Run& run) {
  if (!run.noise_floors.empty()) return;
  run.noise_floors.resize(run.outputs.size());
  for (uint32_t seed = 0; seed < kNoiseSampleCount; ++seed) {
    Feeds feeds = run.feeds;
    for (auto& [name, tensor] : feeds) tensor = PerturbTensor(tensor, seed);
    const absl::StatusOr<Outputs> outputs = runner_->RunGraph(
        PerturbWeights(*original_, seed), feeds, OptimizationLevel::kNone);
    for (size_t i = 0; outputs.ok() && i < run.outputs.size(); ++i)
      run.noise_floors[i].AddSample(
          RelativeError::FromOutputs((*outputs)[i], run.outputs[i]));
  }
}

Reference::Comparison Reference::CompareOutputs(const Graph& candidate,
                                                const Outputs& actual, Run& run,
                                                OptimizationLevel level) {
  const Outputs& expected = run.outputs;
  if (actual.size() != expected.size())
    return {"the number of outputs differs"};
  // An empty output, such as a list of detections, shows nothing of the
  // computation before the threshold that emptied it.
  std::optional<DiscontinuityResult> probed;
  if (!AreOutputsEqual(actual, expected) ||
      (level == OptimizationLevel::kNone &&
       absl::c_any_of(expected, IsEmpty))) {
    probed = CompareAtDiscontinuities(*original_, candidate, actual, run.feeds,
                                      level, *runner_)
                 .value_or(DiscontinuityResult::kDifferent);
  }
  Comparison comparison;
  for (size_t i = 0; i < expected.size(); ++i) {
    std::string_view& skip_reason = comparison.skip_reasons.emplace_back();
    if (IsAllNonFinite(expected[i])) skip_reason = "all NaN or infinite";
    if (probed == DiscontinuityResult::kEqual) continue;
    if (IsEmpty(expected[i]) && !IsAlwaysEmpty(*original_, i))
      skip_reason = "empty";
    const std::optional<std::string> difference =
        FindDifference(actual[i], expected[i], Tolerance::kDeepNetwork);
    if (!difference) continue;
    MeasureNoiseFloors(run);
    if (!run.noise_floors[i].Covers(
            RelativeError::FromOutputs(actual[i], expected[i])))
      return {absl::StrCat("output '", GetOutputName(i), "': ", *difference)};
    comparison.used_noise_floor = true;
    if (run.noise_floors[i].HidesOutput()) skip_reason = "unstable";
  }
  return comparison;
}

absl::StatusOr<CheckResult> Reference::CheckWithOptimizations(
    const Graph& candidate, const Program& program, Run& run) {
  constexpr OptimizationLevel kLevel = OptimizationLevel::kAll;
  constexpr std::string_view kPrefix = "with the runtime's optimizations on, ";
  const absl::StatusOr<Outputs> actual =
      runner_->RunProgram(program, run.feeds, kLevel);
  if (IsResourceError(actual.status())) return actual.status();
  if (actual.ok() && AreOutputsEqual(*actual, run.outputs))
    return CheckResult();
  if (!run.optimized_outputs)
    run.optimized_outputs = runner_->RunProgram(program_, run.feeds, kLevel);
  ABSL_ASSIGN_OR_RETURN(const Outputs baseline, *run.optimized_outputs);
  if (!actual.ok()) {
    return CheckResult{CheckResult::Kind::kFailedToRun,
                       absl::StrCat(kPrefix, "the result does not run: ",
                                    actual.status().message())};
  }
  if (AreOutputsEqual(*actual, baseline)) return CheckResult();
  if (!AreOutputsEqual(baseline, run.outputs))
    return absl::FailedPreconditionError(
        "the runtime's optimizations change the original's outputs");
  const Comparison comparison = CompareOutputs(candidate, *actual, run, kLevel);
  if (!comparison.difference) return CheckResult();
  return CheckResult{CheckResult::Kind::kDifferent,
                     absl::StrCat(kPrefix, *comparison.difference)};
}

absl::StatusOr<CheckResult> Reference::CheckCandidate(
    const Graph& candidate, OptimizationLevel max_level) {
  const VerificationRunner::ScopedTimer timer(*runner_);
  ABSL_ASSIGN_OR_RETURN(const Program program,
                        runner_->CreateProgram(candidate));
  std::optional<Comparison> merged;
  for (Run& run : runs_) {
    const absl::StatusOr<Outputs> actual =
        runner_->RunProgram(program, run.feeds, OptimizationLevel::kNone);
    if (IsResourceError(actual.status())) {
      if (!merged) return actual.status();
      // The summary then counts only the runs that were compared.
      runs_.resize(&run - runs_.data());
      break;
    }
    if (!actual.ok()) {
      return CheckResult{
          CheckResult::Kind::kFailedToRun,
          absl::StrCat("the result does not run: ", actual.status().message())};
    }
    const Comparison comparison =
        CompareOutputs(candidate, *actual, run, OptimizationLevel::kNone);
    if (comparison.difference)
      return CheckResult{CheckResult::Kind::kDifferent, *comparison.difference};
    if (!merged) merged = comparison;
    merged->used_noise_floor |= comparison.used_noise_floor;
    for (size_t i = 0; i < comparison.skip_reasons.size(); ++i) {
      if (comparison.skip_reasons[i].empty()) merged->skip_reasons[i] = "";
    }
  }
  bool checked_with_optimizations = false;
  for (size_t i = 0; max_level == OptimizationLevel::kAll && i < runs_.size();
       ++i) {
    absl::StatusOr<CheckResult> result =
        CheckWithOptimizations(candidate, program, runs_[i]);
    if (result.ok() && !result->IsEqual()) return result;
    checked_with_optimizations |= result.ok();
  }
  return CheckResult{
      .verification = SummarizeComparison(*merged, checked_with_optimizations)};
}

Verification Reference::SummarizeComparison(
    const Comparison& comparison, bool checked_with_optimizations) const {
  const std::vector<std::string_view>& reasons = comparison.skip_reasons;
  if (const auto skipped = absl::c_find_if_not(
          reasons, [](std::string_view reason) { return reason.empty(); });
      skipped != reasons.end()) {
    return {
        Verification::Status::kNotChecked,
        absl::StrCat("output '", GetOutputName(skipped - reasons.begin()),
                     "' of the original is ", *skipped, " on these inputs (",
                     absl::c_count(reasons, ""), " of ", reasons.size(),
                     " outputs were compared); give a real input "
                     "with --input=NAME:FILE")};
  }
  return {
      Verification::Status::kPassed,
      absl::StrCat("in ONNX Runtime with its optimizations ",
                   checked_with_optimizations ? "off and on" : "off", ", on ",
                   runs_.size(), runs_.size() == 1 ? " set of " : " sets of ",
                   has_user_inputs_ ? "given" : "seeded", " inputs",
                   comparison.used_noise_floor
                       ? ", within the original's own rounding noise"
                       : "")};
}

std::string FormatRunError(std::string_view model, const absl::Status& status) {
  return absl::StrCat("ONNX Runtime cannot run ", model, ": ", status.message(),
                      "; ", GetFlagHint(status));
}

}  // namespace lathe
