#include "passes/utils/cost_rules.h"

#include <optional>

#include "absl/strings/str_format.h"

namespace lathe {

std::optional<Declined> CheckWeightGrowth(const Effect& effect) {
  constexpr double kNanosecondsPerByte = 0.005;
  const double saved_ns = effect.before_ns - effect.after_ns;
  if (effect.byte_delta() <= kFreeGrowthBytes ||
      saved_ns >=
          kNanosecondsPerByte * static_cast<double>(effect.byte_delta())) {
    return std::nullopt;
  }
  return Declined{
      Why::kTooLarge,
      absl::StrFormat("the weights grow by %d bytes to save %.2f us",
                      effect.byte_delta(), saved_ns / 1e3)};
}

namespace {

std::optional<Declined> CheckMinSpeedup(const Effect& effect,
                                        double min_fraction) {
  if (effect.after_ns > effect.before_ns * (1 - min_fraction)) {
    return Declined{
        Why::kNoGain,
        absl::StrFormat("the predicted gain is below the minimum of %.0f%%",
                        100 * min_fraction)};
  }
  return CheckWeightGrowth(effect);
}

}  // namespace

std::optional<Declined> CheckLayoutSpeedup(const Effect& effect) {
  return effect.node_delta < 0 ? CheckWeightGrowth(effect)
                               : CheckMinSpeedup(effect, 0.03);
}

std::optional<Declined> CheckKernelSpeedup(const Effect& effect) {
  return CheckMinSpeedup(effect, 0.1);
}

std::optional<Declined> CheckSpeedupWithCallOverhead(const Effect& effect) {
  constexpr double kNanosecondsPerNode = 500;
  Effect adjusted = effect;
  adjusted.after_ns +=
      kNanosecondsPerNode * static_cast<double>(effect.node_delta);
  return CheckMinSpeedup(adjusted, 0.2);
}

}  // namespace lathe
