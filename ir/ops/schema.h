#ifndef IR_OPS_SCHEMA_H_
#define IR_OPS_SCHEMA_H_

#include <vector>

#include "absl/status/statusor.h"
#include "ir/graph.h"

// What ONNX's own operator schemas say of a node.

namespace lathe {

// Marks an axis that an inference step could not size. Never stored in a graph.
const Dim& GetUnresolvedDim();

// The newest version of the default domain that the schemas cover.
int GetNewestOpset();

// Whether the graph's opset has the operator. True for contrib operators.
bool IsInOpset(const Graph& graph, Op op);

// Runtimes take a list of one for Range's scalars. ONNX's inference and checker
// do not, once they can see the rank. So both are shown a scalar.
bool IsListForScalar(const Graph& graph, const Node& node, ValueId operand);

// The opset in which the node's operator last changed, or 0 without a schema.
int GetSinceVersion(const Graph& graph, const Node& node);

// Whether an Op::kOther is a well-formed standard operator. Those that draw
// random numbers all have enumerators.
bool IsStandardOperator(const Graph& graph, const Node& node);

// Fails if the node has no schema, or lacks operands or attributes that its
// schema requires, or has ones that it does not allow.
absl::Status CheckSignature(const Graph& graph, const Node& node);

enum class SizeMode : uint8_t { kSymbolic, kSamples };

// The result types by the schema's inference.
// Fails if the signature or the operand types are wrong. Not for nodes with
// subgraphs.
absl::StatusOr<std::vector<Type>> InferTypesFromSchema(const Graph& graph,
                                                       const Node& node,
                                                       SizeMode sizes);

// The element types and ranks of a call of one of the model's functions.
// Results of calls within it stay unknown.
std::vector<Type> InferCallTypes(const Graph& graph, const Node& node,
                                 const Function& function);

}  // namespace lathe

#endif  // IR_OPS_SCHEMA_H_
