#include <iterator>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "execution/server/backend.h"
#include "execution/server/ort_api.h"

namespace lathe::server {
namespace {

OutputTensor CopyTensor(const Ort::Value& value, const std::string& name) {
  // By ONNX's number of the type, up to bfloat16; 0 for strings.
  constexpr size_t kElementBytes[] = {0, 4, 1, 1, 2, 2, 4,  8, 0,
                                      1, 2, 8, 4, 8, 8, 16, 2};
  const size_t type =
      value.IsTensor() ? value.GetTensorTypeAndShapeInfo().GetElementType() : 0;
  if (type >= std::size(kElementBytes) || kElementBytes[type] == 0)
    throw std::runtime_error("output '" + name + "' is not a numeric tensor");
  const Ort::TensorTypeAndShapeInfo info = value.GetTensorTypeAndShapeInfo();
  const auto* data = static_cast<const char*>(value.GetTensorRawData());
  return {info.GetShape(),
          {data, data + info.GetElementCount() * kElementBytes[type]}};
}

class OrtBackendSession final : public Session {
 public:
  OrtBackendSession(Ort::Session session,
                    const std::vector<InputTensor>& inputs)
      : session_(std::move(session)), output_names_(session_.GetOutputNames()) {
    for (const InputTensor& input : inputs) {
      input_name_pointers_.push_back(input.name.c_str());
      inputs_.push_back(CreateOrtTensor(
          input.data_type, input.dims,
          input.elements.empty() ? std::string_view() : input.elements[0],
          input.elements));
    }
    for (const std::string& name : output_names_)
      output_name_pointers_.push_back(name.c_str());
  }

  void Run() override {
    outputs_.clear();
    outputs_ = session_.Run(Ort::RunOptions(nullptr),
                            input_name_pointers_.data(), inputs_.data(),
                            inputs_.size(), output_name_pointers_.data(),
                            output_name_pointers_.size());
  }

  std::vector<OutputTensor> CopyOutputs() override {
    std::vector<OutputTensor> tensors;
    tensors.reserve(outputs_.size());
    for (size_t i = 0; i < outputs_.size(); ++i)
      tensors.push_back(CopyTensor(outputs_[i], output_names_[i]));
    return tensors;
  }

 private:
  Ort::Session session_;
  std::vector<std::string> output_names_;
  std::vector<const char*> input_name_pointers_, output_name_pointers_;
  std::vector<Ort::Value> inputs_, outputs_;
};

class OrtBackend final : public Backend {
 public:
  explicit OrtBackend(const OrtApiBase& api_base)
      : version_(api_base.GetVersionString()),
        environment_(InitializeOrt(api_base)) {}

  void Describe(RuntimeDescription& description) const override {
    description.name = RuntimeDescription::kOnnxRuntime;
    description.version = version_;
  }

  std::unique_ptr<Session> CreateSession(const Model& model) override {
    return std::make_unique<OrtBackendSession>(
        CreateOrtSession(
            environment_, model.path, model.bytes,
            CreateOrtSessionOptions(model.optimize, model.thread_count)),
        model.inputs);
  }

  void SaveOptimizedModel(const Model& model,
                          const std::string& path) override {
    Ort::SessionOptions options =
        CreateOrtSessionOptions(model.optimize, model.thread_count);
    options.SetOptimizedModelFilePath(path.c_str());
    CreateOrtSession(environment_, model.path, model.bytes, options);
  }

 private:
  std::string version_;
  Ort::Env environment_;
};

}  // namespace

std::unique_ptr<Backend> CreateOrtBackend(void* library) {
  const OrtApiBase* api_base = FindOrtApiBase(library);
  return api_base ? std::make_unique<OrtBackend>(*api_base) : nullptr;
}

}  // namespace lathe::server
