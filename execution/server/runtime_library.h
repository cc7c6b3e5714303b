#ifndef EXECUTION_SERVER_RUNTIME_LIBRARY_H_
#define EXECUTION_SERVER_RUNTIME_LIBRARY_H_

#include <string>

namespace lathe::server {

// Returns the dlopen() handle of the file `path`, or if that is empty, of ONNX
// Runtime on the library search path. Disables telemetry. Throws on failure.
void* OpenRuntimeLibrary(const std::string& path);

}  // namespace lathe::server

#endif  // EXECUTION_SERVER_RUNTIME_LIBRARY_H_
