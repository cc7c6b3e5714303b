#include "analysis/compare/fitting.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"

namespace lathe {
namespace {

bool IsRepresentable(DataType dtype, double value) {
  const int bits = dtype == DataType::kBool ? 1 : GetBitWidth(dtype);
  const bool is_signed = dtype != DataType::kBool && !IsUnsigned(dtype);
  const double end = std::ldexp(1.0, is_signed ? bits - 1 : bits);
  return value == std::trunc(value) && value < end &&
         value >= (is_signed ? -end : 0);
}

}  // namespace

bool MatchesShape(const Ints& dims, const std::optional<Shape>& shape) {
  return !shape ||
         absl::c_equal(*shape, dims, [](const Dim& dim, int64_t size) {
           return dim.constant().value_or(size) == size;
         });
}

std::vector<Permutation> GetChannelPermutations(int rank) {
  if (rank < 3) return {};
  Ints axes = Permutation::Identity(rank).axes();
  std::rotate(axes.begin() + 1, axes.begin() + 2, axes.end());
  const Permutation to_last(axes);
  if (rank == 3) return {to_last};
  return {to_last, to_last.Inverse()};
}

std::optional<Permutation> FindMatchingPermutation(
    const Ints& dims, const std::optional<Shape>& shape) {
  constexpr int kMaxSearchedRank = 6;
  const int rank = static_cast<int>(dims.size());
  if (MatchesShape(dims, shape)) return Permutation::Identity(rank);
  for (const Permutation& order : GetChannelPermutations(rank)) {
    if (MatchesShape(order.Apply(dims), shape)) return order;
  }
  Ints axes = Permutation::Identity(rank).axes();
  while (rank <= kMaxSearchedRank && absl::c_next_permutation(axes)) {
    if (MatchesShape(Permutation(axes).Apply(dims), shape))
      return Permutation(axes);
  }
  return std::nullopt;
}

std::optional<Tensor> AdjustUnitAxes(const Tensor& tensor, const Shape& shape) {
  Ints dims = tensor.dims();
  if (dims.size() < shape.size()) {
    dims.insert(dims.begin(), shape.size() - dims.size(), 1);
    if (MatchesShape(dims, shape)) return tensor.WithShape(dims);
  }
  // Otherwise the axes that are not 1 must line up.
  std::erase(dims, 1);
  Ints adjusted_dims;
  auto next = dims.begin();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const auto extra_axis_count =
        std::count_if(shape.begin() + axis, shape.end(),
                      [](const Dim& dim) { return dim != 1; }) -
        (dims.end() - next);
    const bool is_unit_axis = shape[axis] == 1 || extra_axis_count > 0;
    adjusted_dims.push_back(is_unit_axis ? 1 : *next++);
  }
  if (next != dims.end() || !MatchesShape(adjusted_dims, shape))
    return std::nullopt;
  return tensor.WithShape(adjusted_dims);
}

absl::StatusOr<Tensor> ConvertTensor(const Tensor& tensor, DataType dtype) {
  if (tensor.dtype() == dtype) return tensor;
  const bool exact = IsInteger(dtype) || dtype == DataType::kBool;
  if (!tensor.IsNumeric() || (!exact && !IsFloat(dtype))) {
    return absl::InvalidArgumentError(
        absl::StrCat(GetDataTypeName(tensor.dtype()),
                     " cannot be converted to ", GetDataTypeName(dtype)));
  }
  const std::vector<double> values = tensor.ToDoubles();
  for (const double value : values) {
    if (exact && !IsRepresentable(dtype, value)) {
      return absl::InvalidArgumentError(
          absl::StrCat("the value ", value, " is not representable as ",
                       GetDataTypeName(dtype)));
    }
  }
  return Tensor::FromDoubles(dtype, tensor.dims(), values);
}

}  // namespace lathe
