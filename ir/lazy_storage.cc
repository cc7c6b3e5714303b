#include "ir/lazy_storage.h"

#include <algorithm>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

namespace lathe {
namespace {

class FillStorage final : public Storage {
 public:
  FillStorage(FillFunction fill, int64_t width, int depth, size_t chunk_bytes)
      : fill_(std::move(fill)),
        width_(width),
        depth_(depth),
        chunk_bytes_(chunk_bytes) {}

  Bytes Read(size_t offset, size_t size) const override {
    const auto buffer = std::make_shared_for_overwrite<char[]>(size);
    ReadInto(offset, size, buffer.get());
    return {{buffer.get(), size}, buffer};
  }
  void ReadInto(size_t offset, size_t size, char* out) const override {
    fill_(static_cast<int64_t>(offset) / width_,
          static_cast<int64_t>(size) / width_, out);
  }
  size_t chunk_bytes() const override { return chunk_bytes_; }
  int depth() const override { return depth_; }

 private:
  FillFunction fill_;
  int64_t width_;
  int depth_;
  size_t chunk_bytes_;
};

class RowStorage final : public Storage {
 public:
  RowStorage(RowFunction compute, size_t size, size_t row_bytes, int depth,
             bool cached)
      : compute_(std::move(compute)),
        size_(size),
        row_bytes_(row_bytes),
        depth_(depth),
        cached_(cached) {}

  Bytes Read(size_t offset, size_t size) const override {
    if (!cached_) return ComputeBytes(offset, size);
    const std::scoped_lock lock(mutex_);
    const Bytes all = cache_.owner ? cache_ : ComputeBytes(0, size_);
    cache_ = offset + size < size_ ? all : Bytes();
    return {all.view.substr(offset, size), all.owner};
  }
  // One chunk, since any row may depend on all of the source.
  size_t chunk_bytes() const override { return std::max(size_, kCachedBytes); }
  int depth() const override { return depth_; }

 private:
  Bytes ComputeBytes(size_t offset, size_t size) const {
    const size_t begin = offset / row_bytes_,
                 end = (offset + size + row_bytes_ - 1) / row_bytes_;
    const Bytes rows = Bytes::Own(
        compute_(static_cast<int64_t>(begin), static_cast<int64_t>(end)));
    return {rows.view.substr(offset - begin * row_bytes_, size), rows.owner};
  }

  RowFunction compute_;
  size_t size_, row_bytes_;
  int depth_;
  bool cached_;
  mutable std::mutex mutex_;
  mutable Bytes cache_;
};

}  // namespace

Tensor CreateTensorFromFill(DataType dtype, Ints dims, int source_depth,
                            FillFunction fill, size_t chunk_bytes) {
  constexpr int64_t kMaxEagerBytes = 4096;
  constexpr int kMaxDepth = 16;
  Tensor lazy(
      dtype, std::move(dims),
      std::make_shared<FillStorage>(std::move(fill), GetByteSize(dtype, 1),
                                    source_depth + 1, chunk_bytes));
  if (lazy.byte_size() > kMaxEagerBytes && source_depth < kMaxDepth)
    return lazy;
  return Tensor::FromBytes(dtype, lazy.dims(), std::string(lazy.Read().view));
}

Tensor CreateTensorFromRows(DataType dtype, Ints dims, int source_depth,
                            RowFunction compute, bool cached) {
  constexpr int kMaxDepth = 8;
  const int64_t row_count = dims.empty() ? 1 : dims[0],
                size = GetByteSize(dtype, MultiplySizes(dims));
  if (size == 0) return Tensor::FromBytes(dtype, std::move(dims), "");
  if (source_depth >= kMaxDepth)
    return Tensor::FromBytes(dtype, std::move(dims), compute(0, row_count));
  return {
      dtype, std::move(dims),
      std::make_shared<RowStorage>(std::move(compute), size, size / row_count,
                                   source_depth + 1, cached)};
}

Bytes ReadElements(const Tensor& tensor, int64_t first, int64_t count) {
  return tensor.Read(GetByteSize(tensor.dtype(), first),
                     GetByteSize(tensor.dtype(), count));
}

void ReadElementsInto(const Tensor& tensor, int64_t first, int64_t count,
                      char* out) {
  tensor.ReadInto(GetByteSize(tensor.dtype(), first),
                  GetByteSize(tensor.dtype(), count), out);
}

int64_t MultiplySizes(absl::Span<const int64_t> dims) {
  return CountElements(dims).value_or(0);
}

}  // namespace lathe
