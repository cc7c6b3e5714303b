#ifndef ANALYSIS_COMPARE_USER_INPUTS_H_
#define ANALYSIS_COMPARE_USER_INPUTS_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "analysis/compare/image_preprocessing.h"
#include "execution/evaluator.h"
#include "ir/graph.h"
#include "ir/io/data/exif.h"

namespace lathe {

// The value that the user supplies for one input.
struct UserInput {
  // From "NAME:FILE", or "FILE" for a model with one input. The file is .npy,
  // a TensorProto, a PNG or a JPEG.
  static absl::StatusOr<UserInput> FromArgument(
      const Graph& graph, const std::string& argument,
      const PixelNormalization& scaling = {});

  std::string name;
  Tensor tensor;  // Of the input's type and shape.
  // If `tensor` comes from an image: its upright RGBA pixels and their
  // normalization.
  std::optional<Tensor> image;
  PixelNormalization scaling;
  std::string note;  // Describes the conversion of the file's data, or is "".
  // The pixels as the file stores them, if `orientation` is not upright.
  std::optional<Tensor> stored_image;
  ImageOrientation orientation;
};

// The inputs that have no default.
std::vector<ValueId> GetRequiredInputs(const Graph& graph);
absl::StatusOr<ValueId> FindInputByName(const Graph& graph,
                                        const std::string& name);

// Fails if an input is given twice. Adds the inputs' notes to `notes`.
absl::StatusOr<Feeds> CreateFeeds(absl::Span<const UserInput> inputs,
                                  std::vector<std::string>& notes);

// Fails if `feeds` lacks an input that has no default.
absl::Status CheckRequiredInputs(const Graph& graph, const Feeds& feeds);

}  // namespace lathe

#endif  // ANALYSIS_COMPARE_USER_INPUTS_H_
