#include "ir/graph.h"

#include <algorithm>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"

namespace lathe {

int ModelInfo::GetOpsetVersion(std::string_view domain) const {
  for (const auto& [name, version] : opsets) {
    if (name == domain) return version;
  }
  return 0;
}

bool ModelInfo::AllowsOperator(std::string_view type) const {
  return !allowed_operators ||
         std::binary_search(allowed_operators->begin(),
                            allowed_operators->end(), type);
}

const Function* ModelInfo::FindFunction(const OpId& id) const {
  for (const Function& function : functions) {
    if (function.id == id) return &function;
  }
  return nullptr;
}

Graph::Graph(ModelInfo info) {
  SetInfo(std::move(info));
  AddBlock({});
}

Graph::Graph(const Graph&) = default;
Graph::Graph(Graph&&) noexcept = default;
Graph& Graph::operator=(const Graph&) = default;
Graph& Graph::operator=(Graph&&) noexcept = default;
Graph::~Graph() = default;

const Node& Graph::node(NodeId id) const { return nodes_[id]; }

const Value& Graph::value(ValueId id) const { return values_[id]; }

const Block& Graph::block(BlockId id) const { return blocks_[id]; }

const Type& Graph::type(ValueId id) const {
  static const auto* const kUnknown = new Type;
  return id ? values_[id].type : *kUnknown;
}

const Tensor* Graph::constant(ValueId id) const {
  if (!id) return nullptr;
  const Value& value = values_[id];
  return value.kind == Value::Kind::kConstant ? &*value.tensor : nullptr;
}

NodeId Graph::producer(ValueId id) const {
  return id ? values_[id].producer : NodeId();
}

const Node* Graph::Producer(ValueId id, Op op) const {
  const NodeId from = producer(id);
  return from && nodes_[from].op == op ? &nodes_[from] : nullptr;
}

int Graph::use_count(ValueId id) const { return id ? use_lists_[id].count : 0; }

NodeId Graph::GetSoleUser(ValueId id) const {
  return use_count(id) == 1 ? (*uses(id)).node : NodeId();
}

Graph::UseIterator Graph::uses(ValueId id) const {
  return {this, id ? use_lists_[id].first : UseId()};
}

ValueId Graph::GetBlockOutput(BlockId id, size_t index) const {
  const std::vector<NodeId>& outputs = blocks_[id].outputs;
  return index < outputs.size() ? nodes_[outputs[index]].input(0) : ValueId();
}

void Graph::SortByPosition(std::vector<NodeId>& nodes) const {
  std::vector<std::pair<int64_t, NodeId>> keyed;
  keyed.reserve(nodes.size());
  for (const NodeId id : nodes) keyed.emplace_back(nodes_[id].position, id);
  std::sort(keyed.begin(), keyed.end());
  for (size_t i = 0; i < nodes.size(); ++i) nodes[i] = keyed[i].second;
}

std::vector<NodeId> Graph::GetNodes(BlockId id) const {
  std::vector<NodeId> nodes;
  for (NodeId n = last_in_block_[id]; n; n = nodes_[n].previous_in_block) {
    if (!nodes_[n].removed) nodes.push_back(n);
  }
  SortByPosition(nodes);
  return nodes;
}

std::vector<NodeId> Graph::GetAllNodes() const {
  std::vector<NodeId> nodes;
  for (size_t i = 0; i < nodes_.size(); ++i) {
    if (!nodes_[NodeId(i)].removed) nodes.emplace_back(i);
  }
  SortByPosition(nodes);
  return nodes;
}

bool Graph::EnclosesBlock(BlockId outer, BlockId inner) const {
  while (inner != outer) {
    const NodeId owner = blocks_[inner].owner;
    if (!owner) return false;
    inner = nodes_[owner].block;
  }
  return true;
}

BlockId Graph::AddBlock(Block block) {
  last_in_block_.Add(NodeId());
  return blocks_.Add(std::move(block));
}

ValueId Graph::AddValue(Value value) {
  use_lists_.Add({});
  return values_.Add(std::move(value));
}

ValueId Graph::AddConstant(Tensor tensor, std::string name) {
  return AddValue({.kind = Value::Kind::kConstant,
                   .name = std::move(name),
                   .type = Type::FromTensor(tensor),
                   .tensor = std::move(tensor)});
}

NodeId Graph::AddNode(Node node, int result_count) {
  const NodeId id(nodes_.size());
  const auto order_after = [&](NodeId earlier) {
    node.position = std::max(node.position, nodes_[earlier].position + 1);
  };
  node.removed = false;
  node.first_operand = UseId(links_.size());
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    LinkUse(links_.Add({.use = {id, i}}), node.inputs[i]);
    if (const NodeId from = producer(node.inputs[i])) order_after(from);
  }
  for (const BlockId body : node.attributes.GetBlocks()) {
    blocks_.GetMutable(body).owner = id;
    for (const NodeId inner : GetNodes(body)) order_after(inner);
  }
  node.outputs.clear();
  for (int i = 0; i < result_count; ++i) {
    node.outputs.push_back(AddValue({.producer = id, .block = node.block}));
  }
  node.previous_in_block =
      std::exchange(last_in_block_.GetMutable(node.block), id);
  const NodeId owner = blocks_[node.block].owner;
  nodes_.Add(std::move(node));
  if (owner) EnforceOrder(id, owner);
  return id;
}

NodeId Graph::AddOutput(BlockId block, ValueId value, std::string name,
                        OpaqueProto declaration) {
  const NodeId last = last_in_block_[block];
  const NodeId id =
      AddNode({.op = Op::kOutput,
               .inputs = {value},
               .name = std::move(name),
               .opaque_proto = std::move(declaration),
               .block = block,
               .position = last ? nodes_[last].position + kPositionGap : 0},
              /*result_count=*/0);
  blocks_.GetMutable(block).outputs.push_back(id);
  return id;
}

