#ifndef IR_ELEMENTS_H_
#define IR_ELEMENTS_H_

#include <cstddef>
#include <cstdint>

#include "ir/data_type.h"

namespace lathe {

// Element access for payloads, which may be unaligned. A fortified build checks
// std::memcpy, and then vectorizes no loop that calls it.
template <typename T>
T LoadElement(const char* data, size_t index) {
  T value;
  __builtin_memcpy(&value, data + index * sizeof(T), sizeof(T));
  return value;
}

template <typename T>
void StoreElement(char* data, size_t index, T value) {
  __builtin_memcpy(data + index * sizeof(T), &value, sizeof(T));
}

// Calls `visit` with a zero of the C++ type behind a float `dtype`.
template <typename Visitor>
bool VisitFloatType(DataType dtype, const Visitor& visit) {
  switch (dtype) {
    case DataType::kFloat16:
      return visit(_Float16{}), true;
    case DataType::kFloat32:
      return visit(float{}), true;
    case DataType::kFloat64:
      return visit(double{}), true;
    default:
      return false;
  }
}

// The same for float, integer and boolean types. Returns false for others.
template <typename Visitor>
bool VisitNumericType(DataType dtype, const Visitor& visit) {
  switch (dtype) {
    case DataType::kBool:
    case DataType::kUint8:
      return visit(uint8_t{}), true;
    case DataType::kInt8:
      return visit(int8_t{}), true;
    case DataType::kUint16:
      return visit(uint16_t{}), true;
    case DataType::kInt16:
      return visit(int16_t{}), true;
    case DataType::kUint32:
      return visit(uint32_t{}), true;
    case DataType::kInt32:
      return visit(int32_t{}), true;
    case DataType::kUint64:
      return visit(uint64_t{}), true;
    case DataType::kInt64:
      return visit(int64_t{}), true;
    default:
      return VisitFloatType(dtype, visit);
  }
}

}  // namespace lathe

#endif  // IR_ELEMENTS_H_
