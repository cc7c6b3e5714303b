#ifndef PASSES_UTILS_COST_RULES_H_
#define PASSES_UTILS_COST_RULES_H_

#include <optional>

#include "passes/manager/remark.h"

// Cost rules that passes add to the gate's profitability check.

namespace lathe {

// One rewrite may add this many weight bytes without saving any time.
inline constexpr int64_t kFreeGrowthBytes = 4096;

// Growth above kFreeGrowthBytes must save more time than reading the added
// bytes takes.
std::optional<Declined> CheckWeightGrowth(const Effect& effect);

// Cost estimates across layouts are the least accurate, so the changed kernels
// must be 3% faster unless the node count drops. Includes CheckWeightGrowth.
std::optional<Declined> CheckLayoutSpeedup(const Effect& effect);

// For rewrites that replace kernels with ones of another kind. Estimation
// errors do not cancel then, so the new kernels must be 10% faster. Includes
// CheckWeightGrowth.
std::optional<Declined> CheckKernelSpeedup(const Effect& effect);

// For rewrites that replace one kernel with dozens of small ones. Within a
// model these have colder caches than in calibration and scale worse with
// threads, so each added node costs 0.5 us more and the result must be 20%
// faster.
std::optional<Declined> CheckSpeedupWithCallOverhead(const Effect& effect);

}  // namespace lathe

#endif  // PASSES_UTILS_COST_RULES_H_
