#include "ir/io/tensorflow/declared_types.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>

#include "ir/io/tensorflow/signatures.h"
#include "ir/limits.h"

namespace lathe::tf {
namespace {

int64_t GetSizeAttr(const NodeDef& node, const std::string& key,
                    int64_t default_value = -1) {
  const int64_t* size = node.Get<int64_t>(key);
  return size ? std::clamp<int64_t>(*size, -1, INT32_MAX) : default_value;
}

// The channels and frames of Mfcc(AudioSpectrogram(DecodeWav(file))), which is
// where speech models are cut.
Ints InferSpectrogramDims(
    const NodeDef& spectrogram,
    absl::FunctionRef<const NodeDef&(std::string_view)> find_node) {
  if (spectrogram.op != "AudioSpectrogram" || spectrogram.inputs.empty())
    return {-1, -1};
  const NodeDef& wav = find_node(spectrogram.inputs[0]);
  const int64_t samples = GetSizeAttr(wav, "desired_samples"),
                window = GetSizeAttr(spectrogram, "window_size"),
                stride = GetSizeAttr(spectrogram, "stride");
  return {GetSizeAttr(wav, "desired_channels"),
          samples >= window && window > 0 && stride > 0
              ? (samples - window) / stride + 1
              : -1};
}

}  // namespace

DataType GetResultType(const NodeDef& node, int port) {
  if (node.op == "DecodeWav")
    return port == 0 ? DataType::kFloat32 : DataType::kInt32;
  if (node.op == "AudioSpectrogram" || node.op == "Mfcc")
    return DataType::kFloat32;
  if (node.op == "DecodeJpeg") return DataType::kUint8;
  if (const auto* types = node.Get<std::vector<DataType>>("output_types");
      types && node.op == "IteratorGetNext" && port < std::ssize(*types))
    return (*types)[port];
  const DataType* type = node.op.starts_with("Placeholder") ||
                                 node.op == "Const" || node.op == "DecodePng"
                             ? node.Get<DataType>("dtype")
                             : nullptr;
  if (node.op == "Exit" || node.op == "Identity" ||
      (node.op == "Merge" && port == 0))
    type = node.Get<DataType>("T");
  return type ? *type : DataType::kUndefined;
}

DataType GetDeclaredOperandType(const NodeDef& node, size_t index,
                                size_t operand_count) {
  if (const auto* types = node.Get<std::vector<DataType>>("T");
      types && index < types->size())
    return (*types)[index];
  const OperandType type = GetOperandType(node.op, index, operand_count);
  const DataType* declared = node.Get<DataType>(type.attribute);
  return declared ? *declared : type.default_type;
}

std::optional<Ints> GetResultShape(
    const NodeDef& node, int port, int producer,
    absl::FunctionRef<const NodeDef&(std::string_view)> find_node) {
  // Before this version, an unknown rank was written as a scalar.
  constexpr int kMinScalarPlaceholderVersion = 22;
  if (node.op == "DecodeWav")
    return port == 0 ? Ints{GetSizeAttr(node, "desired_samples"),
                            GetSizeAttr(node, "desired_channels")}
                     : Ints();
  if (node.op == "AudioSpectrogram" ||
      (node.op == "Mfcc" && !node.inputs.empty())) {
    Ints dims = InferSpectrogramDims(
        node.op == "Mfcc" ? find_node(node.inputs[0]) : node, find_node);
    dims.push_back(node.op == "Mfcc"
                       ? GetSizeAttr(node, "dct_coefficient_count", 13)
                       : -1);
    return dims;
  }
  const PartialShape* shape = node.op.starts_with("Placeholder")
                                  ? node.Get<PartialShape>("shape")
                                  : nullptr;
  if (!shape || !shape->dims || shape->dims->size() > kMaxRank)
    return std::nullopt;
  const bool unknown = shape->dims->empty() &&
                       producer < kMinScalarPlaceholderVersion &&
                       node.op == "Placeholder";
  return unknown ? std::nullopt : shape->dims;
}

}  // namespace lathe::tf
