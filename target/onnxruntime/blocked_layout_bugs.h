#ifndef TARGET_ONNXRUNTIME_BLOCKED_LAYOUT_BUGS_H_
#define TARGET_ONNXRUNTIME_BLOCKED_LAYOUT_BUGS_H_

#include <array>

#include "absl/functional/function_ref.h"
#include "cost/runtime_model.h"
#include "ir/graph.h"

// Nodes that ONNX Runtime 1.26 or 1.32 miscompiles in its blocked layout only.

namespace lathe {

// From opset 19, a blocked AveragePool counts what lies past its padding.
bool TriggersBlockedAverageBug(const Graph& graph, const Node& node, int block);

// A blocked pool divides by zero if its result has no rows.
bool TriggersEmptyPoolBug(const Graph& graph, const Node& node, int block);

// What the runtime's layout pass knows of a node's result.
struct BlockedState {
  // A dimension is that of `node`'s result, halved `halving_count` times.
  struct DimOrigin {
    NodeId node;
    int halving_count = 0;

    friend bool operator==(const DimOrigin&, const DimOrigin&) = default;
  };

  Placement placement;
  std::array<DimOrigin, 4> origins;  // By axis. That of axis 1 is not used.
  // A blocked sum of shapes that the runtime cannot prove equal runs between
  // Reshapes with a -1, which fail on an empty batch.
  bool fails_on_empty_batch = false;

  friend bool operator==(const BlockedState&, const BlockedState&) = default;
};

// `get_state` returns the states of the inputs of node `id`. The layout of a
// value whose batch cannot be empty is not tracked.
BlockedState ComputeBlockedState(
    const Graph& graph, NodeId id, int block,
    absl::FunctionRef<const BlockedState&(ValueId)> get_state);

}  // namespace lathe

#endif  // TARGET_ONNXRUNTIME_BLOCKED_LAYOUT_BUGS_H_
