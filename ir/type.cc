#include "ir/type.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace lathe {

Type Type::FromTensor(const Tensor& tensor) {
  Type type{.dtype = tensor.dtype(), .shape = ToShape(tensor.dims())};
  if (CanTrackContents(tensor.dtype()) && tensor.size() <= kMaxContents) {
    type.contents = ToShape(tensor.ToInts());
  }
  return type;
}

std::optional<Ints> Type::GetStaticShape() const {
  return shape ? GetConstantSizes(*shape) : std::nullopt;
}

std::optional<Ints> Type::GetStaticContents() const {
  return contents ? GetConstantSizes(*contents) : std::nullopt;
}

bool Type::IsSingleElement() const {
  return shape && absl::c_all_of(*shape, [](const Dim& d) { return d == 1; });
}

std::optional<double> Type::GetSampleElementCount() const {
  if (!shape) return std::nullopt;
  constexpr double kMaxElementCount = 1e18;
  double elements = 1;
  for (const Dim& dim : *shape) {
    const auto size = static_cast<double>(std::max<int64_t>(dim.sample(), 0));
    elements = std::min(elements * size, kMaxElementCount);
  }
  return elements;
}

std::optional<double> Type::GetSampleByteSize() const {
  const std::optional<double> elements = GetSampleElementCount();
  if (!elements) return std::nullopt;
  constexpr int kAssumedBits = 64;  // For strings and unknown types.
  const int bits = GetBitWidth(dtype);
  return *elements * (bits != 0 ? bits : kAssumedBits) / 8;
}

std::string Type::ToString() const {
  if (container) return "container";
  if (!shape) return absl::StrCat(GetDataTypeName(dtype), "[...]");
  const auto append_dim = [](std::string* out, const Dim& dim) {
    *out += dim.ToString();
  };
  return absl::StrCat(GetDataTypeName(dtype), "[",
                      absl::StrJoin(*shape, ",", append_dim), "]");
}

bool operator==(const Type& a, const Type& b) {
  const bool same_container = a.container && b.container
                                  ? *a.container == *b.container
                                  : a.container == b.container;
  return a.dtype == b.dtype && a.shape == b.shape && a.contents == b.contents &&
         same_container;
}

bool CanTrackContents(DataType dtype) {
  return dtype == DataType::kInt64 || dtype == DataType::kInt32 ||
         dtype == DataType::kBool;
}

Dim MultiplyDims(absl::Span<const Dim> dims) {
  Dim product = 1;
  for (const Dim& dim : dims) product = product * dim;
  return product;
}

Shape ToShape(absl::Span<const int64_t> dims) {
  return {dims.begin(), dims.end()};
}

Ints FindUnitAxes(absl::Span<const Dim> shape) {
  Ints axes;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == 1) axes.push_back(axis);
  }
  return axes;
}

Ints GetSampleSizes(absl::Span<const Dim> dims) {
  Ints samples;
  samples.reserve(dims.size());
  for (const Dim& dim : dims) samples.push_back(dim.sample());
  return samples;
}

std::optional<Ints> GetConstantSizes(absl::Span<const Dim> dims) {
  const auto is_constant = [](const Dim& dim) { return dim.is_constant(); };
  if (!absl::c_all_of(dims, is_constant)) return std::nullopt;
  return GetSampleSizes(dims);
}

}  // namespace lathe
