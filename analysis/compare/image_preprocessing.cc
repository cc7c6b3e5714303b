#include "analysis/compare/image_preprocessing.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "analysis/compare/fitting.h"
#include "analysis/compare/runner.h"
#include "analysis/inspect/likely_layout.h"
#include "ir/elements.h"
#include "ir/io/model_io.h"
#include "ir/lazy_tensor.h"

namespace lathe {
namespace {

constexpr std::string_view kNhwc = "nhwc";
constexpr int kRgba = 4;

const Permutation& GetChannelsLastPermutation() {
  static const auto* const kOrder = new Permutation({0, 2, 3, 1});
  return *kOrder;
}

// Returns uint8[1, channels, height, width]. If `channels` is 1, it holds the
// luma.
Tensor ExtractPlanes(const Tensor& rgba, int64_t channels) {
  const int64_t area = rgba.size() / kRgba;
  const Bytes bytes = rgba.Read();
  std::string planes(area * channels, '\0');
  for (int64_t i = 0; i < area; ++i) {
    const auto load_channel = [&](int64_t c) {
      return LoadElement<uint8_t>(bytes.view.data(), i * kRgba + c);
    };
    for (int64_t c = 0; c < channels; ++c) {
      planes[c * area + i] = static_cast<char>(
          channels > 1 ? load_channel(c)
                       : (299 * load_channel(0) + 587 * load_channel(1) +
                          114 * load_channel(2) + 500) /
                             1000);
    }
  }
  return Tensor::FromBytes(DataType::kUint8,
                           {1, channels, rgba.dims()[0], rgba.dims()[1]},
                           std::move(planes));
}

// Rounds the result to uint8, as image libraries do.
absl::StatusOr<Tensor> ResizePlanes(const Tensor& planes, int64_t height,
                                    int64_t width,
                                    const Resampling& resampling) {
  ABSL_ASSIGN_OR_RETURN(const Graph graph,
                        ParseModelText(absl::StrCat(
                            R"(<ir_version: 8, opset_import: ["": 18]>
          resize (uint8[n,c,h,w] x, int64[4] sizes) => (uint8[?,?,?,?] y)
          <float low = {0}, float high = {255}> {
            f = Cast<to=1>(x)
            resized = Resize<)",
                            resampling.attributes, R"(>(f, "", "", sizes)
            clipped = Clip(resized, low, high)
            rounded = Round(clipped)
            y = Cast<to=2>(rounded)
          })")));
  const Tensor sizes =
      Tensor::FromIntList({1, planes.dims()[1], height, width});
  ABSL_ASSIGN_OR_RETURN(const Outputs outputs,
                        RunGraphOnce(graph, {{"x", planes}, {"sizes", sizes}}));
  return outputs[0][0];
}

// Returns the `height` by `width` pixels of `planes` from (`top`, `left`) on.
// Those outside `planes` are `padding`.
Tensor ExtractWindow(const Tensor& planes, int64_t top, int64_t left,
                     int64_t height, int64_t width, uint8_t padding) {
  const Ints& dims = planes.dims();
  const Bytes bytes = planes.Read();
  std::string window(dims[1] * height * width, static_cast<char>(padding));
  const int64_t begin = std::max<int64_t>(left, 0),
                end = std::min(left + width, dims[3]);
  for (int64_t c = 0; c < dims[1]; ++c) {
    for (int64_t y = std::max<int64_t>(top, 0);
         y < std::min(top + height, dims[2]); ++y) {
      bytes.view.copy(&window[(c * height + y - top) * width + begin - left],
                      end - begin, (c * dims[2] + y) * dims[3] + begin);
    }
  }
  return Tensor::FromBytes(DataType::kUint8, {1, dims[1], height, width},
                           std::move(window));
}

// Resizes `planes` to `height` by `width`. Crops round as torchvision does, and
// letterboxes as YOLO does.
absl::StatusOr<Tensor> FramePlanes(Tensor planes, int64_t height, int64_t width,
                                   const Resampling& resampling,
                                   const Framing& framing) {
  const int64_t old_height = planes.dims()[2], old_width = planes.dims()[3];
  if (framing.kind == Framing::Kind::kCropFirst) {
    const int64_t crop_height =
        std::clamp<int64_t>(old_width * height / width, 1, old_height);
    const int64_t crop_width =
        std::clamp<int64_t>(old_height * width / height, 1, old_width);
    return FramePlanes(ExtractWindow(planes, (old_height - crop_height) / 2,
                                     (old_width - crop_width) / 2, crop_height,
                                     crop_width, /*padding=*/0),
                       height, width, resampling, {});
  }
  const bool crops = framing.kind == Framing::Kind::kCrop;
  const auto get_ratio = [](int64_t a, int64_t b) {
    return static_cast<double>(a) / static_cast<double>(b);
  };
  const auto scale_size = [&](int64_t old_size, int64_t size) {
    if (framing.kind == Framing::Kind::kStretch) return size;
    const auto get_scale = [&](int64_t from, int64_t to) {
      return std::floor(static_cast<double>(to) / framing.kept_fraction) *
             get_ratio(1, from);
    };
    const auto [low, high] = std::minmax(
        {get_scale(old_height, height), get_scale(old_width, width)});
    return std::max<int64_t>(
        1, static_cast<int64_t>(static_cast<double>(old_size) *
                                    (crops ? high : low) +
                                (crops ? 1e-6 : 0.5)));
  };
  const int64_t new_height = scale_size(old_height, height),
                new_width = scale_size(old_width, width);
  if (resampling.width_first && new_width != old_width) {
    ABSL_ASSIGN_OR_RETURN(
        planes, ResizePlanes(planes, old_height, new_width, resampling));
  }
  if (new_height != planes.dims()[2] || new_width != planes.dims()[3]) {
    ABSL_ASSIGN_OR_RETURN(
        planes, ResizePlanes(planes, new_height, new_width, resampling));
  }
  const auto get_offset = [&](int64_t excess) -> int64_t {
    if (crops) return std::llrint(get_ratio(excess, 2));
    return framing.centered ? excess / 2 : 0;
  };
  return ExtractWindow(planes, get_offset(new_height - height),
                       get_offset(new_width - width), height, width,
                       framing.padding);
}

// Both `pixel` and the result are from 0 to 255.
double ApplyGamma(double pixel, Preprocessing::Gamma gamma) {
  using enum Preprocessing::Gamma;
  constexpr double kPower = 2.2;
  const double x = std::max(pixel / 255, 0.0);
  switch (gamma) {
    case kDecodeSrgb:
      return 255 *
             (x <= 0.04045 ? x / 12.92 : std::pow((x + 0.055) / 1.055, 2.4));
    case kEncodeSrgb:
      return 255 * (x <= 0.0031308 ? x * 12.92
                                   : 1.055 * std::pow(x, 1 / 2.4) - 0.055);
    case kDecodePower:
      return 255 * std::pow(x, kPower);
    case kEncodePower:
      return 255 * std::pow(x, 1 / kPower);
    case kNone:
      break;
  }
  return pixel;
}

}  // namespace

absl::StatusOr<PixelNormalization> PixelNormalization::FromMeanAndDeviation(
    const std::vector<double>& mean, const std::vector<double>& deviation) {
  PixelNormalization scaling;
  bool is_unit_range = true;
  for (const auto& [values, stored] :
       {std::pair(&mean, &scaling.mean),
        std::pair(&deviation, &scaling.deviation)}) {
    if (values->empty()) continue;
    if (values->size() != 1 && values->size() != stored->size()) {
      return absl::InvalidArgumentError(
          absl::StrCat(values == &mean ? "mean" : "deviation",
                       " must have 1 or 3 values, but has ", values->size()));
    }
    for (size_t c = 0; c < stored->size(); ++c) {
      (*stored)[c] = (*values)[c % values->size()];
      is_unit_range &= std::abs((*stored)[c]) <= 1;
    }
  }
  if (mean.empty() && deviation.empty()) return scaling;
  if (absl::c_linear_search(scaling.deviation, 0)) {
    return absl::InvalidArgumentError(
        absl::StrCat("deviation must not contain 0, but is ",
                     absl::StrJoin(deviation, ",")));
  }
  scaling.name =
      absl::StrCat("(pixel", is_unit_range ? " / 255" : "", " - ",
                   mean.empty() ? "0" : absl::StrJoin(mean, ","), ") / ",
                   deviation.empty() ? "1" : absl::StrJoin(deviation, ","));
  for (size_t c = 0; is_unit_range && c < scaling.mean.size(); ++c) {
    scaling.mean[c] *= 255;
    scaling.deviation[c] *= 255;
  }
  return scaling;
}

std::optional<ImageInput> ImageInput::FromValue(const Graph& graph,
                                                ValueId input) {
  const Type& type = graph.type(input);
  const int rank = type.rank().value_or(0);
  if (rank < 2 || rank > 4 || !(IsFloat(type.dtype) || IsInteger(type.dtype)))
    return std::nullopt;
  const std::string likely_layout = InferLikelyLayout(graph, input);
  const bool is_channels_last = likely_layout.empty()
                                    ? type.shape->back().sample() <= kRgba
                                    : likely_layout.ends_with('c');
  std::string layout = rank == 2 ? "hw" : "nhw";
  if (rank == 4) {
    layout = is_channels_last ? "nhwc" : "nchw";
  } else if (likely_layout == "hwc" || likely_layout == "chw") {
    layout = likely_layout;
  }
  const ImageInput image_input(type, layout);
  const int64_t channels = image_input.GetAxisSize('c').value_or(3);
  if (channels == 0 || channels > kRgba ||
      image_input.GetAxisSize('h').value_or(2) < 2 ||
      image_input.GetAxisSize('w').value_or(2) < 2)
    return std::nullopt;
  return image_input;
}

std::optional<int64_t> ImageInput::GetAxisSize(char letter) const {
  const size_t axis = layout_.find(letter);
  return axis == std::string::npos ? 1 : (*type_.shape)[axis].constant();
}

absl::StatusOr<Tensor> ImageInput::ResizeImage(const Tensor& rgba,
                                               const Resampling& resampling,
                                               bool swap_height_and_width,
                                               const Framing& framing) const {
  constexpr int64_t kMaxElements = int64_t{1} << 28;
  const int64_t count = GetAxisSize('n').value_or(1),
                channels = GetAxisSize('c').value_or(3);
  const int64_t height =
      GetAxisSize(swap_height_and_width ? 'w' : 'h').value_or(rgba.dims()[0]);
  const int64_t width =
      GetAxisSize(swap_height_and_width ? 'h' : 'w').value_or(rgba.dims()[1]);
  if (count == 0 ||
      CountElements({count, height, width, channels}).value_or(kMaxElements) >=
          kMaxElements) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the input of type ", type_.ToString(),
        " is empty or too large for an image of ", width, "x", height));
  }
  ABSL_ASSIGN_OR_RETURN(const Tensor planes,
                        FramePlanes(ExtractPlanes(rgba, channels), height,
                                    width, resampling, framing));
  return ConvertTensor(
      ConcatenateTensors(
          std::vector(count,
                      TransposeTensor(planes, GetChannelsLastPermutation())),
          0),
      DataType::kFloat32);
}

