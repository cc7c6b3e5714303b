#include "ir/ops/control_flow.h"

#include <optional>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_set.h"
#include "ir/ops/views.h"

namespace lathe {
namespace {

bool IsTrue(const Graph& graph, ValueId value) {
  return graph.type(value).GetStaticContents() == Ints{1};
}

std::optional<Dim> ComputeLoopTripCount(const Graph& graph, const Node& node,
                                        BlockId body) {
  const auto& limit = graph.type(node.input(0)).contents;
  const ValueId next = SkipIdentities(graph, graph.GetBlockOutput(body, 0));
  const bool has_no_early_exit =
      (!node.input(1) || IsTrue(graph, node.input(1))) &&
      (next == graph.block(body).inputs[1] || IsTrue(graph, next));
  if (!has_no_early_exit || !limit || limit->size() != 1) return std::nullopt;
  return Max(limit->front(), 0);
}

std::optional<Dim> ComputeScanTripCount(const Graph& graph, const Node& node,
                                        int carried) {
  const std::optional<Shape>& shape = graph.type(node.input(carried)).shape;
  const Ints axes = node.attributes.GetInts("scan_input_axes", {0});
  if (!shape || axes.empty()) return std::nullopt;
  const auto axis = NormalizeAxis(axes[0], static_cast<int>(shape->size()));
  return axis ? std::optional((*shape)[*axis]) : std::nullopt;
}

void CollectCaptures(const Graph& graph, BlockId outermost, BlockId block,
                     absl::flat_hash_set<ValueId>& seen,
                     std::vector<ValueId>& captures) {
  for (const NodeId id : graph.GetNodes(block)) {
    const Node& node = graph.node(id);
    for (const ValueId input : node.inputs) {
      if (!input || !seen.insert(input).second) continue;
      const BlockId defining_block = graph.value(input).block;
      if (!defining_block || !graph.EnclosesBlock(outermost, defining_block))
        captures.push_back(input);
    }
    for (const BlockId inner : node.attributes.GetBlocks()) {
      CollectCaptures(graph, outermost, inner, seen, captures);
    }
  }
}

}  // namespace

std::optional<IfView> IfView::FromNode(const Graph& graph, const Node& node) {
  if (node.op != Op::kIf) return std::nullopt;
  const auto* then_block = node.attributes.Get<BlockId>("then_branch");
  const auto* else_block = node.attributes.Get<BlockId>("else_branch");
  for (const BlockId* branch : {then_block, else_block}) {
    if (branch == nullptr || !graph.block(*branch).inputs.empty() ||
        graph.block(*branch).outputs.size() != node.outputs.size()) {
      return std::nullopt;
    }
  }
  IfView view{*then_block, *else_block, BlockId()};
  const std::optional<Ints> condition =
      graph.type(node.input(0)).GetStaticContents();
  if (condition && condition->size() == 1) {
    view.taken = condition->front() != 0 ? *then_block : *else_block;
  }
  return view;
}

std::optional<LoopView> LoopView::FromNode(const Graph& graph,
                                           const Node& node) {
  const bool loop = node.op == Op::kLoop;
  if (!loop && (node.op != Op::kScan || graph.opset() < 9)) return std::nullopt;
  const auto* body = node.attributes.Get<BlockId>("body");
  const int64_t operand_count = std::ssize(node.inputs);
  const int64_t non_carried_count =
      loop ? 2 : node.attributes.GetInt("num_scan_inputs", 0);
  if (body == nullptr || non_carried_count < 1 ||
      non_carried_count > operand_count)
    return std::nullopt;
  LoopView view{.body = *body,
                .carried = static_cast<int>(operand_count - non_carried_count),
                .first_carried = loop ? 2 : 0,
                .first_carried_output = loop ? 1 : 0};
  const Block& block = graph.block(*body);
  if (block.inputs.size() != node.inputs.size() ||
      block.outputs.size() != node.outputs.size() + view.first_carried_output ||
      view.carried > std::ssize(node.outputs)) {
    return std::nullopt;
  }
  view.trip_count = loop ? ComputeLoopTripCount(graph, node, *body)
                         : ComputeScanTripCount(graph, node, view.carried);
  return view;
}

bool LoopView::RunsAtLeastOnce(const Graph& graph, const Node& node) const {
  if (node.op == Op::kScan) return trip_count && trip_count->IsAtLeast(1);
  const auto& limit = graph.type(node.input(0)).contents;
  return (!node.input(0) ||
          (limit && limit->size() == 1 && limit->front().IsAtLeast(1))) &&
         (!node.input(1) || IsTrue(graph, node.input(1)));
}

ValueId SkipIdentities(const Graph& graph, ValueId value) {
  while (const Node* identity = graph.Producer(value, Op::kIdentity)) {
    value = identity->input(0);
  }
  return value;
}

bool IsReturnableConstant(const Graph& graph, ValueId value) {
  // Each such node holds a copy, and before opset 9 only of floats.
  constexpr int64_t kMaxCopyBytes = 1024;
  const Tensor* tensor = graph.constant(value);
  return tensor != nullptr && graph.opset() >= 9 &&
         tensor->byte_size() < kMaxCopyBytes;
}

std::vector<ValueId> GetCaptures(const Graph& graph, const Node& node) {
  std::vector<ValueId> captures;
  absl::flat_hash_set<ValueId> seen;
  for (const BlockId body : node.attributes.GetBlocks()) {
    CollectCaptures(graph, body, body, seen, captures);
  }
  return captures;
}

std::vector<ValueId> GetDependencies(const Graph& graph, const Node& node) {
  std::vector<ValueId> values = node.inputs;
  std::erase(values, ValueId());
  for (const ValueId capture : GetCaptures(graph, node))
    values.push_back(capture);
  return values;
}

}  // namespace lathe
