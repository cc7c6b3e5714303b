#include "execution/comparison.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "ir/elements.h"

namespace lathe {
namespace {

template <typename T>
std::optional<std::string> FindFloatDifference(const Tensor& actual,
                                               const Tensor& expected,
                                               Tolerance tolerance) {
  const bool is_half = sizeof(T) == 2,
             is_deep = tolerance != Tolerance::kSmallGraph;
  const double base = is_half ? 1e-2 : sizeof(T) == 4 ? 1e-4 : 1e-9;
  const double value_share = is_deep && !is_half ? base * 10 : base;
  const double max_share = !is_deep  ? base / 10
                           : is_half ? base * 2
                                     : base * 10;
  const Bytes actual_bytes = actual.Read(), expected_bytes = expected.Read();
  const auto load = [](const Bytes& bytes, int64_t index) {
    return static_cast<double>(LoadElement<T>(bytes.view.data(), index));
  };
  double max_magnitude = tolerance == Tolerance::kUnitScale ? 1 : 0;
  for (int64_t i = 0; i < expected.size(); ++i) {
    if (std::isfinite(load(expected_bytes, i)))
      max_magnitude =
          std::max(max_magnitude, std::abs(load(expected_bytes, i)));
  }
  for (int64_t i = 0; i < expected.size(); ++i) {
    const double lhs = load(actual_bytes, i), rhs = load(expected_bytes, i);
    const double error = ComputeElementError(lhs, rhs);
    if (std::isinf(error) ||
        error > value_share * std::abs(rhs) + max_share * max_magnitude)
      return absl::StrFormat("element %d is %.7g instead of %.7g", i, lhs, rhs);
  }
  return std::nullopt;
}

}  // namespace

double ComputeElementError(double actual, double expected) {
  if (actual == expected || (std::isnan(actual) && std::isnan(expected)))
    return 0;
  return std::isfinite(actual) && std::isfinite(expected)
             ? std::abs(actual - expected)
             : std::numeric_limits<double>::infinity();
}

std::optional<std::string> FindDifference(const Tensor& actual,
                                          const Tensor& expected,
                                          Tolerance tolerance) {
  if (actual.dtype() != expected.dtype() || actual.dims() != expected.dims()) {
    return absl::StrCat("the type is ", Type::FromTensor(actual).ToString(),
                        " instead of ", Type::FromTensor(expected).ToString());
  }
  if (actual == expected) return std::nullopt;
  std::optional<std::string> difference = "the elements differ";
  VisitFloatType(expected.dtype(), [&]<typename T>(T) {
    difference = FindFloatDifference<T>(actual, expected, tolerance);
  });
  return difference;
}

std::optional<std::string> FindDifference(const Output& actual,
                                          const Output& expected,
                                          Tolerance tolerance) {
  if (actual.size() != expected.size()) {
    return absl::StrCat("the tensor count is ", actual.size(), " instead of ",
                        expected.size());
  }
  for (size_t i = 0; i < actual.size(); ++i) {
    if (auto difference = FindDifference(actual[i], expected[i], tolerance))
      return difference;
  }
  return std::nullopt;
}

}  // namespace lathe
