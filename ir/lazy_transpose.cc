// Defines TransposeTensor of lazy_tensor.h.

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <memory>
#include <utility>
#include <vector>

#include "ir/lazy_storage.h"
#include "ir/lazy_tensor.h"
#include "ir/strided_copy.h"
#include "ir/type.h"

namespace lathe {
namespace {

Ints ComputeStrides(absl::Span<const int64_t> dims) {
  Ints strides(dims.size());
  for (size_t i = 0; i < dims.size(); ++i) {
    strides[i] = MultiplySizes(dims.subspan(i + 1));
  }
  return strides;
}

// Computes ranges of a transposed tensor. The result's "rows" are its slices
// along its first axis, and the source is read in "slabs" along its own.
class Transposer {
 public:
  Transposer(Tensor source, const Permutation& order)
      : source_(std::move(source)),
        width_(GetByteSize(source_.dtype(), 1)),
        box_{order.Apply(source_.dims()),
             order.Apply(ComputeStrides(source_.dims())),
             ComputeStrides(order.Apply(source_.dims()))},
        slab_axis_(order.Inverse()[0]) {}

  // Whole rows. If each row reads from every slab, a chunk costs a pass over
  // the source, so the chunks are large.
  size_t ComputeChunkBytes() const {
    constexpr int64_t kMinChunkBytes = 4 << 20,
                      kMaxPreferredChunkBytes = 28 << 20,
                      kPreferredPassCount = 6, kMaxPassCount = 16;
    const int64_t total = source_.byte_size(),
                  row = box_.to_strides[0] * width_;
    int64_t chunk_bytes =
        std::max(std::clamp(total / kPreferredPassCount, kMinChunkBytes,
                            kMaxPreferredChunkBytes),
                 total / kMaxPassCount);
    if (IsSourceScattered()) chunk_bytes = total;
    if (slab_axis_ == 0)
      chunk_bytes = static_cast<int64_t>(source_.chunk_bytes());
    return (chunk_bytes + row - 1) / row * row;
  }

  void operator()(int64_t first, int64_t count, char* out) const {
    const int64_t row = box_.to_strides[0];
    const Range rows = GetCoveringRange(first, count, row);
    Range slabs = slab_axis_ == 0 ? rows : Range{0, source_.dims()[0]};
    int64_t start = rows.begin * row, size = (rows.end - rows.begin) * row;
    if (slab_axis_ == 1 && size == row) {  // Part of a row needs fewer slabs.
      slabs = GetCoveringRange(first - start, count, box_.to_strides[1]);
      start += slabs.begin * box_.to_strides[1];
      size = (slabs.end - slabs.begin) * box_.to_strides[1];
    }
    if (size == count) return CopySlabs(rows, slabs, out);
    const auto buffer = std::make_unique_for_overwrite<char[]>(size * width_);
    CopySlabs(rows, slabs, buffer.get());
    std::memcpy(out, &buffer[(first - start) * width_], count * width_);
  }

 private:
  struct Range {
    int64_t begin, end;
  };

  static Range GetCoveringRange(int64_t first, int64_t count, int64_t unit) {
    return {first / unit, (first + count + unit - 1) / unit};
  }

  // Whether it is slow to read in small pieces, as another transpose is.
  bool IsSourceScattered() const {
    return source_.chunk_bytes() > Storage::kCachedBytes;
  }

  void CopySlabs(Range rows, Range slabs, char* out) const {
    constexpr int64_t kTile = 32, kPreferredSliceCount = 4 * kTile,
                      kSlabBytes = 4 << 20;
    const int64_t stride = box_.from_strides[slab_axis_];
    const auto count_slices = [&](size_t bytes) {
      const int64_t slices = static_cast<int64_t>(bytes) / width_ / stride;
      return slices < kTile ? std::max<int64_t>(slices, 1)
                            : slices / kTile * kTile;
    };
    const int64_t step =
        std::max(count_slices(source_.chunk_bytes()),
                 std::min(kPreferredSliceCount, count_slices(kSlabBytes)));
    StridedCopy copy = box_;
    copy.extents[0] = rows.end - rows.begin;
    // Of each slice of the source, the rows need only one contiguous run.
    const int64_t skip =
        slab_axis_ == 0 ? 0 : rows.begin * box_.from_strides[0];
    const int64_t needed = slab_axis_ == 0
                               ? stride
                               : stride - (box_.extents[0] - copy.extents[0]) *
                                              box_.from_strides[0];
    for (int64_t position = slabs.begin; position < slabs.end;
         position += step) {
      const int64_t slices = std::min(step, slabs.end - position);
      copy.extents[slab_axis_] = slices;
      const Bytes slab =
          ReadRuns(position * stride + skip, needed, stride, slices);
      copy.Run(width_, slab.view.data(),
               out + (position - slabs.begin) * box_.to_strides[slab_axis_] *
                         width_);
    }
  }

  // Reads `count` runs of `length` elements, `stride` apart. A lazy source
  // need not compute the gaps.
  Bytes ReadRuns(int64_t first, int64_t length, int64_t stride,
                 int64_t count) const {
    const int64_t span = (count - 1) * stride + length;
    if (source_.depth() == 0 || IsSourceScattered() || length * 2 > stride)
      return ReadElements(source_, first, span);
    const auto size = static_cast<size_t>(span * width_);
    const auto buffer = std::make_shared_for_overwrite<char[]>(size);
    for (int64_t i = 0; i < count; ++i) {
      ReadElementsInto(source_, first + i * stride, length,
                       buffer.get() + i * stride * width_);
    }
    return {{buffer.get(), size}, buffer};
  }

  Tensor source_;
  int64_t width_;
  StridedCopy box_;
  int64_t slab_axis_;  // Where the source's first axis is in the result.
};

}  // namespace

Tensor TransposeTensor(const Tensor& tensor, const Permutation& permutation) {
  Ints dims = permutation.Apply(tensor.dims());
  // Without its axes of size 1, a tensor splits into slabs of useful size.
  const Permutation order =
      permutation.DropAxes(FindUnitAxes(ToShape(tensor.dims())));
  if (order.IsIdentity() || tensor.size() == 0) {
    return tensor.WithShape(std::move(dims));
  }
  Ints non_unit_dims = tensor.dims();
  std::erase(non_unit_dims, 1);
  const Transposer transposer(tensor.WithShape(non_unit_dims), order);
  return CreateTensorFromFill(tensor.dtype(), std::move(dims), tensor.depth(),
                              transposer, transposer.ComputeChunkBytes());
}

}  // namespace lathe
