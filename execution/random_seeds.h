#ifndef EXECUTION_RANDOM_SEEDS_H_
#define EXECUTION_RANDOM_SEEDS_H_

#include <optional>

#include "ir/graph.h"

namespace lathe {

// Returns `graph` with a fixed seed on each random operator that has none, or
// nullopt if there is no such operator. All get the same seed, so two graphs
// draw the same numbers however their nodes are named and ordered. Functions
// that draw random numbers are inlined.
std::optional<Graph> SeedRandomOperators(const Graph& graph);

}  // namespace lathe

#endif  // EXECUTION_RANDOM_SEEDS_H_
