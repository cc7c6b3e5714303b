#include "ir/io/output_path.h"

#include <string>
#include <string_view>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace lathe {
namespace {

struct ForeignFormat {
  std::string_view name, extensions;
};

constexpr ForeignFormat kForeignFormats[] = {
    {"TensorFlow Lite", ".tflite .lite"},
    {"ONNX Runtime's own format", ".ort"},
    {"PyTorch", ".pt .pth .pt2 .pte .ptl .torchscript"},
    {"a checkpoint", ".ckpt .meta .safetensors .gguf .npy .npz .pkl"},
    {"Keras", ".h5 .hdf5 .keras"},
    {"TensorRT", ".engine .plan .trt"},
    {"Core ML", ".mlmodel .mlpackage .mlmodelc"},
    {"OpenVINO IR", ".xml"},
    {"another engine",
     ".caffemodel .dlc .hef .mlir .mnn .ncnn .nnef .param .pdmodel .rknn"},
    {"JSON", ".json .onnxjson"},
    {"protobuf text", ".prototxt .textproto .txtpb"},
    {"an archive", ".bz2 .gz .tar .tgz .xz .zip .zst"}};

}  // namespace

absl::Status CheckOutputExtension(const std::string& path) {
  for (const auto& [name, extensions] : kForeignFormats) {
    for (const std::string_view extension : absl::StrSplit(extensions, ' ')) {
      if (!absl::EndsWithIgnoreCase(path, extension)) continue;
      return absl::InvalidArgumentError(absl::StrCat(
          path, ": cannot write ", extension, " files (", name,
          "); use .onnx or .onnxtxt, or .pb or .pbtxt for a GraphDef"));
    }
  }
  return absl::OkStatus();
}

}  // namespace lathe
