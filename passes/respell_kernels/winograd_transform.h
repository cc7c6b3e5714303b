#ifndef PASSES_RESPELL_KERNELS_WINOGRAD_TRANSFORM_H_
#define PASSES_RESPELL_KERNELS_WINOGRAD_TRANSFORM_H_

#include <algorithm>
#include <cstdint>
#include <vector>

#include "ir/edit/patch.h"
#include "passes/utils/convolution.h"

namespace lathe {

// Winograd's minimal filtering along one spatial axis of a 2-D Conv.
//
// A filter and a run of positions are both polynomials. Their product is
// interpolated from its values at a few points, so four results of a 3-tap
// filter take six multiplications instead of twelve.
//
// A long filter is cut into segments that start one tile apart. They share the
// input transform, so each product is a Conv with one tap per segment. With
// dilation d, the positions of a tile are d apart.
class WinogradTransform {
 public:
  // More points lose too much precision.
  static constexpr int64_t kMaxPointCount = 8;

  // Computes `tile_size` results at a time along `axis`, which is 0 for the
  // height and 1 for the width. `channels_last` is the layout in which the
  // runtime keeps images. `conv` must outlive the transform.
  WinogradTransform(Patch& patch, const Convolution& conv, int axis,
                    int64_t tile_size, bool channels_last,
                    int64_t segment_count = 1)
      : patch_(patch),
        conv_(conv),
        axis_(axis),
        tile_size_(tile_size),
        segment_count_(segment_count),
        channels_last_(channels_last) {}

  // The taps that the transform takes from each segment. Only the last segment
  // may have more taps than a tile has positions.
  static int64_t GetSegmentSize(int64_t tap_count, int64_t tile_size,
                                int64_t segment_count) {
    return std::max(tap_count - (segment_count - 1) * tile_size,
                    segment_count > 1 ? tile_size : 1);
  }

  int64_t GetPointCount() const {
    return tile_size_ - 1 +
           GetSegmentSize(conv_.window.kernel[axis_], tile_size_,
                          segment_count_);
  }

  // Emits the input's value at `point`. Returns the Conv, of one tap per
  // segment and without padding, that multiplies it by the filter's value.
  Convolution EmitInput(int64_t point);

  // Interpolates the results of those Convs. Element i of the result holds
  // position i of each tile.
  std::vector<ValueId> EmitOutputs(const std::vector<ValueId>& products);

 private:
  Convolution TransformFilter(int64_t point) const;
  ValueId EmitScaledAdd(ValueId a, double factor, ValueId b);

  Patch& patch_;
  const Convolution& conv_;
  int axis_;
  int64_t tile_size_, segment_count_;
  bool channels_last_;
};

}  // namespace lathe

#endif  // PASSES_RESPELL_KERNELS_WINOGRAD_TRANSFORM_H_
