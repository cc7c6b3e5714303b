#include "ir/permutation.h"

#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"

namespace lathe {

std::optional<Permutation> Permutation::FromAxes(std::vector<int64_t> axes) {
  Permutation result(std::move(axes));
  if (!absl::c_is_permutation(result.axes_, Identity(result.rank()).axes_)) {
    return std::nullopt;
  }
  return result;
}

Permutation Permutation::Identity(int rank) {
  std::vector<int64_t> axes(rank);
  absl::c_iota(axes, 0);
  return Permutation(std::move(axes));
}

Permutation Permutation::Reversed(int rank) {
  Permutation result = Identity(rank);
  absl::c_reverse(result.axes_);
  return result;
}

bool Permutation::IsIdentity() const { return absl::c_is_sorted(axes_); }

Permutation Permutation::Inverse() const {
  std::vector<int64_t> inverse(axes_.size());
  for (int i = 0; i < rank(); ++i) inverse[axes_[i]] = i;
  return Permutation(std::move(inverse));
}

Permutation Permutation::DropAxes(const std::vector<int64_t>& dropped) const {
  std::vector<int64_t> remaining;
  for (const int64_t axis : axes_) {
    if (absl::c_linear_search(dropped, axis)) continue;
    remaining.push_back(
        axis - absl::c_count_if(dropped, [&](int64_t d) { return d < axis; }));
  }
  return Permutation(std::move(remaining));
}

}  // namespace lathe
