#ifndef TARGET_ONNXRUNTIME_BLOCKED_LAYOUT_H_
#define TARGET_ONNXRUNTIME_BLOCKED_LAYOUT_H_

#include <optional>

#include "cost/kernel.h"
#include "cost/profile.h"
#include "ir/graph.h"
#include "ir/ops/views.h"

// ONNX Runtime's blocked (NCHWc) layout. The runtime converts whatever it can,
// without a cost check, and each plain kernel between two blocked ones
// costs two layout conversions.

namespace lathe {

struct BlockedKernel {
  Kernel kernel;
  bool reads_blocked = true;
  bool writes_blocked = true;
};

// The blocked form of a node whose plain kernel is `plain`, if the runtime
// chooses one. `operands_blocked` is whether all its non-constant operands are.
std::optional<BlockedKernel> SelectBlockedKernel(const Graph& graph,
                                                 const Node& node,
                                                 const Runtime& runtime,
                                                 const Kernel& plain,
                                                 bool operands_blocked);

// The ratio of the size of `image`, padded to whole blocks, to its own size.
double GetPaddingRatio(const Type& image, int block);

// A kernel that works on the padding of `image` as well.
Kernel AddPaddingWork(Kernel kernel, const Type& image, int block);

// The conversion between the blocked layout and NCHW, in the direction `kind`.
Kernel EstimateConversionKernel(KernelKind kind, const Type& image, int block);

// The Pad that produces `value`, if the runtime folds it into its only user.
std::optional<PadView> FindFoldedPad(const Graph& graph, ValueId value);

// The runtime casts float16 to float32 around its kernels.
inline bool RunsInFloat32(const Type& type) {
  return type.dtype == DataType::kFloat32 || type.dtype == DataType::kFloat16;
}

// Whether `constant` has one element for each channel of `x`, or just one.
bool IsPerChannel(const Type& constant, const Type& x, bool or_scalar);

}  // namespace lathe

#endif  // TARGET_ONNXRUNTIME_BLOCKED_LAYOUT_H_
