#ifndef COST_COST_MODEL_H_
#define COST_COST_MODEL_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "cost/kernel.h"
#include "cost/profile.h"
#include "cost/runtime_model.h"
#include "ir/graph.h"
#include "support/table.h"

namespace lathe {

// An integer, so that sums do not depend on their order.
using Picoseconds = int64_t;

// One time for each profile of a CostModel.
using ProfileTimes = absl::InlinedVector<Picoseconds, 12>;

// The cost of the kernels that an edit changes.
struct CostDelta {
  ProfileTimes before, after;
  // Whether the edit increases the number of unknown-cost nodes of some
  // operator. Moving or removing such a node cannot increase the cost.
  bool unknown = false;
};

// One kernel that a runtime executes, and its estimated time.
struct KernelCost {
  NodeId node;
  std::string name;    // Such as "blocked_conv" or "LayerNormalization".
  double nanoseconds;  // Of all `run_count` executions.
  Kernel kernel;
  double run_count;
};

// A profile and the model of its runtime.
struct ProfileModel {
  const Profile* profile;  // Must outlive the CostModel.
  // Profiles that share a model are lowered once.
  std::shared_ptr<const RuntimeModel> runtime_model;
  int thread_count = 1;
  // The gate keeps this time from rising, but it is in no mean and no report.
  // Such entries come last.
  bool is_constraint = false;
  int sample_set = 0;  // The typical shape; see ScopedSampleSet.
};

// The estimated time of a graph under each profile: the sum over the kernels
// that its runtime executes after fusions and layout changes. It forks with the
// graph, and updating a fork takes O(size of the edit).
class CostModel {
 public:
  // CreateCostModel in target/registry.h builds `profiles` from a Target.
  CostModel(const Graph& graph, std::vector<ProfileModel> profiles);

  size_t profile_count() const;
  // The leading profiles, which are not constraints. Means are over these.
  size_t objective_count() const;
  const Profile& profile(size_t index) const;
  int thread_count(size_t index) const;
  int sample_set(size_t index) const;
  const RuntimeModel& runtime_model(size_t index) const;

  // Returns the cost model of `fork`, a fork of this model's graph.
  CostModel ForkForEdit(const Graph& fork) const;
  // `base` is the model that this one was forked from.
  CostDelta ComputeDelta(const CostModel& base) const;
  // Whether `fork` adds no nodes, and removes only nodes that some profile's
  // runtime folds when it loads `graph`.
  bool RemovesOnlyLoadTimeWork(const Graph& graph, const Graph& fork) const;
  void CommitFork(CostModel&& fork);
  // Updates `nodes`, whose types have changed in place.
  void UpdateCosts(const Graph& graph, absl::Span<const NodeId> nodes);

  // The mean over the profiles, without the nodes of unknown cost.
  double GetTotalNanoseconds() const;
  int CountUnknownCostNodes() const;
  // Returns the kernels of one profile, in execution order.
  std::vector<KernelCost> ListKernels(const Graph& graph, size_t profile) const;
  // Visits the kernels of all objective profiles, in reverse node order.
  void ForEachKernel(
      const Graph& graph,
      absl::FunctionRef<void(size_t profile, const KernelCost&)> visit) const;

  // Whether `value` is in the blocked layout under the first profile.
  bool IsBlocked(const Graph& graph, ValueId value) const {
    return GetPlacement(graph, value, 0).blocked;
  }

  // The mean time of `kernel` over the profiles, for passes that search among
  // plans. The gate still evaluates the resulting patch.
  double EstimateNanoseconds(const Kernel& kernel) const;

 private:
  struct ProfileCost {
    Placement placement;
    // Minus the time of the nodes that its fusion absorbs; may be negative.
    Picoseconds time = 0;
  };
  struct NodeCost {
    // By profile. Empty for a removed or unvisited node.
    absl::InlinedVector<ProfileCost, 12> profile_costs;
    Op op = Op::kOther;
    bool unknown_cost = false;
    bool is_fusion_root = false;
    bool produces_weight = false;
    std::vector<double> body_run_counts;  // By subgraph.
  };
  class ProfileSet;
  class Updater;

  CostModel() = default;
  Placement GetPlacement(const Graph& graph, ValueId value,
                         size_t profile) const;
  double EstimateKernelNanoseconds(size_t profile, const Kernel& kernel,
                                   int64_t model_bytes = 0) const;
  double GetRunCount(const Graph& graph, BlockId block) const;
  // Returns the conversion kernel, if a user reads `value` in the other layout.
  std::optional<Kernel> GetLayoutConversion(const Graph& graph, ValueId value,
                                            size_t profile) const;

  std::shared_ptr<const ProfileSet> profiles_;  // Shared with all forks.
  Table<NodeId, NodeCost> nodes_;
  Table<ValueId, ProfileTimes> conversions_;  // Between layouts. Empty if none.
};

}  // namespace lathe

#endif  // COST_COST_MODEL_H_
