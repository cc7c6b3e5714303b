#ifndef IR_GRAPH_H_
#define IR_GRAPH_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/attributes.h"
#include "ir/op.h"
#include "ir/tensor.h"
#include "ir/type.h"
#include "support/id.h"
#include "support/table.h"

namespace lathe {

// Defined once, used any number of times. The name is only a label.
struct Value {
  enum class Kind : uint8_t {
    kResult,    // Of `producer`.
    kInput,     // Of `block`; `tensor` is a default that callers may override.
    kConstant,  // `tensor`. Constants belong to no block; any node may use one.
    kSparse,    // A sparse initializer, held in `opaque_proto`.
    kRemoved,
  };

  Kind kind = Kind::kResult;
  // Kept, under its name, because something outside the graph refers to it.
  bool externally_referenced = false;
  // Of a subgraph's input. Runtimes give a Loop's counter and condition rank 0
  // or 1, as its body declares.
  bool declared_scalar = true;
  NodeId producer;
  BlockId block;
  std::string name;
  Type type;
  std::optional<Tensor> tensor;
  OpaqueProto opaque_proto;  // Of the initializer.
  OpaqueProto annotation;    // What the file declared of the value.
};

// The name of an operator that has no enumerator.
struct OpId {
  std::string domain;
  std::string type;
  std::string overload;

  friend auto operator<=>(const OpId&, const OpId&) = default;
};

struct Node {
  // Absent where an optional operand is left out.
  ValueId input(size_t index) const {
    return index < inputs.size() ? inputs[index] : ValueId();
  }
  ValueId output(size_t index = 0) const {
    return index < outputs.size() ? outputs[index] : ValueId();
  }
  std::string_view op_type() const {
    return other ? other->type : GetOpName(op);
  }
  std::string_view domain() const {
    return other ? other->domain : GetOpDomain(op);
  }

  Op op = Op::kOther;
  std::shared_ptr<const OpId> other;  // For Op::kOther.
  std::vector<ValueId> inputs;
  Attributes attributes;
  // For Op::kOutput these two are the output's name and its declaration.
  std::string name;
  OpaqueProto opaque_proto;
  BlockId block;
  // Greater than the positions of the operands' producers, and of all nodes in
  // this node's subgraphs. Sorting by position gives an order of execution.
  int64_t position = 0;

  // Maintained by Graph.
  std::vector<ValueId> outputs;
  bool removed = false;
  UseId first_operand;
  NodeId previous_in_block;
};

// The main graph, or the body of an If, Loop, Scan or the like. Its nodes may
// use the values of the blocks around it.
struct Block {
  NodeId owner;  // Absent for the main block.
  std::vector<ValueId> inputs;
  std::vector<NodeId> outputs;  // Op::kOutput nodes.
  OpaqueProto opaque_proto;
};

struct Use {
  NodeId node;
  int index = 0;
};

struct Function {
  OpId id;
  std::vector<OpId> callees;
  OpaqueProto definition;
};

// What a model holds besides its graph.
struct ModelInfo {
  // The imported version of a domain, or 0.
  int GetOpsetVersion(std::string_view domain) const;
  const Function* FindFunction(const OpId& id) const;
  bool AllowsOperator(std::string_view type) const;

  int64_t ir_version = 0;
  std::vector<std::pair<std::string, int>> opsets;
  std::vector<Function> functions;
  OpaqueProto opaque_proto;
  // Training graphs refer to values by name, so nothing may be rewritten.
  bool has_training_info = false;
  // Some initializer of the main graph is not listed among its inputs.
  bool has_unlisted_initializers = false;
  // The user fixed input shapes, so declared output shapes are out of date.
  bool shapes_were_fixed = false;
  // The weights were read as external data, and are written as such.
  bool external_data = false;
  // The size of the model's files as read.
  int64_t stored_bytes = 0;
  // The binary file that this graph still equals in meaning, or "".
  std::string source_path;
  // Every file that the model was read from.
  std::vector<std::string> source_files;
  // The number of typical shapes of the inputs; see ScopedSampleSet.
  int sample_set_count = 1;
  // The operator types that the model may be written with, sorted, in the names
  // of the output format. If unset, all are allowed.
  std::optional<std::vector<std::string>> allowed_operators;
};

// A model in SSA form, subgraphs included. Outputs and captures count as uses.
// Each edit costs O(what it changes). Passes do not call the editing methods:
// they build a Patch.
class Graph {
  struct UseLink {
    Use use;
    UseId previous, next;
  };
  struct UseList {
    UseId first;
    int count = 0;
  };

 public:
  static constexpr BlockId kMain{0};

