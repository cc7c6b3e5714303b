#ifndef CALIBRATION_WORKLOADS_H_
#define CALIBRATION_WORKLOADS_H_

#include <vector>

#include "calibration/workload_builder.h"

namespace lathe::calibration {

// Builds a short chain of one kind of kernel, and returns its result. In a
// chain each kernel finds its operand in the same cache level as in a model.
using Workload = ValueId (*)(WorkloadBuilder&);

// Together they cover every kernel kind. Important ones are listed repeatedly.
std::vector<Workload> GetLayerWorkloads();
std::vector<Workload> GetSweepWorkloads();

}  // namespace lathe::calibration

#endif  // CALIBRATION_WORKLOADS_H_
