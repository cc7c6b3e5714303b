#ifndef COST_RUNTIME_BUG_TRACKER_H_
#define COST_RUNTIME_BUG_TRACKER_H_

#include <memory>
#include <optional>
#include <string_view>

#include "absl/types/span.h"
#include "ir/graph.h"

namespace lathe {

// Tracks the nodes of a graph that trigger known bugs of a runtime. It forks
// with the graph, and updating a fork takes O(size of the edit).
class RuntimeBugTracker {
 public:
  virtual ~RuntimeBugTracker() = default;

  // Returns the tracker of `fork`, a fork of this tracker's graph.
  virtual std::unique_ptr<RuntimeBugTracker> ForkForEdit(
      const Graph& fork) const = 0;
  // `fork` must be a result of this tracker's ForkForEdit.
  virtual void CommitFork(RuntimeBugTracker&& fork) = 0;
  // Updates `nodes`, whose types have changed in place.
  virtual void UpdateNodes(const Graph& graph,
                           absl::Span<const NodeId> nodes) = 0;
  // Describes a bug that more nodes trigger in this tracker than in `base`, the
  // tracker that it was forked from.
  virtual std::optional<std::string_view> FindNewBug(
      const RuntimeBugTracker& base) const = 0;
};

}  // namespace lathe

#endif  // COST_RUNTIME_BUG_TRACKER_H_
