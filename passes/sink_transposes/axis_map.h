#ifndef PASSES_SINK_TRANSPOSES_AXIS_MAP_H_
#define PASSES_SINK_TRANSPOSES_AXIS_MAP_H_

#include <optional>
#include <vector>

#include "ir/permutation.h"
#include "ir/type.h"

namespace lathe {

// How the axes of a node's operand become those of its result. A group is a run
// of axes on each side that is split or merged as a whole. An axis in no group
// exists on its own side only.
class AxisMap {
 public:
  static AxisMap Identity(int rank) { return FromDroppedAxes(rank, {}); }
  static AxisMap FromDroppedAxes(int rank, const Ints& axes);
  // `axis` becomes `count` axes.
  static AxisMap FromExpandedAxis(int rank, int axis, int count);
  // Returns nullopt if the axes of `from` and `to` cannot be grouped.
  static std::optional<AxisMap> FromReshape(const Shape& from, const Shape& to);

  AxisMap Inverse() const;

  // The permutation of the result that corresponds to `order` on the operand.
  // Returns nullopt if `order` splits or reorders a group.
  std::optional<Permutation> PropagatePermutation(
      const Permutation& order) const;

 private:
  // The group of each axis, or -1.
  std::vector<int> from_, to_;
};

}  // namespace lathe

#endif  // PASSES_SINK_TRANSPOSES_AXIS_MAP_H_
