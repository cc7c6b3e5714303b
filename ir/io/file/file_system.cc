#include "ir/io/file/file_system.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <string>
#include <thread>
#include <utility>

namespace lathe {

void CopyPermissions(const std::string& source, const std::string& target) {
  struct stat status = {};
  if (stat(source.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return;
  const char* file = target.c_str();
  const mode_t mode = status.st_mode & ACCESSPERMS;
  if (lchown(file, status.st_uid, status.st_gid) != 0 &&
      lchown(file, static_cast<uid_t>(-1), status.st_gid) != 0) {
    chmod(file, mode & (S_IRWXU | (mode & S_IRWXO) << 3 | S_IRWXO));
    return;
  }
  constexpr char kAclAttribute[] = "system.posix_acl_access";
  std::array<char, 4096> acl;
  const ssize_t acl_size =
      getxattr(source.c_str(), kAclAttribute, acl.data(), acl.size());
  if (acl_size > 0) {
    lsetxattr(file, kAclAttribute, acl.data(), acl_size, 0);
  } else {
    lremovexattr(file, kAclAttribute);
  }
  chmod(file, mode);
}

absl::Status RenameFileExclusively(const std::string& from,
                                   const std::string& to) {
  // Creating the file reserves its name, on any file system.
  const int descriptor =
      open(to.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (descriptor < 0) return absl::ErrnoToStatus(errno, to + ": cannot write");
  close(descriptor);
  if (rename(from.c_str(), to.c_str()) == 0) return absl::OkStatus();
  const int error = errno;
  unlink(to.c_str());
  return absl::ErrnoToStatus(error, to + ": cannot write");
}

ReplacementDetector::ReplacementDetector(std::string path)
    : path_(std::move(path)),
      descriptor_(open(path_.c_str(), O_PATH | O_CLOEXEC)) {}

ReplacementDetector::~ReplacementDetector() {
  if (descriptor_ >= 0) close(descriptor_);
}

bool ReplacementDetector::WasReplaced() const {
  struct stat before = {}, now = {};
  return fstat(descriptor_, &before) == 0 && stat(path_.c_str(), &now) == 0 &&
         (before.st_dev != now.st_dev || before.st_ino != now.st_ino);
}

DirectoryLock::DirectoryLock(const std::string& directory)
    : descriptor_(open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
  // A parent process may hold the lock, as under flock(1), so do not block.
  const auto deadline =
      std::chrono::steady_clock::now() + std::chrono::seconds(10);
  while (flock(descriptor_, LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK || std::chrono::steady_clock::now() > deadline)
      return;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  is_held_ = true;
}

DirectoryLock::~DirectoryLock() {
  // A forked child may share the descriptor, so closing would not unlock.
  if (is_held_) flock(descriptor_, LOCK_UN);
  if (descriptor_ >= 0) close(descriptor_);
}

}  // namespace lathe