void Graph::LinkUse(UseId id, ValueId value) {
  if (!value) return;
  UseList& list = use_lists_.GetMutable(value);
  UseLink& link = links_.GetMutable(id);
  link.previous = UseId();
  link.next = std::exchange(list.first, id);
  if (link.next) links_.GetMutable(link.next).previous = id;
  ++list.count;
}

void Graph::UnlinkUse(UseId id, ValueId value) {
  if (!value) return;
  UseList& list = use_lists_.GetMutable(value);
  const UseLink link = links_[id];
  (link.previous ? links_.GetMutable(link.previous).next : list.first) =
      link.next;
  if (link.next) links_.GetMutable(link.next).previous = link.previous;
  --list.count;
}

// Raises `later`, and whatever must follow it, past `earlier`. Returns false if
// `earlier` is among those.
bool Graph::EnforceOrder(NodeId earlier, NodeId later) {
  if (nodes_[later].position > nodes_[earlier].position) return true;
  // Taken in their old order, nodes are each visited once.
  std::set<std::pair<int64_t, NodeId>> raised;
  const auto raise_position = [&](NodeId id, int64_t bound) {
    const int64_t position = nodes_[id].position;
    if (position > bound) return;
    raised.emplace(position, id);
    nodes_.GetMutable(id).position = bound + 1;
  };
  raise_position(later, nodes_[earlier].position);
  while (!raised.empty()) {
    const NodeId id = raised.extract(raised.begin()).value().second;
    if (id == earlier) return false;
    const Node& node = nodes_[id];
    for (const ValueId result : node.outputs) {
      for (const Use use : uses(result))
        raise_position(use.node, node.position);
    }
    if (const NodeId owner = blocks_[node.block].owner) {
      raise_position(owner, node.position);
    }
  }
  return true;
}

bool Graph::SetOperand(Use use, ValueId value) {
  Node& node = nodes_.GetMutable(use.node);
  const UseId link(node.first_operand.index() + use.index);
  UnlinkUse(link, std::exchange(node.inputs[use.index], value));
  LinkUse(link, value);
  const NodeId from = producer(value);
  return !from || EnforceOrder(from, use.node);
}

void Graph::RemoveNode(NodeId id) {
  Node& node = nodes_.GetMutable(id);
  for (const BlockId body : node.attributes.GetBlocks()) {
    for (const NodeId inner : GetNodes(body)) RemoveNode(inner);
    for (const ValueId input : blocks_[body].inputs) RemoveValue(input);
  }
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    UnlinkUse(UseId(node.first_operand.index() + i), node.inputs[i]);
  }
  for (const ValueId result : node.outputs) {
    if (result) RemoveValue(result);
  }
  node = {.block = node.block,
          .position = node.position,
          .removed = true,
          .previous_in_block = node.previous_in_block};
}

void Graph::RemoveValue(ValueId id) {
  values_.GetMutable(id) = {.kind = Value::Kind::kRemoved};
}

void Graph::DropResult(NodeId id, int index) {
  RemoveValue(std::exchange(nodes_.GetMutable(id).outputs[index], ValueId()));
}

void Graph::MakeOpaque(NodeId id) {
  if (nodes_[id].other) return;
  Node& node = nodes_.GetMutable(id);
  node.other = std::make_shared<OpId>(
      OpId{std::string(node.domain()), std::string(node.op_type())});
  node.op = Op::kOther;
}

Value& Graph::GetMutableValue(ValueId id) { return values_.GetMutable(id); }

Block& Graph::GetMutableBlock(BlockId id) { return blocks_.GetMutable(id); }

void Graph::SetInfo(ModelInfo info) {
  opset_ = info.GetOpsetVersion("");
  info_ = std::make_shared<ModelInfo>(std::move(info));
}

Graph Graph::Fork() const {
  Graph fork;
  fork.info_ = info_;
  fork.opset_ = opset_;
  fork.nodes_ = nodes_.Fork();
  fork.values_ = values_.Fork();
  fork.blocks_ = blocks_.Fork();
  fork.use_lists_ = use_lists_.Fork();
  fork.links_ = links_.Fork();
  fork.last_in_block_ = last_in_block_.Fork();
  return fork;
}

void Graph::CommitFork(Graph&& fork) {
  info_ = std::move(fork.info_);
  opset_ = fork.opset_;
  nodes_.CommitFork(std::move(fork.nodes_));
  values_.CommitFork(std::move(fork.values_));
  blocks_.CommitFork(std::move(fork.blocks_));
  use_lists_.CommitFork(std::move(fork.use_lists_));
  links_.CommitFork(std::move(fork.links_));
  last_in_block_.CommitFork(std::move(fork.last_in_block_));
}

std::vector<NodeId> Graph::GetChangedNodes() const {
  return nodes_.GetChangedKeys();
}

std::vector<ValueId> Graph::GetChangedValues() const {
  return values_.GetChangedKeys();
}

std::vector<ValueId> Graph::GetValuesWithChangedUses() const {
  return use_lists_.GetChangedKeys();
}

std::string GetQualifiedOpType(const Node& node) {
  std::string type(node.domain());
  if (!type.empty()) type += '.';
  return type.append(node.op_type());
}

std::string GetNodeLabel(const Graph& graph, NodeId id) {
  const Node& node = graph.node(id);
  if (!node.name.empty()) return node.name;
  for (const ValueId result : node.outputs) {
    if (result && !graph.value(result).name.empty()) {
      return graph.value(result).name;
    }
  }
  return absl::StrCat(node.op_type(), "#", id.index());
}

}  // namespace lathe
