#ifndef PASSES_QUANTIZE_VARIANTS_H_
#define PASSES_QUANTIZE_VARIANTS_H_

#include <vector>

#include "ir/graph.h"
#include "passes/quantize/layers.h"
#include "passes/quantize/statistics.h"
#include "support/progress.h"
#include "target/target.h"

namespace lathe::quantize {

// Gives each of `layers` the variants that `target` allows, or a skip reason.
void AddVariants(const Graph& graph, const Statistics& statistics,
                 const Target& target, const ProgressCallback& progress,
                 std::vector<Layer>& layers);

}  // namespace lathe::quantize

#endif  // PASSES_QUANTIZE_VARIANTS_H_
