#include "execution/random_seeds.h"

#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "ir/edit/inliner.h"
#include "ir/edit/patch.h"
#include "ir/io/onnx/function_body.h"
#include "ir/ops/op_info.h"

namespace lathe {
namespace {

constexpr int64_t kSeed = 1;

bool CallsRandomOperator(const Graph& graph, const OpId& id,
                         std::set<OpId>& visited) {
  const Function* function = graph.info().FindFunction(id);
  if (function == nullptr) {
    const Op op = id.domain.empty() ? FindOpByName(id.type) : Op::kOther;
    return op == Op::kDropout || IsRandomOrTraining(graph, {.op = op});
  }
  return visited.insert(id).second &&
         absl::c_any_of(function->callees, [&](const OpId& callee) {
           return CallsRandomOperator(graph, callee, visited);
         });
}

bool IsRandomFunctionCall(const Graph& graph, const Node& node) {
  std::set<OpId> visited;
  return node.other && graph.info().FindFunction(*node.other) &&
         CallsRandomOperator(graph, *node.other, visited);
}

bool IsUnseeded(const Graph& graph, const Node& node) {
  return node.op != Op::kBatchNormalization &&
         IsRandomOrTraining(graph, node) && !node.attributes.Find("seed");
}

// A patch that fails leaves its node unseeded, and so the outputs unstable.
void ApplyPatch(Graph& graph, Patch patch) {
  absl::StatusOr<Patch::Result> result = std::move(patch).ApplyReplacements();
  if (result.ok()) graph.CommitFork(std::move(result->fork));
}

}  // namespace

std::optional<Graph> SeedRandomOperators(const Graph& graph) {
  const std::vector<NodeId> nodes = graph.GetAllNodes();
  if (absl::c_none_of(nodes, [&](NodeId id) {
        return IsUnseeded(graph, graph.node(id)) ||
               IsRandomFunctionCall(graph, graph.node(id));
      }))
    return std::nullopt;
  Graph seeded = graph;
  for (const NodeId id : nodes) {
    const Node& call = seeded.node(id);
    if (call.removed || !IsRandomFunctionCall(seeded, call)) continue;
    const absl::StatusOr<Graph> body = ExpandCall(seeded, call);
    if (!body.ok()) continue;
    Patch patch(seeded, id);
    InlineCall(*body, call, patch);
    ApplyPatch(seeded, std::move(patch));
  }
  for (const NodeId id : seeded.GetAllNodes()) {
    if (seeded.node(id).removed || !IsUnseeded(seeded, seeded.node(id)))
      continue;
    Node copy = seeded.node(id);
    copy.attributes = copy.op == Op::kDropout
                          ? copy.attributes.CopyWith("seed", kSeed)
                          : copy.attributes.CopyWith("seed", float{kSeed});
    Patch patch(seeded, id);
    patch.ReplaceNode(seeded.node(id), patch.AddNode(std::move(copy)));
    ApplyPatch(seeded, std::move(patch));
  }
  return seeded;
}

}  // namespace lathe
