#ifndef PASSES_MANAGER_NUMERICS_VALUE_RANGE_H_
#define PASSES_MANAGER_NUMERICS_VALUE_RANGE_H_

#include <limits>

#include "absl/functional/function_ref.h"
#include "ir/graph.h"

// Interval arithmetic on tensors. It assumes that the model's inputs are finite
// and that sums and products of finite numbers do not overflow.

namespace lathe {

// Bounds on the elements of a tensor. The default proves nothing.
struct ValueRange {
  static constexpr double kInfinity = std::numeric_limits<double>::infinity();
  // The bound of elements that are only known to be finite.
  static constexpr double kFiniteBound = 1e150;

  static constexpr ValueRange AnyFinite() {
    return {-kFiniteBound, kFiniteBound, false};
  }
  // Reads `tensor`. A number near its type's limit, as in a mask, counts as
  // infinite, because the next sum overflows.
  static ValueRange FromTensor(const Tensor& tensor);

  bool IsBounded() const { return low > -kInfinity && high < kInfinity; }
  bool IsFinite() const { return IsBounded() && !may_be_nan; }
  bool Contains(double number) const { return low <= number && number <= high; }
  ValueRange UnionWith(const ValueRange& other) const;

  double low = -kInfinity, high = kInfinity;
  bool may_be_nan = true;
};

using RangeLookup = absl::FunctionRef<ValueRange(ValueId)>;

// The range of `result`, an output of `node`, which has no subgraphs.
ValueRange ComputeRange(const Graph& graph, const Node& node, ValueId result,
                        RangeLookup get_range);

// Whether the operator has a pole or the end of its domain within the range of
// operand `index`.
bool MayReachSingularity(const Graph& graph, const Node& node, size_t index,
                         RangeLookup get_range);

}  // namespace lathe

#endif  // PASSES_MANAGER_NUMERICS_VALUE_RANGE_H_
