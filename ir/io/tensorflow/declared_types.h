#ifndef IR_IO_TENSORFLOW_DECLARED_TYPES_H_
#define IR_IO_TENSORFLOW_DECLARED_TYPES_H_

#include <optional>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "ir/io/tensorflow/graph_def.h"
#include "ir/type.h"

// The types that a NodeDef's attributes declare. Declared shapes are
// unverified, so only graph inputs may rely on them.

namespace lathe::tf {

// Undefined if the attributes declare no type.
DataType GetResultType(const NodeDef& node, int port);
DataType GetDeclaredOperandType(const NodeDef& node, size_t index,
                                size_t operand_count);

// -1 is a dynamic axis. `producer` is the GraphDef's format version, and
// `find_node` returns the node that produces a named tensor.
std::optional<Ints> GetResultShape(
    const NodeDef& node, int port, int producer,
    absl::FunctionRef<const NodeDef&(std::string_view)> find_node);

}  // namespace lathe::tf

#endif  // IR_IO_TENSORFLOW_DECLARED_TYPES_H_
