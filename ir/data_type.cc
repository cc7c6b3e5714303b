#include "ir/data_type.h"

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <string_view>

namespace lathe {
namespace {

struct DataTypeInfo {
  std::string_view name;
  int bits;
};

// Indexed by ONNX's number.
constexpr DataTypeInfo kDataTypes[] = {
    {"undefined", 0},      {"float", 32},     {"uint8", 8},
    {"int8", 8},           {"uint16", 16},    {"int16", 16},
    {"int32", 32},         {"int64", 64},     {"string", 0},
    {"bool", 8},           {"float16", 16},   {"double", 64},
    {"uint32", 32},        {"uint64", 64},    {"complex64", 64},
    {"complex128", 128},   {"bfloat16", 16},  {"float8e4m3fn", 8},
    {"float8e4m3fnuz", 8}, {"float8e5m2", 8}, {"float8e5m2fnuz", 8},
    {"uint4", 4},          {"int4", 4},       {"float4e2m1", 4},
    {"float8e8m0", 8},     {"uint2", 2},      {"int2", 2},
    {"float6e2m3", 6},     {"float6e3m2", 6},
};

const DataTypeInfo& GetDataTypeInfo(DataType type) {
  const auto index = static_cast<size_t>(type);
  return kDataTypes[index < std::size(kDataTypes) ? index : 0];
}

}  // namespace

int GetBitWidth(DataType type) { return GetDataTypeInfo(type).bits; }

std::string_view GetDataTypeName(DataType type) {
  return GetDataTypeInfo(type).name;
}

bool IsFloat(DataType type) {
  return type == DataType::kFloat16 || type == DataType::kFloat32 ||
         type == DataType::kFloat64;
}

bool IsInteger(DataType type) {
  return IsUnsigned(type) || type == DataType::kInt8 ||
         type == DataType::kInt16 || type == DataType::kInt32 ||
         type == DataType::kInt64;
}

bool IsUnsigned(DataType type) {
  return type == DataType::kUint8 || type == DataType::kUint16 ||
         type == DataType::kUint32 || type == DataType::kUint64;
}

int64_t GetByteSize(DataType type, int64_t elements) {
  return (elements * GetBitWidth(type) + 7) / 8;
}

}  // namespace lathe
