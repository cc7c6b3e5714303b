#ifndef TARGET_OPENVINO_OPENVINO_PROFILE_H_
#define TARGET_OPENVINO_OPENVINO_PROFILE_H_

#include "cost/profile.h"

namespace lathe {

// The name of the target, and the prefix of the runtime's name in a profile.
inline constexpr char kOpenVino[] = "openvino";

// OpenVINO's CPU plugin in float32, on one AVX2 core.
Profile CreateOpenVinoProfile();

}  // namespace lathe

#endif  // TARGET_OPENVINO_OPENVINO_PROFILE_H_
