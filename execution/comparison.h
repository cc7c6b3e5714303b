#ifndef EXECUTION_COMPARISON_H_
#define EXECUTION_COMPARISON_H_

#include <optional>
#include <string>

#include "execution/evaluator.h"
#include "ir/tensor.h"

namespace lathe {

// How far floats may differ. All other types must be equal.
enum class Tolerance : uint8_t {
  // 1e-4 of each value plus 1e-5 of the largest; for float16 1e-2 and 1e-3, and
  // for float64 1e-9 and 1e-10.
  kSmallGraph,
  // Rounding accumulates: 10 times the share of each value, and 100 times that
  // of
  // the largest. For float16, 1e-2 and 2e-2.
  kDeepNetwork,
  // As kDeepNetwork, but the largest value counts as at least 1. For graphs on
  // values of about that size, whose outputs may cancel to rounding noise.
  kUnitScale,
};

// |actual - expected|. It is 0 for two NaNs or two equal infinities, and
// infinite for any other pair with a non-finite value.
double ComputeElementError(double actual, double expected);

// How `actual` differs from `expected`, if it does. NaNs match each other, and
// infinities match in sign.
std::optional<std::string> FindDifference(const Tensor& actual,
                                          const Tensor& expected,
                                          Tolerance tolerance);
std::optional<std::string> FindDifference(const Output& actual,
                                          const Output& expected,
                                          Tolerance tolerance);

}  // namespace lathe

#endif  // EXECUTION_COMPARISON_H_
