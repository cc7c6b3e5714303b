#ifndef FUZZ_READERS_H_
#define FUZZ_READERS_H_

#include <string_view>

#include "absl/status/status.h"

// Passes arbitrary bytes to each reader. Rejecting them is not a failure; an
// error status indicates a bug in GraphLathe. An accepted model also runs
// through the passes and the writers.

namespace lathe::fuzz {

absl::Status CheckBinaryReader(std::string_view bytes);
absl::Status CheckGraphDefReader(std::string_view bytes);
absl::Status CheckTextReader(std::string_view bytes);
absl::Status CheckProfileReader(std::string_view bytes);

}  // namespace lathe::fuzz

#endif  // FUZZ_READERS_H_
