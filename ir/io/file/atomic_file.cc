#include "ir/io/file/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "ir/io/file/file_system.h"

namespace lathe {
namespace {

namespace fs = std::filesystem;
constexpr size_t kWriteBufferBytes = size_t{256} << 10;

absl::Status WriteFully(const std::string& path, std::string_view bytes,
                        absl::FunctionRef<ssize_t(std::string_view)> write) {
  while (!bytes.empty()) {
    const ssize_t written = write(bytes);
    if (written >= 0) {
      bytes.remove_prefix(written);
    } else if (errno != EINTR) {
      return absl::ErrnoToStatus(errno, absl::StrCat(path, ": cannot write"));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<AtomicFile>> AtomicFile::Create(
    const std::string& path) {
  std::unique_ptr<AtomicFile> file(new AtomicFile);
  file->path_ = path;
  struct stat existing = {};
  const bool exists = stat(path.c_str(), &existing) == 0;
  if (exists && !S_ISREG(existing.st_mode)) {
    // Renaming would replace a device or a pipe, such as /dev/null.
    file->descriptor_ = open(path.c_str(), O_WRONLY | O_CLOEXEC);
    if (file->descriptor_ < 0) return absl::ErrnoToStatus(errno, path);
    return file;
  }
  // A link is replaced, not followed: a download cache may share its target.
  static std::atomic<int> serial = 0;
  std::string temporary;
  do {
    temporary = fs::path(path).replace_filename(
        absl::StrCat("graphlathe-", getpid(), "-", serial++, ".tmp"));
    // Whoever opens the file before it has its mode could read it later.
    file->descriptor_ =
        open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
             exists ? 0600 : 0666);
  } while (file->descriptor_ < 0 && errno == EEXIST);
  if (file->descriptor_ < 0) {
    return absl::ErrnoToStatus(errno, absl::StrCat(path, ": cannot write"));
  }
  file->temporary_path_ = temporary;
  CopyPermissions(path, temporary);
  return file;
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_path_.empty()) unlink(temporary_path_.c_str());
}

void AtomicFile::WriteUnbuffered(std::string_view bytes) {
  if (!status_.ok()) return;
  status_ = WriteFully(path_, bytes, [&](std::string_view rest) {
    return write(descriptor_, rest.data(), rest.size());
  });
}

void AtomicFile::Write(std::string_view bytes) {
  if (buffer_.size() + bytes.size() > kWriteBufferBytes) {
    WriteUnbuffered(buffer_);
    buffer_.clear();
  }
  if (bytes.size() > kWriteBufferBytes) return WriteUnbuffered(bytes);
  buffer_.append(bytes);
}

void AtomicFile::Reserve(int64_t size) {
  // Writing is quicker into blocks that exist. It reports any error itself.
  fallocate(descriptor_, 0, 0, size);
}

absl::Status AtomicFile::WriteAt(int64_t offset, std::string_view bytes) const {
  return WriteFully(path_, bytes, [&](std::string_view rest) {
    return pwrite(descriptor_, rest.data(), rest.size(),
                  offset + (rest.data() - bytes.data()));
  });
}

absl::Status AtomicFile::Close(bool durable) {
  if (descriptor_ < 0) return status_;
  WriteUnbuffered(buffer_);
  const bool synced =
      !durable || temporary_path_.empty() || fsync(descriptor_) == 0;
  if (close(std::exchange(descriptor_, -1)) != 0 || !synced) {
    status_.Update(
        absl::ErrnoToStatus(errno, absl::StrCat(path_, ": cannot write")));
  }
  return status_;
}

absl::Status AtomicFile::Commit() {
  ABSL_RETURN_IF_ERROR(Close());
  if (!temporary_path_.empty() &&
      rename(temporary_path_.c_str(), path_.c_str()) != 0) {
    return absl::ErrnoToStatus(errno, absl::StrCat(path_, ": cannot write"));
  }
  temporary_path_.clear();
  return absl::OkStatus();
}

absl::Status WriteFile(const std::string& path, std::string_view bytes) {
  ABSL_ASSIGN_OR_RETURN(const auto file, AtomicFile::Create(path));
  file->Write(bytes);
  return file->Commit();
}

bool IsSameFile(const std::string& a, const std::string& b) {
  std::error_code missing;
  return fs::equivalent(a, b, missing);
}

}  // namespace lathe
