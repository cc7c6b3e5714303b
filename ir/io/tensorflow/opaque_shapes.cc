#include "ir/io/tensorflow/opaque_shapes.h"

#include <optional>
#include <string>
#include <string_view>

#include "absl/algorithm/container.h"
#include "ir/ops/sample_sizes.h"

namespace lathe::tf {
namespace {

constexpr std::string_view kShapePreservingOps[] = {
    "CheckNumerics",
    "CheckNumericsV2",
    "Cumprod",
    "Cumsum",
    "Digamma",
    "EnsureShape",
    "Erfc",
    "Erfinv",
    "Expm1",
    "FakeQuantWithMinMaxArgs",
    "FakeQuantWithMinMaxVars",
    "FakeQuantWithMinMaxVarsPerChannel",
    "FusedBatchNorm",
    "FusedBatchNormV2",
    "FusedBatchNormV3",
    "Identity",
    "Inv",
    "Lgamma",
    "Log1p",
    "PreventGradient",
    "QuantizeAndDequantizeV2",
    "QuantizeAndDequantizeV3",
    "QuantizeAndDequantizeV4",
    "ReverseV2",
    "Roll"};

Dim CreateUnknownDim(int rank, int axis) {
  return Dim::CreateSymbol(GetDefaultSampleSize(rank, axis, ""));
}

std::optional<Shape> InferConvShape(const NodeDef& def, const Type& filter) {
  const int rank = def.op == "Conv3D" ? 5 : 4;
  if (filter.rank() != rank) return std::nullopt;
  Shape shape;
  for (int axis = 0; axis < rank; ++axis) {
    if (axis != 1) shape.push_back(CreateUnknownDim(rank, axis));
  }
  Dim channel_count = filter.shape->back();
  if (def.op == "DepthwiseConv2dNative")
    channel_count = channel_count * (*filter.shape)[2];
  const std::string* format = def.Get<std::string>("data_format");
  shape.insert(
      format && format->starts_with("NC") ? shape.begin() + 1 : shape.end(),
      channel_count);
  return shape;
}

// The axes after the batch and the blocked ones keep their sizes.
std::optional<Shape> InferBlockedShape(const Type& input, const Type& block) {
  const std::optional<Ints> block_dims = block.GetStaticShape();
  if (!input.shape || !block_dims || block_dims->size() != 1)
    return std::nullopt;
  Shape shape = *input.shape;
  const int rank = *input.rank();
  for (int axis = 0; axis < rank && axis <= block_dims->front(); ++axis)
    shape[axis] = CreateUnknownDim(rank, axis);
  return shape;
}

}  // namespace

std::optional<Shape> InferOpaqueShape(const NodeDef& def, const Type& first,
                                      const Type& second) {
  if (absl::c_linear_search(kShapePreservingOps, def.op)) return first.shape;
  if (def.op == "Conv2D" || def.op == "Conv3D" ||
      def.op == "DepthwiseConv2dNative")
    return InferConvShape(def, second);
  if (def.op == "SpaceToBatchND" || def.op == "BatchToSpaceND")
    return InferBlockedShape(first, second);
  return std::nullopt;
}

}  // namespace lathe::tf
