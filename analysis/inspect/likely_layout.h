#ifndef ANALYSIS_INSPECT_LIKELY_LAYOUT_H_
#define ANALYSIS_INSPECT_LIKELY_LAYOUT_H_

#include <string>

#include "ir/graph.h"

namespace lathe {

// Returns a letter for each axis of an input or output, as in "nhwc" or "ncw",
// or "" if unknown. The layout is inferred from the nearest channels-first
// operator, such as a Conv or pool, or else from the shape.
std::string InferLikelyLayout(const Graph& graph, ValueId id);

}  // namespace lathe

#endif  // ANALYSIS_INSPECT_LIKELY_LAYOUT_H_
