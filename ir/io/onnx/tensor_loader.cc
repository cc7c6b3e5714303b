#include "ir/io/onnx/tensor_loader.h"

#include <algorithm>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "ir/io/file/mapped_file.h"
#include "ir/proto/convert.h"

namespace lathe {
namespace {

namespace fs = std::filesystem;
using onnx::TensorProto;

bool IsInDirectory(const fs::path& path, const fs::path& directory) {
  return !directory.empty() && std::mismatch(directory.begin(), directory.end(),
                                             path.begin(), path.end())
                                       .first == directory.end();
}

// Whether that field is where a tensor of this type keeps its data.
bool HoldsData(const Payload& payload, const TensorProto& proto) {
  if (payload.field == TensorProto::kRawDataFieldNumber) return true;
  const bool singles = proto.data_type() == TensorProto::FLOAT ||
                       proto.data_type() == TensorProto::COMPLEX64;
  const bool doubles = proto.data_type() == TensorProto::DOUBLE ||
                       proto.data_type() == TensorProto::COMPLEX128;
  return !proto.has_raw_data() &&
         (payload.field == TensorProto::kFloatDataFieldNumber ? singles
                                                              : doubles);
}

}  // namespace

TensorLoader::TensorLoader(std::shared_ptr<const MappedFile> source,
                           Payloads payloads, std::string model_path)
    : source_(std::move(source)),
      payloads_(std::move(payloads)),
      model_path_(std::move(model_path)) {}

absl::StatusOr<Tensor> TensorLoader::LoadTensor(const TensorProto& proto) {
  if (proto.data_location() == TensorProto::EXTERNAL)
    return LoadExternalTensor(proto);
  const auto it = payloads_.find(&proto);
  if (it == payloads_.end() || !HoldsData(it->second, proto)) {
    return TensorFromProto(proto);
  }
  const std::string_view bytes = it->second.bytes;
  return TensorFromPayload(proto, bytes.size(), source_->CreateStorage(bytes));
}

absl::StatusOr<std::shared_ptr<const MappedFile>>
TensorLoader::OpenExternalDataFile(const std::string& location) {
  if (model_path_.empty()) {
    return absl::InvalidArgumentError(
        "a model in memory has no directory for external data");
  }
  std::error_code error;
  const fs::path model = fs::absolute(model_path_, error);
  const fs::path path = model.parent_path() / location;
  if (const auto it = external_data_files_.find(path);
      it != external_data_files_.end()) {
    return it->second;
  }
  // Download caches link a model and its data into one directory of blobs.
  const fs::path real = fs::weakly_canonical(path, error);
  if (location.empty() || location.find('\0') != std::string::npos ||
      fs::path(location).is_absolute() ||
      (!IsInDirectory(real, fs::canonical(model.parent_path(), error)) &&
       !(fs::is_symlink(path, error) &&
         real.parent_path() == fs::canonical(model, error).parent_path()))) {
    return absl::InvalidArgumentError(
        absl::StrCat("the location is outside the model directory '",
                     model.parent_path().string(), "'"));
  }
  ABSL_ASSIGN_OR_RETURN(std::shared_ptr<const MappedFile> file,
                        MappedFile::Open(path));
  return external_data_files_[path] = std::move(file);
}

absl::StatusOr<Tensor> TensorLoader::LoadExternalTensor(
    const TensorProto& proto) {
  std::string location;
  size_t offset = 0;
  size_t length = GetByteSize(static_cast<DataType>(proto.data_type()),
                              CountElements(proto.dims()).value_or(0));
  bool has_valid_range = true;
  for (const onnx::StringStringEntryProto& entry : proto.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset")
      has_valid_range &= absl::SimpleAtoi(entry.value(), &offset);
    if (entry.key() == "length")
      has_valid_range &= absl::SimpleAtoi(entry.value(), &length);
  }
  const auto make_error = [&](std::string_view cause) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot read the external data '", location,
                     "' of tensor '", proto.name(), "': ", cause));
  };
  if (!has_valid_range)
    return make_error("the offset or length is not a number");
  const auto file = OpenExternalDataFile(location);
  if (!file.ok()) return make_error(file.status().message());
  const std::string_view bytes = (*file)->bytes();
  if (offset > bytes.size() || length > bytes.size() - offset) {
    return make_error(
        absl::StrCat("the file has only ", bytes.size(), " bytes"));
  }
  return TensorFromPayload(
      proto, length, (*file)->CreateStorage(bytes.substr(offset, length)));
}

absl::Status TensorLoader::EmbedTensorData(google::protobuf::Message& message) {
  if (auto* proto =
          google::protobuf::DynamicCastMessage<TensorProto>(&message)) {
    if (const auto payload = payloads_.extract(proto)) {
      RestorePayload(payload.mapped(), *proto);
    }
    if (proto->data_location() != TensorProto::EXTERNAL)
      return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(const Tensor tensor, LoadExternalTensor(*proto));
    proto->clear_external_data();
    proto->clear_data_location();
    TensorToProto(tensor, *proto);
    return absl::OkStatus();
  }
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const google::protobuf::FieldDescriptor* field : fields) {
    if (field->message_type() == nullptr) continue;
    if (!field->is_repeated()) {
      ABSL_RETURN_IF_ERROR(
          EmbedTensorData(*reflection.MutableMessage(&message, field)));
      continue;
    }
    for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
      ABSL_RETURN_IF_ERROR(EmbedTensorData(
          *reflection.MutableRepeatedMessage(&message, field, i)));
    }
  }
  return absl::OkStatus();
}

}  // namespace lathe
