// Removes no-ops, common subexpressions and duplicate weights.
//
// These rewrites are not exempt from the profitability check: a runtime may
// need a Mul by ones to recognize a layer norm.

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "ir/ops/op_info.h"
#include "ir/ops/params.h"
#include "ir/ops/shape_rules.h"
#include "ir/ops/views.h"
#include "passes/passes.h"
#include "support/hash.h"

namespace lathe {
namespace {

bool HasSameType(const Graph& graph, ValueId x, ValueId y) {
  const Type &from = graph.type(x), &to = graph.type(y);
  return from.shape && from.shape == to.shape && from.dtype == to.dtype;
}

// The operand that the broadcasting `node` returns unchanged, or no value.
ValueId FindForwardedOperand(const Graph& graph, const Node& node) {
  using enum Op;
  static constexpr OpSet kOpsWithIdentityOne = {kAnd, kDiv, kMul, kPow};
  static constexpr OpSet kOpsWithIdentityZero = {kAdd, kOr, kSub, kXor};
  if (node.inputs.size() == 1) return node.input(0);
  if (node.op == kWhere) {
    const Tensor* condition = graph.constant(node.input(0));
    const std::optional<double> condition_value =
        condition ? condition->GetSplatValue() : std::nullopt;
    const ValueId selected = node.input(condition_value == 0 ? 2 : 1);
    return (condition_value || node.input(1) == node.input(2)) &&
                   HasSameType(graph, selected, node.output())
               ? selected
               : ValueId();
  }
  if (!kOpsWithIdentityOne.Contains(node.op) &&
      !kOpsWithIdentityZero.Contains(node.op))
    return {};
  for (int side = 0; side < (IsCommutative(node.op) ? 2 : 1); ++side) {
    const ValueId x = node.input(side);
    const Tensor* other = graph.constant(node.input(1 - side));
    if (other && (other->rank() == 0 || HasSameType(graph, x, node.output())) &&
        other->GetSplatValue() ==
            (kOpsWithIdentityOne.Contains(node.op) ? 1 : 0)) {
      return x;
    }
  }
  return {};
}

// Whether `node` returns its operand's elements, given equal types and shapes.
bool PreservesElements(const Graph& graph, const Node& node) {
  using enum Op;
  switch (node.op) {
    case kExpand:
    case kSplit:
    case kTile:
      return true;
    case kPad: {
      const std::optional<PadView> pad = PadView::FromNode(graph, node);
      return pad && pad->GetFlatPads() == Ints(2 * pad->before.size());
    }
    case kSlice: {
      const std::optional<SliceView> slice = SliceView::FromNode(graph, node);
      return slice && absl::c_all_of(slice->ranges, [](const auto& range) {
               return range.step > 0;
             });
    }
    case kGather: {
      const Tensor* indices = graph.constant(node.input(1));
      return indices && indices->rank() == 1 && indices->size() < (1 << 20) &&
             indices->ToInts() ==
                 Permutation::Identity(static_cast<int>(indices->size()))
                     .axes();
    }
    // Not MaxPool: in ONNX Runtime it turns -infinity into the lowest float.
    case kAveragePool: {
      const std::optional<WindowView> window =
          WindowView::FromNode(graph, node);
      return window && window->IsUnpadded() &&
             window->kernel == Ints(window->rank(), 1) &&
             window->strides == window->kernel;
    }
    case kReduceMax:
    case kReduceMean:
    case kReduceMin:
    case kReduceProd:
    case kReduceSum:
    case kGlobalAveragePool:
      return true;
    case kResize:
    case kUpsample: {
      // A scale just above 1 keeps the size, but moves the samples.
      const auto scales = GetFloatsParam(graph, node, Param::kScales);
      return node.attributes.GetString("coordinate_transformation_mode", "")
                     .substr(0, 3) != "tf_" &&
             node.attributes.GetString("keep_aspect_ratio_policy", "stretch") ==
                 "stretch" &&
             (HasParam(graph, node, Param::kSizes) ||
              (scales &&
               absl::c_all_of(*scales, [](double s) { return s == 1; })));
    }
    default:
      return IsReshaping(node.op);
  }
}

// Identity(x), x * 1, x + 0, a full-range Slice... => x.
Proposal RemoveNoOp(const Site& site) {
  const Graph& graph = site.graph;
  const Node& node = site.node;
  ValueId x = node.input(0);
  if (graph.use_count(node.output()) == 0) return NoMatch();
  for (size_t i = 1; i < node.outputs.size(); ++i) {
    if (graph.use_count(node.outputs[i]) > 0) return NoMatch();
  }
  if (IsBroadcasting(node.op)) {
    x = FindForwardedOperand(graph, node);
  } else if (node.op == Op::kCast || node.op == Op::kCastLike) {
    const DataType from = graph.type(x).dtype;
    if (from == DataType::kUndefined || from != graph.type(node.output()).dtype)
      return NoMatch();
  } else if (node.op == Op::kDropout) {
    if (!IsPure(graph, node))
      return Decline(Why::kIllegal, "the Dropout may run in training mode");
  } else if (node.op == Op::kConcat) {
    if (node.inputs.size() != 1) return NoMatch();
  } else if (node.op != Op::kIdentity &&
             !(HasSameType(graph, x, node.output()) &&
               PreservesElements(graph, node))) {
    return NoMatch();
  }
  if (!x) return NoMatch();
  return site.ReplaceWith(x);
}

// f(Expand(x), y) => f(x, y), if f broadcasts to the same shape.
Proposal RemoveExpand(const Site& site) {
  const Graph& graph = site.graph;
  const ValueId x = site.node.input(0);
  if (!graph.type(x).shape) return NoMatch();
  Patch patch = site.NewPatch();
  bool found = false;
  for (const Use use : graph.uses(site.node.output())) {
    const Node& user = graph.node(use.node);
    // PRelu broadcasts only its slope.
    if (!IsBroadcasting(user.op) || (user.op == Op::kPRelu && use.index == 0) ||
        absl::c_count(user.inputs, site.node.output()) > 1) {
      continue;
    }
    Node replacement = user;
    replacement.inputs[use.index] = x;
    const std::optional<Shape> shape = InferBroadcastShape(graph, replacement);
    if (!shape || shape != graph.type(user.output()).shape) continue;
    patch.SetInsertionPoint(use.node);
    patch.Replace(user.output(), patch.Add(std::move(replacement)));
    found = true;
  }
  if (!found) return NoMatch();
  return patch;
}

bool IsAllZeros(const Graph& graph, ValueId value) {
  using enum Op;
  static constexpr OpSet kCopyOps = {kExpand, kGather, kIdentity, kSlice,
                                     kSplit,  kTile,   kTranspose};
  while (const NodeId id = graph.producer(value)) {
    const Node& node = graph.node(id);
    if (node.op == kConstantOfShape) {
      const auto* fill = node.attributes.Get<Tensor>("value");
      return fill == nullptr || fill->GetSplatValue() == 0;
    }
    if (!kCopyOps.Contains(node.op) && !IsReshaping(node.op)) return false;
    value = node.input(0);
  }
  return GetSplatFloat(graph, value) == 0;
}

// LSTM(x, ..., zeros, zeros) => LSTM(x, ...): zero is the default initial
// state. One patch rewrites all layers that share the zeros, so that their
// producer becomes dead.
Proposal RemoveZeroState(const Site& site) {
  constexpr int kHiddenStateIndex = 5, kCellStateIndex = 6;
  const Graph& graph = site.graph;
  Patch patch = site.NewPatch();
  std::vector<NodeId> updated_layers;
  for (const ValueId state :
       {site.node.input(kHiddenStateIndex), site.node.input(kCellStateIndex)}) {
    if (!IsAllZeros(graph, state)) continue;
    for (const Use use : graph.uses(state)) {
      Node layer = graph.node(use.node);
      if (layer.op != site.node.op || use.index < kHiddenStateIndex ||
          use.index > kCellStateIndex ||
          absl::c_linear_search(updated_layers, use.node)) {
        continue;
      }
      for (const int index : {kHiddenStateIndex, kCellStateIndex}) {
        if (IsAllZeros(graph, layer.input(index)))
          layer.inputs[index] = ValueId();
      }
      patch.SetInsertionPoint(updated_layers.emplace_back(use.node));
      patch.ReplaceNode(layer, patch.AddNode(layer));
    }
  }
  if (updated_layers.empty()) return NoMatch();
  return patch;
}

// f(x), f(x) => f(x).
class CommonSubexpressionEliminator {
 public:
  Proposal operator()(const Site& site) {
    const Graph& graph = site.graph;
    if (!site.node.attributes.GetBlocks().empty() || IsDead(graph, site.node) ||
        !IsPure(graph, site.node)) {
      return NoMatch();
    }
    std::vector<NodeId>& bucket = seen_[HashNode(graph, site.node)];
    for (const NodeId id : bucket) {
      const Node& earlier = graph.node(id);
      if (earlier.removed ||
          !graph.EnclosesBlock(earlier.block, site.node.block) ||
          !AreEqual(graph, earlier, site.node)) {
        continue;
      }
      Patch patch = site.NewPatch();
      patch.ReplaceNode(site.node, id);
      return patch;
    }
    // Sibling subgraphs fill a bucket with nodes that are not in scope of each
    // other.
    constexpr size_t kMaxBucketSize = 16;
    if (bucket.size() == kMaxBucketSize) bucket.pop_back();
    bucket.push_back(site.id);
    return NoMatch();
  }

