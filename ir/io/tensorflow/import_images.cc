// Operators that have a layout. Each becomes ONNX's between two Transposes.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "ir/io/tensorflow/conventions.h"
#include "ir/io/tensorflow/node_exporter.h"
#include "ir/io/tensorflow/node_importer.h"
#include "ir/io/tensorflow/source.h"
#include "ir/ops/pattern_matcher.h"
#include "ir/ops/sample_sizes.h"
#include "ir/ops/views.h"

namespace lathe::tf {
namespace {

// An upper bound for kernel sizes, strides and padding amounts.
constexpr int64_t kMaxWindowValue = 1 << 20;

bool AreAllInRange(const Ints& list, int64_t low) {
  return absl::c_all_of(
      list, [&](int64_t x) { return x >= low && x <= kMaxWindowValue; });
}

// An operand transposed to channels first, and the inverse for results.
class Image {
 public:
  // A graph input of unknown rank is assigned `rank`, and `channels` if set.
  Image(NodeImporter& ctx, ValueId operand, int rank, bool channels_last,
        std::optional<int64_t> channels = std::nullopt)
      : ctx_(ctx),
        order_(channels_last ? GetChannelsLastPermutation(rank)
                             : Permutation::Identity(rank)) {
    if (operand && ctx.graph.value(operand).kind == Value::Kind::kInput &&
        !ctx.graph.type(operand).shape) {
      Shape inferred;
      for (int axis = 0; axis < rank; ++axis)
        inferred.push_back(
            axis == 1 && channels
                ? *channels
                : Dim::CreateSymbol(GetDefaultSampleSize(rank, axis, "")));
      ctx.graph.GetMutableValue(operand).type.shape = order_.Apply(inferred);
    }
    x = channels_last ? ctx.AddTranspose(operand, order_.Inverse()) : operand;
    shape = ctx.graph.type(x).shape.value_or(Shape());
    if (std::ssize(shape) != rank) {
      ctx.Reject("in an unknown rank");
      shape.assign(rank, 1);
    }
  }

  ValueId RestoreLayout(ValueId y) const {
    return order_.IsIdentity() ? y : ctx_.AddTranspose(y, order_);
  }

  // The spatial entries of a list for all axes, `width` for each. The others
  // must be `outer`.
  Ints GetSpatialAttr(const std::string& key, int64_t outer,
                      int width = 1) const {
    const Ints all = ctx_.GetAttr(key, Ints(shape.size() * width, outer));
    Ints spatial;
    bool valid =
        all.size() == shape.size() * width && AreAllInRange(all, outer);
    for (int part = 0; valid && part < width; ++part) {
      for (int axis = 0; axis < order_.rank(); ++axis) {
        const int64_t entry = all[order_.Inverse()[axis] * width + part];
        if (axis >= 2) spatial.push_back(entry);
        valid &= axis >= 2 || entry == outer;
      }
    }
    if (!valid) ctx_.Reject("with these " + key);
    return valid ? spatial : Ints((shape.size() - 2) * width, 1);
  }

  ValueId x;
  Shape shape;

