#include "ir/io/tensorflow/conventions.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string_view>

#include "ir/ops/views.h"

namespace lathe::tf {

WindowView ApplySamePadding(WindowView window, Shape sizes) {
  for (int axis = 0; axis < window.rank(); ++axis) {
    // Such windows have no leading padding at any size, and surplus trailing
    // padding adds no window, so the amounts for size 1 hold for every size.
    const int64_t extent = window.GetExtent(axis);
    if (!sizes[axis].is_constant() &&
        (extent == 1 || (extent == 2 && window.strides[axis] > 2)))
      sizes[axis] = 1;
  }
  window.same_padding = true;
  window.ResolveSamePadding(sizes, /*upper=*/true);
  return window;
}

std::optional<NearestAxis> NearestAxis::FromSizes(const Dim& from,
                                                  const Dim& to) {
  constexpr int64_t kMaxSize = 1 << 16, kDynamicSampleSize = 2048;
  NearestAxis axis{from.sample(), to.sample()};
  if (!from.is_constant() || !to.is_constant())
    axis = {kDynamicSampleSize,
            kDynamicSampleSize * GetIntegerScale(from, to).value_or(0)};
  return std::min(axis.from, axis.to) >= 1 &&
                 std::max(axis.from, axis.to) <= kMaxSize
             ? std::optional(axis)
             : std::nullopt;
}

Ints NearestAxis::ComputeTensorFlowIndices(CoordinateMode mode) const {
  const int64_t offset =
      mode == CoordinateMode::kAlignCorners && to > 1 ? 1 : 0;
  const float scale =
      static_cast<float>(from - offset) / static_cast<float>(to - offset);
  Ints indices;
  for (int64_t i = 0; i < to; ++i) {
    const float coordinate = (static_cast<float>(i) +
                              (mode == CoordinateMode::kHalfPixel ? 0.5F : 0)) *
                             scale;
    indices.push_back(std::min<int64_t>(mode == CoordinateMode::kAlignCorners
                                            ? std::round(coordinate)
                                            : std::floor(coordinate),
                                        from - 1));
  }
  return indices;
}

std::optional<Ints> NearestAxis::ComputeOnnxIndices(
    std::string_view coordinates, std::string_view rounding,
    std::optional<float> given_scale) const {
  const float scale =
      given_scale.value_or(static_cast<float>(to) / static_cast<float>(from));
  Ints indices;
  for (int64_t i = 0; i < to; ++i) {
    auto coordinate = static_cast<float>(i);
    if (coordinates == "asymmetric" || scale == 1) {
      coordinate /= scale;
    } else if (coordinates == "half_pixel" ||
               coordinates == "pytorch_half_pixel") {
      coordinate = to > 1 || coordinates == "half_pixel"
                       ? (coordinate + 0.5F) / scale - 0.5F
                       : 0;
    } else if (coordinates == "tf_half_pixel_for_nn") {
      coordinate = (coordinate + 0.5F) / scale;
    } else if (coordinates == "align_corners") {
      coordinate = to > 1 ? coordinate * static_cast<float>(from - 1) /
                                static_cast<float>(to - 1)
                          : 0;
    } else {
      return std::nullopt;
    }
    if (rounding == "floor" || (rounding == "round_prefer_floor" &&
                                coordinate - std::floor(coordinate) == 0.5F)) {
      coordinate = std::floor(coordinate);
    } else if (rounding == "ceil") {
      coordinate = std::ceil(coordinate);
    } else if (rounding.starts_with("round_prefer_")) {
      coordinate = std::round(coordinate);
    } else {
      return std::nullopt;
    }
    indices.push_back(std::clamp<float>(coordinate, 0, from - 1));
  }
  return indices;
}

std::optional<int64_t> GetIntegerScale(const Dim& from, const Dim& to) {
  constexpr int64_t kMaxScale = 1024;
  // A size that is a sum does not divide, but its samples do.
  const int64_t factor = to.sample() / std::max<int64_t>(from.sample(), 1);
  return factor >= 1 && factor <= kMaxScale && from * factor == to
             ? std::optional(factor)
             : std::nullopt;
}

Permutation GetChannelsLastPermutation(int rank) {
  Ints axes = Permutation::Identity(rank).axes();
  std::rotate(axes.begin() + 1, axes.begin() + 2, axes.end());
  return Permutation(axes);
}

Permutation GetFilterPermutation(int rank) {
  Ints axes;
  for (int axis = 2; axis < rank; ++axis) axes.push_back(axis);
  axes.insert(axes.end(), {1, 0});
  return Permutation(axes);
}

}  // namespace lathe::tf
