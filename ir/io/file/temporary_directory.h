#ifndef IR_IO_FILE_TEMPORARY_DIRECTORY_H_
#define IR_IO_FILE_TEMPORARY_DIRECTORY_H_

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace lathe {

// A new directory that is removed, with its contents, along with this object.
class TemporaryDirectory {
 public:
  static absl::StatusOr<std::unique_ptr<TemporaryDirectory>> Create();

  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory();

  std::string GetPath(std::string_view name) const;

 private:
  explicit TemporaryDirectory(std::string path) : path_(std::move(path)) {}

  std::string path_;
};

}  // namespace lathe

#endif  // IR_IO_FILE_TEMPORARY_DIRECTORY_H_
