#ifndef PASSES_QUANTIZE_EQUALIZATION_H_
#define PASSES_QUANTIZE_EQUALIZATION_H_

#include <vector>

#include "absl/types/span.h"
#include "ir/graph.h"
#include "passes/quantize/layers.h"
#include "passes/quantize/statistics.h"

// All channels of an activation share one scale, so a few large channels leave
// few levels for the others. Dividing each channel by a factor, and multiplying
// the weights that read it by the same, changes no result, and shares the
// imbalance between the two.

namespace lathe::quantize {

// The divisor for each channel of the `activations` that `consumers`, which are
// matrix or Conv nodes, read.
std::vector<double> ComputeEqualizingDivisors(
    const Graph& graph, absl::Span<const ChannelStatistics* const> activations,
    absl::Span<const NodeId> consumers);

// Multiplies the input channels of `weight`, which is as GetWeightByOutput()
// returns it.
Tensor ScaleInputChannels(const Tensor& weight, std::vector<double> factors);

// Equalizes the activations that only Convs produce and consume, by replacing
// their weights. No node or value changes its id. Updates `statistics`.
void EqualizeConvs(Graph& graph, const std::vector<Layer>& layers,
                   Statistics& statistics);

}  // namespace lathe::quantize

#endif  // PASSES_QUANTIZE_EQUALIZATION_H_
