#ifndef IR_IO_TENSORFLOW_OPAQUE_SHAPES_H_
#define IR_IO_TENSORFLOW_OPAQUE_SHAPES_H_

#include <optional>

#include "ir/io/tensorflow/graph_def.h"
#include "ir/type.h"

namespace lathe::tf {

// The shape of the first result of a NodeDef that passes through, from the
// types of its first two operands. A convolution after it can be imported only
// if this gives its channel count.
std::optional<Shape> InferOpaqueShape(const NodeDef& def, const Type& first,
                                      const Type& second);

}  // namespace lathe::tf

#endif  // IR_IO_TENSORFLOW_OPAQUE_SHAPES_H_
