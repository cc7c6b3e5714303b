#ifndef IR_IO_ONNX_TENSOR_LOADER_H_
#define IR_IO_ONNX_TENSOR_LOADER_H_

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/io/file/mapped_file.h"
#include "ir/io/onnx/zero_copy_parser.h"
#include "ir/tensor.h"
#include "onnx/onnx_pb.h"

namespace lathe {

// Loads a tensor's data from its message, from a zero-copy payload, or from an
// external data file, which must be in the model directory.
class TensorLoader {
 public:
  TensorLoader() = default;
  // Without a `model_path`, external data files are an error.
  TensorLoader(std::shared_ptr<const MappedFile> source, Payloads payloads,
               std::string model_path);

  absl::StatusOr<Tensor> LoadTensor(const onnx::TensorProto& proto);

  // Moves the data of all tensors within `message` into it, so that it can be
  // stored as an opaque proto.
  absl::Status EmbedTensorData(google::protobuf::Message& message);

  // The external data files opened so far, by path.
  const std::map<std::string, std::shared_ptr<const MappedFile>>&
  external_data_files() const {
    return external_data_files_;
  }

 private:
  absl::StatusOr<std::shared_ptr<const MappedFile>> OpenExternalDataFile(
      const std::string& location);
  absl::StatusOr<Tensor> LoadExternalTensor(const onnx::TensorProto& proto);

  std::shared_ptr<const MappedFile> source_;
  Payloads payloads_;
  std::string model_path_;
  std::map<std::string, std::shared_ptr<const MappedFile>> external_data_files_;
};

}  // namespace lathe

#endif  // IR_IO_ONNX_TENSOR_LOADER_H_
