#ifndef COST_ELIMINATED_NODES_H_
#define COST_ELIMINATED_NODES_H_

#include <optional>

#include "cost/runtime_model.h"
#include "ir/graph.h"
#include "ir/ops/views.h"

// Nodes for which an optimizing runtime runs no kernel.

namespace lathe {

// Whether `value` is absent, a constant, or computed when the model is loaded.
bool IsKnownAtLoad(const LoweringContext& context, ValueId value);

// Whether the results of `node` can be computed when the model is loaded.
bool IsFoldableAtLoad(const LoweringContext& context, const Node& node);

// An Identity, a Dropout, or a Cast to the type of its input.
bool IsEliminatedNoOp(const Graph& graph, const Node& node);

// The view of a Pad that only adds zeros to spatial axes, which a Conv or a
// pool can absorb into its own padding.
std::optional<PadView> GetSpatialZeroPad(const Graph& graph, const Node& node);

}  // namespace lathe

#endif  // COST_ELIMINATED_NODES_H_
