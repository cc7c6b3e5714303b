#ifndef IR_IO_ONNX_DECLARATION_H_
#define IR_IO_ONNX_DECLARATION_H_

#include <optional>

#include "ir/permutation.h"
#include "ir/type.h"

// What an ONNX file declares of an input or output.

namespace lathe {

// The declared type, with the file's labels. Its shape is unverified.
Type GetDeclaredType(const OpaqueProto& declaration);

// The declaration of the transposed tensor; empty if its rank differs from
// `order`'s.
std::optional<OpaqueProto> TransposeDeclaration(const OpaqueProto& declaration,
                                                const Permutation& order);

}  // namespace lathe

#endif  // IR_IO_ONNX_DECLARATION_H_
