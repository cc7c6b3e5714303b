// Resize and the other operators on images that have no window of weights.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "ir/io/tensorflow/channels_last.h"
#include "ir/io/tensorflow/conventions.h"
#include "ir/io/tensorflow/node_exporter.h"
#include "ir/ops/op_info.h"
#include "ir/ops/params.h"
#include "ir/ops/views.h"

namespace lathe::tf {
namespace {

class ResizeExporter {
 public:
  ResizeExporter(NodeExporter& ctx, const Ints& resized_axes)
      : ctx_(ctx),
        from_(*ctx.input_type().shape),
        to_(*ctx.output_type().shape),
        order_(GetRequiredPermutation(ctx.graph, ctx.node)),
        scales_(from_.size()),
        entries_(from_.size(), -1),
        coordinates_(
            ctx.graph.opset() < 11
                ? "asymmetric"
                : ctx.node.attributes.GetString(
                      "coordinate_transformation_mode", "half_pixel")) {
    const auto scales = GetFloatsParam(ctx.graph, ctx.node, Param::kScales)
                            .value_or(std::vector<double>());
    for (size_t i = 0; i < resized_axes.size(); ++i) {
      entries_[resized_axes[i]] = static_cast<int64_t>(i);
      if (i < scales.size())
        scales_[resized_axes[i]] = static_cast<float>(scales[i]);
    }
  }

  TensorRef ExportLinear() {
    if (!order_ || ctx_.input_type().dtype != DataType::kFloat32 ||
        ctx_.node.attributes.GetInt("antialias", 0) != 0)
      return ctx_.Reject("other than of float images, or with antialias");
    bool may_have_unit_output = false;
    for (size_t axis = 0; axis < from_.size(); ++axis) {
      if (!IsExact(axis))
        return ctx_.Reject("by scales that give no whole size");
      may_have_unit_output |=
          to_[axis] != from_[axis] &&
          (to_[axis] == 1 || (!GetIntegerScale(from_[axis], to_[axis]) &&
                              !to_[axis].IsAtLeast(2)));
    }
    const std::string_view coordinates =
        coordinates_ == "pytorch_half_pixel" && !may_have_unit_output
            ? "half_pixel"
            : coordinates_;
    for (const auto& [mode, name] : kCoordinateModes) {
      if (coordinates == name) return EmitResize("ResizeBilinear", mode);
    }
    return ctx_.Reject(absl::StrCat("in mode ", coordinates_));
  }

  TensorRef ExportNearest() {
    const std::string_view rounding =
        ctx_.graph.opset() < 11 ? "floor"
                                : ctx_.node.attributes.GetString(
                                      "nearest_mode", "round_prefer_floor");
    std::vector<SampleIndices> axes;
    for (size_t axis = 0; axis < from_.size(); ++axis) {
      if (from_[axis] == to_[axis] && IsExact(axis)) continue;
      const std::optional<NearestAxis> sizes =
          NearestAxis::FromSizes(from_[axis], to_[axis]);
      if (!sizes ||
          (!from_[axis].is_constant() && coordinates_ == "align_corners"))
        return ctx_.Reject(kDynamicSizeReason);
      const std::optional<Ints> indices =
          sizes->ComputeOnnxIndices(coordinates_, rounding, scales_[axis]);
      if (!indices || (ctx_.graph.opset() < 11 && sizes->to < sizes->from))
        return ctx_.Reject(absl::StrCat("in mode ", coordinates_));
      axes.push_back(
          {order_ ? order_->Inverse()[axis] : static_cast<int64_t>(axis),
           from_[axis].is_constant(), *sizes, *indices});
    }
    for (const auto& [mode, name] : kCoordinateModes) {
      bool is_equivalent = order_ && (IsFloat(ctx_.input_type().dtype) ||
                                      IsInteger(ctx_.input_type().dtype));
      for (const SampleIndices& samples : axes)
        is_equivalent =
            is_equivalent && (samples.axis == 1 || samples.axis == 2) &&
            samples.sizes.ComputeTensorFlowIndices(mode) == samples.indices;
      if (is_equivalent) return EmitResize("ResizeNearestNeighbor", mode);
    }
    TensorRef result = ctx_.GetOperand(0);
    for (const SampleIndices& samples : axes) {
      if (!samples.is_static) return ctx_.Reject(kDynamicSizeReason);
      result =
          ctx_.EmitOp("GatherV2", {result, ctx_.EmitIntList(samples.indices),
                                   ctx_.EmitIndex(samples.axis)});
    }
    return result;
  }

 private:
  struct SampleIndices {
    int64_t axis;  // Of the operand as TensorFlow has it.
    bool is_static;
    NearestAxis sizes;
    Ints indices;
  };

  // TensorFlow's scale is always the quotient of the sizes.
  bool IsExact(size_t axis) const {
    if (!scales_[axis]) return true;
    if (const auto factor = GetIntegerScale(from_[axis], to_[axis]))
      return static_cast<float>(*factor) == *scales_[axis];
    return from_[axis].is_constant() &&
           static_cast<float>(to_[axis].sample()) /
                   static_cast<float>(from_[axis].sample()) ==
               *scales_[axis];
  }

