#include "passes/driver/verified_run.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"

namespace lathe {
namespace {

// After this many, verification gives up on all further rewrites.
constexpr int kMaxDisabledRewriteCount = 8;

// A range of rewrite counts in which the outputs start to differ.
struct Bisection {
  bool IsComplete() const { return failing_count - passing_count == 1; }

  int passing_count = -1;
  int failing_count = 0;
  Verification verification;  // At `passing_count`.
};

// Narrows the range until it is complete or the budget ends.
Bisection BisectRewrites(const Graph& start, absl::Span<const Pass> passes,
                         PassOptions options, Reference& reference,
                         int failing_count) {
  const VerificationRunner::ScopedTimer timer(reference.runner());
  Bisection bisection{.failing_count = failing_count};
  while (!bisection.IsComplete()) {
    options.max_rewrites =
        std::midpoint(bisection.failing_count - 1, bisection.passing_count + 1);
    absl::StatusOr<CheckResult> result =
        reference.runner().CheckRemainingTime().ok()
            ? reference.CheckCandidate(
                  PipelineRun::FromPasses(start, passes, options).graph)
            : reference.runner().CheckRemainingTime();
    if (!result.ok()) {
      if (bisection.passing_count < 0)
        bisection.verification = {
            Verification::Status::kNotChecked,
            FormatRunError("the result", result.status())};
      break;
    }
    if (result->IsEqual())
      bisection.verification = std::move(result->verification);
    (result->IsEqual() ? bisection.passing_count : bisection.failing_count) =
        *options.max_rewrites;
  }
  return bisection;
}

}  // namespace

PipelineRun PipelineRun::FromPasses(const Graph& start,
                                    absl::Span<const Pass> passes,
                                    PassOptions options) {
  PipelineRun pipeline_run{start, std::move(options)};
  pipeline_run.result =
      RunPasses(pipeline_run.graph, passes, pipeline_run.options);
  return pipeline_run;
}

absl::StatusOr<PipelineRun> RunVerified(const Graph& start,
                                        absl::Span<const Pass> passes,
                                        PassOptions options,
                                        Reference& reference, Report& report) {
  PipelineRun pipeline_run = PipelineRun::FromPasses(start, passes, options);
  const VerificationRunner::ScopedTimer timer(reference.runner());
  std::optional<Bisection> bisection;
  for (int disabled_count = 0; disabled_count < kMaxDisabledRewriteCount;
       ++disabled_count) {
    if (options.progress) options.progress("Running the result", 0);
    const absl::StatusOr<CheckResult> result =
        reference.CheckCandidate(pipeline_run.graph);
    // After a mismatch, the rewrites that follow it are no longer trusted.
    if (!result.ok() && bisection) break;
    if (!result.ok() || result->IsEqual()) {
      report.verification =
          result.ok()
              ? result->verification
              : Verification{Verification::Status::kNotChecked,
                             FormatRunError("the result", result.status())};
      return pipeline_run;
    }
    bisection = BisectRewrites(start, passes, options, reference,
                               pipeline_run.result.applied_count);
    if (!bisection->IsComplete()) {
      report.notes.push_back(
          absl::StrCat("A rewrite changed the outputs (", result->difference,
                       "), and could not be isolated within the budget; "
                       "--verify-timeout allows more time."));
      break;
    }
    if (bisection->passing_count < 0) {
      return absl::InternalError(absl::StrCat(
          "the outputs differ even without any rewrite: ", result->difference));
    }
    const Remark& failing_rewrite =
        pipeline_run.result.remarks[bisection->passing_count];
    report.notes.push_back(absl::StrCat(
        "Left out ", failing_rewrite.pass, "/", failing_rewrite.rewrite,
        " at '", failing_rewrite.location, "', which changed the outputs (",
        result->difference, ")."));
    options.disabled_rewrites[failing_rewrite.GetKey()] = {
        Why::kMismatch, "the outputs changed with it"};
    pipeline_run = PipelineRun::FromPasses(start, passes, options);
  }
  options.max_rewrites = std::max(bisection->passing_count, 0);
  report.notes.push_back(absl::StrCat("Kept only the first ",
                                      *options.max_rewrites, " rewrites."));
  report.verification = bisection->verification;
  return PipelineRun::FromPasses(start, passes, options);
}

}  // namespace lathe
