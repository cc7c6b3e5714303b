#include "analysis/compare/preprocessing_variants.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"

namespace lathe {
namespace {

using Variant = PreprocessingVariants::Variant;
using ChannelOrder = Preprocessing::ChannelOrder;

constexpr char kScaledTwice[] = "divided by 255 twice";

// InferNormalization() selects among the first four, by index.
std::vector<PixelNormalization> GetCommonNormalizations() {
  constexpr PixelNormalization::PerChannel kImageNetMean = {123.675, 116.28,
                                                            103.53};
  return {
      {},
      {"0..1", {0, 0, 0}, {255, 255, 255}},
      {"-1..1", {127.5, 127.5, 127.5}, {127.5, 127.5, 127.5}},
      {"normalized by ImageNet's mean and deviation",
       kImageNetMean,
       {58.395, 57.12, 57.375}},
      {"normalized by ImageNet's mean and deviation without dividing by 255",
       {0.485, 0.456, 0.406},
       {0.229, 0.224, 0.225}},
      {"less Caffe's mean", {123.68, 116.779, 103.939}},
      {"normalized by CLIP's mean and deviation",
       {122.770938, 116.746012, 104.093736},
       {68.500532, 66.632158, 70.323163}},
      {"-0.5..0.5", {127.5, 127.5, 127.5}, {255, 255, 255}},
      {kScaledTwice, {0, 0, 0}, {65025, 65025, 65025}},
  };
}

// Returns the common normalization with the narrowest range that contains
// `values`.
PixelNormalization InferNormalization(const std::vector<double>& values) {
  constexpr double kMaxUnitMagnitude = 1.001, kMaxImageNetMagnitude = 2.7;
  const auto [low, high] = absl::c_minmax_element(values);
  const double max_magnitude = std::max(-*low, *high);
  const std::vector<PixelNormalization> common = GetCommonNormalizations();
  if (max_magnitude <= kMaxUnitMagnitude) return common[*low >= 0 ? 1 : 2];
  return common[max_magnitude <= kMaxImageNetMagnitude ? 3 : 0];
}

Tensor UndoNormalization(const Tensor& nhwc, std::vector<double> values,
                         const PixelNormalization& scaling) {
  const int64_t channel_count = nhwc.dims().back();
  for (int64_t i = 0; i < nhwc.size(); ++i) {
    const int64_t normalization_index = std::min<int64_t>(i % channel_count, 2);
    values[i] = values[i] * scaling.deviation[normalization_index] +
                scaling.mean[normalization_index];
  }
  return Tensor::FromDoubles(DataType::kFloat32, nhwc.dims(), values);
}

bool IsNearlyEqual(const PixelNormalization::PerChannel& a,
                   const PixelNormalization::PerChannel& b) {
  return absl::c_equal(a, b, [](double x, double y) {
    return std::abs(x - y) <= 1e-6 * std::abs(x);
  });
}

bool IsChannelSymmetric(const PixelNormalization& scaling) {
  return scaling.mean[0] == scaling.mean[2] &&
         scaling.deviation[0] == scaling.deviation[2];
}

struct PreprocessingError {
  std::string description;
  // Returns false if the result duplicates another variant.
  std::function<bool(Preprocessing&)> apply_error;
};

PreprocessingError MakeFlagError(bool Preprocessing::* flag,
                                 std::string description) {
  return {std::move(description), [flag](Preprocessing& preprocessing) {
            return preprocessing.*flag = true;
          }};
}

// Appends each combination of one of `variants` with one of `choices`.
void AddCombinations(std::vector<Variant>& variants,
                     const std::vector<PreprocessingError>& choices) {
  const size_t count = variants.size();
  for (const auto& [description, apply_error] : choices) {
    for (size_t i = 0; i < count; ++i) {
      Variant variant = variants[i];
      variant.errors.push_back(description);
      if (apply_error(variant.preprocessing))
        variants.push_back(std::move(variant));
    }
  }
}

std::vector<PreprocessingError> ListNormalizationErrors(
    const PixelNormalization& expected) {
  std::vector<PreprocessingError> choices;
  for (const PixelNormalization& scaling : GetCommonNormalizations()) {
    if (IsNearlyEqual(scaling.mean, expected.mean) &&
        IsNearlyEqual(scaling.deviation, expected.deviation))
      continue;
    choices.push_back({absl::StrCat("the values are ", scaling.name),
                       [scaling](Preprocessing& preprocessing) {
                         preprocessing.scaling = scaling;
                         return true;
                       }});
  }
  return choices;
}

// The variants of one error share its description, so that they do not compete.
std::vector<PreprocessingError> ListGammaErrors() {
  using enum Preprocessing::Gamma;
  std::vector<PreprocessingError> choices;
  for (const auto gamma :
       {kDecodeSrgb, kDecodePower, kEncodeSrgb, kEncodePower}) {
    choices.push_back({gamma <= kDecodePower
                           ? "the gamma is decoded to linear light"
                           : "the gamma is encoded a second time",
                       [gamma](Preprocessing& preprocessing) {
                         preprocessing.gamma = gamma;
                         return preprocessing.framing == 0;
                       }});
  }
  return choices;
}

// For an image of [height, width, 4], and pixels of the dimensions `nhwc`.
std::vector<PreprocessingError> ListFramingErrors(const Ints& image,
                                                  const Ints& nhwc) {
  // Beyond this, the image to crop from would be huge.
  constexpr int64_t kMaxAspectRatio = 16;
  const auto is_elongated = [](int64_t height, int64_t width) {
    return std::max(height, width) > kMaxAspectRatio * std::min(height, width);
  };
  if (is_elongated(image[0], image[1]) || is_elongated(nhwc[1], nhwc[2]))
    return {};
  const bool has_same_aspect = image[0] * nhwc[2] == image[1] * nhwc[1];
  std::vector<PreprocessingError> choices;
  for (size_t index = 1; index < std::size(kFramings); ++index) {
    if (has_same_aspect && kFramings[index].kept_fraction == 1) continue;
    choices.push_back({kFramings[index].kind != Framing::Kind::kLetterbox
                           ? "the image is cropped at its centre"
                           : "the image is letterboxed",
                       [index](Preprocessing& preprocessing) {
                         preprocessing.framing = index;
                         return true;
                       }});
  }
  return choices;
}

// Whether `variant` is worth a run. A framing or gamma error is combined with
// any error of the values, but with a rearrangement of the pixels only if
// nothing else is wrong.
bool IsPlausible(const Variant& variant) {
  const Preprocessing& p = variant.preprocessing;
  const bool rearranges = p.flip_vertically || p.flip_horizontally ||
                          p.transposed || p.swap_height_and_width ||
                          p.wrong_layout;
  return (p.framing == 0 && p.gamma == Preprocessing::Gamma::kNone) ||
         !rearranges || variant.errors.size() <= 2;
}

}  // namespace

std::optional<PreprocessingVariants> PreprocessingVariants::FromInput(
    const Graph& graph, const UserInput& input) {
  const absl::StatusOr<ValueId> id = FindInputByName(graph, input.name);
  const auto image_input =
      id.ok() ? ImageInput::FromValue(graph, *id) : std::nullopt;
  if (!image_input || input.tensor.size() == 0) return std::nullopt;
  const Tensor nhwc = image_input->ToNhwc(input.tensor);
  const Ints& dims = nhwc.dims();
  // An array is taken for an image only if it has an axis for channels.
  if (!input.image &&
      (dims[3] > 4 || (input.tensor.rank() < 4 && dims[3] == 1)))
    return std::nullopt;
  PreprocessingVariants result(*image_input);
  PixelNormalization expected = input.scaling;
  if (input.image) {
    result.image_ = input.image;
    result.stored_image_ = input.stored_image;
    result.orientation_ = input.orientation;
    result.requires_resize_ =
        dims[1] != input.image->dims()[0] || dims[2] != input.image->dims()[1];
  } else {
    std::vector<double> values = nhwc.ToDoubles();
    if (IsFloat(nhwc.dtype())) expected = InferNormalization(values);
    result.pixels_.emplace(
        std::tuple(0, false, false, 0),
        UndoNormalization(nhwc, std::move(values), expected));
  }
  result.AddVariants(dims, expected);
  return result;
}

void PreprocessingVariants::AddVariants(const Ints& nhwc,
                                        const PixelNormalization& expected) {
  variants_ = {{.preprocessing = {.scaling = expected}}};
  AddCombinations(variants_,
                  {MakeFlagError(&Preprocessing::flip_vertically,
                                 "the image is flipped vertically")});
  AddCombinations(variants_,
                  {MakeFlagError(&Preprocessing::flip_horizontally,
                                 "the image is flipped horizontally")});
  std::vector<PreprocessingError> swaps = {MakeFlagError(
      &Preprocessing::transposed, "height and width are swapped")};
  if (requires_resize_ && nhwc[1] != nhwc[2]) {
    swaps.push_back(MakeFlagError(&Preprocessing::swap_height_and_width,
                                  "height and width are swapped in resizing"));
    swaps.push_back({"height and width are swapped before resizing",
                     [](Preprocessing& preprocessing) {
                       return preprocessing.swap_height_and_width =
                                  preprocessing.transposed = true;
                     }});
  }
  AddCombinations(variants_, swaps);
  if (stored_image_) AddIgnoredOrientation();
  if (requires_resize_)
    AddCombinations(variants_, ListFramingErrors(image_->dims(), nhwc));
  AddCombinations(variants_, ListGammaErrors());
  if (IsFloat(image_input_.type().dtype))
    AddCombinations(variants_, ListNormalizationErrors(expected));
  if (nhwc[3] >= 3) {
    AddCombinations(variants_,
                    {{"the channels are in BGR order",
                      [](Preprocessing& preprocessing) {
                        preprocessing.channel_order = ChannelOrder::kBgr;
                        return true;
                      }},
                     {"the channels are in BGR order, each with its own mean",
                      [](Preprocessing& preprocessing) {
                        preprocessing.channel_order =
                            ChannelOrder::kBgrAfterScaling;
                        return !IsChannelSymmetric(preprocessing.scaling);
                      }}});
  }
  if (nhwc[3] > 1) {
    AddCombinations(
        variants_,
        {MakeFlagError(&Preprocessing::wrong_layout,
                       image_input_.channels_last()
                           ? "NCHW data is put into the NHWC tensor"
                           : "NHWC data is put into the NCHW tensor")});
  }
  std::erase_if(variants_, std::not_fn(IsPlausible));
  // Few models distinguish such small values from zeros, so these variants
  // include the all-zeros error and do not compete with it.
  constexpr char kAllZeros[] = "the input is all zeros, or nearly so";
  for (Variant& variant : variants_) {
    if (variant.preprocessing.scaling.name == kScaledTwice)
      variant.errors.emplace_back(kAllZeros);
  }
  variants_.push_back({{.unfilled = true}, {kAllZeros}});
  absl::c_stable_sort(variants_, [](const Variant& a, const Variant& b) {
    return a.errors.size() < b.errors.size();
  });
}

void PreprocessingVariants::AddIgnoredOrientation() {
  // The flips and swaps that give the same pixels would compete with it.
  std::erase_if(variants_, [&](const Variant& variant) {
    const Preprocessing& p = variant.preprocessing;
    return orientation_ == ImageOrientation{p.flip_vertically,
                                            p.flip_horizontally, p.transposed};
  });
  Variant variant = variants_.front();
  variant.preprocessing.ignore_orientation = true;
  variant.errors = {"the EXIF orientation is ignored"};
  variants_.push_back(std::move(variant));
}

absl::StatusOr<Tensor> PreprocessingVariants::CreateInputTensor(
    const Preprocessing& preprocessing, size_t resampling) {
  const std::tuple key(resampling, preprocessing.swap_height_and_width,
                       preprocessing.ignore_orientation, preprocessing.framing);
  if (!pixels_.contains(key)) {
    ABSL_ASSIGN_OR_RETURN(
        const Tensor pixels,
        image_input_.ResizeImage(
            preprocessing.ignore_orientation ? *stored_image_ : *image_,
            kResamplings[resampling], preprocessing.swap_height_and_width,
            kFramings[preprocessing.framing]));
    pixels_.emplace(key, pixels);
  }
  return preprocessing.ApplyToPixels(pixels_.at(key), image_input_);
}

}  // namespace lathe
