#ifndef IR_OPS_SCHEMA_CHANGES_H_
#define IR_OPS_SCHEMA_CHANGES_H_

#include <string_view>

#include "ir/graph.h"

// How operators changed in the opsets that are newer than the ONNX library that
// we link, and whose schemas we therefore lack.

namespace lathe {

inline constexpr int kMaxOpset = 29;

// Whether such an opset, up to `opset`, added or changed `op_type`.
bool HasUnlinkedSchema(std::string_view op_type, int opset);

// Whether `node`, of the default domain, means in the graph's opset what the
// newest linked schema of its operator says, provided that schema accepts it.
bool IsLinkedSchemaApplicable(const Graph& graph, const Node& node);

}  // namespace lathe

#endif  // IR_OPS_SCHEMA_CHANGES_H_
