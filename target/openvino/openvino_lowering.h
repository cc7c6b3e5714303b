#ifndef TARGET_OPENVINO_OPENVINO_LOWERING_H_
#define TARGET_OPENVINO_OPENVINO_LOWERING_H_

#include "cost/runtime_model.h"
#include "ir/graph.h"

namespace lathe {

// Selects the layout of `node`, and fuses it into its producer if OpenVINO
// does. In the result, "blocked" means channels-last. `lane_count` is the
// number of floats in a SIMD register.
LoweredNode LowerForOpenVino(const LoweringContext& context, const Node& node,
                             int lane_count);

}  // namespace lathe

#endif  // TARGET_OPENVINO_OPENVINO_LOWERING_H_