Ints ImageInput::GetInputDims(const Ints& nhwc) const {
  Ints dims;
  for (const char letter : layout_) dims.push_back(nhwc[kNhwc.find(letter)]);
  return dims;
}

Tensor ImageInput::ToNhwc(const Tensor& input_values) const {
  Ints dims;
  for (const char letter : std::string_view(channels_last() ? kNhwc : "nchw")) {
    const size_t axis = layout_.find(letter);
    dims.push_back(axis == std::string::npos ? 1 : input_values.dims()[axis]);
  }
  return channels_last() ? input_values.WithShape(dims)
                         : TransposeTensor(input_values.WithShape(dims),
                                           GetChannelsLastPermutation());
}

Tensor Preprocessing::ApplyToPixels(const Tensor& pixels,
                                    const ImageInput& image_input) const {
  const Ints& dims = pixels.dims();
  const int64_t height = dims[1], width = dims[2], channel_count = dims[3];
  const int64_t area = height * width;
  const bool planar = image_input.channels_last() == wrong_layout;
  const bool is_integer = IsInteger(image_input.type().dtype);
  const Bytes bytes = pixels.Read();
  std::vector<double> input_values(pixels.size());
  for (int64_t plane = 0; !unfilled && plane < dims[0] * channel_count;
       ++plane) {
    const int64_t start = plane / channel_count * area * channel_count,
                  c = plane % channel_count;
    const int64_t source =
        channel_order != ChannelOrder::kRgb && c < 3 ? 2 - c : c;
    const int64_t normalization_index = std::min<int64_t>(
        channel_order == ChannelOrder::kBgrAfterScaling ? source : c, 2);
    for (int64_t y = 0; y < height; ++y) {
      const int64_t row = flip_vertically ? height - 1 - y : y;
      for (int64_t x = 0; x < width; ++x) {
        const int64_t column = flip_horizontally ? width - 1 - x : x;
        double pixel = LoadElement<float>(
            bytes.view.data(),
            start + (row * width + column) * channel_count + source);
        if (gamma != Gamma::kNone && c < 3) pixel = ApplyGamma(pixel, gamma);
        const int64_t pixel_index = transposed ? x * height + y : y * width + x;
        input_values[start + (planar ? c * area + pixel_index
                                     : pixel_index * channel_count + c)] =
            is_integer ? std::round(pixel)
                       : (pixel - scaling.mean[normalization_index]) /
                             scaling.deviation[normalization_index];
      }
    }
  }
  // An input of fixed size takes the buffer as if it had that size.
  Ints input_dims = image_input.GetInputDims(dims);
  Ints swapped_dims =
      image_input.GetInputDims({dims[0], width, height, channel_count});
  if (transposed) std::swap(input_dims, swapped_dims);
  return Tensor::FromDoubles(image_input.type().dtype,
                             MatchesShape(input_dims, image_input.type().shape)
                                 ? input_dims
                                 : swapped_dims,
                             input_values);
}

}  // namespace lathe
