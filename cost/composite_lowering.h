#ifndef COST_COMPOSITE_LOWERING_H_
#define COST_COMPOSITE_LOWERING_H_

#include "cost/runtime_model.h"
#include "ir/graph.h"

namespace lathe {

// RuntimeModel::LowerNode, with all the kernels of a composite operator.
LoweredNode LowerWithComposites(const RuntimeModel& runtime_model,
                                const LoweringContext& context,
                                const Node& node);

}  // namespace lathe

#endif  // COST_COMPOSITE_LOWERING_H_
