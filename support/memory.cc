#include "support/memory.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"

namespace lathe {
namespace {

namespace fs = std::filesystem;

// The number after the word `key`, or without one the file's first word.
std::optional<int64_t> ReadNumber(const fs::path& path,
                                  const std::string& key = "") {
  std::ifstream file(path);
  for (std::string word; word != key && file >> word;) {
  }
  int64_t number = 0;
  return file >> number ? std::optional(number) : std::nullopt;
}

// The files of one cgroup version. The page cache is reclaimable, so it counts
// as free.
struct CgroupLayout {
  const char *controller, *directory, *limit, *resident, *shared;
};
constexpr CgroupLayout kCgroupLayouts[] = {
    {"", "/sys/fs/cgroup", "memory.max", "anon", "shmem"},
    {"memory", "/sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss",
     "total_shmem"}};

}  // namespace

int64_t GetAvailableMemory(const std::string& root) {
  const auto kilobytes = ReadNumber(root + "/proc/meminfo", "MemAvailable:");
  int64_t bytes = kilobytes ? *kilobytes * 1024
                            : sysconf(_SC_AVPHYS_PAGES) * sysconf(_SC_PAGESIZE);
  std::ifstream memberships(root + "/proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {
    const std::vector<std::string> fields =
        absl::StrSplit(line, absl::MaxSplits(':', 2));
    for (const CgroupLayout& layout : kCgroupLayouts) {
      if (fields.size() != 3 || fields[1] != layout.controller) continue;
      // Each ancestor cgroup may have a limit.
      fs::path directory = root + layout.directory;
      for (const fs::path& component : fs::path(fields[2])) {
        directory /= component.relative_path();
        const auto read_usage = [&](const char* key) {
          return ReadNumber(directory / "memory.stat", key).value_or(0);
        };
        if (const auto limit = ReadNumber(directory / layout.limit)) {
          bytes = std::min(bytes, *limit - read_usage(layout.resident) -
                                      read_usage(layout.shared));
        }
      }
    }
  }
  return std::max<int64_t>(bytes, 0);
}

}  // namespace lathe
