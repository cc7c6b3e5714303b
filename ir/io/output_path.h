#ifndef IR_IO_OUTPUT_PATH_H_
#define IR_IO_OUTPUT_PATH_H_

#include <string>

#include "absl/status/status.h"

namespace lathe {

// Fails if the extension of `path` names a format that cannot be written.
absl::Status CheckOutputExtension(const std::string& path);

}  // namespace lathe

#endif  // IR_IO_OUTPUT_PATH_H_
