#ifndef ANALYSIS_COMPARE_DISCREPANCY_H_
#define ANALYSIS_COMPARE_DISCREPANCY_H_

#include <cstdint>
#include <optional>
#include <string>

#include "execution/evaluator.h"

namespace lathe {

// The allowed error for `dtype`, as a fraction of the largest magnitude.
double GetDefaultTolerance(DataType dtype);

// How two results differ. The second may be in another layout or data type.
struct Discrepancy {
  // Integers must be equal. NaNs match each other, and infinities by sign.
  // An error up to `absolute_tolerance` is always allowed.
  static Discrepancy FromOutputs(const Output& first, const Output& second,
                                 std::optional<double> tolerance,
                                 double absolute_tolerance = 0);

  bool HasDifference() const { return !mismatch.empty() || mismatch_count > 0; }
  std::string ToString() const;

  std::string mismatch;  // Why the elements cannot be compared, or "".
  // The reshape or transpose applied to `second`, or "".
  std::string adjustment;
  int64_t element_count = 0;
  int64_t mismatch_count = 0;  // Elements whose error exceeds the tolerance.
  double max_error = 0, max_value = 0;
  // The index and values of the element with the largest error.
  Ints index;
  double first_value = 0, second_value = 0;
};

}  // namespace lathe

#endif  // ANALYSIS_COMPARE_DISCREPANCY_H_
