#include "execution/server/runtime_library.h"

#include <dlfcn.h>

#include <cstdlib>
#include <stdexcept>
#include <string>
#include <vector>

namespace lathe::server {

void* OpenRuntimeLibrary(const std::string& path) {
  // Official builds otherwise upload usage events, and store a device id.
  // OpenVINO's telemetry is only in its Python package.
  setenv("ORT_DISABLE_TELEMETRY", "1", /*overwrite=*/1);
  // dlopen() searches for a name without a slash, on the run path too.
  std::vector<std::string> names = {"libonnxruntime.so.1", "libonnxruntime.so"};
  if (!path.empty())
    names = {path.find('/') == std::string::npos ? "./" + path : path};
  std::string first_error;
  for (const std::string& name : names) {
    if (void* library = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL))
      return library;
    if (first_error.empty()) first_error = dlerror();
  }
  throw std::runtime_error("cannot load the runtime from " + first_error);
}

}  // namespace lathe::server
