#ifndef ANALYSIS_COMPARE_PREPROCESSING_VARIANTS_H_
#define ANALYSIS_COMPARE_PREPROCESSING_VARIANTS_H_

#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "analysis/compare/image_preprocessing.h"
#include "analysis/compare/user_inputs.h"

namespace lathe {

// All combinations of the common errors in preprocessing one image.
class PreprocessingVariants {
 public:
  struct Variant {
    Preprocessing preprocessing;
    std::vector<std::string>
        errors;  // Each completes "The output matches if ...".
  };

  // Empty if `input` is not an image.
  static std::optional<PreprocessingVariants> FromInput(const Graph& graph,
                                                        const UserInput& input);

  // Sorted by error count, so the first is the correct preprocessing.
  const std::vector<Variant>& variants() const { return variants_; }
  // Whether the image must be resized, so that the resampling matters.
  bool requires_resize() const { return requires_resize_; }

  // `resampling` is an index into kResamplings.
  absl::StatusOr<Tensor> CreateInputTensor(const Preprocessing& preprocessing,
                                           size_t resampling);

 private:
  explicit PreprocessingVariants(ImageInput image_input)
      : image_input_(std::move(image_input)) {}
  void AddVariants(const Ints& nhwc, const PixelNormalization& expected);
  void AddIgnoredOrientation();

  ImageInput image_input_;
  std::optional<Tensor> image_, stored_image_;
  ImageOrientation orientation_;
  bool requires_resize_ = false;
  std::vector<Variant> variants_;
  // Keyed by the resampling index, swap_height_and_width, ignore_orientation
  // and framing.
  std::map<std::tuple<size_t, bool, bool, size_t>, Tensor> pixels_;
};

}  // namespace lathe

#endif  // ANALYSIS_COMPARE_PREPROCESSING_VARIANTS_H_
