#ifndef ANALYSIS_COMPARE_IMAGE_PREPROCESSING_H_
#define ANALYSIS_COMPARE_IMAGE_PREPROCESSING_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/graph.h"

// Converts images to input tensors.

namespace lathe {

// The input value is (pixel - mean) / deviation, for pixels from 0 to 255.
struct PixelNormalization {
  using PerChannel = std::array<double, 3>;

  // `mean` and `deviation` each have one value, or one per channel. They apply
  // to pixels from 0 to 1 if no value exceeds 1, else from 0 to 255.
  static absl::StatusOr<PixelNormalization> FromMeanAndDeviation(
      const std::vector<double>& mean, const std::vector<double>& deviation);

  std::string name = "0..255";
  PerChannel mean = {0, 0, 0}, deviation = {1, 1, 1};
};

// The resampling filters of common image libraries. The first is the default,
// and the second differs from it only by antialiasing.
struct Resampling {
  const char* name;
  const char* attributes;    // Of ONNX's Resize.
  bool width_first = false;  // Pillow rounds to whole pixels between the axes.
};
inline constexpr Resampling kResamplings[] = {
    {"bilinear", R"(mode="linear")"},
    {"bilinear with antialiasing",
     R"(mode="linear", antialias=1, exclude_outside=1)", true},
    {"bicubic with antialiasing",
     R"(mode="cubic", antialias=1, exclude_outside=1, cubic_coeff_a=-0.5)",
     true},
    {"nearest", R"(mode="nearest", nearest_mode="round_prefer_ceil")"},
    {"nearest, rounding down",
     R"(mode="nearest", nearest_mode="floor", coordinate_transformation_mode="asymmetric")"},
};

// How an image is fitted to an input of another aspect ratio.
struct Framing {
  enum class Kind : uint8_t { kStretch, kCrop, kCropFirst, kLetterbox };

  Kind kind = Kind::kStretch;
  const char* name = "stretched";
  // For kCrop: the part of the shorter side that is kept.
  double kept_fraction = 1;
  // For kLetterbox: the value of the padding, and whether it is on both sides.
  uint8_t padding = 0;
  bool centered = true;
};
inline constexpr Framing kFramings[] = {
    {},
    {Framing::Kind::kCrop, "the centre crop takes the whole shorter side"},
    {Framing::Kind::kCrop, "the centre crop takes 224/256 of the shorter side",
     0.875},
    {Framing::Kind::kCropFirst, "the centre crop is taken before resizing"},
    {Framing::Kind::kLetterbox, "centred, with black padding"},
    {Framing::Kind::kLetterbox, "centred, with a padding of 114", 1, 114},
    {Framing::Kind::kLetterbox, "centred, with a padding of 128", 1, 128},
    {Framing::Kind::kLetterbox, "at the top left, with black padding", 1, 0,
     false},
    {Framing::Kind::kLetterbox, "at the top left, with a padding of 114", 1,
     114, false},
};

// An input that takes images.
class ImageInput {
 public:
  static std::optional<ImageInput> FromValue(const Graph& graph, ValueId input);

  const Type& type() const { return type_; }
  bool channels_last() const { return layout_.ends_with('c'); }

  // From uint8[height, width, 4] to pixels float[n, height, width, channels] of
  // the sizes that the input fixes; `swap_height_and_width` swaps its height
  // and width.
  absl::StatusOr<Tensor> ResizeImage(const Tensor& rgba,
                                     const Resampling& resampling,
                                     bool swap_height_and_width = false,
                                     const Framing& framing = {}) const;
  // Convert between the input's layout and NHWC.
  Ints GetInputDims(const Ints& nhwc) const;
  Tensor ToNhwc(const Tensor& input_values) const;

 private:
  ImageInput(Type type, std::string layout)
      : type_(std::move(type)), layout_(std::move(layout)) {}
  // Returns 1 if the layout has no axis `letter`, and nullopt if that axis is
  // dynamic.
  std::optional<int64_t> GetAxisSize(char letter) const;

  Type type_;
  std::string layout_;  // As in "nchw", "hwc" or "nhw".
};

// A conversion of pixels to an input tensor. The defaults are the correct one.
struct Preprocessing {
  enum class ChannelOrder : uint8_t { kRgb, kBgr, kBgrAfterScaling };
  // Decoding gives linear light. The curve is sRGB's, or a power of 2.2.
  enum class Gamma : uint8_t {
    kNone,
    kDecodeSrgb,
    kDecodePower,
    kEncodeSrgb,
    kEncodePower
  };

  // `pixels` are float[n, height, width, channels].
  Tensor ApplyToPixels(const Tensor& pixels,
                       const ImageInput& image_input) const;

  bool flip_vertically = false, flip_horizontally = false;
  bool transposed = false;  // After the flips.
  // The pixels were resized with height and width swapped.
  bool swap_height_and_width = false;
  bool wrong_layout = false;
  bool unfilled = false;  // The tensor was never filled.
  ChannelOrder channel_order = ChannelOrder::kRgb;
  PixelNormalization scaling;
  Gamma gamma = Gamma::kNone;
  // These two are applied before the pixels are resized.
  bool ignore_orientation = false;
  size_t framing = 0;  // An index into kFramings.
};

}  // namespace lathe

#endif  // ANALYSIS_COMPARE_IMAGE_PREPROCESSING_H_
