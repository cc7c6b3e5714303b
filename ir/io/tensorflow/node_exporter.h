#ifndef IR_IO_TENSORFLOW_NODE_EXPORTER_H_
#define IR_IO_TENSORFLOW_NODE_EXPORTER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "ir/graph.h"
#include "ir/io/tensorflow/graph_def.h"
#include "ir/permutation.h"

// Converts one IR node to TensorFlow operators. The exporter and the cost model
// share this, so a node that cannot be exported has an unknown cost.

namespace lathe::tf {

// A result of a PendingNodeDef. Converts to false after a rejection.
struct TensorRef {
  explicit operator bool() const { return dtype != DataType::kUndefined; }

  int node_index = -1, port = 0;
  DataType dtype = DataType::kUndefined;
  bool is_activation = false;  // Neither a constant nor a shape tensor.
};

// A NodeDef whose name is not yet unique, and whose inputs are not yet named.
struct PendingNodeDef {
  NodeDef def;
  std::vector<TensorRef> inputs;
  bool is_activation = false;
};

// The NodeDefs emitted so far.
struct NodeDefSequence {
  bool dry_run = false;  // Weights are left out, and operands need not exist.
  std::vector<PendingNodeDef> nodes;
  absl::flat_hash_map<ValueId, TensorRef> values;
  // Transformed constants, by source value and the `form` of EmitWeight().
  absl::flat_hash_map<std::pair<ValueId, std::string>, TensorRef> weights;
};

// Appends the NodeDefs for `node` to `sequence`, and records its results. If
// GetRequiredPermutation() applies, the first operand and the result are
// assumed to be in that order. An error message is a suffix for the operator's
// name, and may be empty.
absl::Status ExportNode(const Graph& graph, const Node& node,
                        NodeDefSequence& sequence);

// The NodeDefs for `node` alone, without constants.
absl::StatusOr<std::vector<PendingNodeDef>> ExportSingleNode(const Graph& graph,
                                                             const Node& node);

// The context for exporting one node. After Reject(), the export fails whatever
// else is emitted.
class NodeExporter {
 public:
  NodeExporter(const Graph& graph, const Node& node, NodeDefSequence& sequence)
      : graph(graph),
        node(node),
        sequence_(sequence),
        first_operand_(node.input(0)) {}

  const Type& input_type() const { return graph.type(node.input(0)); }
  const Type& output_type() const { return graph.type(node.output()); }

  // Whether the graph's allowed set has `op` or a synonym of it.
  bool AllowsOperator(std::string_view op) const;

  TensorRef GetTensorRef(ValueId value);
  TensorRef GetOperand(size_t index) {
    return GetTensorRef(index == 0 ? first_operand_ : node.input(index));
  }
  // Emits `transform` of the constant `value`, once for each `form`.
  TensorRef EmitWeight(ValueId value, const std::string& form,
                       absl::FunctionRef<Tensor(const Tensor&)> transform);
  // Sizes or indices, as int32 where that needs no Cast.
  TensorRef EmitIndices(ValueId value);

  TensorRef EmitConstant(const Tensor& tensor, std::string name = "");
  TensorRef EmitScalar(double value) {
    return EmitConstant(Tensor::FromScalar(input_type().dtype, value));
  }
  TensorRef EmitIndex(int64_t value);
  TensorRef EmitIntList(const Ints& values);

  // The attributes that name operand types are added. By default the result has
  // the type of the operand that it is made from. An `op` outside the graph's
  // allowed set is replaced by a synonym or a substitute, if it has one.
  TensorRef EmitOp(std::string_view op, std::vector<TensorRef> inputs,
                   Attrs attrs = {}, DataType result = DataType::kUndefined);
  TensorRef EmitCast(TensorRef value, DataType to);
  TensorRef EmitConcat(std::vector<TensorRef> parts, int64_t axis);
  TensorRef EmitShape(TensorRef value, DataType dtype = DataType::kInt32);
  TensorRef EmitTranspose(TensorRef value, const Permutation& order);
  // Elements [begin, end) of a list.
  TensorRef EmitListSlice(TensorRef list, int64_t begin, int64_t end);
  // Drops `before` and `after` elements of each axis, and takes every
  // `steps`-th.
  TensorRef EmitCrop(TensorRef value, const Ints& before, const Ints& after,
                     Ints steps = {});
  TensorRef EmitPad(TensorRef value, const Ints& before, const Ints& after,
                    double fill = 0);
  // A constant [n, 2].
  TensorRef EmitPaddings(const Ints& before, const Ints& after);

  TensorRef Reject(std::string_view reason);

  const Graph& graph;
  const Node& node;

 private:
  friend absl::Status ExportNode(const Graph& graph, const Node& node,
                                 NodeDefSequence& sequence);

  NodeDefSequence& sequence_;
  ValueId first_operand_;
  absl::Status status_;
};

// Each returns the first result; further results are the following ports of the
// same NodeDef. Empty if the operator belongs to another family.
std::optional<TensorRef> ExportArithmeticOp(NodeExporter& exporter);
std::optional<TensorRef> ExportArrayOp(NodeExporter& exporter);
std::optional<TensorRef> ExportWindowOp(NodeExporter& exporter);
std::optional<TensorRef> ExportImageOp(NodeExporter& exporter);
std::optional<TensorRef> ExportLayerOp(NodeExporter& exporter);

// `op` if the graph's allowed set has it, else a synonym in that set.
std::optional<std::string_view> FindAllowedSynonym(const Graph& graph,
                                                   std::string_view op);
// Emits more elementary operators in place of `op`. Empty if it has no such
// form.
std::optional<TensorRef> EmitSubstitute(NodeExporter& ctx, std::string_view op,
                                        const std::vector<TensorRef>& inputs);

// The rejection reason for nodes that require static sizes.
inline constexpr std::string_view kDynamicSizeReason =
    "of a dynamic size, which --input-shape can fix";

}  // namespace lathe::tf

#endif  // IR_IO_TENSORFLOW_NODE_EXPORTER_H_
