#ifndef IR_IO_TENSORFLOW_EXPORT_GRAPH_DEF_H_
#define IR_IO_TENSORFLOW_EXPORT_GRAPH_DEF_H_

#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "ir/graph.h"
#include "ir/io/tensorflow/graph_def.h"

namespace lathe::tf {

// Converts `graph` to TensorFlow operators, in execution order. Weights stay
// lazy tensors. The error lists every node that cannot be exported.
absl::StatusOr<GraphDef> ExportGraphDef(const Graph& graph);

// The tensor that each input and output becomes, without ":0". It differs only
// where TensorFlow does not allow the name.
std::map<std::string, std::string> GetInterfaceNames(const Graph& graph);

// Exports, serializes and reimports `graph`, keeping its input and output
// names.
absl::StatusOr<Graph> RoundTripThroughGraphDef(const Graph& graph);

}  // namespace lathe::tf

#endif  // IR_IO_TENSORFLOW_EXPORT_GRAPH_DEF_H_
