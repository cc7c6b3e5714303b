#ifndef PASSES_MANAGER_PASS_H_
#define PASSES_MANAGER_PASS_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "ir/edit/patch.h"
#include "ir/graph.h"
#include "ir/op_set.h"
#include "passes/manager/remark.h"

// Passes propose patches, and the gate commits them. A pass sees a read-only
// graph, and can neither bypass the cost model nor report its own savings.

namespace lathe {

class Evaluator;
class NumericAnalysis;
class CostModel;
struct Pass;
struct Target;

// The node at which a rewrite is invoked, and its context.
struct Site {
  // An empty patch whose insertion point is `node`.
  Patch NewPatch() const { return Patch(graph, id); }
  // A patch that only replaces the first result of `node` with `replacement`.
  Patch ReplaceWith(ValueId replacement) const;

  const Graph& graph;
  NodeId id;  // Absent for a rewrite of the whole graph.
  const Node& node;
  const Target& target;
  const CostModel& cost_model;
  Evaluator* evaluator;  // May be null.
  // The bytes that may still be added to the weights. The gate enforces the
  // budget; a rewrite may read it to avoid needless work.
  int64_t growth_budget_bytes;
  NumericAnalysis& numerics;
};

struct NoMatch {};

// A profitability condition in addition to the gate's own.
using CostRule = std::function<std::optional<Declined>(const Effect&)>;

// A patch that is profitable only after the `follow_ups` passes have run around
// it. They run on a fork, which is committed or discarded as a whole.
struct Trial {
  Patch patch;
  std::vector<Pass> follow_ups;
  // Runtimes apply this patch themselves, so only the follow-ups are costed.
  bool applied_by_runtime = false;
  // Overrides the pass's cost rule. May be empty.
  CostRule cost_rule;
};

// Alternative trials. The gate costs each, and commits the best.
using Choice = std::vector<Trial>;

using Proposal = std::variant<NoMatch, Declined, Patch, Trial, Choice>;

inline Declined Decline(Why why, std::string detail) {
  return {why, std::move(detail)};
}

// Which floating-point results may get other bits from a rewrite.
enum class Rounding : uint8_t {
  kPreserved,
  kSumsReordered,  // Those of the reductions and layers that it replaces.
  kChanged,        // Those of all the arithmetic that it replaces.
};

struct Rewrite {
  std::string name;
  // `propose` is called at each node of these operators; if empty, once per
  // graph.
  OpSet roots = {};
  // Copied for each sweep over the graph, so its state lasts for one sweep.
  std::function<Proposal(const Site&)> propose;
  // Runs only after the other rewrites reach a fixed point, because it would
  // destroy their patterns.
  bool late = false;
  // The gate declines it where a later operator amplifies that rounding.
  Rounding rounding = Rounding::kPreserved;
  // It multiplies by inserted zeros or regroups sums, so the gate declines it
  // where an operand may be infinite or NaN.
  bool assumes_finite = false;
};

inline Rewrite MarkReordersSums(Rewrite rewrite) {
  rewrite.rounding = Rounding::kSumsReordered;
  return rewrite;
}

inline Rewrite MarkChangesRounding(Rewrite rewrite) {
  rewrite.rounding = Rounding::kChanged;
  return rewrite;
}

// Such a rewrite changes the rounding too.
inline Rewrite MarkAssumesFinite(Rewrite rewrite) {
  rewrite.assumes_finite = true;
  return MarkChangesRounding(std::move(rewrite));
}

struct Pass {
  std::string name;
  std::string summary;
  std::vector<Rewrite> rewrites;
  CostRule cost_rule;  // May be empty.
  // The pass runs only for a specific target, and is exempt from the growth
  // budget: only `cost_rule` limits the bytes that it adds.
  bool target_specific = false;
  // The names of rewrites that were removed on request. They do not run as
  // another pass's follow-ups either.
  std::vector<std::string> skipped_rewrites;
};

inline Patch Site::ReplaceWith(ValueId replacement) const {
  Patch patch = NewPatch();
  patch.Replace(node.output(), replacement);
  return patch;
}

}  // namespace lathe

#endif  // PASSES_MANAGER_PASS_H_
