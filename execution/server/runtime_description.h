#ifndef EXECUTION_SERVER_RUNTIME_DESCRIPTION_H_
#define EXECUTION_SERVER_RUNTIME_DESCRIPTION_H_

#include <cstdint>
#include <string>
#include <string_view>

namespace lathe {

// A runtime library, and the device that it runs on.
struct RuntimeDescription {
  static constexpr std::string_view kOnnxRuntime = "ONNX Runtime";
  static constexpr std::string_view kOpenVino = "OpenVINO";

  std::string name;     // One of the two above.
  std::string version;  // Such as "1.32.0".
  std::string cpu_name;
  std::string instruction_set;  // "avx512", "avx2" or "neon".
  int core_count = 1;           // Logical cores that the process may use.
  // The sizes of the level 2 and level 3 caches; 0 if unknown.
  int64_t cache_bytes = 0, shared_cache_bytes = 0;
};

}  // namespace lathe

#endif  // EXECUTION_SERVER_RUNTIME_DESCRIPTION_H_
