#ifndef IR_OPS_SCHEMA_ATTRIBUTES_H_
#define IR_OPS_SCHEMA_ATTRIBUTES_H_

#include "ir/graph.h"

namespace lathe {

// The attributes that the schema of `node` allows, each with its default value,
// or with std::monostate if it has none. Defined in schema.cc.
Attributes GetSchemaAttributes(const Graph& graph, const Node& node);

}  // namespace lathe

#endif  // IR_OPS_SCHEMA_ATTRIBUTES_H_
