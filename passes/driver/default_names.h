#ifndef PASSES_DRIVER_DEFAULT_NAMES_H_
#define PASSES_DRIVER_DEFAULT_NAMES_H_

#include "absl/status/status.h"
#include "ir/graph.h"
#include "passes/driver/interface.h"
#include "passes/driver/optimize.h"

// In a map of shapes or layouts, the name "" stands for the model's only input
// or output. These functions replace it, and fail if there are several.

namespace lathe {

absl::Status ResolveDefaultName(const Graph& graph, ShapeMap& input_shapes);

// The inputs and outputs are those after the cut that `options` request.
absl::Status ResolveDefaultNames(const Graph& graph, OptimizeOptions& options);

}  // namespace lathe

#endif  // PASSES_DRIVER_DEFAULT_NAMES_H_
