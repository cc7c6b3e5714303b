#ifndef PASSES_UTILS_SLICES_H_
#define PASSES_UTILS_SLICES_H_

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "ir/edit/patch.h"

namespace lathe {

// A static range of one axis, taken by a Slice or by a Gather of one index.
struct AxisSlice {
  static std::optional<AxisSlice> FromNode(const Graph& graph,
                                           const Node& node);

  // Gives `range`, which has the rank of x, the shape of the node's result.
  ValueId ReshapeToResult(Patch& patch, ValueId range) const;

  ValueId x;
  int axis;
  int64_t begin, end;
  bool drops_axis = false;
};

// For the result `y` of a Slice, a Split, a Gather with constant indices or a
// Pad with zeros: the operand indices that it reads along each changed axis,
// with -1 for padding. Returns nullopt unless those axes are static and have at
// most `max_length` elements.
std::optional<std::map<int, Ints>> GetSourceIndices(const Graph& graph,
                                                    ValueId y,
                                                    int64_t max_length);

// Slices [begin, end) from `axis` of `x`. The range must be non-empty and in
// bounds. Folds the slice if `x` is a constant, or the result of a Concat or
// Slice on the same axis.
ValueId AddSlice(Patch& patch, ValueId x, int axis, int64_t begin, int64_t end);

// Adds no node if `parts` has one element.
ValueId AddConcat(Patch& patch, std::vector<ValueId> parts, int axis);

std::vector<ValueId> AddSplit(Patch& patch, ValueId x, int axis,
                              const Ints& sizes);

}  // namespace lathe

#endif  // PASSES_UTILS_SLICES_H_
