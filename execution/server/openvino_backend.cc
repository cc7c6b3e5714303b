// Calls OpenVINO's C API without its headers. It avoids the element type enum,
// whose numbers differ between releases.

#include <dlfcn.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "execution/server/backend.h"

namespace lathe::server {
namespace {

// The layouts of ov_shape_t and ov_version_t.
struct Shape {
  int64_t rank;
  const int64_t* dims;
};
struct Version {
  const char* build_number;
  const char* description;
};

// Owns one of the API's opaque objects.
using Handle = std::unique_ptr<void, void (*)(void*)>;

class Api {
 public:
  explicit Api(void* library) : library_(library) {}

  template <typename Function>
  Function* GetFunction(const char* name) const {
    void* symbol = dlsym(library_, name);
    if (symbol == nullptr)
      throw std::runtime_error(std::string("this OpenVINO lacks ") + name);
    return reinterpret_cast<Function*>(symbol);
  }

  void CheckStatus(int status) const {
    if (status == 0) return;
    const char* message = GetFunction<const char*()>("ov_get_last_err_msg")();
    throw std::runtime_error(message ? message
                                     : "status " + std::to_string(status));
  }

  // The types of `arguments` must be those of the function's parameters.
  template <typename... Arguments>
  void Call(const char* name, Arguments... arguments) const {
    CheckStatus(GetFunction<int(Arguments...)>(name)(arguments...));
  }

  // Calls a function whose last parameter receives a new object.
  Handle Create(const char* name, const char* deleter_name,
                auto... arguments) const {
    void* object = nullptr;
    Call(name, arguments..., &object);
    return {object, GetFunction<void(void*)>(deleter_name)};
  }

  // Calls a function that reads one property of `object`.
  template <typename T>
  T Get(const char* name, const Handle& object) const {
    T value = {};
    Call(name, object.get(), &value);
    return value;
  }

 private:
  void* library_;
};

Handle CompileModel(const Api& api, const Handle& core, const Model& model) {
  const Handle graph =
      model.path.empty()
          ? api.Create("ov_core_read_model_from_memory_buffer", "ov_model_free",
                       core.get(), model.bytes.data(), model.bytes.size(),
                       static_cast<void*>(nullptr))
          : api.Create("ov_core_read_model", "ov_model_free", core.get(),
                       model.path.c_str(), "");
  constexpr size_t kPropertyArgumentCount = 6;
  void* compiled_model = nullptr;
  api.CheckStatus(
      api.GetFunction<int(void*, void*, const char*, size_t, void**, ...)>(
          "ov_core_compile_model")(
          core.get(), graph.get(), "CPU", kPropertyArgumentCount,
          &compiled_model, "INFERENCE_PRECISION_HINT", "f32",
          "PERFORMANCE_HINT", "LATENCY", "INFERENCE_NUM_THREADS",
          std::to_string(model.thread_count).c_str()));
  return {compiled_model,
          api.GetFunction<void(void*)>("ov_compiled_model_free")};
}

class OpenVinoSession final : public Session {
 public:
  OpenVinoSession(Api api, const Handle& core, const Model& model)
      : api_(api),
        infer_(api.GetFunction<int(void*)>("ov_infer_request_infer")),
        compiled_model_(CompileModel(api, core, model)),
        request_(api.Create("ov_compiled_model_create_infer_request",
                            "ov_infer_request_free", compiled_model_.get())) {
    // OpenVINO may remove an unused input, but all the others need a value.
    size_t unset_count =
        api.Get<size_t>("ov_compiled_model_inputs_size", compiled_model_);
    for (const InputTensor& input : model.inputs)
      unset_count -= SetInput(input) ? 1 : 0;
    if (unset_count != 0)
      throw std::runtime_error("an input of the model has no value");
  }

  void Run() override { api_.CheckStatus(infer_(request_.get())); }

  std::vector<OutputTensor> CopyOutputs() override {
    std::vector<OutputTensor> outputs(
        api_.Get<size_t>("ov_compiled_model_outputs_size", compiled_model_));
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Handle tensor =
          api_.Create("ov_infer_request_get_output_tensor_by_index",
                      "ov_tensor_free", request_.get(), i);
      auto shape = api_.Get<Shape>("ov_tensor_get_shape", tensor);
      outputs[i].dims.assign(shape.dims, shape.dims + shape.rank);
      api_.Call("ov_shape_free", &shape);
      const char* data = api_.Get<char*>("ov_tensor_data", tensor);
      outputs[i].bytes.assign(
          data, data + api_.Get<size_t>("ov_tensor_get_byte_size", tensor));
    }
    return outputs;
  }

 private:
  // Returns false if the compiled model has no such input.
  bool SetInput(const InputTensor& input) {
    constexpr int kStringDataType = 8;
    void* object = nullptr;
    if (api_.GetFunction<int(void*, const char*, void**)>(
            "ov_infer_request_get_tensor")(request_.get(), input.name.c_str(),
                                           &object) != 0) {
      return false;
    }
    const Handle tensor(object,
                        api_.GetFunction<void(void*)>("ov_tensor_free"));
    api_.Call("ov_tensor_set_shape", object,
              Shape{std::ssize(input.dims), input.dims.data()});
    if (input.data_type == kStringDataType ||
        input.elements.at(0).size() !=
            api_.Get<size_t>("ov_tensor_get_byte_size", tensor)) {
      throw std::runtime_error("input '" + input.name +
                               "' has an unsupported element type");
    }
    std::ranges::copy(input.elements[0],
                      api_.Get<char*>("ov_tensor_data", tensor));
    return true;
  }

  Api api_;
  int (*infer_)(void*);
  Handle compiled_model_, request_;
};

class OpenVinoBackend final : public Backend {
 public:
  explicit OpenVinoBackend(Api api)
      : api_(api), core_(api.Create("ov_core_create", "ov_core_free")) {}

  void Describe(RuntimeDescription& description) const override {
    Version version = {};
    api_.Call("ov_get_openvino_version", &version);
    // The release is followed by "-", a build number and a commit.
    const std::string_view build = version.build_number;
    description.name = RuntimeDescription::kOpenVino;
    description.version = build.substr(0, build.find('-'));
    api_.GetFunction<void(Version*)>("ov_version_free")(&version);
  }

  std::unique_ptr<Session> CreateSession(const Model& model) override {
    return std::make_unique<OpenVinoSession>(api_, core_, model);
  }

  void SaveOptimizedModel(const Model&, const std::string&) override {
    throw std::runtime_error("only ONNX Runtime can save its optimized graph");
  }

 private:
  Api api_;
  Handle core_;
};

}  // namespace

std::unique_ptr<Backend> CreateOpenVinoBackend(void* library) {
  if (dlsym(library, "ov_core_create") == nullptr) return nullptr;
  return std::make_unique<OpenVinoBackend>(Api(library));
}

}  // namespace lathe::server