  TensorRef EmitOutputSize() {
    const int64_t height = (*order_)[1], width = (*order_)[2];
    if (const auto known = GetConstantSizes(Shape{to_[height], to_[width]}))
      return ctx_.EmitIntList(*known);
    const auto height_scale = GetIntegerScale(from_[height], to_[height]),
               width_scale = GetIntegerScale(from_[width], to_[width]);
    if (height_scale && width_scale)
      return ctx_.EmitOp(
          "Mul", {ctx_.EmitListSlice(ctx_.EmitShape(ctx_.GetOperand(0)), 1, 3),
                  ctx_.EmitIntList({*height_scale, *width_scale})});
    if (!HasParam(ctx_.graph, ctx_.node, Param::kSizes) ||
        entries_[height] < 0 || entries_[width] < 0)
      return ctx_.Reject(kDynamicSizeReason);
    const TensorRef sizes =
        ctx_.EmitIndices(GetParamOperand(ctx_.graph, ctx_.node, Param::kSizes));
    return ctx_.EmitCast(
        ctx_.EmitOp(
            "GatherV2",
            {sizes, ctx_.EmitIntList({entries_[height], entries_[width]}),
             ctx_.EmitIndex(0)}),
        DataType::kInt32);
  }

  TensorRef EmitResize(std::string_view op, CoordinateMode mode) {
    Attrs attrs = {{"align_corners", {mode == CoordinateMode::kAlignCorners}}};
    if (mode == CoordinateMode::kHalfPixel)
      attrs["half_pixel_centers"] = {true};
    return ctx_.EmitOp(op, {ctx_.GetOperand(0), EmitOutputSize()}, attrs);
  }

  NodeExporter& ctx_;
  const Shape &from_, &to_;
  std::optional<Permutation> order_;
  // By axis: its scale if one is given, and its index among the scales or
  // sizes.
  std::vector<std::optional<float>> scales_;
  Ints entries_;
  std::string_view coordinates_;
};

TensorRef ExportResize(NodeExporter& ctx) {
  const std::optional<Ints> resized_axes = GetResizedAxes(ctx.graph, ctx.node);
  if (!resized_axes || ctx.output_type().rank() != ctx.input_type().rank())
    return ctx.Reject("in an unknown rank, or with an aspect ratio");
  const std::string_view mode =
      ctx.node.attributes.GetString("mode", "nearest");
  if (mode == "nearest")
    return ResizeExporter(ctx, *resized_axes).ExportNearest();
  return mode == "linear" ? ResizeExporter(ctx, *resized_axes).ExportLinear()
                          : ctx.Reject(absl::StrCat("in mode ", mode));
}

TensorRef ExportDepthSpaceOp(NodeExporter& ctx) {
  constexpr int64_t kMaxBlockSize = 1 << 15;
  const int64_t block = ctx.node.attributes.GetInt("blocksize", 1);
  TensorRef x = ctx.GetOperand(0);
  if (block < 1 || block > kMaxBlockSize || ctx.output_type().rank() != 4)
    return {};
  const Dim& channels = (*ctx.output_type().shape)[1];
  // TensorFlow supports only the order in which the block comes before the
  // channel.
  if (ctx.node.attributes.GetString("mode", "DCR") == "CRD" && channels != 1) {
    if (!channels.is_constant()) return ctx.Reject(kDynamicSizeReason);
    const TensorRef split = ctx.EmitOp(
        "Reshape",
        {x, ctx.EmitIntList({-1, channels.sample(), block * block})});
    x = ctx.EmitOp("Reshape", {ctx.EmitTranspose(split, Permutation({0, 2, 1})),
                               ctx.EmitShape(x)});
  }
  return block == 1
             ? x
             : ctx.EmitOp(ctx.node.op_type(), {x}, {{"block_size", {block}}});
}

TensorRef ExportLrn(NodeExporter& ctx) {
  const Attributes& attributes = ctx.node.attributes;
  const int64_t size = attributes.GetInt("size", 0);
  if (size % 2 != 1 || ctx.input_type().rank() != 4 ||
      ctx.input_type().dtype != DataType::kFloat32)
    return ctx.Reject("other than of float images over an odd size");
  return ctx.EmitOp(
      "LRN", {ctx.GetOperand(0)},
      {{"depth_radius", {size / 2}},
       {"alpha",
        {attributes.GetFloat("alpha", 1e-4F) / static_cast<float>(size)}},
       {"beta", {attributes.GetFloat("beta", 0.75F)}},
       {"bias", {attributes.GetFloat("bias", 1)}}});
}

TensorRef ExportGlobalPool(NodeExporter& ctx) {
  if (ctx.input_type().rank() < 3) return ctx.Reject("in an unknown rank");
  Ints axes = Permutation::Identity(*ctx.input_type().rank()).axes();
  axes.erase(axes.begin(), axes.begin() + 2);
  return ctx.EmitOp(ctx.node.op == Op::kGlobalMaxPool ? "Max" : "Mean",
                    {ctx.GetOperand(0), ctx.EmitIntList(axes)},
                    {{"keep_dims", {true}}});
}

}  // namespace

std::optional<TensorRef> ExportImageOp(NodeExporter& ctx) {
  if (IsResize(ctx.node.op)) return ExportResize(ctx);
  if (IsGlobalPool(ctx.node.op)) return ExportGlobalPool(ctx);
  if (ctx.node.op == Op::kDepthToSpace || ctx.node.op == Op::kSpaceToDepth)
    return ExportDepthSpaceOp(ctx);
  return ctx.node.op == Op::kLRN ? std::optional(ExportLrn(ctx)) : std::nullopt;
}

}  // namespace lathe::tf
