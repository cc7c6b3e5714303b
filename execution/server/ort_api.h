#ifndef EXECUTION_SERVER_ORT_API_H_
#define EXECUTION_SERVER_ORT_API_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#define ORT_API_MANUAL_INIT
#include "onnxruntime_cxx_api.h"

// Helpers over ONNX Runtime's API, for the server and for OrtSession. They
// throw on failure.

namespace lathe::server {

// Null unless `library` is ONNX Runtime.
const OrtApiBase* FindOrtApiBase(void* library);

// Makes `api_base` the process's ONNX Runtime. Call it once, before the rest.
Ort::Env InitializeOrt(const OrtApiBase& api_base);

Ort::SessionOptions CreateOrtSessionOptions(bool optimize, int thread_count);

// Loads the file `path`, or `bytes` if `path` is empty.
Ort::Session CreateOrtSession(const Ort::Env& environment,
                              const std::string& path, std::string_view bytes,
                              const Ort::SessionOptions& options);

// Copies `strings` for a string tensor, and `bytes` for any other.
Ort::Value CreateOrtTensor(int data_type, std::span<const int64_t> dims,
                           std::string_view bytes,
                           std::span<const std::string> strings);

}  // namespace lathe::server

#endif  // EXECUTION_SERVER_ORT_API_H_
