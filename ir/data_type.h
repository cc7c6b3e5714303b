#ifndef IR_DATA_TYPE_H_
#define IR_DATA_TYPE_H_

#include <cstdint>
#include <string_view>

namespace lathe {

// Element types, numbered as in ONNX. Numbers not named here pass through.
enum class DataType : int32_t {
  kUndefined = 0,
  kFloat32 = 1,
  kUint8 = 2,
  kInt8 = 3,
  kUint16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kString = 8,
  kBool = 9,
  kFloat16 = 10,
  kFloat64 = 11,
  kUint32 = 12,
  kUint64 = 13,
  kComplex64 = 14,
  kComplex128 = 15,
  kBfloat16 = 16,
};

// The width of one element; 0 for strings and for unknown types.
int GetBitWidth(DataType type);

// The name in ONNX's text syntax.
std::string_view GetDataTypeName(DataType type);

// Float16, float32 and float64: the types whose weights can be rewritten.
bool IsFloat(DataType type);

// The integer types of 8 bits or more.
bool IsInteger(DataType type);
bool IsUnsigned(DataType type);

// The storage size of `elements` values. Types under 8 bits are packed.
int64_t GetByteSize(DataType type, int64_t elements);

}  // namespace lathe

#endif  // IR_DATA_TYPE_H_
