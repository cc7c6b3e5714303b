#include "cost/profile.h"

#include <algorithm>
#include <cmath>

#include "absl/algorithm/container.h"

namespace lathe {
namespace {

// One fork-join round on a pool whose threads are spinning.
constexpr double kDispatchNanoseconds = 1000;
// The share of a split kernel's time that more threads do not shorten: its
// setup, shared memory bandwidth, and moving operands between cores.
constexpr double kUnscaledFraction = 0.1;

}  // namespace

Terms Profile::CountTerms(const Kernel& kernel, int64_t model_bytes) const {
  // Weights start to fall out of a shared cache well before they fill it.
  const double miss_ratio = std::clamp(
      static_cast<double>(model_bytes) / std::max(shared_cache_bytes, 1.0) -
          0.25,
      0.0, 1.0);
  return {kernel.fused ? 0.0 : 1.0,
          kernel.macs,
          kernel.idle_macs,
          kernel.elements,
          kernel.rows,
          kernel.parts,
          std::max(0.0, kernel.bytes - cache_bytes),
          kernel.weight_bytes,
          miss_ratio * kernel.weight_bytes,
          std::max(0.0, kernel.bytes - shared_cache_bytes / 4),
          kernel.fused ? 0.0 : miss_ratio};
}

double Profile::EstimateNanoseconds(const Kernel& kernel, int64_t model_bytes,
                                    const KernelSplit& split) const {
  const double nanoseconds =
      absl::c_inner_product(CountTerms(kernel, model_bytes),
                            rates[static_cast<size_t>(kernel.kind)], 0.0);
  if (threads > 1 || split.thread_count == 1 || split.task_count <= 1)
    return nanoseconds;
  // The share of the tasks that the busiest thread runs.
  const double share =
      std::ceil(split.task_count / split.thread_count) / split.task_count;
  return nanoseconds *
             std::lerp(share, 1.0,
                       std::max(split.serial_fraction, kUnscaledFraction)) +
         kDispatchNanoseconds * split.dispatch_count;
}

}  // namespace lathe
