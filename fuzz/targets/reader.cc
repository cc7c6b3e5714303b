// Built once for each reader; LATHE_READER names its check.

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <iostream>

#include "fuzz/readers.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const absl::Status status =
      lathe::fuzz::LATHE_READER({reinterpret_cast<const char*>(data), size});
  if (status.ok()) return 0;
  std::cerr << status.message() << "\n";
  std::abort();
}
