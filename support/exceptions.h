#ifndef SUPPORT_EXCEPTIONS_H_
#define SUPPORT_EXCEPTIONS_H_

#include <exception>
#include <new>

#include "absl/status/status.h"

namespace lathe {

// The status that the library's entry points return instead of throwing.
inline absl::Status ConvertToStatus(const std::exception& error) {
  return dynamic_cast<const std::bad_alloc*>(&error) != nullptr
             ? absl::ResourceExhaustedError("out of memory")
             : absl::InternalError(error.what());
}

}  // namespace lathe

#endif  // SUPPORT_EXCEPTIONS_H_
