#ifndef IR_OPS_SCHEMA_TRUST_H_
#define IR_OPS_SCHEMA_TRUST_H_

#include <vector>

#include "ir/graph.h"

namespace lathe {

// ONNX's shape inference has errors, such as reading a dynamic axis as 0. This
// removes from `types`, its results for `node`, the sizes and ranks of every
// operator whose inference has not been audited against runtimes.
void DiscardUntrustedShapes(const Graph& graph, const Node& node,
                            std::vector<Type>& types);

}  // namespace lathe

#endif  // IR_OPS_SCHEMA_TRUST_H_