 private:
  // Hashes large weights by shape only, to avoid reading their elements.
  static size_t HashNode(const Graph& graph, const Node& node) {
    size_t hash = ComputeHash(node.op_type(), node.outputs.size());
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Tensor* tensor = graph.constant(node.inputs[i]);
      const size_t operand = !tensor ? ComputeHash(node.inputs[i])
                             : tensor->size() <= Type::kMaxContents
                                 ? tensor->ComputeFingerprint()
                                 : ComputeHash(tensor->dims());
      hash += ComputeHash(operand, IsCommutative(node.op) ? 0 : i);
    }
    for (const Attribute& attribute : node.attributes.AsSpan()) {
      hash += ComputeHash(node.attributes.GetInt(attribute.name, 0),
                          node.attributes.GetInts(attribute.name));
    }
    return hash;
  }

  static bool AreEqual(const Graph& graph, const Node& a, const Node& b) {
    const auto is_same_value = [&](ValueId x, ValueId y) {
      return x == y || (graph.constant(x) && graph.constant(y) &&
                        *graph.constant(x) == *graph.constant(y));
    };
    const auto has_same_presence = [](ValueId x, ValueId y) {
      return static_cast<bool>(x) == static_cast<bool>(y);
    };
    return a.op_type() == b.op_type() && a.domain() == b.domain() &&
           a.attributes == b.attributes &&
           absl::c_equal(a.outputs, b.outputs, has_same_presence) &&
           (absl::c_equal(a.inputs, b.inputs, is_same_value) ||
            (IsCommutative(a.op) && is_same_value(a.input(0), b.input(1)) &&
             is_same_value(a.input(1), b.input(0))));
  }

