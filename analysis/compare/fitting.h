#ifndef ANALYSIS_COMPARE_FITTING_H_
#define ANALYSIS_COMPARE_FITTING_H_

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/graph.h"
#include "ir/permutation.h"

// Adapts a tensor to another data type or layout.

namespace lathe {

// Whether `dims` are compatible with `shape`.
bool MatchesShape(const Ints& dims, const std::optional<Shape>& shape);

// The Transposes between channels first and channels last, at this rank.
std::vector<Permutation> GetChannelPermutations(int rank);

// Returns a permutation of `dims` that matches `shape`. Prefers the identity,
// then one that moves the channel axis.
std::optional<Permutation> FindMatchingPermutation(
    const Ints& dims, const std::optional<Shape>& shape);

// Adds or removes axes of size 1 so that `tensor` matches `shape`.
std::optional<Tensor> AdjustUnitAxes(const Tensor& tensor, const Shape& shape);

// Converts `tensor` to `dtype`. Only a conversion to a float type may round.
absl::StatusOr<Tensor> ConvertTensor(const Tensor& tensor, DataType dtype);

}  // namespace lathe

#endif  // ANALYSIS_COMPARE_FITTING_H_
