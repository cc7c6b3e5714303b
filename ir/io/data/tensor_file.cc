#include "ir/io/data/tensor_file.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "ir/elements.h"
#include "ir/lazy_tensor.h"
#include "ir/limits.h"
#include "ir/proto/convert.h"

namespace lathe {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";

constexpr std::pair<std::string_view, DataType> kNpyTypes[] = {
    {"b1", DataType::kBool},    {"i1", DataType::kInt8},
    {"i2", DataType::kInt16},   {"i4", DataType::kInt32},
    {"i8", DataType::kInt64},   {"u1", DataType::kUint8},
    {"u2", DataType::kUint16},  {"u4", DataType::kUint32},
    {"u8", DataType::kUint64},  {"f2", DataType::kFloat16},
    {"f4", DataType::kFloat32}, {"f8", DataType::kFloat64}};

absl::Status MakeCorruptFileError() {
  return absl::InvalidArgumentError("the .npy file is truncated or corrupt");
}

// The header is a Python dictionary. Returns its suffix that starts at the
// value of `key`.
std::string_view FindHeaderValue(std::string_view header,
                                 std::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  return colon == std::string_view::npos
             ? ""
             : absl::StripLeadingAsciiWhitespace(header.substr(colon + 1));
}

std::optional<Ints> ParseTuple(std::string_view text) {
  const size_t end = text.find(')');
  if (!text.starts_with('(') || end == std::string_view::npos)
    return std::nullopt;
  Ints numbers;
  for (const std::string_view number :
       absl::StrSplit(text.substr(1, end - 1), ',', absl::SkipWhitespace())) {
    if (!absl::SimpleAtoi(number, &numbers.emplace_back())) return std::nullopt;
  }
  return numbers;
}

}  // namespace

bool IsNpy(std::string_view bytes) { return bytes.starts_with(kNpyMagic); }

absl::StatusOr<Tensor> ParseNpy(std::string_view bytes) {
  constexpr size_t kLengthOffset = kNpyMagic.size() + 2;
  if (!IsNpy(bytes) || bytes.size() < kLengthOffset + 4)
    return MakeCorruptFileError();
  const bool is_version_1 = bytes[kNpyMagic.size()] == 1;
  const size_t start = kLengthOffset + (is_version_1 ? 2 : 4);
  const size_t length = is_version_1
                            ? LoadElement<uint16_t>(&bytes[kLengthOffset], 0)
                            : LoadElement<uint32_t>(&bytes[kLengthOffset], 0);
  if (length > bytes.size() - start) return MakeCorruptFileError();
  const std::string_view header = bytes.substr(start, length);
  std::optional<Ints> dims = ParseTuple(FindHeaderValue(header, "shape"));
  const std::string_view type =
      FindHeaderValue(header, "descr");  // As in '<f4'.
  if (!dims || dims->size() > kMaxRank || !CountElements(*dims) ||
      type.size() < 5)
    return MakeCorruptFileError();
  const auto* type_entry = absl::c_find_if(kNpyTypes, [&](const auto& entry) {
    return type.substr(2, 2) == entry.first && type[4] == type[0];
  });
  if (type_entry == std::end(kNpyTypes)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the .npy file holds elements of type ", type.substr(0, type.find(',')),
        "; save booleans, integers or floats"));
  }
  const DataType dtype = type_entry->second;
  std::string data(bytes.substr(start + length));
  if (std::ssize(data) != GetByteSize(dtype, *CountElements(*dims)))
    return MakeCorruptFileError();
  if (type[1] == '>') {
    const int width = GetBitWidth(dtype) / 8;
    for (auto element = data.begin(); element != data.end(); element += width)
      std::reverse(element, element + width);
  }
  if (!FindHeaderValue(header, "fortran_order").starts_with("True"))
    return Tensor::FromBytes(dtype, *dims, std::move(data));
  absl::c_reverse(*dims);
  const Tensor stored = Tensor::FromBytes(dtype, *dims, std::move(data));
  return TransposeTensor(stored, Permutation::Reversed(stored.rank()));
}

absl::StatusOr<Tensor> ParseTensorProto(std::string_view bytes) {
  ABSL_ASSIGN_OR_RETURN(auto named, ParseNamedTensorProto(bytes));
  return std::move(named.second);
}

absl::StatusOr<std::pair<std::string, Tensor>> ParseNamedTensorProto(
    std::string_view bytes) {
  onnx::TensorProto proto;
  if (!proto.ParseFromString(bytes) || proto.data_type() == 0)
    return absl::InvalidArgumentError("the file is not an ONNX TensorProto");
  ABSL_ASSIGN_OR_RETURN(Tensor tensor, TensorFromProto(proto));
  return std::pair(proto.name(), std::move(tensor));
}

}  // namespace lathe
