#ifndef IR_TYPE_H_
#define IR_TYPE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "ir/data_type.h"
#include "ir/dim.h"
#include "ir/tensor.h"

namespace lathe {

using Shape = std::vector<Dim>;

// Part of a model that the IR preserves without interpreting it: a serialized
// message in the model's own format. May be null.
using OpaqueProto = std::shared_ptr<const std::string>;

// What is proved of a value for every input that the model accepts.
struct Type {
  // Integer tensors up to this size have their elements tracked.
  static constexpr int64_t kMaxContents = 64;

  static Type FromTensor(const Tensor& tensor);

  std::optional<int> rank() const {
    return shape ? std::optional(static_cast<int>(shape->size()))
                 : std::nullopt;
  }
  // The element type or the container alone.
  Type WithoutShape() const { return {.dtype = dtype, .container = container}; }
  std::optional<Ints> GetStaticShape() const;
  std::optional<Ints> GetStaticContents() const;
  // Whether the tensor has exactly one element.
  bool IsSingleElement() const;
  // At sample sizes; empty if the rank is unknown.
  std::optional<double> GetSampleElementCount() const;
  std::optional<double> GetSampleByteSize() const;
  // As in ONNX's text syntax: "float[N,3,224,224]".
  std::string ToString() const;

  friend bool operator==(const Type& a, const Type& b);

  DataType dtype = DataType::kUndefined;
  std::optional<Shape> shape;  // Empty if even the rank is unknown.
  // The elements of a small integer or boolean tensor, in row-major order.
  std::optional<std::vector<Dim>> contents;
  // Set instead of the above for sequences, maps and optionals.
  OpaqueProto container;
};

bool CanTrackContents(DataType dtype);
Dim MultiplyDims(absl::Span<const Dim> dims);
Shape ToShape(absl::Span<const int64_t> dims);
// The axes of size 1.
Ints FindUnitAxes(absl::Span<const Dim> shape);
Ints GetSampleSizes(absl::Span<const Dim> dims);
// Empty unless all are constants.
std::optional<Ints> GetConstantSizes(absl::Span<const Dim> dims);

}  // namespace lathe

#endif  // IR_TYPE_H_
