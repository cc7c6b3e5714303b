#ifndef IR_IO_FILE_FILE_SYSTEM_H_
#define IR_IO_FILE_FILE_SYSTEM_H_

#include <string>

#include "absl/status/status.h"

// Helpers for replacing files that other users and processes also access.

namespace lathe {

// Gives `target` the mode, ACL, owner and group of the regular file `source`,
// if that exists, as far as this process may. Where the group cannot be kept,
// the new one gets no more access than others have.
void CopyPermissions(const std::string& source, const std::string& target);

// Fails with AlreadyExists if `to` exists.
absl::Status RenameFileExclusively(const std::string& from,
                                   const std::string& to);

// Detects that another file has replaced the one at `path`.
class ReplacementDetector {
 public:
  explicit ReplacementDetector(std::string path);
  ReplacementDetector(const ReplacementDetector&) = delete;
  ReplacementDetector& operator=(const ReplacementDetector&) = delete;
  ~ReplacementDetector();

  bool WasReplaced() const;

 private:
  std::string path_;
  int descriptor_;  // Keeps the inode number from being reused.
};

// An advisory lock that excludes other holders, in any process. It is not held
// if the directory cannot be locked, or stays locked for 10 seconds.
class DirectoryLock {
 public:
  explicit DirectoryLock(const std::string& directory);
  DirectoryLock(const DirectoryLock&) = delete;
  DirectoryLock& operator=(const DirectoryLock&) = delete;
  ~DirectoryLock();

  bool is_held() const { return is_held_; }

 private:
  int descriptor_;
  bool is_held_ = false;
};

}  // namespace lathe

#endif  // IR_IO_FILE_FILE_SYSTEM_H_
