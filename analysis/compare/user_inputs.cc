#include "analysis/compare/user_inputs.h"

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "analysis/compare/fitting.h"
#include "ir/io/data/image_file.h"
#include "ir/io/data/tensor_file.h"
#include "ir/io/file/mapped_file.h"
#include "support/suggest.h"

namespace lathe {
namespace {

// Both names and paths may contain colons, so the model's names decide.
absl::StatusOr<std::pair<ValueId, std::string>> SplitInputArgument(
    const Graph& graph, const std::string& argument) {
  ValueId best;
  size_t length = 0;
  for (const ValueId id : graph.block(Graph::kMain).inputs) {
    const std::string prefix = graph.value(id).name + ":";
    if (prefix.size() <= length || !argument.starts_with(prefix)) continue;
    best = id;
    length = prefix.size();
  }
  if (best) return std::pair(best, argument.substr(length));
  const std::vector<ValueId> required = GetRequiredInputs(graph);
  const size_t colon = argument.rfind(':');
  std::error_code error_code;
  if (colon != std::string::npos &&
      !std::filesystem::exists(argument, error_code))
    return FindInputByName(graph, argument.substr(0, colon)).status();
  if (required.size() == 1) return std::pair(required[0], argument);
  return absl::InvalidArgumentError(
      absl::StrCat("the model has ", required.size(), " inputs, so write '",
                   argument, "' as NAME:FILE"));
}

absl::StatusOr<UserInput> CreateInputFromImage(
    const Graph& graph, ValueId id, std::string_view bytes,
    const PixelNormalization& scaling) {
  const Value& input = graph.value(id);
  const std::optional<ImageInput> image_input =
      ImageInput::FromValue(graph, id);
  if (!image_input) {
    return absl::InvalidArgumentError(
        absl::StrCat("input '", input.name, "' is ", input.type.ToString(),
                     ", which is not an image type; use a .npy file"));
  }
  ABSL_ASSIGN_OR_RETURN(const Tensor stored_image, DecodeImage(bytes));
  const auto orientation = ImageOrientation::FromFileBytes(bytes);
  const Tensor image = orientation.MakeUpright(stored_image);
  ABSL_ASSIGN_OR_RETURN(const Tensor pixels,
                        image_input->ResizeImage(image, kResamplings[0]));
  const PixelNormalization applied_scaling =
      IsFloat(input.type.dtype) ? scaling : PixelNormalization();
  const Tensor tensor = Preprocessing{.scaling = applied_scaling}.ApplyToPixels(
      pixels, *image_input);
  const int64_t height = pixels.dims()[1], width = pixels.dims()[2];
  std::string note = absl::StrCat("Input '", input.name, "': an image of ",
                                  image.dims()[1], "x", image.dims()[0]);
  if (!orientation.IsUpright()) note += " by its EXIF orientation";
  if (height != image.dims()[0] || width != image.dims()[1])
    absl::StrAppend(&note, ", resized to ", width, "x", height);
  absl::StrAppend(&note, ", fed as ", Type::FromTensor(tensor).ToString(),
                  " with values ", applied_scaling.name, ".");
  return UserInput{
      input.name,
      tensor,
      image,
      applied_scaling,
      note,
      orientation.IsUpright() ? std::nullopt : std::optional(stored_image),
      orientation};
}

absl::StatusOr<UserInput> CreateInputFromTensor(const Value& input,
                                                const Tensor& stored) {
  const std::optional<Tensor> shaped =
      MatchesShape(stored.dims(), input.type.shape)
          ? stored
          : AdjustUnitAxes(stored, *input.type.shape);
  if (!shaped || input.type.container) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the file holds ", Type::FromTensor(stored).ToString(), ", but input '",
        input.name, "' is ", input.type.ToString()));
  }
  ABSL_ASSIGN_OR_RETURN(const Tensor tensor,
                        ConvertTensor(*shaped, input.type.dtype));
  UserInput user_input{input.name, tensor};
  if (tensor.dtype() != stored.dtype() || tensor.dims() != stored.dims()) {
    user_input.note = absl::StrCat(
        "Input '", input.name, "': ", Type::FromTensor(stored).ToString(),
        ", fed as ", Type::FromTensor(tensor).ToString(), ".");
  }
  return user_input;
}

absl::StatusOr<UserInput> ParseInputFile(const Graph& graph, ValueId id,
                                         const std::string& path,
                                         std::string_view bytes,
                                         const PixelNormalization& scaling) {
  if (IsImage(bytes)) return CreateInputFromImage(graph, id, bytes, scaling);
  if (!IsNpy(bytes) && !absl::EndsWithIgnoreCase(path, ".pb")) {
    return absl::InvalidArgumentError(
        bytes.starts_with("PK")
            ? "the file is an archive; save each array as .npy"
            : "the input is not a .npy, .pb, PNG or JPEG file");
  }
  ABSL_ASSIGN_OR_RETURN(const Tensor stored, IsNpy(bytes)
                                                 ? ParseNpy(bytes)
                                                 : ParseTensorProto(bytes));
  return CreateInputFromTensor(graph.value(id), stored);
}

}  // namespace

absl::StatusOr<UserInput> UserInput::FromArgument(
    const Graph& graph, const std::string& argument,
    const PixelNormalization& scaling) {
  ABSL_ASSIGN_OR_RETURN((const auto [id, path]),
                        SplitInputArgument(graph, argument));
  ABSL_ASSIGN_OR_RETURN(const auto file, MappedFile::Open(path));
  absl::StatusOr<UserInput> user_input =
      ParseInputFile(graph, id, path, file->bytes(), scaling);
  if (user_input.ok()) return user_input;
  return absl::Status(user_input.status().code(),
                      absl::StrCat(path, ": ", user_input.status().message()));
}

std::vector<ValueId> GetRequiredInputs(const Graph& graph) {
  std::vector<ValueId> inputs = graph.block(Graph::kMain).inputs;
  std::erase_if(inputs, [&](ValueId id) {
    return graph.value(id).tensor || graph.value(id).opaque_proto;
  });
  return inputs;
}

absl::StatusOr<ValueId> FindInputByName(const Graph& graph,
                                        const std::string& name) {
  std::vector<std::string> names;
  for (const ValueId id : graph.block(Graph::kMain).inputs) {
    if (names.emplace_back(graph.value(id).name) == name) return id;
  }
  return MakeUnknownNameError("input", name, names);
}

absl::StatusOr<Feeds> CreateFeeds(absl::Span<const UserInput> inputs,
                                  std::vector<std::string>& notes) {
  Feeds feeds;
  for (const UserInput& input : inputs) {
    if (!feeds.emplace(input.name, input.tensor).second) {
      return absl::InvalidArgumentError(
          absl::StrCat("input '", input.name, "' is given twice"));
    }
    if (!input.note.empty()) notes.push_back(input.note);
  }
  return feeds;
}

absl::Status CheckRequiredInputs(const Graph& graph, const Feeds& feeds) {
  for (const ValueId id : GetRequiredInputs(graph)) {
    const std::string& name = graph.value(id).name;
    if (feeds.contains(name)) continue;
    return absl::InvalidArgumentError(absl::StrCat(
        "input '", name, "' is missing; pass it as --input=", name, ":FILE"));
  }
  return absl::OkStatus();
}

}  // namespace lathe
