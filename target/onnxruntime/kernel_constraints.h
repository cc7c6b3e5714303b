#ifndef TARGET_ONNXRUNTIME_KERNEL_CONSTRAINTS_H_
#define TARGET_ONNXRUNTIME_KERNEL_CONSTRAINTS_H_

#include <cstdint>

#include "ir/op_set.h"

namespace lathe {

// ONNX Runtime pads a Conv's channels to whole blocks of its blocked layout
// only if their count is a multiple of this.
inline constexpr int64_t kChannelAlignment = 4;

// The activations that ONNX Runtime fuses into a preceding Conv or Gemm.
inline constexpr OpSet kFusedActivations = {Op::kClip,      Op::kHardSigmoid,
                                            Op::kLeakyRelu, Op::kRelu,
                                            Op::kSigmoid,   Op::kTanh};

}  // namespace lathe

#endif  // TARGET_ONNXRUNTIME_KERNEL_CONSTRAINTS_H_
