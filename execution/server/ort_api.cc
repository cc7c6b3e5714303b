#include "execution/server/ort_api.h"

#include <dlfcn.h>

#include <cstring>
#include <stdexcept>
#include <string>

namespace lathe::server {

const OrtApiBase* FindOrtApiBase(void* library) {
  void* entry = dlsym(library, "OrtGetApiBase");
  return entry ? reinterpret_cast<decltype(&OrtGetApiBase)>(entry)() : nullptr;
}

Ort::Env InitializeOrt(const OrtApiBase& api_base) {
  // The oldest interface that has all we call, so that older libraries load.
  constexpr int kApiVersion = 16;
  const OrtApi* api = api_base.GetApi(kApiVersion);
  if (api == nullptr) {
    throw std::runtime_error(std::string("ONNX Runtime ") +
                             api_base.GetVersionString() + " is older than 1." +
                             std::to_string(kApiVersion));
  }
  Ort::InitApi(api);
  Ort::Env environment(ORT_LOGGING_LEVEL_FATAL, "graphlathe");
  environment.DisableTelemetryEvents();
  return environment;
}

Ort::SessionOptions CreateOrtSessionOptions(bool optimize, int thread_count) {
  Ort::SessionOptions options;
  options.SetGraphOptimizationLevel(optimize ? ORT_ENABLE_ALL
                                             : ORT_DISABLE_ALL);
  options.SetIntraOpNumThreads(thread_count);
  // Otherwise the idle threads of one model would slow the next.
  options.AddConfigEntry("session.force_spinning_stop", "1");
  return options;
}

Ort::Session CreateOrtSession(const Ort::Env& environment,
                              const std::string& path, std::string_view bytes,
                              const Ort::SessionOptions& options) {
  return path.empty()
             ? Ort::Session(environment, bytes.data(), bytes.size(), options)
             : Ort::Session(environment, path.c_str(), options);
}

Ort::Value CreateOrtTensor(int data_type, std::span<const int64_t> dims,
                           std::string_view bytes,
                           std::span<const std::string> strings) {
  const Ort::AllocatorWithDefaultOptions allocator;
  Ort::Value value = Ort::Value::CreateTensor(
      allocator, dims.data(), dims.size(),
      static_cast<ONNXTensorElementDataType>(data_type));
  if (data_type == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING) {
    for (size_t i = 0; i < strings.size(); ++i)
      value.FillStringTensorElement(strings[i].c_str(), i);
  } else if (!bytes.empty()) {
    std::memcpy(value.GetTensorMutableRawData(), bytes.data(), bytes.size());
  }
  return value;
}

}  // namespace lathe::server
