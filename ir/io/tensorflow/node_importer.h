#ifndef IR_IO_TENSORFLOW_NODE_IMPORTER_H_
#define IR_IO_TENSORFLOW_NODE_IMPORTER_H_

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ir/graph.h"
#include "ir/io/tensorflow/graph_def.h"
#include "ir/permutation.h"

// Converts one NodeDef to IR nodes.

namespace lathe::tf {

// The opset of every graph that is imported from a GraphDef.
inline constexpr int kOpset = 17;

// Facts about a NodeDef that depend on the rest of the GraphDef.
struct NodeContext {
  // Nothing else in the GraphDef uses the first operand's node.
  bool has_first_operand_alone = false;
  // An Erfc that only a Gelu uses.
  bool is_gelu_factor = false;
  // As in ImportOptions.
  bool output_is_graph_def = false;
};

// The context for importing one NodeDef into `graph`, a fork that is discarded
// on rejection. After Reject(), no more nodes are added.
class NodeImporter {
 public:
  NodeImporter(Graph& graph, const NodeDef& def, std::vector<ValueId> operands,
               NodeContext context)
      : graph(graph),
        op(def.op),
        operands(std::move(operands)),
        context(context),
        name(def.name),
        def_(def) {}

  // Absent if `index` is out of range.
  ValueId GetOperand(size_t index) const {
    return index < operands.size() ? operands[index] : ValueId();
  }
  const Type& input_type() const { return graph.type(GetOperand(0)); }
  // The elements of a small integer operand, if they are the same in every run.
  std::optional<Ints> GetConstantInts(size_t index) const {
    return graph.type(GetOperand(index)).GetStaticContents();
  }
  std::optional<int64_t> GetConstantScalar(size_t index) const;

  template <typename T>
  T GetAttr(const std::string& key, T default_value) {
    consumed_attrs_.insert(key);
    if (const T* value = def_.Get<T>(key)) return *value;
    if (def_.attrs.contains(key)) Reject("with an unknown kind of " + key);
    return default_value;
  }
  int64_t GetIntAttr(const std::string& key, int64_t default_value) {
    return GetAttr(key, default_value);
  }
  std::string GetStringAttr(const std::string& key, const char* default_value) {
    return GetAttr<std::string>(key, default_value);
  }
  // Whether data_format has the channels last.
  bool IsChannelsLast();

  ValueId Add(Op op, std::vector<ValueId> inputs, Attributes attributes = {},
              int result_count = 1);
  ValueId AddConstant(Tensor tensor, ValueId source = {});
  ValueId AddIntList(const Ints& values) {
    return AddConstant(Tensor::FromIntList(values));
  }
  ValueId AddScalar(double value) {
    return AddConstant(Tensor::FromScalar(input_type().dtype, value));
  }
  ValueId AddCast(ValueId value, DataType to);
  ValueId CastToInt64(ValueId value) {
    return AddCast(value, DataType::kInt64);
  }
  ValueId AddReshape(ValueId value, const Ints& dims);
  // Adds no node for a constant, or if it cancels a Transpose.
  ValueId AddTranspose(ValueId value, const Permutation& order);
  // Sets `results` to all results of the producer of `first`.
  ValueId ForwardAllResults(ValueId first);

  // `reason` is a suffix for the operator's name.
  ValueId Reject(std::string_view reason);
  // An attribute that was never read is also a reason.
  std::optional<std::string> GetRejectionReason() const;

  Graph& graph;
  const std::string& op;
  const std::vector<ValueId> operands;
  const NodeContext context;
  std::string name;              // For the nodes that are added.
  std::vector<ValueId> results;  // Empty for a single result.

 private:
  const NodeDef& def_;
  std::set<std::string> consumed_attrs_;
  std::optional<std::string> rejection_reason_;
};

// Each returns the first result. Empty if the operator is of another family.
std::optional<ValueId> ImportNumericOp(NodeImporter& importer);
std::optional<ValueId> ImportArithmeticOp(NodeImporter& importer);
std::optional<ValueId> ImportArrayOp(NodeImporter& importer);
std::optional<ValueId> ImportImageOp(NodeImporter& importer);

}  // namespace lathe::tf

#endif  // IR_IO_TENSORFLOW_NODE_IMPORTER_H_
