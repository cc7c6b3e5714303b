#include "passes/utils/upsampling.h"

#include <cmath>
#include <optional>
#include <string>
#include <utility>

#include "ir/ops/op_info.h"
#include "ir/ops/params.h"

namespace lathe {
namespace {

// Whether an integer scale makes output index i read input index i / scale.
bool UsesFloorIndexing(const Graph& graph, const Node& node) {
  if (node.attributes.GetString("mode", "nearest") != "nearest") return false;
  if (graph.opset() < 11) return true;
  const std::string_view coordinates =
      node.attributes.GetString("coordinate_transformation_mode", "half_pixel");
  const std::string_view rounding =
      node.attributes.GetString("nearest_mode", "round_prefer_floor");
  if (coordinates == "asymmetric" || coordinates == "tf_half_pixel_for_nn")
    return rounding == "floor";
  return (coordinates == "half_pixel" || coordinates == "pytorch_half_pixel") &&
         rounding.starts_with("round_");
}

}  // namespace

bool IsRepeat(const Node& node) {
  return node.op == Op::kTile || node.op == Op::kExpand ||
         (node.op == Op::kConcat &&
          absl::c_count(node.inputs, node.input(0)) == std::ssize(node.inputs));
}

std::optional<Ints> GetRepeatFactors(const Graph& graph, const Node& node) {
  const std::optional<Shape>& from = graph.type(node.input(0)).shape;
  if (!IsResize(node.op) || !from || !UsesFloorIndexing(graph, node) ||
      HasParam(graph, node, Param::kAxes) ||
      node.attributes.GetString("keep_aspect_ratio_policy", "stretch") !=
          "stretch") {
    return std::nullopt;
  }
  std::vector<double> scales = GetFloatsParam(graph, node, Param::kScales)
                                   .value_or(std::vector<double>());
  const auto sizes = GetDimsParam(graph, node, Param::kSizes);
  for (size_t axis = scales.size();
       sizes && sizes->size() == from->size() && axis < from->size(); ++axis) {
    scales.push_back(static_cast<double>((*sizes)[axis]
                                             .DivideExactly((*from)[axis])
                                             .value_or(0)
                                             .constant()
                                             .value_or(0)));
  }
  Ints factors;
  for (const double scale : scales) {
    if (!(scale >= 1 && scale <= kMaxRepeatFactor) ||
        scale != std::floor(scale))
      return std::nullopt;
    factors.push_back(static_cast<int64_t>(scale));
  }
  return factors.size() == from->size() ? std::optional(factors) : std::nullopt;
}

bool IsSpatialResize(const Graph& graph, const Node& node) {
  const Type &x = graph.type(node.input(0)), &y = graph.type(node.output());
  const std::string_view mode = node.attributes.GetString("mode", "nearest");
  if (!IsResize(node.op) || x.dtype != DataType::kFloat32 || x.rank() != 4 ||
      y.rank() != 4 || !(*x.shape)[1].is_constant() ||
      (*x.shape)[0] != (*y.shape)[0] || (*x.shape)[1] != (*y.shape)[1] ||
      (mode != "nearest" && mode != "linear") ||
      HasParam(graph, node, Param::kAxes) ||
      node.attributes.GetString("keep_aspect_ratio_policy", "stretch") !=
          "stretch" ||
      node.attributes.GetString("coordinate_transformation_mode", "") ==
          "tf_crop_and_resize") {
    return false;
  }
  if (HasParam(graph, node, Param::kSizes))
    return graph.constant(GetParamOperand(graph, node, Param::kSizes)) !=
           nullptr;
  const auto scales = GetFloatsParam(graph, node, Param::kScales);
  return scales && scales->size() == 4 && (*scales)[0] == 1 &&
         (*scales)[1] == 1;
}

ValueId CloneOnImage(Patch& patch, const Node& node, ValueId image) {
  Node copy = node;
  copy.inputs[0] = image;
  if (IsResize(node.op) && HasParam(patch.graph(), node, Param::kSizes)) {
    Ints sizes = *GetIntsParam(patch.graph(), node, Param::kSizes);
    sizes[1] = (*patch.graph().type(image).shape)[1].sample();
    patch.SetParam(copy, Param::kSizes, sizes);
  }
  return patch.Add(std::move(copy));
}

ValueId AddRepeat(Patch& patch, ValueId x, const Ints& factors) {
  const int opset = patch.graph().opset();
  Node node{.op = opset < 10 ? Op::kUpsample : Op::kResize,
            .inputs = {x},
            .attributes = {{"mode", std::string("nearest")}}};
  if (opset >= 11) {
    node.attributes = node.attributes
                          .CopyWith("coordinate_transformation_mode",
                                    std::string("asymmetric"))
                          .CopyWith("nearest_mode", std::string("floor"));
  }
  // The region of interest is unused, but optional only from opset 13.
  if (opset == 11 || opset == 12)
    patch.SetParam(node, Param::kRoi,
                   Tensor::FromBytes(DataType::kFloat32, {0}, ""));
  patch.SetParam(
      node, Param::kScales,
      Tensor::FromInts(DataType::kFloat32, {std::ssize(factors)}, factors));
  return patch.Add(std::move(node));
}

}  // namespace lathe
