#ifndef TARGET_OPENVINO_OPENVINO_KERNELS_H_
#define TARGET_OPENVINO_OPENVINO_KERNELS_H_

#include <optional>

#include "cost/kernel.h"
#include "ir/graph.h"
#include "ir/permutation.h"

// The work of OpenVINO's kernels, where it differs from EstimateKernel's count.

namespace lathe {

// Moves axis 1 to the end. `rank` must be at least 2.
Permutation GetChannelsLastOrder(int rank);

// Whether `type` has a channels-last layout: a rank of 3 to 5.
bool CanBeChannelsLast(const Type& type);

// OpenVINO compiles faster kernels, and fuses more, for static shapes.
bool HasStaticShape(const Type& type);

// The kernel that executes `node` alone, on channels-last or planar operands.
// `generic` is the result of EstimateKernel.
Kernel EstimateOpenVinoKernel(const Graph& graph, const Node& node,
                              const Kernel& generic, bool channels_last,
                              int lane_count);

// The copy between the two layouts. Nullopt if both have the same memory order.
std::optional<Kernel> EstimateReorderKernel(const Type& type,
                                            bool to_channels_last);

}  // namespace lathe

#endif  // TARGET_OPENVINO_OPENVINO_KERNELS_H_
