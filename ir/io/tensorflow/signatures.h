#ifndef IR_IO_TENSORFLOW_SIGNATURES_H_
#define IR_IO_TENSORFLOW_SIGNATURES_H_

#include <string>
#include <string_view>

#include "ir/data_type.h"

namespace lathe::tf {

// The source of the element type of a TensorFlow operator's operand.
struct OperandType {
  std::string attribute;  // Empty if the type is fixed.
  // The fixed type, or else the attribute's default, if it has one.
  DataType default_type = DataType::kUndefined;
};

// For the operators that are imported or exported.
OperandType GetOperandType(std::string_view op, size_t index,
                           size_t operand_count);

}  // namespace lathe::tf

#endif  // IR_IO_TENSORFLOW_SIGNATURES_H_
