#include "analysis/compare/sketch.h"

#include <algorithm>
#include <cmath>

#include "ir/elements.h"

namespace lathe {
namespace {

uint64_t HashIndex(uint64_t index) {
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  const uint64_t product = (index + 1) * kGoldenRatio;
  return (product ^ (product >> 32)) * kGoldenRatio;
}

}  // namespace

TensorSketch::TensorSketch(const Tensor& tensor)
    : element_count_(tensor.size()) {
  const Bytes bytes = tensor.Read();
  VisitNumericType(tensor.dtype(), [&]<typename T>(T) {
    constexpr double kSigns[] = {1, -1};
    for (int64_t i = 0; i < element_count_; ++i) {
      const auto value =
          static_cast<double>(LoadElement<T>(bytes.view.data(), i));
      const uint64_t hash = HashIndex(i);
      if (std::isfinite(value)) {
        sums_[(hash >> 48) % sums_.size()] += kSigns[hash >> 63] * value;
      } else {
        non_finite_hash_ += hash;
      }
    }
  });
  for (const double sum : sums_)
    max_value_ = std::max(max_value_, std::abs(sum));
}

bool TensorSketch::IsCloseTo(const TensorSketch& other,
                             double tolerance) const {
  return element_count_ == other.element_count_ &&
         non_finite_hash_ == other.non_finite_hash_ &&
         std::equal(sums_.begin(), sums_.end(), other.sums_.begin(),
                    [&](double a, double b) {
                      return std::abs(a - b) <= tolerance * max_value_;
                    });
}

}  // namespace lathe
