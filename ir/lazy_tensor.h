#ifndef IR_LAZY_TENSOR_H_
#define IR_LAZY_TENSOR_H_

#include <cstdint>
#include <functional>
#include <vector>

#include "absl/types/span.h"
#include "ir/permutation.h"
#include "ir/tensor.h"

// Tensors defined by others. Large ones are computed only when read, and then a
// chunk at a time, so rewriting weights takes little memory.

namespace lathe {

// Whether the functions that move elements apply: byte-aligned types.
bool HasAddressableElements(DataType dtype);

Tensor TransposeTensor(const Tensor& tensor, const Permutation& permutation);

// Joins tensors that agree in type and in all other axes.
Tensor ConcatenateTensors(absl::Span<const Tensor> parts, int axis);

// The sum of two float32 tensors with equally many rows. A row of `addend` has
// one element for each of `columns`, which says where in a row of `tensor` it
// goes.
Tensor AddToColumns(const Tensor& tensor, const Tensor& addend, Ints columns);

// One factor for each channel of a float tensor. Seen as [groups, middle,
// factors.size() / groups, inner], the element at [g, m, c, i] belongs to
// channel g * (factors.size() / groups) + c. Only a grouped ConvTranspose's
// weight needs more than one group.
struct ChannelScale {
  static ChannelScale FromAxis(const Tensor& tensor, int axis,
                               std::vector<double> factors);

  std::vector<double> factors;
  int64_t groups = 1;
  int64_t middle = 1;
  int64_t inner = 1;
};

Tensor ScaleChannels(const Tensor& tensor, ChannelScale scale);

// Sums of the scaled elements, one for each of `count` channels that change
// every `inner` elements. Reads the tensor.
std::vector<double> ComputeScaledSums(const Tensor& tensor,
                                      const ChannelScale& scale, int64_t count,
                                      int64_t inner);

// Whether scaling neither overflows the tensor's type nor pushes its values
// into its subnormal range, where precision is lost. May read the tensor.
bool CanScaleSafely(const Tensor& tensor, const ChannelScale& scale);

// Arithmetic on weights. The gate rejects most proposals, so results
// are computed only when they are read.

using Floats = std::vector<float>;

// The elements of a float32 tensor.
Floats ReadFloats(const Tensor& tensor);
// A float32 tensor of that shape.
Tensor CreateFloatTensor(Ints dims, const Floats& values);

// The float32 tensor that `compute` returns. `depth` is the largest depth() of
// the tensors that it reads.
Tensor CreateLazyTensor(Ints dims, int depth, std::function<Floats()> compute);
// The same where each row, along the first axis, depends on that row of
// `weight` alone. `map` takes any number of whole rows, so reading one row is
// cheap.
Tensor MapRows(const Tensor& weight, Ints dims,
               std::function<Floats(const Floats&)> map);

// The slices at `indices` along an axis. A negative index gives zeros.
Tensor GatherSlices(const Tensor& tensor, int axis, Ints indices);

// begin, begin + 1, ..., end - 1.
Ints MakeIndexRange(int64_t begin, int64_t end);

}  // namespace lathe

#endif  // IR_LAZY_TENSOR_H_
