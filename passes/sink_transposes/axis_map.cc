#include "passes/sink_transposes/axis_map.h"

#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"

namespace lathe {

AxisMap AxisMap::FromDroppedAxes(int rank, const Ints& axes) {
  AxisMap map;
  for (int axis = 0; axis < rank; ++axis) {
    const bool dropped = absl::c_linear_search(axes, axis);
    map.from_.push_back(dropped ? -1 : axis);
    if (!dropped) map.to_.push_back(axis);
  }
  return map;
}

AxisMap AxisMap::FromExpandedAxis(int rank, int axis, int count) {
  AxisMap map = FromDroppedAxes(rank, {axis});
  if (count > 0) map.from_[axis] = axis;
  map.to_.insert(map.to_.begin() + axis, count, axis);
  return map;
}

std::optional<AxisMap> AxisMap::FromReshape(const Shape& from,
                                            const Shape& to) {
  AxisMap map;
  int group = 0;
  // Adds the next axis whose size is not 1 to the current group.
  const auto consume_axis = [&](const Shape& shape, std::vector<int>& groups,
                                Dim& size) {
    while (groups.size() < shape.size() && shape[groups.size()] == 1)
      groups.push_back(-1);
    if (groups.size() == shape.size()) return false;
    size = size * shape[groups.size()];
    groups.push_back(group);
    return true;
  };
  for (;; ++group) {
    Dim from_size = 1, to_size = 1;
    const bool has_axis = consume_axis(from, map.from_, from_size);
    if (has_axis != consume_axis(to, map.to_, to_size)) return std::nullopt;
    if (!has_axis) return map;
    while (from_size != to_size) {
      const bool extends_from =
          from_size.is_constant() && to_size.is_constant()
              ? from_size.sample() < to_size.sample()
              : to_size.DivideExactly(from_size).has_value();
      if (!(extends_from ? consume_axis(from, map.from_, from_size)
                         : consume_axis(to, map.to_, to_size)))
        return std::nullopt;
    }
    if (from_size == 0) return std::nullopt;
  }
}

AxisMap AxisMap::Inverse() const {
  AxisMap map = *this;
  std::swap(map.from_, map.to_);
  return map;
}

std::optional<Permutation> AxisMap::PropagatePermutation(
    const Permutation& order) const {
  if (order.rank() != std::ssize(from_)) return std::nullopt;
  Ints axes;
  // An ungrouped axis follows the preceding axis.
  const auto append_group = [&](size_t axis, int group) {
    for (; axis < to_.size() && (to_[axis] == group || to_[axis] < 0); ++axis) {
      axes.push_back(static_cast<int64_t>(axis));
    }
  };
  append_group(0, -1);
  std::vector<int> visited_groups;
  int64_t previous = -1;
  for (const int64_t axis : order.axes()) {
    const int group = from_[axis];
    if (group < 0) continue;
    if (!visited_groups.empty() && visited_groups.back() == group) {
      if (axis < previous) return std::nullopt;
    } else if (absl::c_linear_search(visited_groups, group)) {
      return std::nullopt;
    } else {
      visited_groups.push_back(group);
      append_group(absl::c_find(to_, group) - to_.begin(), group);
    }
    previous = axis;
  }
  return Permutation(std::move(axes));
}

}  // namespace lathe