  class UseIterator {
   public:
    UseIterator(const Graph* graph, UseId id) : graph_(graph), id_(id) {}
    Use operator*() const { return graph_->links_[id_].use; }
    void operator++() { id_ = graph_->links_[id_].next; }
    bool operator!=(const UseIterator& other) const { return id_ != other.id_; }
    UseIterator begin() const { return *this; }
    UseIterator end() const { return {graph_, UseId()}; }

   private:
    const Graph* graph_;
    UseId id_;
  };

  explicit Graph(ModelInfo info);
  Graph(const Graph&);
  Graph(Graph&&) noexcept;
  Graph& operator=(const Graph&);
  Graph& operator=(Graph&&) noexcept;
  ~Graph();

  const ModelInfo& info() const { return *info_; }
  // The version of ONNX's default domain.
  int opset() const { return opset_; }

  const Node& node(NodeId id) const;
  const Value& value(ValueId id) const;
  const Block& block(BlockId id) const;
  // All ids below these exist, removed rows included.
  size_t node_capacity() const { return nodes_.size(); }
  size_t value_capacity() const { return values_.size(); }
  size_t block_capacity() const { return blocks_.size(); }

  // These accept an absent value.
  const Type& type(ValueId id) const;
  const Tensor* constant(ValueId id) const;
  NodeId producer(ValueId id) const;
  // The producer, if it is an `op`.
  const Node* Producer(ValueId id, Op op) const;
  int use_count(ValueId id) const;
  // The user of the value, if it has exactly one use.
  NodeId GetSoleUser(ValueId id) const;

  UseIterator uses(ValueId id) const;
  // The operand of one of a block's outputs.
  ValueId GetBlockOutput(BlockId id, size_t index) const;
  // The live nodes of one block, or of all, in order of execution.
  std::vector<NodeId> GetNodes(BlockId id) const;
  std::vector<NodeId> GetAllNodes() const;
  void SortByPosition(std::vector<NodeId>& nodes) const;
  // Whether `inner` is `outer` or nested in it.
  bool EnclosesBlock(BlockId outer, BlockId inner) const;

  BlockId AddBlock(Block block);
  ValueId AddValue(Value value);
  ValueId AddConstant(Tensor tensor, std::string name = "");
  // Adds `node` to its block, with `result_count` untyped results, and makes it
  // the owner of its subgraphs. A position that is too early is raised.
  NodeId AddNode(Node node, int result_count);
  NodeId AddOutput(BlockId block, ValueId value, std::string name,
                   OpaqueProto declaration = nullptr);
  // Returns false if that closed a cycle, after which the graph is unusable.
  [[nodiscard]] bool SetOperand(Use use, ValueId value);
  // Removes a node with its results and subgraphs. Uses of its results must be
  // gone, or about to go.
  void RemoveNode(NodeId id);
  void RemoveValue(ValueId id);
  // Leaves an unused optional result out.
  void DropResult(NodeId id, int index);
  // Turns a node into an Op::kOther of the same name, which no rule matches.
  void MakeOpaque(NodeId id);
  Value& GetMutableValue(ValueId id);
  Block& GetMutableBlock(BlockId id);
  void SetInfo(ModelInfo info);

  // A graph that starts out equal to this one, at no cost. This graph must
  // neither move nor change while the fork lives.
  Graph Fork() const;
  void CommitFork(Graph&& fork);
  // What a fork has changed, added or removed.
  std::vector<NodeId> GetChangedNodes() const;
  std::vector<ValueId> GetChangedValues() const;
  std::vector<ValueId> GetValuesWithChangedUses() const;

 private:
  Graph() = default;
  void LinkUse(UseId id, ValueId value);
  void UnlinkUse(UseId id, ValueId value);
  bool EnforceOrder(NodeId earlier, NodeId later);

  std::shared_ptr<const ModelInfo> info_;
  int opset_ = 0;
  Table<NodeId, Node> nodes_;
  Table<ValueId, Value> values_;
  Table<BlockId, Block> blocks_;
  // Separate from their rows, so that a fork that touches them copies little.
  Table<ValueId, UseList> use_lists_;
  Table<UseId, UseLink> links_;
  Table<BlockId, NodeId> last_in_block_;
};

// Importers space positions this far apart, which leaves room for new nodes.
inline constexpr int64_t kPositionGap = int64_t{1} << 24;

// The label of a node in messages: its name, else that of its first result.
std::string GetNodeLabel(const Graph& graph, NodeId id);
// Such as "Conv" or "com.microsoft.Gelu".
std::string GetQualifiedOpType(const Node& node);

}  // namespace lathe

#endif  // IR_GRAPH_H_
