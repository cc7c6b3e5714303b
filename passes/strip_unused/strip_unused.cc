// Removes nodes, weights and functions that no output depends on. Such patches
// are exempt from the profitability check. driver/interface.h extracts
// subgraphs, which leaves dead code for this pass.

#include <set>
#include <utility>
#include <vector>

#include "passes/passes.h"

namespace lathe {
namespace {

Proposal RemoveDeadNode(const Site& site) {
  if (!IsDead(site.graph, site.node)) return NoMatch();
  Patch patch = site.NewPatch();
  patch.RemoveIfUnused(site.id);
  return patch;
}

Proposal RemoveUnusedWeights(const Site& site) {
  Patch patch = site.NewPatch();
  bool found = false;
  for (size_t i = 0; i < site.graph.value_capacity(); ++i) {
    if (!IsUnusedWeight(site.graph, ValueId(i))) continue;
    patch.RemoveIfUnused(ValueId(i));
    found = true;
  }
  if (!found) return NoMatch();
  return patch;
}

Proposal RemoveUnusedFunctions(const Site& site) {
  if (site.graph.info().functions.empty()) return NoMatch();
  std::vector<OpId> worklist;
  for (const NodeId id : site.graph.GetAllNodes()) {
    if (const auto& other = site.graph.node(id).other)
      worklist.push_back(*other);
  }
  ModelInfo info = site.graph.info();
  std::set<OpId> called;
  while (!worklist.empty()) {
    const OpId id = std::move(worklist.back());
    worklist.pop_back();
    const Function* function =
        called.insert(id).second ? info.FindFunction(id) : nullptr;
    if (function == nullptr) continue;
    worklist.insert(worklist.end(), function->callees.begin(),
                    function->callees.end());
  }
  const auto is_unused = [&](const Function& function) {
    return !called.contains(function.id);
  };
  if (std::erase_if(info.functions, is_unused) == 0) return NoMatch();
  Patch patch = site.NewPatch();
  patch.mutable_graph().SetInfo(std::move(info));
  return patch;
}

}  // namespace

Pass StripUnused() {
  return {"strip-unused",
          "Removes dead nodes, weights and functions",
          {{"dead-node", OpSet::All(), RemoveDeadNode},
           {"unused-weights", {}, RemoveUnusedWeights},
           {"unused-functions", {}, RemoveUnusedFunctions}}};
}

}  // namespace lathe
