#ifndef PASSES_UTILS_NARROWING_H_
#define PASSES_UTILS_NARROWING_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ir/edit/patch.h"

namespace lathe {

// Computes a slice of `y` along `axis` from slices of its ancestors, up to the
// first ancestors whose full value has another use.
class SliceHoister {
 public:
  // For each operand, the axis that corresponds to the sliced result axis, or
  // nullopt if every slice needs the full operand.
  using OperandAxes = std::vector<std::optional<int>>;

  // Ancestors with fewer than `min_element_count` elements are not sliced.
  SliceHoister(const Graph& graph, ValueId y, int axis,
               double min_element_count = 0);

  // The number of nodes that EmitSlice clones.
  size_t size() const { return steps_.size(); }

  // Returns no value if the new shape of a Reshape has no constant target.
  ValueId EmitSlice(Patch& patch, int64_t begin, int64_t end) const;

 private:
  struct Range;
  ValueId EmitRange(ValueId y, int axis, Range& range) const;

  const Graph& graph_;
  ValueId y_;
  int axis_;
  absl::flat_hash_map<ValueId, OperandAxes> steps_;
};

}  // namespace lathe

#endif  // PASSES_UTILS_NARROWING_H_
