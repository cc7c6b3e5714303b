#ifndef IR_IO_FILE_MAPPED_FILE_H_
#define IR_IO_FILE_MAPPED_FILE_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "ir/tensor.h"

namespace lathe {

// Read-only bytes: a mapped file, or a string. Reading a tensor from a file
// releases its pages afterwards, so resident memory does not grow with the
// model's size.
class MappedFile : public std::enable_shared_from_this<MappedFile> {
 public:
  static absl::StatusOr<std::shared_ptr<const MappedFile>> Open(
      const std::string& path);
  static std::shared_ptr<const MappedFile> FromString(std::string bytes);

  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return bytes_; }
  // `part` must lie within bytes().
  std::shared_ptr<const Storage> CreateStorage(std::string_view part) const;
  // Drops the pages around `part` from memory, at once or after a few more
  // calls. They stay readable.
  void ReleasePages(std::string_view part) const;

 private:
  MappedFile() = default;

  // How much more its storages may keep as copies of small tensors.
  mutable std::atomic<int64_t> copy_budget_bytes_ = Tensor::kChunkBytes;
  std::string owned_;
  std::string_view bytes_;
  bool mapped_ = false;
};

// Text without the byte order mark that Windows editors put first.
std::string_view StripByteOrderMark(std::string_view text);

}  // namespace lathe

#endif  // IR_IO_FILE_MAPPED_FILE_H_
