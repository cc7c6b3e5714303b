#ifndef PASSES_MANAGER_GATE_H_
#define PASSES_MANAGER_GATE_H_

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <set>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "cost/cost_model.h"
#include "cost/runtime_bug_tracker.h"
#include "ir/edit/patch.h"
#include "ir/graph.h"
#include "passes/manager/numerics/numeric_analysis.h"
#include "passes/manager/operator_policy.h"
#include "passes/manager/pass.h"
#include "passes/manager/remark.h"
#include "target/target.h"

namespace lathe {

// The only code that edits a graph while passes run. It validates a patch,
// compares the cost before and after, and commits only on a strict decrease in
// (operators outside the allowed set, time, fused layers, nodes, bytes), so
// passes cannot undo each other. Only the removal of dead code is exempt.
class Gate {
 public:
  struct Options {
    // The bytes that all rewrites together may add to the weights.
    int64_t growth_budget_bytes = 0;
    // For fuzzing, so that cost cannot hide an illegal rewrite.
    bool skip_profitability_check = false;
    bool ignore_runtime_bugs = false;  // See PassOptions.
  };

  struct Decision {
    std::optional<Declined> declined;
    std::optional<Effect> effect;
  };

  // A trial that has been applied to a fork of the graph, and costed.
  struct Candidate {
    std::unique_ptr<Patch::Result> edit;  // Null if the patch is malformed.
    std::unique_ptr<Gate> fork_gate;      // The analyses of `edit->fork`.
    // Exactly one of these is set.
    std::optional<Declined> declined;
    std::optional<Effect> effect;
    CostDelta cost_delta;
    bool removes_violations = false;  // See OperatorPolicy::Result.
  };

  // The conditions that depend on the proposing pass and trial.
  struct Policy {
    CostRule cost_rule;  // May be empty.
    // Whether the growth budget limits the candidate, and is charged for it.
    bool uses_growth_budget = true;
  };

  // Runs a trial's follow-up passes on the gate of its fork. Returns whether
  // they committed a rewrite.
  using FollowUpRunner = absl::FunctionRef<bool(Gate&, absl::Span<const Pass>)>;

  Gate(Graph& graph, const Target& target, Options options);

  const Graph& graph() const { return graph_; }
  const CostModel& cost_model() const { return cost_model_; }
  NumericAnalysis& numerics() { return numerics_; }
  int64_t growth_budget_bytes() const { return options_.growth_budget_bytes; }

  // After a patch, the types of its users are correct but may be imprecise.
  // Infers them again for the nodes at positions up to `max_position`.
  void RefreshTypes(int64_t max_position = std::numeric_limits<int64_t>::max());

  // Evaluates each trial of `choice`, which must not be empty, and commits the
  // best candidate if it is profitable or `forced`.
  Decision SelectAndCommit(const Pass& pass, const Rewrite& rewrite,
                           Choice choice, FollowUpRunner run_follow_ups,
                           bool forced = false);

  // The three steps of SelectAndCommit(). A candidate is valid until this
  // gate's graph changes.

  // Applies `trial` to a fork and costs it. Declines it if it is malformed or
  // unsafe.
  Candidate EvaluateTrial(const Rewrite& rewrite, Trial trial,
                          FollowUpRunner run_follow_ups) const;
  // Returns the reason not to commit `candidate`, if there is one.
  std::optional<Declined> CheckProfitability(const Candidate& candidate,
                                             const Policy& policy) const;
  // Replaces the graph with the fork of `candidate`, which must have an
  // `effect`.
  void CommitCandidate(Candidate&& candidate, const Policy& policy);

 private:
  Gate(Patch::Result& edit, const Gate& outer);

  void MarkStale(NodeId id);

  Graph& graph_;
  bool is_inside_trial_ = false;
  Options options_;
  std::shared_ptr<const OperatorPolicy> operator_policy_;
  CostModel cost_model_;
  std::unique_ptr<RuntimeBugTracker> runtime_bugs_;
  mutable NumericAnalysis numerics_;                  // Queries fill its cache.
  std::set<std::pair<int64_t, NodeId>> stale_nodes_;  // By position.
};

}  // namespace lathe

#endif  // PASSES_MANAGER_GATE_H_
