#include "ir/ops/assumed_sizes.h"

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "ir/ops/control_flow.h"
#include "ir/ops/inference.h"

namespace lathe {
namespace {

// Replaces the assumed ones of `dims`, which are the `field` of value `name`.
void ReplaceAssumedDims(const std::vector<ObservedValues>& runs,
                        std::map<std::string, Ints> ObservedValues::* field,
                        const std::string& name, std::vector<Dim>& dims) {
  for (size_t index = 0; index < dims.size(); ++index) {
    Dim& dim = dims[index];
    if (!dim.HasAssumedSample()) continue;
    Ints samples;
    for (const ObservedValues& run : runs) {
      const auto it = (run.*field).find(name);
      if (it != (run.*field).end() && it->second.size() == dims.size())
        samples.push_back(it->second[index]);
    }
    if (samples.size() != runs.size() || samples == Ints(samples.size()))
      continue;
    dim = dim.IsAtLeast(0) ? Dim::CreateSymbolWithSamples(samples)
                           : Dim::CreateUnknownWithSamples(samples);
  }
}

}  // namespace

bool HasAssumedShape(const Type& type) {
  return type.shape && absl::c_any_of(*type.shape, [](const Dim& dim) {
           return dim.HasAssumedSample();
         });
}

std::vector<ValueId> FindAssumedShapes(const Graph& graph) {
  const auto is_assumed = [&](ValueId id) {
    return HasAssumedShape(graph.type(id));
  };
  std::vector<ValueId> values;
  for (const NodeId id : graph.GetAllNodes()) {
    const Node& node = graph.node(id);
    const auto result = absl::c_find_if(node.outputs, is_assumed);
    if (result != node.outputs.end() &&
        absl::c_none_of(node.inputs, is_assumed))
      values.push_back(*result);
  }
  return values;
}

std::vector<NodeId> FindAssumedTripCounts(const Graph& graph) {
  std::vector<NodeId> loops = graph.GetAllNodes();
  std::erase_if(loops, [&](NodeId id) {
    const std::optional<LoopView> loop =
        LoopView::FromNode(graph, graph.node(id));
    return !loop || loop->trip_count.has_value();
  });
  return loops;
}

void ReplaceAssumedSizes(Graph& graph,
                         const std::vector<ObservedValues>& runs) {
  for (const NodeId id : graph.GetNodes(Graph::kMain)) {
    ResetAndInferTypes(graph, id).IgnoreError();
    for (const ValueId result : graph.node(id).outputs) {
      if (!result || graph.value(result).name.empty()) continue;
      Value& value = graph.GetMutableValue(result);
      if (value.type.shape)
        ReplaceAssumedDims(runs, &ObservedValues::shapes, value.name,
                           *value.type.shape);
      if (value.type.contents)
        ReplaceAssumedDims(runs, &ObservedValues::contents, value.name,
                           *value.type.contents);
    }
  }
}

}  // namespace lathe
