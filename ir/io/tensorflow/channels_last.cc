#include "ir/io/tensorflow/channels_last.h"

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/status_macros.h"
#include "ir/edit/patch.h"
#include "ir/io/tensorflow/conventions.h"
#include "ir/ops/op_info.h"
#include "ir/ops/views.h"

namespace lathe::tf {
namespace {

constexpr char kPermutationAttribute[] = "graphlathe.order";

const std::shared_ptr<const OpId>& GetPinnedOpId(Op op) {
  static const auto* const kIds =
      new std::vector<std::shared_ptr<const OpId>>{nullptr, nullptr,
#define LATHE_PINNED_ID(name) \
  std::make_shared<OpId>(OpId{"", #name, kPermutationAttribute}),
                                                   LATHE_OPS(LATHE_PINNED_ID)
#undef LATHE_PINNED_ID
      };
  return (*kIds)[static_cast<size_t>(op)];
}

Type PermuteType(Type type, const Permutation& order) {
  type.contents.reset();
  if (type.rank() == order.rank()) type.shape = order.Apply(*type.shape);
  return type;
}

Permutation GetPinnedPermutation(const Node& pinned) {
  return Permutation(pinned.attributes.GetInts(kPermutationAttribute));
}

Node RestoreOperator(Node pinned) {
  pinned.op = FindOpByName(pinned.op_type());
  pinned.other = nullptr;
  pinned.attributes = pinned.attributes.CopyWithout(kPermutationAttribute);
  return pinned;
}

// Resize has no layout of its own: the axes that it preserves determine it.
std::optional<Permutation> InferResizePermutation(const Type& x,
                                                  const Type& y) {
  if (x.rank() != 4 || y.rank() != 4) return std::nullopt;
  const auto is_preserved = [&](int axis) {
    return (*x.shape)[axis] == (*y.shape)[axis];
  };
  if (is_preserved(0) && is_preserved(1)) return GetChannelsLastPermutation(4);
  return is_preserved(0) && is_preserved(3)
             ? std::optional(Permutation::Identity(4))
             : std::nullopt;
}

// Replaces nodes by their other form between Transposes, all in one patch.
class LayoutConverter {
 public:
  explicit LayoutConverter(Graph& graph) : graph_(graph), patch_(graph) {}

  void PinNode(NodeId id, const Permutation& order) {
    const Node& old = graph_.node(id);
    Node node = old;
    node.other = GetPinnedOpId(old.op);
    node.op = Op::kOther;
    node.attributes =
        node.attributes.CopyWith(kPermutationAttribute, order.axes());
    const ValueId result =
        AddPermutedNode(id, std::move(node), order, /*cancels=*/true);
    for (const Use use : graph_.uses(old.output())) {
      const Node& user = graph_.node(use.node);
      if (user.block == Graph::kMain && GetPermutation(graph_, user) == order)
        ReplaceValue(user.output(), result);
    }
    ReplaceValue(old.output(), AddTranspose(result, order.Inverse()));
  }

  void UnpinNode(NodeId id) {
    const Node& old = graph_.node(id);
    const ValueId result =
        AddPermutedNode(id, RestoreOperator(old),
                        GetPinnedPermutation(old).Inverse(), /*cancels=*/false);
    ReplaceValue(old.output(), AddTranspose(result, GetPinnedPermutation(old)));
  }

  // A reduction runs in any layout.
  void ReplaceWithReduction(NodeId id, int rank) {
    const Node& pool = graph_.node(id);
    Node node{
        .op = pool.op == Op::kGlobalMaxPool ? Op::kReduceMax : Op::kReduceMean,
        .inputs = {GetCurrentValue(pool.input(0))},
        .name = pool.name};
    Ints axes(rank - 2);
    absl::c_iota(axes, 2);
    patch_.SetInsertionPoint(id);
    patch_.SetParam(node, Param::kAxes, axes);
    ReplaceValue(pool.output(), patch_.Add(std::move(node)));
  }

  absl::Status CommitChanges() && {
    ABSL_ASSIGN_OR_RETURN(Patch::Result result,
                          std::move(patch_).ApplyReplacements());
    graph_.CommitFork(std::move(result.fork));
    return absl::OkStatus();
  }

 private:
  ValueId GetCurrentValue(ValueId value) const {
    const auto it = replaced_.find(value);
    return it == replaced_.end() ? value : it->second;
  }

  void ReplaceValue(ValueId old, ValueId replacement) {
    replaced_[old] = replacement;
    patch_.Replace(old, replacement);
  }

  ValueId AddTranspose(ValueId x, const Permutation& order) {
    if (order.IsIdentity()) return x;
    ValueId& transposed = transposes_[std::pair(x, order)];
    if (!transposed)
      transposed = patch_.Add(Op::kTranspose, {x}, {{"perm", order.axes()}});
    return transposed;
  }

  // Adds `node`, the other form of `id`, whose operand and result are in
  // `order`.
  ValueId AddPermutedNode(NodeId id, Node node, const Permutation& order,
                          bool cancels) {
    patch_.SetInsertionPoint(id);
    for (ValueId& input : node.inputs) input = GetCurrentValue(input);
    const Node* producer =
        patch_.graph().Producer(node.inputs[0], Op::kTranspose);
    node.inputs[0] =
        cancels && producer &&
                GetPermutation(patch_.graph(), *producer) == order.Inverse()
            ? GetCurrentValue(producer->input(0))
            : AddTranspose(node.inputs[0], order);
    // The Transpose that was cancelled may be all that determined the operand's
    // rank.
    if (!patch_.graph().type(node.inputs[0]).shape) {
      patch_.mutable_graph().GetMutableValue(node.inputs[0]).type =
          PermuteType(graph_.type(graph_.node(id).input(0)), order);
    }
    const ValueId result = patch_.Add(std::move(node));
    // The old result's symbols stay.
    patch_.mutable_graph().GetMutableValue(result).type =
        PermuteType(graph_.type(graph_.node(id).output()), order);
    return result;
  }

  Graph& graph_;
  Patch patch_;
  absl::flat_hash_map<ValueId, ValueId> replaced_;
  absl::flat_hash_map<std::pair<ValueId, Permutation>, ValueId> transposes_;
};

}  // namespace

std::optional<Permutation> GetRequiredPermutation(const Graph& graph,
                                                  const Node& node) {
  if (!node.output()) return std::nullopt;
  const Type& x = graph.type(node.input(0));
  int rank = x.rank().value_or(0);
  switch (node.op) {
    case Op::kAveragePool:
    case Op::kConv:
    case Op::kConvTranspose:
    case Op::kMaxPool: {
      const std::optional<WindowView> window =
          WindowView::FromNode(graph, node);
      rank = window ? window->rank() + 2 : 0;
      break;
    }
    case Op::kBatchNormalization:
    case Op::kDepthToSpace:
    case Op::kLRN:
    case Op::kSpaceToDepth:
      break;
    case Op::kInstanceNormalization:
      // In rank 3 it is mostly a group norm between Reshapes.
      if (rank == 3) return std::nullopt;
      break;
    case Op::kResize:
    case Op::kUpsample:
      return InferResizePermutation(x, graph.type(node.output()));
    default:
      return std::nullopt;
  }
  return rank >= 3 ? std::optional(GetChannelsLastPermutation(rank))
                   : std::nullopt;
}

bool IsPinned(const Node& node) {
  // By identity, which no name in a file can imitate.
  return node.other &&
         node.other == GetPinnedOpId(FindOpByName(node.op_type()));
}

absl::Status PinChannelsLast(Graph& graph) {
  LayoutConverter converter(graph);
  for (const NodeId id : graph.GetNodes(Graph::kMain)) {
    const Node& node = graph.node(id);
    const int rank = graph.type(node.input(0)).rank().value_or(0);
    if (IsGlobalPool(node.op) && rank > 2)
      converter.ReplaceWithReduction(id, rank);
    const std::optional<Permutation> order =
        GetRequiredPermutation(graph, node);
    if (order &&
        absl::c_count(node.outputs, ValueId()) + 1 == std::ssize(node.outputs))
      converter.PinNode(id, *order);
  }
  return std::move(converter).CommitChanges();
}

absl::Status UnpinChannelsLast(Graph& graph) {
  LayoutConverter converter(graph);
  for (const NodeId id : graph.GetNodes(Graph::kMain)) {
    if (IsPinned(graph.node(id))) converter.UnpinNode(id);
  }
  return std::move(converter).CommitChanges();
}

UnpinnedNode::UnpinnedNode(const Graph& pinned_graph, const Node& pinned)
    : graph(pinned_graph.Fork()), node(RestoreOperator(pinned)) {
  const Permutation order = GetPinnedPermutation(pinned).Inverse();
  for (ValueId* value : {node.inputs.data(), node.outputs.data()}) {
    Type type = PermuteType(pinned_graph.type(*value), order);
    if (!type.shape) {
      type.shape.emplace(order.rank());
      for (Dim& dim : *type.shape) dim = Dim::CreateSymbol();
    }
    *value = graph.AddValue({.type = std::move(type)});
  }
}

}  // namespace lathe::tf
