#ifndef SUPPORT_MEMORY_H_
#define SUPPORT_MEMORY_H_

#include <cstdint>
#include <string>

namespace lathe {

// The bytes that this process can still allocate: Linux's available memory,
// within its cgroup limits. `root` is a prefix for /proc and /sys, for tests.
int64_t GetAvailableMemory(const std::string& root = "");

}  // namespace lathe

#endif  // SUPPORT_MEMORY_H_
