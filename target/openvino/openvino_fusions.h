#ifndef TARGET_OPENVINO_OPENVINO_FUSIONS_H_
#define TARGET_OPENVINO_OPENVINO_FUSIONS_H_

#include "cost/runtime_model.h"

namespace lathe {

// Matches the decompositions that OpenVINO replaces by one operator.
const FusionMatcher& GetOpenVinoFusionMatcher();

}  // namespace lathe

#endif  // TARGET_OPENVINO_OPENVINO_FUSIONS_H_
