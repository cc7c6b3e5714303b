#include "cost/eliminated_nodes.h"

#include <optional>

#include "absl/algorithm/container.h"
#include "ir/ops/op_info.h"

namespace lathe {

bool IsKnownAtLoad(const LoweringContext& context, ValueId value) {
  return !value || context.graph.constant(value) ||
         context.get_placement(value).folded_at_load;
}

bool IsFoldableAtLoad(const LoweringContext& context, const Node& node) {
  const Graph& graph = context.graph;
  if (node.op == Op::kShape && graph.type(node.input(0)).GetStaticShape())
    return true;
  return node.op != Op::kOutput &&
         absl::c_all_of(
             node.inputs,
             [&](ValueId id) { return IsKnownAtLoad(context, id); }) &&
         node.attributes.GetBlocks().empty() && IsPure(graph, node);
}

bool IsEliminatedNoOp(const Graph& graph, const Node& node) {
  return node.op == Op::kIdentity || node.op == Op::kDropout ||
         (node.op == Op::kCast &&
          graph.type(node.input(0)).dtype == graph.type(node.output()).dtype);
}

std::optional<PadView> GetSpatialZeroPad(const Graph& graph, const Node& node) {
  std::optional<PadView> pad = PadView::FromNode(graph, node);
  const bool matches =
      pad && pad->AddsConstant() && pad->fill == 0 && pad->before.size() > 2 &&
      pad->before[0] + pad->before[1] + pad->after[0] + pad->after[1] == 0;
  return matches ? pad : std::nullopt;
}

}  // namespace lathe
