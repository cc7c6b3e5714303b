#include "execution/onnxruntime/ort_session.h"

#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "execution/runtime_errors.h"
#include "execution/server/ort_api.h"
#include "execution/server/runtime_library.h"

namespace lathe {
namespace {

// The library is not linked, since most runs without verification never need
// it.
const Ort::Env& GetEnvironment() {
  static const auto* const kEnvironment = [] {
    const OrtApiBase* api_base =
        server::FindOrtApiBase(server::OpenRuntimeLibrary(""));
    if (api_base == nullptr)
      throw std::runtime_error("libonnxruntime.so.1 is not ONNX Runtime");
    return new Ort::Env(server::InitializeOrt(*api_base));
  }();
  return *kEnvironment;
}

Ort::Value ConvertToOrtValue(const Tensor& tensor) {
  const int data_type = static_cast<int>(tensor.dtype());
  if (tensor.dtype() == DataType::kString)
    return server::CreateOrtTensor(data_type, tensor.dims(), {},
                                   tensor.strings());
  const Bytes bytes = tensor.size() > 0 ? tensor.Read() : Bytes();
  return server::CreateOrtTensor(data_type, tensor.dims(), bytes.view, {});
}

// A result's bytes, where the runtime put them.
class OrtStorage final : public Storage {
 public:
  explicit OrtStorage(Ort::Value value)
      : value_(std::make_shared<Ort::Value>(std::move(value))) {}

  Bytes Read(size_t offset, size_t size) const override {
    return {
        {static_cast<const char*>(value_->GetTensorRawData()) + offset, size},
        value_};
  }

 private:
  std::shared_ptr<Ort::Value> value_;
};

void CollectTensors(Ort::Value value, Output& output) {
  if (value == nullptr || !value.HasValue()) return;
  if (!value.IsTensor()) {
    const bool map = value.GetTypeInfo().GetONNXType() == ONNX_TYPE_MAP;
    const int parts = map ? 2 : static_cast<int>(value.GetCount());
    const Ort::AllocatorWithDefaultOptions allocator;
    for (int i = 0; i < parts; ++i)
      CollectTensors(value.GetValue(i, allocator), output);
    return;
  }
  const Ort::TensorTypeAndShapeInfo info = value.GetTensorTypeAndShapeInfo();
  const auto dtype = static_cast<DataType>(info.GetElementType());
  if (dtype != DataType::kString) {
    output.emplace_back(dtype, info.GetShape(),
                        std::make_shared<OrtStorage>(std::move(value)));
    return;
  }
  std::vector<std::string> strings(info.GetElementCount());
  for (size_t i = 0; i < strings.size(); ++i)
    strings[i] = value.GetStringTensorElement(i);
  output.push_back(Tensor::FromStrings(info.GetShape(), std::move(strings)));
}

Ort::Session CreateSession(const Program& program, bool optimize,
                           OrtSession::Usage use) {
  const Ort::Env& environment = GetEnvironment();
  Ort::SessionOptions options =
      server::CreateOrtSessionOptions(optimize, /*thread_count=*/1);
  if (use == OrtSession::Usage::kOnce) {
    options.DisableCpuMemArena();
    options.DisableMemPattern();
    options.AddConfigEntry("session.disable_prepacking", "1");
  }
  return server::CreateOrtSession(environment, program.path, program.bytes,
                                  options);
}

}  // namespace

struct OrtSession::State {
  Ort::Session session;
  std::vector<std::string> names;  // Of the inputs, then of the outputs.
  std::vector<const char*> pointers;
  std::vector<Ort::Value> inputs, outputs;
};

OrtSession::OrtSession(const Program& program, const Feeds& feeds,
                       bool optimize, Usage use)
    : state_(new State{CreateSession(program, optimize, use)}) {
  for (const auto& [name, tensor] : feeds) {
    state_->names.push_back(name);
    state_->inputs.push_back(ConvertToOrtValue(tensor));
  }
  for (std::string& name : state_->session.GetOutputNames())
    state_->names.push_back(std::move(name));
  for (const std::string& name : state_->names)
    state_->pointers.push_back(name.c_str());
}

OrtSession::OrtSession(OrtSession&&) noexcept = default;
OrtSession& OrtSession::operator=(OrtSession&&) noexcept = default;
OrtSession::~OrtSession() = default;

void OrtSession::SetInputs(const Feeds& feeds) {
  for (size_t i = 0; i < state_->inputs.size(); ++i)
    state_->inputs[i] = ConvertToOrtValue(feeds.at(state_->names[i]));
}

void OrtSession::Run() {
  const size_t inputs = state_->inputs.size();
  const char* const* names = state_->pointers.data();
  state_->outputs.clear();
  state_->outputs = state_->session.Run(
      Ort::RunOptions(nullptr), names, state_->inputs.data(), inputs,
      names + inputs, state_->pointers.size() - inputs);
}

Outputs OrtSession::TakeOutputs() {
  Outputs outputs;
  for (Ort::Value& value : std::exchange(state_->outputs, {}))
    CollectTensors(std::move(value), outputs.emplace_back());
  return outputs;
}

absl::StatusOr<Outputs> CatchOrtExceptions(absl::FunctionRef<Outputs()> work) {
  try {
    return work();
  } catch (const std::exception& error) {
    return ConvertOrtError(error.what());
  }
}

}  // namespace lathe
