#ifndef IR_OPS_CONTENT_RULES_H_
#define IR_OPS_CONTENT_RULES_H_

#include <cstddef>
#include <optional>
#include <vector>

#include "ir/graph.h"

namespace lathe {

// Shape arithmetic: the elements of a node's result, where that is a small
// integer or boolean tensor made from sizes and constants. `result` is the
// type inferred so far.
std::optional<std::vector<Dim>> InferContents(const Graph& graph,
                                              const Node& node,
                                              const Type& result);

// The ContentRules of the OpInfo table.
using Contents = std::optional<std::vector<Dim>>;
Contents InferCastContents(const Graph&, const Node&, DataType, size_t);
Contents InferConcatContents(const Graph&, const Node&, DataType, size_t);
Contents InferElementwiseContents(const Graph&, const Node&, DataType, size_t);
Contents InferExpandContents(const Graph&, const Node&, DataType, size_t);
Contents InferFillContents(const Graph&, const Node&, DataType, size_t);
Contents InferGatherContents(const Graph&, const Node&, DataType, size_t);
Contents InferReduceProdContents(const Graph&, const Node&, DataType, size_t);
Contents InferSameContents(const Graph&, const Node&, DataType, size_t);
Contents InferShapeContents(const Graph&, const Node&, DataType, size_t);
Contents InferSizeContents(const Graph&, const Node&, DataType, size_t);
Contents InferSliceContents(const Graph&, const Node&, DataType, size_t);

}  // namespace lathe

#endif  // IR_OPS_CONTENT_RULES_H_
