#include "ir/tensor.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ir/elements.h"
#include "ir/limits.h"
#include "support/hash.h"

namespace lathe {
namespace {

class OwnedStorage final : public Storage {
 public:
  explicit OwnedStorage(std::string data)
      : bytes_(Bytes::Own(std::move(data))) {}

  Bytes Read(size_t offset, size_t size) const override {
    return {bytes_.view.substr(offset, size), bytes_.owner};
  }

 private:
  Bytes bytes_;
};

template <typename From>
Tensor EncodeElements(DataType dtype, Ints dims,
                      absl::Span<const From> values) {
  std::string bytes(GetByteSize(dtype, std::ssize(values)), '\0');
  VisitNumericType(dtype, [&]<typename T>(T) {
    for (size_t i = 0; i < values.size(); ++i) {
      StoreElement(bytes.data(), i, static_cast<T>(values[i]));
    }
  });
  return Tensor::FromBytes(dtype, std::move(dims), std::move(bytes));
}

template <typename To>
std::vector<To> DecodeElements(DataType dtype, std::string_view bytes) {
  std::vector<To> values;
  VisitNumericType(dtype, [&]<typename T>(T) {
    values.resize(bytes.size() / sizeof(T));
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = static_cast<To>(+LoadElement<T>(bytes.data(), i));
    }
  });
  return values;
}

// Whether `predicate(offset, size)` is true for all chunks of the tensor.
bool CheckAllChunks(const Tensor& tensor,
                    absl::FunctionRef<bool(size_t, size_t)> predicate) {
  const size_t total = tensor.byte_size(), chunk = tensor.chunk_bytes();
  if (total > Tensor::kComparisonPrefixBytes &&
      !predicate(0, Tensor::kComparisonPrefixBytes))
    return false;
  for (size_t offset = 0; offset < total; offset += chunk) {
    if (!predicate(offset, std::min(total - offset, chunk))) return false;
  }
  return true;
}

}  // namespace

Bytes Bytes::Own(std::string data) {
  auto owner = std::make_shared<const std::string>(std::move(data));
  return {*owner, owner};
}

void Storage::ReadInto(size_t offset, size_t size, char* out) const {
  // In chunks, so that few pages of a mapped file are in memory at once.
  const size_t chunk = chunk_bytes();
  for (size_t done = 0; done < size; done += chunk) {
    const Bytes bytes = Read(offset + done, std::min(chunk, size - done));
    bytes.view.copy(out + done, bytes.view.size());
  }
}

Tensor::Tensor(DataType dtype, Ints dims,
               std::shared_ptr<const Storage> storage)
    : dtype_(dtype),
      dims_(std::move(dims)),
      size_(CountElements(dims_).value_or(0)),
      storage_(std::move(storage)) {}

Tensor Tensor::FromBytes(DataType dtype, Ints dims, std::string bytes) {
  return {dtype, std::move(dims),
          std::make_shared<OwnedStorage>(std::move(bytes))};
}

Tensor Tensor::FromStrings(Ints dims, std::vector<std::string> strings) {
  Tensor tensor(DataType::kString, std::move(dims), nullptr);
  tensor.strings_ =
      std::make_shared<std::vector<std::string>>(std::move(strings));
  return tensor;
}

Tensor Tensor::FromInts(DataType dtype, Ints dims,
                        absl::Span<const int64_t> values) {
  return EncodeElements(dtype, std::move(dims), values);
}

Tensor Tensor::FromDoubles(DataType dtype, Ints dims,
                           absl::Span<const double> values) {
  return EncodeElements(dtype, std::move(dims), values);
}

Tensor Tensor::FromIntList(absl::Span<const int64_t> values) {
  return FromInts(DataType::kInt64, {std::ssize(values)}, values);
}

Tensor Tensor::FromScalar(DataType dtype, double value) {
  return FromDoubles(dtype, {}, {value});
}

int64_t Tensor::byte_size() const {
  if (!strings_) return GetByteSize(dtype_, size_);
  constexpr int64_t kFramingBytes = 2;
  int64_t bytes = 0;
  for (const std::string& text : *strings_)
    bytes += std::ssize(text) + kFramingBytes;
  return bytes;
}

Bytes Tensor::Read(size_t offset, size_t size) const {
  return size == 0 || !storage_ ? Bytes{} : storage_->Read(offset, size);
}

void Tensor::ReadInto(size_t offset, size_t size, char* out) const {
  if (size > 0 && storage_) storage_->ReadInto(offset, size, out);
}

void Tensor::ForEachChunk(
    absl::FunctionRef<void(std::string_view)> visit) const {
  const size_t total = byte_size(), chunk = chunk_bytes();
  for (size_t offset = 0; offset < total; offset += chunk) {
    visit(Read(offset, std::min(chunk, total - offset)).view);
  }
}

bool Tensor::IsNumeric() const {
  return VisitNumericType(dtype_, [](auto) {});
}

Ints Tensor::ToInts() const {
  return DecodeElements<int64_t>(dtype_, Read().view);
}

std::vector<double> Tensor::ToDoubles() const {
  return DecodeElements<double>(dtype_, Read().view);
}

std::optional<double> Tensor::GetSplatValue() const {
  if (size_ == 0 || !IsNumeric()) return std::nullopt;
  const size_t width = GetByteSize(dtype_, 1);
  const Bytes first = Read(0, width);
  const bool uniform = CheckAllChunks(*this, [&](size_t offset, size_t size) {
    const Bytes chunk = Read(offset, size);
    // Bytes that equal themselves shifted by one element repeat that element.
    return chunk.view.starts_with(first.view) &&
           chunk.view.substr(width) == chunk.view.substr(0, size - width);
  });
  if (!uniform) return std::nullopt;
  return DecodeElements<double>(dtype_, first.view)[0];
}

Tensor Tensor::WithShape(Ints dims) const {
  Tensor tensor = *this;
  tensor.dims_ = std::move(dims);
  return tensor;
}

bool operator==(const Tensor& a, const Tensor& b) {
  if (a.dtype_ != b.dtype_ || a.dims_ != b.dims_) return false;
  if (a.strings_ && b.strings_) return *a.strings_ == *b.strings_;
  return a.storage_ == b.storage_ ||
         CheckAllChunks(a.chunk_bytes() < b.chunk_bytes() ? b : a,
                        [&](size_t offset, size_t size) {
                          return a.Read(offset, size).view ==
                                 b.Read(offset, size).view;
                        });
}

size_t Tensor::ComputeFingerprint() const {
  if (strings_) return ComputeHash(dims_, *strings_);
  return ComputeHash(
      dtype_, dims_,
      Read(0, std::min<size_t>(byte_size(), kComparisonPrefixBytes)).view);
}

std::optional<int64_t> CountElements(absl::Span<const int64_t> dims) {
  // Zeros are left out of the limit, so that strides cannot overflow either.
  int64_t count = 1;
  bool empty = false;
  for (const int64_t dim : dims) {
    empty |= dim == 0;
    if (dim < 0 ||
        __builtin_mul_overflow(count, std::max<int64_t>(dim, 1), &count) ||
        count > kMaxTensorElements) {
      return std::nullopt;
    }
  }
  return empty ? 0 : count;
}

}  // namespace lathe
