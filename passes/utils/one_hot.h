#ifndef PASSES_UTILS_ONE_HOT_H_
#define PASSES_UTILS_ONE_HOT_H_

#include <cstdint>
#include <optional>

#include "ir/graph.h"

namespace lathe {

// A float32 one-hot encoding of `indices` along `axis`.
struct OneHot {
  // Matches a OneHot, or an Equal with a list of consecutive integers,
  // optionally followed by a Cast.
  static std::optional<OneHot> FromOutput(const Graph& graph, ValueId y);

  ValueId indices;
  int axis;
  int64_t depth;
  int64_t first = 0;  // The index value that selects position 0.
  bool wraps_negative_indices = false;  // Negative indices count from the end.
  bool has_axis = false;  // `indices` already has `axis`, with size 1.
};

}  // namespace lathe

#endif  // PASSES_UTILS_ONE_HOT_H_
