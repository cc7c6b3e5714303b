#include "analysis/compare/discrepancy.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "analysis/compare/fitting.h"
#include "execution/comparison.h"
#include "ir/lazy_tensor.h"

namespace lathe {
namespace {

Ints UnravelIndex(int64_t offset, const Ints& dims) {
  Ints index(dims.size());
  for (size_t axis = dims.size(); axis-- > 0; offset /= dims[axis])
    index[axis] = offset % dims[axis];
  return index;
}

// Returns `second` reshaped or transposed to the shape of `first`.
std::optional<Tensor> AlignShape(const Tensor& first, const Tensor& second,
                                 std::string& adjustment) {
  if (first.dims() == second.dims()) return second;
  const Shape shape = ToShape(first.dims());
  const std::string source_type = Type::FromTensor(second).ToString();
  if (std::optional<Tensor> reshaped = AdjustUnitAxes(second, shape)) {
    adjustment = "reshaped from " + source_type;
    return reshaped;
  }
  const std::optional<Permutation> order =
      FindMatchingPermutation(second.dims(), shape);
  if (!order || !second.IsNumeric()) return std::nullopt;
  adjustment = "transposed from " + source_type;
  return TransposeTensor(second, *order);
}

void AccumulateErrors(const Tensor& first, const Tensor& second,
                      std::optional<double> tolerance,
                      double absolute_tolerance, Discrepancy& result) {
  const std::vector<double> a = first.ToDoubles(), b = second.ToDoubles();
  double max_magnitude = 0;
  for (const double value : a) {
    if (std::isfinite(value))
      max_magnitude = std::max(max_magnitude, std::abs(value));
  }
  result.max_value = std::max(result.max_value, max_magnitude);
  // Doubles cannot tell all 64-bit integers apart.
  const bool exact = !IsFloat(first.dtype()) && !IsFloat(second.dtype());
  const Ints integers_a = exact ? first.ToInts() : Ints();
  const Ints integers_b = exact ? second.ToInts() : Ints();
  const double allowed_error =
      max_magnitude *
      tolerance.value_or(exact ? 0
                               : std::max(GetDefaultTolerance(first.dtype()),
                                          GetDefaultTolerance(second.dtype())));
  std::optional<size_t> max_error_offset;
  for (size_t i = 0; i < a.size(); ++i) {
    double error = ComputeElementError(b[i], a[i]);
    if (exact && integers_a[i] != integers_b[i]) error = std::max(error, 1.0);
    if (error > std::max(allowed_error, absolute_tolerance))
      ++result.mismatch_count;
    if (error <= result.max_error) continue;
    result.max_error = error;
    max_error_offset = i;
  }
  if (!max_error_offset) return;
  result.index =
      UnravelIndex(static_cast<int64_t>(*max_error_offset), first.dims());
  result.first_value = a[*max_error_offset];
  result.second_value = b[*max_error_offset];
}

}  // namespace

double GetDefaultTolerance(DataType dtype) {
  return dtype == DataType::kFloat16 ? 2e-2 : 1e-3;
}

Discrepancy Discrepancy::FromOutputs(const Output& first, const Output& second,
                                     std::optional<double> tolerance,
                                     double absolute_tolerance) {
  if (first.size() != second.size()) {
    return {.mismatch =
                absl::StrCat(first.size(), " tensors against ", second.size())};
  }
  Discrepancy result;
  for (size_t i = 0; i < first.size(); ++i) {
    const Tensor& a = first[i];
    const std::optional<Tensor> b = AlignShape(a, second[i], result.adjustment);
    result.element_count += a.size();
    if (b && a.IsNumeric() && b->IsNumeric()) {
      AccumulateErrors(a, *b, tolerance, absolute_tolerance, result);
    } else if (!b || a.dtype() != b->dtype()) {
      return {.mismatch =
                  absl::StrCat(Type::FromTensor(a).ToString(), " against ",
                               Type::FromTensor(second[i]).ToString())};
    } else if (a != *b) {
      return {.mismatch =
                  absl::StrCat("the elements of type ",
                               GetDataTypeName(a.dtype()), " are not equal")};
    }
  }
  return result;
}

std::string Discrepancy::ToString() const {
  if (!mismatch.empty()) return "differs: " + mismatch;
  std::string text =
      max_error == 0
          ? "identical"
          : absl::StrFormat("%s: largest error %.2g, with values up to %.3g",
                            HasDifference() ? "differs" : "the same", max_error,
                            max_value);
  if (HasDifference()) {
    absl::StrAppendFormat(&text,
                          "; %d of %d elements exceed the tolerance, most at "
                          "[%s]: %.7g against %.7g",
                          mismatch_count, element_count,
                          absl::StrJoin(index, ","), first_value, second_value);
  }
  return adjustment.empty() ? text : absl::StrCat(text, " (", adjustment, ")");
}

}  // namespace lathe
