#ifndef IR_TENSOR_H_
#define IR_TENSOR_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "ir/data_type.h"

namespace lathe {

using Ints = std::vector<int64_t>;

// Bytes that stay readable while this object lives. They may be unaligned.
struct Bytes {
  static Bytes Own(std::string data);

  std::string_view view;
  std::shared_ptr<const void> owner;
};

// Where a tensor's bytes come from: memory, a mapped file, or a lazy tensor.
class Storage {
 public:
  // A chunk of this size stays in a core's cache.
  static constexpr size_t kCachedBytes = size_t{1} << 20;

  virtual ~Storage() = default;
  // The range must consist of whole elements.
  virtual Bytes Read(size_t offset, size_t size) const = 0;
  // The same, into `out`. Any thread may call either.
  virtual void ReadInto(size_t offset, size_t size, char* out) const;
  // The size of chunk that is most efficient to read.
  virtual size_t chunk_bytes() const { return kCachedBytes; }
  // How many lazy tensors a read runs through.
  virtual int depth() const { return 0; }
};

// An immutable tensor. Copies share their bytes, which are little-endian and
// row-major, as in ONNX's raw_data.
class Tensor {
 public:
  // The default size of the chunks in which large tensors are processed.
  static constexpr size_t kChunkBytes = size_t{8} << 20;

  // Comparisons start with this prefix, since most tensors differ there.
  static constexpr size_t kComparisonPrefixBytes = 256;

  Tensor(DataType dtype, Ints dims, std::shared_ptr<const Storage> storage);
  static Tensor FromBytes(DataType dtype, Ints dims, std::string bytes);
  static Tensor FromStrings(Ints dims, std::vector<std::string> strings);
  // These convert to `dtype`: a float, integer or boolean type.
  static Tensor FromInts(DataType dtype, Ints dims,
                         absl::Span<const int64_t> values);
  static Tensor FromDoubles(DataType dtype, Ints dims,
                            absl::Span<const double> values);
  // A one-dimensional int64 tensor.
  static Tensor FromIntList(absl::Span<const int64_t> values);
  static Tensor FromScalar(DataType dtype, double value);

  DataType dtype() const { return dtype_; }
  const Ints& dims() const { return dims_; }
  int rank() const { return static_cast<int>(dims_.size()); }
  int64_t size() const { return size_; }
  int64_t byte_size() const;
  int depth() const { return storage_ ? storage_->depth() : 0; }

  // For every type but strings.
  Bytes Read() const { return Read(0, byte_size()); }
  Bytes Read(size_t offset, size_t size) const;
  void ReadInto(size_t offset, size_t size, char* out) const;
  size_t chunk_bytes() const {
    return storage_ ? storage_->chunk_bytes() : kChunkBytes;
  }
  void ForEachChunk(absl::FunctionRef<void(std::string_view)> visit) const;

  // For strings.
  const std::vector<std::string>& strings() const { return *strings_; }

  // Whether the three below apply: float, integer and boolean types.
  bool IsNumeric() const;
  Ints ToInts() const;
  std::vector<double> ToDoubles() const;
  // The value of every element, if there is one that all have.
  std::optional<double> GetSplatValue() const;

  // The same elements under another shape of equal size.
  Tensor WithShape(Ints dims) const;

  // Whether type, shape and bits agree.
  friend bool operator==(const Tensor& a, const Tensor& b);
  // Equal for equal tensors. Reads only the first bytes.
  size_t ComputeFingerprint() const;

 private:
  DataType dtype_;
  Ints dims_;
  int64_t size_;
  std::shared_ptr<const Storage> storage_;
  std::shared_ptr<const std::vector<std::string>> strings_;
};

// The number of elements; empty for negative sizes and past the limit.
std::optional<int64_t> CountElements(absl::Span<const int64_t> dims);

}  // namespace lathe

#endif  // IR_TENSOR_H_
