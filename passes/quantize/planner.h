#ifndef PASSES_QUANTIZE_PLANNER_H_
#define PASSES_QUANTIZE_PLANNER_H_

#include <vector>

#include "cost/cost_model.h"
#include "ir/graph.h"
#include "passes/quantize/layers.h"

namespace lathe::quantize {

// Sets `saved_ns` of the static variants of `layers`.
void EstimateStaticSavings(const Graph& graph, const CostModel& cost_model,
                           std::vector<Layer>& layers);

// Returns the plan that minimizes time + `error_weight` * the sum of the
// squared errors of its variants. The time includes the conversions at the
// borders of static regions.
Plan FindBestPlan(const Graph& graph, const CostModel& cost_model,
                  const std::vector<Layer>& layers, double error_weight);

// Returns the distinct best plans over all error weights, from the most
// accurate, which is all float, to the fastest. The variants need errors.
std::vector<Plan> ListEfficientPlans(const Graph& graph,
                                     const CostModel& cost_model,
                                     const std::vector<Layer>& layers);

}  // namespace lathe::quantize

#endif  // PASSES_QUANTIZE_PLANNER_H_
