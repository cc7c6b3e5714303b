#include "passes/respell_kernels/interleave.h"

#include <cstdint>
#include <vector>

#include "passes/utils/convolution.h"
#include "passes/utils/reshapes.h"
#include "passes/utils/slices.h"

namespace lathe {

ValueId AddInterleave(Patch& patch, ValueId x, int64_t rows, int64_t columns) {
  const Shape from = *patch.graph().type(x).shape;
  const Dim &batch = from[0], &height = from[2], &width = from[3];
  const int64_t channels = from[1].sample() / rows / columns;
  const ValueId reference = x;
  // Two steps that each move one axis are faster than one that moves two.
  const auto permute_axes = [&](const Shape& shape, const Ints& order) {
    x = AddTranspose(patch, AddReshapeLike(patch, x, shape, reference),
                     Permutation(order));
  };
  if (columns > 1)
    permute_axes({batch, channels * rows, columns, height, width},
                 {0, 1, 3, 4, 2});
  if (rows > 1)
    permute_axes({batch, channels, rows, height, width * columns},
                 {0, 1, 3, 2, 4});
  return AddReshapeLike(
      patch, x, {batch, channels, height * rows, width * columns}, reference);
}

ValueId AddChannelsLastInterleave(Patch& patch,
                                  const std::vector<std::vector<ValueId>>& rows,
                                  int64_t channel_count) {
  std::vector<ValueId> transposed_rows;
  transposed_rows.reserve(rows.size());
  for (const std::vector<ValueId>& row : rows) {
    transposed_rows.push_back(AddTranspose(patch, AddConcat(patch, row, 1),
                                           Permutation({0, 2, 3, 1})));
  }
  const Type row_type = patch.graph().type(transposed_rows[0]);
  if (row_type.rank() != 4) return {};
  const Shape& from = *row_type.shape;
  return AddReshapeLike(
      patch, AddConcat(patch, transposed_rows, 2),
      {from[0], from[1] * std::ssize(rows),
       from[2] * (from[3].sample() / channel_count), channel_count},
      transposed_rows[0]);
}

ValueId AddChannelsFirst(Patch& patch, ValueId x, int64_t channel_count,
                         bool needs_blocked_result) {
  const ValueId y = AddTranspose(patch, x, Permutation({0, 3, 1, 2}));
  return needs_blocked_result ? AddBlockedLayoutEntry(patch, y, channel_count)
                              : y;
}

}  // namespace lathe
