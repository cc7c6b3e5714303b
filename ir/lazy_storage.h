#ifndef IR_LAZY_STORAGE_H_
#define IR_LAZY_STORAGE_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

#include "absl/functional/any_invocable.h"
#include "absl/types/span.h"
#include "ir/tensor.h"

// The storage behind lazy_tensor.h. `source_depth` is the largest depth() of
// the tensors that the function reads. A read runs through all of those, so a
// tensor past the depth limit is computed immediately.

namespace lathe {

// Writes `count` elements, starting with element `first`, to `out`.
using FillFunction =
    absl::AnyInvocable<void(int64_t first, int64_t count, char* out) const>;

// A tensor whose reads write directly into the reader's buffer. Small tensors
// are computed immediately.
Tensor CreateTensorFromFill(DataType dtype, Ints dims, int source_depth,
                            FillFunction fill,
                            size_t chunk_bytes = Tensor::kChunkBytes);

// Returns the bytes of the rows [begin, end) along the first axis.
using RowFunction = std::function<std::string(int64_t begin, int64_t end)>;

// A tensor whose reads compute the rows that they cover. If `cached`, the first
// read computes all rows, which are kept until a read reaches their end.
Tensor CreateTensorFromRows(DataType dtype, Ints dims, int source_depth,
                            RowFunction compute, bool cached = false);

// Tensor::Read and Tensor::ReadInto, in elements instead of bytes.
Bytes ReadElements(const Tensor& tensor, int64_t first, int64_t count);
void ReadElementsInto(const Tensor& tensor, int64_t first, int64_t count,
                      char* out);

// CountElements, or 0 for invalid `dims`.
int64_t MultiplySizes(absl::Span<const int64_t> dims);

}  // namespace lathe

#endif  // IR_LAZY_STORAGE_H_