 private:
  NodeImporter& ctx_;
  Permutation order_;
};

int GetRankFromOpName(const NodeImporter& ctx) {
  return absl::StrContains(ctx.op, "3D") ? 5 : 4;
}

Attributes ImportWindowAttributes(NodeImporter& ctx, const Image& image,
                                  const Ints& kernel) {
  const size_t rank = kernel.size();
  const Ints strides = image.GetSpatialAttr("strides", 1),
             dilations = image.GetSpatialAttr("dilations", 1);
  Attributes attributes = {{"kernel_shape", kernel}, {"strides", strides}};
  if (dilations != Ints(rank, 1))
    attributes = attributes.CopyWith("dilations", dilations);
  const std::string padding = ctx.GetStringAttr("padding", "");
  if (padding == "EXPLICIT")
    return attributes.CopyWith(
        "pads", image.GetSpatialAttr("explicit_paddings", 0, /*width=*/2));
  ctx.GetAttr("explicit_paddings", Ints());
  if (padding != "SAME" && padding != "VALID")
    ctx.Reject("with padding " + padding);
  if (padding != "SAME") return attributes;
  const WindowView window =
      ApplySamePadding({kernel, strides, dilations, Ints(rank), Ints(rank)},
                       Shape(image.shape.begin() + 2, image.shape.end()));
  if (!window.same_padding) {
    Ints pads = window.before;
    pads.insert(pads.end(), window.after.begin(), window.after.end());
    return attributes.CopyWith("pads", pads);
  }
  for (int axis = 0; axis < window.rank(); ++axis) {
    const int64_t extent = window.GetExtent(axis), stride = strides[axis];
    // ONNX Runtime's pools fail if auto_pad yields a negative amount.
    const bool may_fail =
        absl::StrContains(ctx.op, "Pool") && extent < stride &&
        ComputeTotalSamePadding(image.shape[axis + 2], extent, stride)
                .value_or(-1) < 0;
    if (may_fail ||
        !IsAutoPadEquivalentToSame(kernel[axis], stride, dilations[axis]))
      ctx.Reject(kDynamicSizeReason);
  }
  return attributes.CopyWith("auto_pad", std::string("SAME_UPPER"));
}

std::optional<Ints> GetFilterShape(const NodeImporter& ctx, int rank) {
  const std::optional<Ints> dims =
      ctx.graph.type(ctx.GetOperand(1)).GetStaticShape();
  return dims && std::ssize(*dims) == rank && AreAllInRange(*dims, 1)
             ? dims
             : std::nullopt;
}

ValueId ImportConv(NodeImporter& ctx) {
  const int rank = GetRankFromOpName(ctx);
  std::optional<Ints> dims = GetFilterShape(ctx, rank);
  if (!dims) return ctx.Reject("with a filter of unknown shape");
  const int64_t inputs = (*dims)[rank - 2];
  // The group count is the operand's channel count over the filter's. An ONNX
  // model fixes it, so there an input of unknown rank is declared with the
  // filter's; a GraphDef keeps accepting every multiple.
  const bool has_one_channel_count =
      ctx.op == "DepthwiseConv2dNative" || dims->back() == 1;
  const Image image(ctx, ctx.GetOperand(0), rank, ctx.IsChannelsLast(),
                    has_one_channel_count || !ctx.context.output_is_graph_def
                        ? std::optional(inputs)
                        : std::nullopt);
  if (!has_one_channel_count && !image.shape[1].is_constant())
    return ctx.Reject(
        "with an unknown channel count, which --input-shape can fix");
  const Attributes attributes =
      ImportWindowAttributes(ctx, image, {dims->begin(), dims->end() - 2});
  const int64_t channels = image.shape[1].constant().value_or(inputs);
  ValueId filter = ctx.GetOperand(1);
  int64_t group = channels / inputs;
  if (group < 1 || channels % inputs != 0)
    return ctx.Reject("with a filter for other channels");
  if (ctx.op == "DepthwiseConv2dNative") {
    // Some of TensorFlow's kernels apply dilations, and some do not.
    if (attributes.Find("dilations") || group > 1)
      return ctx.Reject("with dilations");
    group = inputs;
    filter = ctx.AddReshape(filter,
                            {(*dims)[0], (*dims)[1], 1, inputs * dims->back()});
  }
  return image.RestoreLayout(ctx.Add(
      Op::kConv,
      {image.x, ctx.AddTranspose(filter, GetFilterPermutation(rank).Inverse())},
      attributes.CopyWith("group", group)));
}

// The amounts of SpaceToBatchND less those that BatchToSpaceND crops, as a pair
// for each axis. Both may depend on a dynamic size if the difference does not.
std::optional<Ints> ComputeNetPadding(const Type& paddings, const Type& crops) {
  if (!paddings.contents || !crops.contents ||
      paddings.contents->size() != crops.contents->size())
    return std::nullopt;
  Ints amounts;
  for (size_t i = 0; i < crops.contents->size(); ++i) {
    const Dim& crop = (*crops.contents)[i];
    if (crop.constant().value_or(0) < 0) return std::nullopt;
    amounts.push_back(((*paddings.contents)[i] - crop).constant().value_or(-1));
  }
  return AreAllInRange(amounts, 0) ? std::optional(amounts) : std::nullopt;
}

// BatchToSpaceND(Conv(SpaceToBatchND(x))) is how TensorFlow dilates a Conv. In
// one dimension, the Conv2D lies between an ExpandDims and a Squeeze.
ValueId ImportDilatedConv(NodeImporter& ctx) {
  const Graph& graph = ctx.graph;
  constexpr std::string_view kReason =
      "other than around a Conv, by known amounts";
  const Node* squeeze = graph.Producer(ctx.GetOperand(0), Op::kSqueeze);
  const Node *after = nullptr, *conv = nullptr, *before = nullptr;
  const auto conv_input = m::Capture(&before, m::Op(Op::kTranspose, m::Any()));
  const auto conv_output = m::Capture(&conv, m::Op(Op::kConv, conv_input));
  if (!MatchValue(graph, squeeze ? squeeze->input(0) : ctx.GetOperand(0),
                  m::Capture(&after, m::Op(Op::kTranspose, conv_output))))
    return ctx.Reject(kReason);
  const Node* unsqueeze = graph.Producer(before->input(0), Op::kUnsqueeze);
  const NodeId source =
      graph.producer((unsqueeze ? unsqueeze : before)->input(0));
  const std::optional<ConvView> view = ConvView::FromNode(graph, *conv);
  if (!view || !source || !squeeze != !unsqueeze) return ctx.Reject(kReason);
  const Node& space_to_batch = graph.node(source);
  const WindowView& window = view->window;
  const int rank = window.rank();
  const Permutation to_last = GetChannelsLastPermutation(rank + 2);
  Ints block = ctx.GetConstantInts(1).value_or(Ints());
  std::optional<Ints> amounts = ComputeNetPadding(
      graph.type(space_to_batch.input(2)), graph.type(ctx.GetOperand(2)));
  if (!PassthroughNode::IsPassthrough(space_to_batch) ||
      space_to_batch.op_type() != "SpaceToBatchND" ||
      space_to_batch.inputs.size() != 3 || space_to_batch.outputs.size() != 1 ||
      GetPermutation(graph, *after) != to_last ||
      GetPermutation(graph, *before) != to_last.Inverse() ||
      !window.IsUnpadded() || window.strides != Ints(rank, 1) ||
      window.dilations != window.strides ||
      std::ssize(block) != rank - (squeeze ? 1 : 0) ||
      !AreAllInRange(block, 1) ||
      graph.type(space_to_batch.input(1)).GetStaticContents() != block ||
      !amounts || amounts->size() != 2 * block.size()) {
    return ctx.Reject(kReason);
  }
  Node dilated = *conv;
  ValueId x = space_to_batch.input(0), unit_axes;
  if (squeeze) {
    const Ints axes = GetUnitAxes(graph, *squeeze).value_or(Ints());
    if (axes.size() != 1 || axes[0] < 1 || axes[0] > rank ||
        GetUnitAxes(graph, *unsqueeze) != axes)
      return ctx.Reject(kReason);
    block.insert(block.begin() + axes[0] - 1, 1);
    amounts->insert(amounts->begin() + 2 * (axes[0] - 1), {0, 0});
    unit_axes = ctx.AddIntList(axes);
    x = ctx.Add(Op::kUnsqueeze, {x, unit_axes});
  }
  Ints pads(amounts->size());
  for (size_t i = 0; i < pads.size(); ++i)
    pads[i % 2 * rank + i / 2] = (*amounts)[i];
  const Image image(ctx, x, rank + 2, /*channels_last=*/true);
  if (image.shape[1].Equals(view->in_channels) == Tribool::kNo)
    return ctx.Reject(kReason);
  dilated.inputs[0] = image.x;
  ctx.name = dilated.name;
  const ValueId y =
      image.RestoreLayout(ctx.Add(Op::kConv, dilated.inputs,
                                  dilated.attributes.CopyWithout("auto_pad")
                                      .CopyWith("dilations", block)
                                      .CopyWith("pads", pads)));
  return unit_axes ? ctx.Add(Op::kSqueeze, {y, unit_axes}) : y;
}

// The gradient of a Conv, which takes the result's shape as an operand.
ValueId ImportConvTranspose(NodeImporter& ctx) {
  const int rank = GetRankFromOpName(ctx);
  const bool channels_last = ctx.IsChannelsLast();
  const std::optional<Ints> filter = GetFilterShape(ctx, rank);
  const auto& sizes = ctx.graph.type(ctx.GetOperand(0)).contents;
  if (!filter || !sizes || std::ssize(*sizes) != rank)
    return ctx.Reject("with a filter or result of unknown shape");
  const Image image(ctx, ctx.GetOperand(2), rank, channels_last,
                    filter->back());
  const Shape to =
      channels_last ? GetChannelsLastPermutation(rank).Inverse().Apply(*sizes)
                    : *sizes;
  const Ints strides = image.GetSpatialAttr("strides", 1);
  const std::string padding = ctx.GetStringAttr("padding", "");
  ctx.GetAttr("explicit_paddings", Ints());
  if (to[1] != (*filter)[rank - 2] ||
      image.GetSpatialAttr("dilations", 1) != Ints(rank - 2, 1) ||
      (padding != "SAME" && padding != "VALID")) {
    return ctx.Reject("with groups, dilations or explicit padding");
  }
  Ints pads(2 * strides.size()), extra;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    const std::optional<int64_t> excess =
        ((image.shape[axis + 2] - 1) * strides[axis] + (*filter)[axis] -
         to[axis + 2])
            .constant();
    if (!excess || *excess <= -strides[axis] ||
        *excess > (padding == "SAME" ? kMaxWindowValue : 0))
      return ctx.Reject(kDynamicSizeReason);
    pads[axis] = std::max<int64_t>(*excess, 0) / 2;
    pads[strides.size() + axis] = std::max<int64_t>(*excess, 0) - pads[axis];
    extra.push_back(std::max<int64_t>(-*excess, 0));
  }
  return image.RestoreLayout(
      ctx.Add(Op::kConvTranspose,
              {image.x, ctx.AddTranspose(ctx.GetOperand(1),
                                         GetFilterPermutation(rank).Inverse())},
              {{"kernel_shape", Ints(filter->begin(), filter->end() - 2)},
               {"strides", strides},
               {"pads", pads},
               {"output_padding", extra}}));
}

ValueId ImportPool(NodeImporter& ctx) {
  const Image image(ctx, ctx.GetOperand(0), GetRankFromOpName(ctx),
                    ctx.IsChannelsLast());
  return image.RestoreLayout(ctx.Add(
      ctx.op.starts_with("Max") ? Op::kMaxPool : Op::kAveragePool, {image.x},
      ImportWindowAttributes(ctx, image, image.GetSpatialAttr("ksize", 1))));
}

ValueId ImportBatchNorm(NodeImporter& ctx) {
  if (ctx.GetAttr("is_training", true)) return ctx.Reject("in training mode");
  const int rank =
      absl::StrContains(ctx.GetStringAttr("data_format", ""), 'D') ? 5 : 4;
  const Image image(ctx, ctx.GetOperand(0), rank, ctx.IsChannelsLast());
  return image.RestoreLayout(
      ctx.Add(Op::kBatchNormalization,
              {image.x, ctx.GetOperand(1), ctx.GetOperand(2), ctx.GetOperand(3),
               ctx.GetOperand(4)},
              {{"epsilon", ctx.GetAttr("epsilon", 1e-4F)}}));
}

// The predecessor of FusedBatchNorm.
ValueId ImportLegacyBatchNorm(NodeImporter& ctx) {
  const Tensor* gamma = ctx.graph.constant(ctx.GetOperand(4));
  if (!gamma) return ctx.Reject("with statistics that are not constant");
  const ValueId scale = ctx.GetAttr("scale_after_normalization", true)
                            ? ctx.GetOperand(4)
                            : ctx.AddConstant(Tensor::FromDoubles(
                                  gamma->dtype(), gamma->dims(),
                                  std::vector<double>(gamma->size(), 1)));
  const Image image(ctx, ctx.GetOperand(0), 4, /*channels_last=*/true);
  return image.RestoreLayout(ctx.Add(
      Op::kBatchNormalization,
      {image.x, scale, ctx.GetOperand(3), ctx.GetOperand(1), ctx.GetOperand(2)},
      {{"epsilon", ctx.GetAttr("variance_epsilon", 0.0F)}}));
}

ValueId ImportDepthSpaceOp(NodeImporter& ctx) {
  const Image image(ctx, ctx.GetOperand(0), 4, ctx.IsChannelsLast());
  const int64_t block = ctx.GetIntAttr("block_size", 0);
  if (!AreAllInRange({block}, 1)) return {};
  return image.RestoreLayout(
      ctx.Add(FindOpByName(ctx.op), {image.x}, {{"blocksize", block}}));
}

ValueId ImportLrn(NodeImporter& ctx) {
  const Image image(ctx, ctx.GetOperand(0), 4, /*channels_last=*/true);
  const int64_t size =
      2 * std::clamp<int64_t>(ctx.GetIntAttr("depth_radius", 5), 0,
                              kMaxWindowValue) +
      1;
  return image.RestoreLayout(
      ctx.Add(Op::kLRN, {image.x},
              {{"size", size},
               {"alpha", ctx.GetAttr("alpha", 1.0F) * static_cast<float>(size)},
               {"beta", ctx.GetAttr("beta", 0.5F)},
               {"bias", ctx.GetAttr("bias", 1.0F)}}));
}

// Uses integer scales where possible, since runtimes are fastest with them.
ValueId AddResize(NodeImporter& ctx, const Image& image, const Shape& to,
                  const Attributes& attributes) {
  const auto vertical = GetIntegerScale(image.shape[2], to[0]),
             horizontal = GetIntegerScale(image.shape[3], to[1]);
  if (vertical && horizontal)
    return ctx.Add(
        Op::kResize,
        {image.x,
         {},
         ctx.AddConstant(Tensor::FromInts(DataType::kFloat32, {4},
                                          {1, 1, *vertical, *horizontal}))},
        attributes);
  const std::optional<Ints> known =
      GetConstantSizes(Shape{image.shape[0], image.shape[1], to[0], to[1]});
  const ValueId sizes =
      known ? ctx.AddIntList(*known)
            : ctx.Add(Op::kConcat,
                      {ctx.Add(Op::kShape, {image.x}, {{"end", int64_t{2}}}),
                       ctx.CastToInt64(ctx.GetOperand(1))},
                      {{"axis", int64_t{0}}});
  return ctx.Add(Op::kResize, {image.x, {}, {}, sizes}, attributes);
}

ValueId AddNearestResize(NodeImporter& ctx, const Image& image, const Shape& to,
                         CoordinateMode mode) {
  const auto vertical = NearestAxis::FromSizes(image.shape[2], to[0]),
             horizontal = NearestAxis::FromSizes(image.shape[3], to[1]);
  const bool is_static =
      image.shape[2].is_constant() && image.shape[3].is_constant();
  if (!vertical || !horizontal ||
      (!is_static && mode == CoordinateMode::kAlignCorners))
    return ctx.Reject(kDynamicSizeReason);
  const Ints rows = vertical->ComputeTensorFlowIndices(mode),
             columns = horizontal->ComputeTensorFlowIndices(mode);
  for (const auto& [onnx_mode, coordinates] : kCoordinateModes) {
    const std::string rounding = onnx_mode == CoordinateMode::kAsymmetric
                                     ? "floor"
                                     : "round_prefer_ceil";
    if (vertical->ComputeOnnxIndices(coordinates, rounding) != rows ||
        horizontal->ComputeOnnxIndices(coordinates, rounding) != columns)
      continue;
    return AddResize(
        ctx, image, to,
        {{"coordinate_transformation_mode", std::string(coordinates)},
         {"mode", std::string("nearest")},
         {"nearest_mode", rounding}});
  }
  if (!is_static) return ctx.Reject(kDynamicSizeReason);
  return ctx.Add(Op::kGather,
                 {ctx.Add(Op::kGather, {image.x, ctx.AddIntList(rows)},
                          {{"axis", int64_t{2}}}),
                  ctx.AddIntList(columns)},
                 {{"axis", int64_t{3}}});
}

ValueId ImportResize(NodeImporter& ctx) {
  const bool linear = ctx.op == "ResizeBilinear",
             corners = ctx.GetAttr("align_corners", false),
             centers = ctx.GetAttr("half_pixel_centers", false);
  const CoordinateMode mode = corners   ? CoordinateMode::kAlignCorners
                              : centers ? CoordinateMode::kHalfPixel
                                        : CoordinateMode::kAsymmetric;
  const Shape to =
      ctx.graph.type(ctx.GetOperand(1))
          .contents.value_or(Shape{Dim::CreateSymbol(), Dim::CreateSymbol()});
  if (to.size() != 2 || (corners && centers)) return {};
  // A bilinear result is float32, whatever the operand is.
  const Image image(ctx,
                    linear ? ctx.AddCast(ctx.GetOperand(0), DataType::kFloat32)
                           : ctx.GetOperand(0),
                    4,
                    /*channels_last=*/true);
  if (!linear)
    return image.RestoreLayout(AddNearestResize(ctx, image, to, mode));
  const auto* named = absl::c_find_if(
      kCoordinateModes, [&](const auto& entry) { return entry.first == mode; });
  return image.RestoreLayout(
      AddResize(ctx, image, to,
                {{"coordinate_transformation_mode", std::string(named->second)},
                 {"mode", std::string("linear")}}));
}

}  // namespace

