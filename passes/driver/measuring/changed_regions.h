#ifndef PASSES_DRIVER_MEASURING_CHANGED_REGIONS_H_
#define PASSES_DRIVER_MEASURING_CHANGED_REGIONS_H_

#include <map>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "execution/evaluator.h"
#include "ir/graph.h"
#include "passes/driver/verification_runner.h"
#include "target/target.h"

namespace lathe {

// The values of a graph's main block in one run, by name.
struct ValueSamples {
  static absl::StatusOr<ValueSamples> FromRun(const Graph& graph,
                                              const Feeds& feeds,
                                              VerificationRunner& runner);

  std::map<std::string, Ints> shapes;
  // The values that seeded numbers cannot replace: indices, sizes and scalars.
  Feeds tensors;
};

// Corresponding parts of two graphs, as models of their own.
struct RegionPair {
  Graph first, second;
  Feeds first_feeds, second_feeds;
  // The share of the first graph's predicted time in all regions that differ,
  // with their neighbors. The pair holds all of those regions, or a sample.
  double time_share;
};

// Cuts the regions that differ out of two rewritten forms of the graph that
// `samples` describes, each with its neighbors, so that fusions and layout
// conversions at its border count. If they have more than `max_share` of the
// first graph's time and weights, takes evenly spaced parts of them. Returns
// nullopt if the graphs do not differ.
absl::StatusOr<std::optional<RegionPair>> ExtractChangedRegions(
    const Graph& first, const Graph& second, const ValueSamples& samples,
    const Target& target, double max_share);

}  // namespace lathe

#endif  // PASSES_DRIVER_MEASURING_CHANGED_REGIONS_H_
