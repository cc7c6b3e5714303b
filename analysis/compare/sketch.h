#ifndef ANALYSIS_COMPARE_SKETCH_H_
#define ANALYSIS_COMPARE_SKETCH_H_

#include <array>
#include <cstdint>

#include "ir/tensor.h"

namespace lathe {

// A count sketch of a numeric tensor, so that all intermediate values of two
// models can be compared without being stored. Each element is added to one sum
// with a pseudo-random sign, which approximately preserves relative errors.
class TensorSketch {
 public:
  explicit TensorSketch(const Tensor& tensor);

  int64_t element_count() const { return element_count_; }
  // Whether the tensors differ by at most about `tolerance` times their
  // magnitude.
  bool IsCloseTo(const TensorSketch& other, double tolerance) const;

 private:
  std::array<double, 128> sums_ = {};
  double max_value_ = 0;
  int64_t element_count_;
  uint64_t non_finite_hash_ = 0;  // A hash of their indices.
};

}  // namespace lathe

#endif  // ANALYSIS_COMPARE_SKETCH_H_
