#ifndef PASSES_DRIVER_DISCONTINUITY_CHECK_H_
#define PASSES_DRIVER_DISCONTINUITY_CHECK_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "execution/evaluator.h"
#include "ir/graph.h"
#include "passes/driver/verification_runner.h"

namespace lathe {

enum class DiscontinuityResult : uint8_t {
  kNoDiscontinuity,
  kEqual,
  kDifferent
};

// A rounding error can change the result of an ArgMax or a comparison. So each
// such operator of `original` is fed the operands that `candidate` computes.
// Those must be close to the original's own, and all outputs must then agree.
// `candidate_outputs` are those of `candidate` on `feeds` at `level`.
absl::StatusOr<DiscontinuityResult> CompareAtDiscontinuities(
    const Graph& original, const Graph& candidate,
    const Outputs& candidate_outputs, Feeds feeds, OptimizationLevel level,
    VerificationRunner& runner);

}  // namespace lathe

#endif  // PASSES_DRIVER_DISCONTINUITY_CHECK_H_
