#include "fuzz/reducer.h"

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "ir/edit/patch.h"
#include "ir/io/model_io.h"
#include "passes/driver/interface.h"
#include "passes/manager/pass_manager.h"
#include "passes/passes.h"

namespace lathe::fuzz {
namespace {

struct Cut {
  std::vector<std::string> inputs, outputs;
};

// The cuts that remove the most nodes come first.
std::vector<Cut> ListCuts(const Graph& graph) {
  std::vector<std::string> outputs, values;
  for (const NodeId id : graph.block(Graph::kMain).outputs)
    outputs.push_back(graph.node(id).name);
  for (const NodeId id : graph.GetNodes(Graph::kMain)) {
    if (const ValueId result = graph.node(id).output())
      values.push_back(graph.value(result).name);
  }
  std::vector<Cut> cuts;
  cuts.reserve(2 * values.size() + outputs.size() + 1);
  for (const std::string& value : values) cuts.push_back({{}, {value}});
  cuts.push_back({{}, outputs});
  for (size_t i = 0; i < outputs.size() && outputs.size() > 1; ++i) {
    Cut& cut = cuts.emplace_back(Cut{{}, outputs});
    std::erase(cut.outputs, outputs[i]);
  }
  for (size_t i = values.size(); i-- > 0;) cuts.push_back({{values[i]}, {}});
  return cuts;
}

// Replaces the result of node `id` with `operand`, also in subgraphs.
absl::Status BypassNode(Graph& graph, NodeId id, ValueId operand) {
  Patch patch(graph, id);
  patch.Replace(graph.node(id).output(), operand);
  ABSL_ASSIGN_OR_RETURN(Patch::Result result,
                        std::move(patch).ApplyReplacements());
  graph.CommitFork(std::move(result.fork));
  return absl::OkStatus();
}

std::optional<std::string> ApplyOneReduction(
    const std::string& model,
    absl::FunctionRef<bool(const std::string&)> is_failing) {
  const absl::StatusOr<Graph> graph = ParseModel(model);
  if (!graph.ok()) return std::nullopt;
  std::string bytes;
  const auto try_edit = [&](absl::FunctionRef<absl::Status(Graph&)> edit) {
    Graph smaller = *graph;
    if (!edit(smaller).ok()) return false;
    RunPasses(smaller, {StripUnused()});
    bytes = SerializeModel(smaller).value_or("");
    return smaller.GetAllNodes().size() < graph->GetAllNodes().size() &&
           is_failing(bytes);
  };
  for (const Cut& cut : ListCuts(*graph)) {
    if (try_edit(
            [&](Graph& g) { return CutGraph(g, cut.inputs, cut.outputs); }))
      return bytes;
  }
  for (const NodeId id : graph->GetAllNodes()) {
    for (const ValueId operand : graph->node(id).inputs) {
      if (try_edit([&](Graph& g) { return BypassNode(g, id, operand); }))
        return bytes;
    }
  }
  return std::nullopt;
}

}  // namespace

std::string ReduceModel(
    std::string model, absl::FunctionRef<bool(const std::string&)> is_failing) {
  while (std::optional<std::string> smaller =
             ApplyOneReduction(model, is_failing))
    model = *std::move(smaller);
  return model;
}

}  // namespace lathe::fuzz