  absl::flat_hash_map<size_t, std::vector<NodeId>> seen_;
};

// Weights with the same type, shape and bits => one of them.
Proposal MergeEqualWeights(const Site& site) {
  const Graph& graph = site.graph;
  absl::flat_hash_map<std::pair<size_t, BlockId>, std::vector<ValueId>> seen;
  Patch patch = site.NewPatch();
  bool found = false;
  for (size_t i = 0; i < graph.value_capacity(); ++i) {
    const ValueId id(i);
    const Tensor* tensor = graph.constant(id);
    if (!tensor || graph.use_count(id) == 0 ||
        graph.value(id).externally_referenced)
      continue;
    bool is_output = false;
    // A weight that two blocks share is stored outside them. ONNX Runtime runs
    // a Conv in its blocked layout only with weights of the Conv's own block.
    BlockId block = Graph::kMain;
    for (const Use use : graph.uses(id)) {
      const Node& user = graph.node(use.node);
      is_output |= user.op == Op::kOutput;
      if (user.op == Op::kConv) block = std::max(block, user.block);
    }
    if (is_output) continue;
    std::vector<ValueId>& bucket = seen[{tensor->ComputeFingerprint(), block}];
    const auto duplicate = absl::c_find_if(bucket, [&](ValueId other) {
      return *graph.constant(other) == *tensor;
    });
    constexpr size_t kMaxBucketSize = 16;
    if (duplicate != bucket.end()) {
      patch.Replace(id, *duplicate);
      found = true;
    } else if (bucket.size() < kMaxBucketSize) {
      bucket.push_back(id);
    }
  }
  if (!found) return NoMatch();
  return patch;
}

}  // namespace

Pass RemoveRedundancy() {
  return {
      "remove-redundancy",
      "Removes no-ops, common subexpressions and equal weights",
      {{"no-op", OpSet::All(), RemoveNoOp},
       {"needless-expand", {Op::kExpand}, RemoveExpand},
       {"zero-state", {Op::kGRU, Op::kLSTM, Op::kRNN}, RemoveZeroState},
       {"common-subexpression", OpSet::All(), CommonSubexpressionEliminator()},
       // Late, since folding a batch norm into a shared weight would copy it
       // again.
       {"equal-weights", {}, MergeEqualWeights, /*late=*/true}}};
}

}  // namespace lathe
