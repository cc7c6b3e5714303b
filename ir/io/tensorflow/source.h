#ifndef IR_IO_TENSORFLOW_SOURCE_H_
#define IR_IO_TENSORFLOW_SOURCE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "ir/graph.h"
#include "ir/io/tensorflow/graph_def.h"

// The state that a graph retains from its source GraphDef. Its operators are
// ONNX's, channels first, except for passthrough nodes.

namespace lathe::tf {

// The TensorFlow features that the source GraphDef requires. Each level
// includes the previous ones.
enum class Release : uint8_t {
  kOldest = 1,  // TensorFlow 1.14.
  kPaddedDepthwise,
  kPaddedMaxPool,
  kGroupedConv,
};

// Such a graph imports an opset of this name, whose version is a Release. Its
// opaque proto is the GraphDef, less the constants that were imported.
inline constexpr char kSourceOpset[] = "graphlathe.graphdef";

bool IsFromGraphDef(const Graph& graph);
// The oldest for any other graph.
Release GetRelease(const Graph& graph);
// Empty for any other graph.
GraphDef GetSourceGraphDef(const Graph& graph);

// A node that represents one NodeDef, or a whole while loop, and is written
// back unchanged. It is an Op::kOther, so no rewrite matches it.
struct PassthroughNode {
  static bool IsPassthrough(const Node& node);
  static PassthroughNode FromNode(const Node& node);
  // Without operands.
  Node ToNode() const;

  std::string op;
  std::string reason;  // Empty if the operator itself is unknown.
  std::vector<std::string> nodes;
  // The tensor names of its operands and results, control edges included.
  std::vector<std::string> operands, results;
};

// Fails if any node passes through. The error lists them and suggests cuts.
absl::Status CheckHasOnnxForm(const Graph& graph);
// The graph as if it had been read from an ONNX model.
Graph StripSourceGraphDef(Graph graph);

inline bool IsConstantOrInput(std::string_view op) {
  return op == "Const" || op == "Placeholder";
}

// How many nodes have each operator, constants and inputs aside.
std::map<std::string, int> CountOperators(const GraphDef& graph);

// Groups node names by operator and rejection reason, for one error message.
class NodeDiagnostics {
 public:
  void Add(std::string_view op, std::string_view reason,
           const std::string& location);
  bool empty() const { return locations_.empty(); }
  std::string ToString() const;

 private:
  std::map<std::string, std::vector<std::string>> locations_;
};

}  // namespace lathe::tf

#endif  // IR_IO_TENSORFLOW_SOURCE_H_
