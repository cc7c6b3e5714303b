#ifndef IR_IO_TENSORFLOW_CONVENTIONS_H_
#define IR_IO_TENSORFLOW_CONVENTIONS_H_

#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

#include "ir/ops/views.h"
#include "ir/permutation.h"
#include "ir/type.h"

namespace lathe::tf {

// Window padding and resize index conventions of TensorFlow and ONNX, shared by
// the importer and the exporter.

// Whether auto_pad's SAME_UPPER is TensorFlow's SAME at every size. ONNX
// Runtime ignores dilations there, and shifts windows that stop short.
inline bool IsAutoPadEquivalentToSame(int64_t kernel, int64_t stride,
                                      int64_t dilation) {
  return dilation == 1 && kernel - stride >= -1;
}

// `window` with the amounts of TensorFlow's SAME for the spatial `sizes`. Its
// `same_padding` stays true if an amount depends on a dynamic size.
WindowView ApplySamePadding(WindowView window, Shape sizes);

// Which of align_corners and half_pixel_centers is set.
enum class CoordinateMode : uint8_t { kAsymmetric, kAlignCorners, kHalfPixel };

// ONNX's coordinate_transformation_mode for each mode.
inline constexpr std::pair<CoordinateMode, const char*> kCoordinateModes[] = {
    {CoordinateMode::kAsymmetric, "asymmetric"},
    {CoordinateMode::kHalfPixel, "half_pixel"},
    {CoordinateMode::kAlignCorners, "align_corners"}};

// `to` / `from`, if that is an integer.
std::optional<int64_t> GetIntegerScale(const Dim& from, const Dim& to);

// One axis of a nearest resize. Both runtimes compute in float32 and break ties
// differently, so their source indices are compared element by element.
struct NearestAxis {
  // A dynamic axis requires an integer scale, and is evaluated at one large
  // size.
  static std::optional<NearestAxis> FromSizes(const Dim& from, const Dim& to);

  // The operand's index for each element of the result.
  Ints ComputeTensorFlowIndices(CoordinateMode mode) const;
  // Empty for an unknown mode. By default the scale is `to` / `from`.
  std::optional<Ints> ComputeOnnxIndices(
      std::string_view coordinates, std::string_view rounding,
      std::optional<float> given_scale = std::nullopt) const;

  int64_t from, to;
};

// From channels first to channels last.
Permutation GetChannelsLastPermutation(int rank);
// From a filter's [a, b, spatial axes] in ONNX to [spatial axes, b, a].
Permutation GetFilterPermutation(int rank);

}  // namespace lathe::tf

#endif  // IR_IO_TENSORFLOW_CONVENTIONS_H_
