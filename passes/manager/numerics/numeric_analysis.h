#ifndef PASSES_MANAGER_NUMERICS_NUMERIC_ANALYSIS_H_
#define PASSES_MANAGER_NUMERICS_NUMERIC_ANALYSIS_H_

#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "ir/graph.h"
#include "passes/manager/numerics/value_facts.h"
#include "passes/manager/pass.h"
#include "support/table.h"

namespace lathe {

// Finds, at any distance and through subgraphs, the nodes whose rounding a
// later operator amplifies, and the values that may be infinite or NaN.
//
// Facts flow down from the inputs, and sensitivities flow up from the operators
// that amplify. Both are computed at the first query, in linear time, and are
// then extended at each commit in O(what changed).
class NumericAnalysis {
 public:
  // If `graph` is a fork, `base` analyzes the graph that it was forked from.
  explicit NumericAnalysis(const Graph& graph, NumericAnalysis* base = nullptr)
      : graph_(graph), base_(base) {}

  // Returns the reason why `rewrite` may not turn the graph into `fork`, if
  // any.
  std::optional<Declined> CheckRewrite(const Rewrite& rewrite,
                                       const Graph& fork);

  // Whether the mean of `value` along its last axis may be far larger than the
  // deviation.
  bool MayHaveLargeMean(ValueId value);

  // Whether `value` is proved to hold neither infinities nor NaNs, given finite
  // inputs.
  bool IsFinite(ValueId value);

  // Call after committing a fork that changed `changed_nodes`.
  void RecordCommit(std::vector<NodeId> changed_nodes);
  // Facts stay true across commits, but may no longer be the most precise.
  // After this call, the next query computes them from scratch.
  void DiscardIfOutdated();

 private:
  void EnsureComputed();
  // Also takes large constants into account, which costs reading them.
  void RequireAllConstants();
  void ExtendAnalysis(std::vector<NodeId> nodes);

  // Whether to read the tensor of `value`, or to take it to be finite.
  bool ShouldRead(ValueId value) const;
  ValueFacts GetFacts(ValueId value);
  void ComputeResults(const Node& node);
  void ComputeSubgraphResults(const Node& node);

  void SeedSensitivity(NodeId id);
  void RaiseSensitivity(NodeId id, Sensitivity sensitivity);
  void RaiseSource(ValueId value, Sensitivity sensitivity);
  void PropagateSensitivities();

  std::optional<Declined> CheckRounding(const Rewrite& rewrite, NodeId id);
  std::optional<Declined> CheckFinite(NodeId node_id);

  const Graph& graph_;
  NumericAnalysis* base_;
  bool is_computed_ = false, is_outdated_ = false, reads_all_constants_ = false;
  // Empty for constants and inputs until they are first used.
  Table<ValueId, std::optional<ValueFacts>> facts_;
  Table<NodeId, Sensitivity> sensitivities_;
  std::vector<NodeId> worklist_;
};

}  // namespace lathe

#endif  // PASSES_MANAGER_NUMERICS_NUMERIC_ANALYSIS_H_
