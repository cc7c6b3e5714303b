#ifndef PASSES_QUANTIZE_STATISTICS_H_
#define PASSES_QUANTIZE_STATISTICS_H_

#include <map>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "execution/evaluator.h"
#include "ir/graph.h"
#include "passes/quantize/layers.h"
#include "passes/quantize/sample_set.h"

namespace lathe::quantize {

// Of one value over all samples, by channel.
struct ChannelStatistics {
  std::vector<float> min, max, mean;
  std::vector<float> peak;  // The mean of each sample's largest magnitude.
};

// By value and channel axis.
using Statistics = std::map<std::pair<ValueId, int>, ChannelStatistics>;

// Runs `graph` on `samples`, and describes the inputs of `layers`, and the
// outputs of those that are not matrix layers. It omits values that were not
// finite. A value whose channel count varies is described as one channel.
absl::StatusOr<Statistics> CollectStatistics(const Graph& graph,
                                             const std::vector<Layer>& layers,
                                             const SampleSet& samples,
                                             const ExecutionLimits& limits);

}  // namespace lathe::quantize

#endif  // PASSES_QUANTIZE_STATISTICS_H_
