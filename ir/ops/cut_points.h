#ifndef IR_OPS_CUT_POINTS_H_
#define IR_OPS_CUT_POINTS_H_

#include <string>

#include "absl/types/span.h"
#include "ir/graph.h"

namespace lathe {

// A suffix for an error message with the --inputs and the --outputs that each
// cut all of `nodes` off the graph. Empty if either would leave nothing.
std::string FormatCutSuggestion(const Graph& graph,
                                absl::Span<const NodeId> nodes);

}  // namespace lathe

#endif  // IR_OPS_CUT_POINTS_H_
