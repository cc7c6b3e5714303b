#ifndef IR_IO_FILE_ATOMIC_FILE_H_
#define IR_IO_FILE_ATOMIC_FILE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace lathe {

// A file that appears under its name only when it is complete. Until Commit(),
// a file of that name is untouched, and destroying this object removes the
// temporary file.
class AtomicFile {
 public:
  static absl::StatusOr<std::unique_ptr<AtomicFile>> Create(
      const std::string& path);

  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  // Errors are reported by Close() and Commit().
  void Write(std::string_view bytes);
  // Instead of Write(), where there is a temporary_path(), several threads may
  // fill the file with these.
  void Reserve(int64_t size);
  absl::Status WriteAt(int64_t offset, std::string_view bytes) const;
  // Completes the file under temporary_path(). `durable` waits for the disk.
  absl::Status Close(bool durable = false);
  absl::Status Commit();

  const std::string& temporary_path() const { return temporary_path_; }
  // Leaves the file under temporary_path() after destruction.
  void KeepTemporaryFile() { temporary_path_.clear(); }

 private:
  AtomicFile() = default;
  void WriteUnbuffered(std::string_view bytes);

  std::string path_, temporary_path_, buffer_;
  int descriptor_ = -1;
  absl::Status status_;
};

absl::Status WriteFile(const std::string& path, std::string_view bytes);

bool IsSameFile(const std::string& a, const std::string& b);

}  // namespace lathe

#endif  // IR_IO_FILE_ATOMIC_FILE_H_
