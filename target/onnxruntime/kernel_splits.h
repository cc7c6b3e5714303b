#ifndef TARGET_ONNXRUNTIME_KERNEL_SPLITS_H_
#define TARGET_ONNXRUNTIME_KERNEL_SPLITS_H_

#include "cost/kernel.h"

namespace lathe {

// Returns how ONNX Runtime 1.32 distributes `kernel` over a pool of
// `thread_count` threads.
KernelSplit SplitOrtKernel(const Kernel& kernel, int thread_count);

}  // namespace lathe

#endif  // TARGET_ONNXRUNTIME_KERNEL_SPLITS_H_
