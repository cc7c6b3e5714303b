#include "execution/server/cpu_info.h"

#include <sched.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <set>
#include <string>
#include <string_view>

namespace lathe::server {
namespace {

// The distinct values of `key` in /proc/cpuinfo, joined by "+".
std::string ReadCpuInfoField(std::string_view key) {
  std::ifstream file("/proc/cpuinfo");
  std::set<std::string> values;
  for (std::string line; std::getline(file, line);) {
    const size_t separator = line.find(": ");
    if (line.starts_with(key) && separator != std::string::npos)
      values.insert(line.substr(separator + 2));
  }
  std::string text;
  for (const std::string& value : values)
    text += (text.empty() ? "" : "+") + value;
  return text;
}

std::string GetCpuName() {
  utsname system = {};
  uname(&system);
  // Arm CPUs have numbers in place of a name.
  if (const std::string part = ReadCpuInfoField("CPU part"); !part.empty()) {
    return std::string(system.machine) + " implementer " +
           ReadCpuInfoField("CPU implementer") + " part " + part;
  }
#if defined(__x86_64__)
  if (std::string name = ReadCpuInfoField("model name"); !name.empty())
    return name;
#endif
  return system.machine;
}

// The size of the cache at `level` of core `cpu`, or 0. On Arm, sysconf() does
// not have it.
int64_t ReadCacheBytes(int cpu, int level) {
  for (int index = 0;; ++index) {
    const std::string directory = "/sys/devices/system/cpu/cpu" +
                                  std::to_string(cpu) + "/cache/index" +
                                  std::to_string(index);
    int actual_level = 0;
    if (!(std::ifstream(directory + "/level") >> actual_level)) break;
    int64_t kibibytes = 0;
    if (actual_level == level &&
        std::ifstream(directory + "/size") >> kibibytes) {
      return kibibytes << 10;
    }
  }
  return std::max<int64_t>(
      sysconf(level == 2 ? _SC_LEVEL2_CACHE_SIZE : _SC_LEVEL3_CACHE_SIZE), 0);
}

}  // namespace

void DescribeCpu(RuntimeDescription& description) {
  description.cpu_name = GetCpuName();
#if defined(__x86_64__)
  description.instruction_set =
      __builtin_cpu_supports("avx512f") ? "avx512" : "avx2";
#else
  description.instruction_set = "neon";
#endif
  cpu_set_t cpus;
  description.core_count =
      sched_getaffinity(0, sizeof(cpus), &cpus) == 0
          ? CPU_COUNT(&cpus)
          : static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
  const int cpu = sched_getcpu();
  description.cache_bytes = ReadCacheBytes(cpu, 2);
  description.shared_cache_bytes = ReadCacheBytes(cpu, 3);
}

}  // namespace lathe::server