std::optional<ValueId> ImportImageOp(NodeImporter& importer) {
  static const auto* const kRules =
      new absl::flat_hash_map<std::string_view, ValueId (*)(NodeImporter&)>{
          {"AvgPool", ImportPool},
          {"AvgPool3D", ImportPool},
          {"BatchNormWithGlobalNormalization", ImportLegacyBatchNorm},
          {"BatchToSpaceND", ImportDilatedConv},
          {"Conv2D", ImportConv},
          {"Conv2DBackpropInput", ImportConvTranspose},
          {"Conv3D", ImportConv},
          {"Conv3DBackpropInputV2", ImportConvTranspose},
          {"DepthToSpace", ImportDepthSpaceOp},
          {"DepthwiseConv2dNative", ImportConv},
          {"FusedBatchNorm", ImportBatchNorm},
          {"FusedBatchNormV2", ImportBatchNorm},
          {"FusedBatchNormV3", ImportBatchNorm},
          {"LRN", ImportLrn},
          {"MaxPool", ImportPool},
          {"MaxPool3D", ImportPool},
          {"ResizeBilinear", ImportResize},
          {"ResizeNearestNeighbor", ImportResize},
          {"SpaceToDepth", ImportDepthSpaceOp}};
  const auto it = kRules->find(importer.op);
  return it == kRules->end() ? std::nullopt
                             : std::optional(it->second(importer));
}

}  // namespace lathe::tf
