// Convolutions and pools, on an operand whose channels are last.

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "ir/io/tensorflow/conventions.h"
#include "ir/io/tensorflow/node_exporter.h"
#include "ir/io/tensorflow/source.h"
#include "ir/lazy_tensor.h"
#include "ir/ops/views.h"

namespace lathe::tf {
namespace {

// Without kernels for groups, each takes a node of its own.
constexpr int64_t kMaxGroups = 1024;

// A list for the spatial axes, with entries for the batch and the channels.
Ints AddOuterAxes(Ints list, int64_t outer) {
  list.insert(list.begin(), outer);
  list.push_back(outer);
  return list;
}

bool AreAllEqualTo(const Ints& list, int64_t value) {
  return list == Ints(list.size(), value);
}

// A window of two or three axes; one of a single axis gets a height of 1.
struct Window : WindowView {
  Window(const NodeExporter& ctx, const WindowView& view)
      : WindowView(view), is_1d(view.rank() == 1) {
    for (int axis = 0; axis < rank(); ++axis)
      sizes.push_back(ctx.input_type().shape
                          ? (*ctx.input_type().shape)[axis + 2]
                          : Dim::CreateSymbol());
    if (!is_1d) return;
    sizes.insert(sizes.begin(), 1);
    // A depthwise Conv requires equal strides.
    strides.push_back(strides[0]);
    for (Ints* list : {&kernel, &dilations}) list->insert(list->begin(), 1);
    for (Ints* list : {&before, &after}) list->insert(list->begin(), 0);
  }

  TensorRef ExpandTo2d(NodeExporter& ctx, TensorRef x) const {
    return is_1d ? ctx.EmitOp("ExpandDims", {x, ctx.EmitIndex(1)}) : x;
  }
  TensorRef RestoreRank(NodeExporter& ctx, TensorRef y) const {
    return is_1d ? ctx.EmitOp("Squeeze", {y}, {{"squeeze_dims", {Ints{1}}}})
                 : y;
  }

  // Turns auto_pad into amounts. It stays only where TensorFlow's SAME is the
  // same at every size.
  bool ResolveAutoPad(bool upper) {
    if (!same_padding) return true;
    for (int axis = 0; axis < rank(); ++axis) {
      if (!IsAutoPadEquivalentToSame(kernel[axis],
                                     sizes[axis] == 1 ? 1 : strides[axis],
                                     dilations[axis]) ||
          ceil_mode)
        return false;
    }
    ResolveSamePadding(sizes, upper);
    return !same_padding || upper;
  }

  // Turns ceil_mode into more padding at the end.
  bool ResolveCeilMode() {
    for (int axis = 0; ceil_mode && axis < rank(); ++axis) {
      if (strides[axis] == 1) continue;
      if (!sizes[axis].is_constant()) return false;
      const int64_t padded = sizes[axis].sample() + before[axis];
      const int64_t count = std::min(
          CeilDiv(padded + after[axis] - GetExtent(axis), strides[axis])
                  .sample() +
              1,
          CeilDiv(padded, strides[axis]).sample());
      after[axis] = std::max<int64_t>(
          (count - 1) * strides[axis] + GetExtent(axis) - padded, 0);
    }
    return true;
  }

  int64_t CountPositions(int axis) const {
    return FloorDiv(sizes[axis] + before[axis] + after[axis] - GetExtent(axis),
                    strides[axis])
               .sample() +
           1;
  }

  // "VALID" or "SAME", if one of them yields the same windows, or else "".
  std::string GetPaddingMode() const {
    if (same_padding) return "SAME";
    if (AreAllEqualTo(before, 0) && AreAllEqualTo(after, 0)) return "VALID";
    const WindowView same = ApplySamePadding(*this, sizes);
    if (same.same_padding || before != same.before) return "";
    for (int axis = 0; axis < rank(); ++axis) {
      if (sizes[axis].is_constant()
              ? CountPositions(axis) !=
                    CeilDiv(sizes[axis], strides[axis]).sample()
              : after[axis] != same.after[axis])
        return "";
    }
    return "SAME";
  }

  // Returns the stride and padding attributes. If they cannot express the
  // padding, pads `x` with `fill`.
  Attrs EmitPadding(NodeExporter& ctx, TensorRef& x, bool supports_explicit,
                    double fill = 0) const {
    Attrs attrs = {{"strides", {AddOuterAxes(strides, 1)}}};
    std::string padding = GetPaddingMode();
    if (padding.empty() && supports_explicit) {
      Ints amounts = {0, 0};
      for (int axis = 0; axis < rank(); ++axis)
        amounts.insert(amounts.end(), {before[axis], after[axis]});
      amounts.insert(amounts.end(), {0, 0});
      attrs["explicit_paddings"] = {amounts};
      padding = "EXPLICIT";
    } else if (padding.empty()) {
      x = ctx.EmitPad(x, AddOuterAxes(before, 0), AddOuterAxes(after, 0), fill);
      padding = "VALID";
    }
    attrs["padding"] = {padding};
    return attrs;
  }

  Shape sizes;
  bool is_1d;
};

// In TensorFlow's order. A depthwise filter is [spatial axes, channels,
// multiplier].
TensorRef EmitFilter(NodeExporter& ctx, const ConvView& conv,
                     const Window& window, bool depthwise) {
  const Permutation order = GetFilterPermutation(conv.window.rank() + 2);
  const Ints plain = order.Apply(*ctx.graph.type(conv.weight).GetStaticShape());
  Ints dims = plain;
  if (window.is_1d) dims.insert(dims.begin(), 1);
  if (depthwise) {
    dims.end()[-2] = conv.group;
    dims.back() /= conv.group;
  }
  if (ctx.graph.constant(conv.weight)) {
    return ctx.EmitWeight(
        conv.weight, absl::StrCat("filter", depthwise ? conv.group : 0),
        [&](const Tensor& weight) {
          return TransposeTensor(weight, order).WithShape(dims);
        });
  }
  const Node* transpose = ctx.graph.Producer(conv.weight, Op::kTranspose);
  const TensorRef filter =
      transpose && GetPermutation(ctx.graph, *transpose) == order.Inverse()
          ? ctx.GetTensorRef(transpose->input(0))
          : ctx.EmitTranspose(ctx.GetTensorRef(conv.weight), order);
  return dims == plain ? filter
                       : ctx.EmitOp("Reshape", {filter, ctx.EmitIntList(dims)});
}

// Splits the channels of `x` and `filter` into `groups`, and concatenates the
// results of `emit_group`.
TensorRef EmitPerGroup(
    NodeExporter& ctx, TensorRef x, TensorRef filter, int64_t groups,
    int last_axis,
    absl::FunctionRef<TensorRef(TensorRef, TensorRef)> emit_group) {
  if (groups == 1) return emit_group(x, filter);
  if (groups > kMaxGroups) return ctx.Reject("with so many groups");
  x = ctx.EmitOp("Split", {ctx.EmitIndex(last_axis), x},
                 {{"num_split", {groups}}});
  filter = ctx.EmitOp("Split", {ctx.EmitIndex(last_axis), filter},
                      {{"num_split", {groups}}});
  std::vector<TensorRef> parts;
  for (; x && filter && x.port < groups; ++x.port, ++filter.port)
    parts.push_back(emit_group(x, filter));
  return ctx.EmitConcat(parts, last_axis);
}

// For kernels without dilations or unequal strides: every position is computed,
// on the operand's interleaved parts as a batch, and the result is then
// strided.
TensorRef EmitUnitStrideConv(
    NodeExporter& ctx, TensorRef x, const Window& window,
    absl::FunctionRef<TensorRef(TensorRef, const Window&)> emit_conv) {
  if (window.same_padding) return ctx.Reject(kDynamicSizeReason);
  Window plain = window;
  const Ints zeros(window.rank());
  plain.strides = plain.dilations = Ints(window.rank(), 1);
  if (AreAllEqualTo(window.dilations, 1)) {
    x = emit_conv(x, plain);
  } else {
    Ints extra;
    for (int axis = 0; axis < window.rank(); ++axis) {
      const int64_t step = window.dilations[axis];
      if (step > 1 && !window.sizes[axis].is_constant())
        return ctx.Reject(kDynamicSizeReason);
      extra.push_back((step - (window.sizes[axis].sample() +
                               window.before[axis] + window.after[axis]) %
                                  step) %
                      step);
      plain.after[axis] += extra.back();
    }
    x = ctx.EmitOp("SpaceToBatchND",
                   {x, ctx.EmitIntList(window.dilations),
                    ctx.EmitPaddings(plain.before, plain.after)});
    plain.before = plain.after = zeros;
    x = ctx.EmitOp("BatchToSpaceND",
                   {emit_conv(x, plain), ctx.EmitIntList(window.dilations),
                    ctx.EmitPaddings(zeros, extra)});
  }
  return ctx.EmitCrop(x, AddOuterAxes(zeros, 0), AddOuterAxes(zeros, 0),
                      AddOuterAxes(window.strides, 1));
}

TensorRef ExportConv(NodeExporter& ctx, const ConvView& conv,
                     const Window& window, TensorRef x) {
  const bool is_2d = window.rank() == 2;
  const bool depthwise =
      is_2d && conv.group > 1 && conv.group == conv.in_channels;
  const Release release = GetRelease(ctx.graph);
  const TensorRef filter = EmitFilter(ctx, conv, window, depthwise);
  const auto emit_conv = [&](TensorRef input, const Window& conv_window) {
    Attrs attrs = conv_window.EmitPadding(
        ctx, input, depthwise ? release >= Release::kPaddedDepthwise : is_2d);
    if (depthwise)
      return ctx.EmitOp("DepthwiseConv2dNative", {input, filter}, attrs);
    if (!AreAllEqualTo(conv_window.dilations, 1))
      attrs["dilations"] = {AddOuterAxes(conv_window.dilations, 1)};
    return EmitPerGroup(
        ctx, input, filter,
        is_2d && release >= Release::kGroupedConv ? 1 : conv.group,
        window.rank() + 1, [&](TensorRef part, TensorRef weights) {
          return ctx.EmitOp(is_2d ? "Conv2D" : "Conv3D", {part, weights},
                            attrs);
        });
  };
  const bool direct = depthwise
                          ? AreAllEqualTo(window.dilations, 1) &&
                                AreAllEqualTo(window.strides, window.strides[0])
                          : is_2d || AreAllEqualTo(window.dilations, 1);
  return direct ? emit_conv(x, window)
                : EmitUnitStrideConv(ctx, x, window, emit_conv);
}

// As the gradient of a Conv, which takes the result's shape as an operand.
TensorRef ExportConvTranspose(NodeExporter& ctx, const ConvView& conv,
                              Window window, TensorRef x) {
  Ints extra =
      ctx.node.attributes.GetInts("output_padding", Ints(conv.window.rank()));
  if (window.is_1d) {
    extra.insert(extra.begin(), 0);
    window.strides[0] = 1;
  }
  if (std::ssize(extra) != window.rank() || !AreAllEqualTo(window.dilations, 1))
    return ctx.Reject("with dilations");
  bool same = true;
  Ints growth;  // Beyond size * stride, before any cropping.
  for (int axis = 0; axis < window.rank(); ++axis) {
    const int64_t stride = window.strides[axis];
    growth.push_back(window.kernel[axis] + extra[axis] - stride);
    // With either of these, the amounts follow from the result's size.
    const bool derived =
        window.same_padding || ctx.node.attributes.Find("output_shape");
    const int output_axis = axis + (window.is_1d ? 1 : 2);
    const bool added = window.is_1d && axis == 0;
    const int64_t total = added ? 0
                          : ctx.output_type().shape
                              ? (window.sizes[axis] * stride + growth[axis] -
                                 (*ctx.output_type().shape)[output_axis])
                                    .constant()
                                    .value_or(-1)
                              : -1;
    if (extra[axis] < 0 || extra[axis] >= stride || (derived && total < 0))
      return ctx.Reject("with this padding");
    if (derived) {
      window.before[axis] = (total + (ctx.node.attributes.GetString(
                                          "auto_pad", "") == "SAME_UPPER"
                                          ? 0
                                          : 1)) /
                            2;
      window.after[axis] = total - window.before[axis];
    }
    const int64_t cropped = window.before[axis] + window.after[axis];
    same &=
        growth[axis] <= cropped && growth[axis] - cropped > -stride &&
        window.before[axis] == std::max<int64_t>(cropped - extra[axis], 0) / 2;
  }
  Ints scale = AddOuterAxes(window.strides, 1), shift = AddOuterAxes(growth, 0);
  scale.back() = 0;
  shift.back() = conv.out_channels / conv.group;
  for (int axis = 0; same && axis < window.rank(); ++axis)
    shift[axis + 1] -= window.before[axis] + window.after[axis];
  Shape from = window.sizes;
  from.insert(from.begin(), ctx.input_type().shape
                                ? ctx.input_type().shape->front()
                                : Dim::CreateSymbol());
  from.emplace_back(0);
  for (size_t axis = 0; axis < from.size(); ++axis)
    from[axis] = from[axis] * scale[axis] + shift[axis];
  const TensorRef sizes =
      GetConstantSizes(from)
          ? ctx.EmitIntList(*GetConstantSizes(from))
          : ctx.EmitOp(
                "Add",
                {ctx.EmitOp("Mul", {ctx.EmitShape(x), ctx.EmitIntList(scale)}),
                 ctx.EmitIntList(shift)});
  const Attrs attrs = {{"strides", {AddOuterAxes(window.strides, 1)}},
                       {"padding", {std::string(same ? "SAME" : "VALID")}}};
  const TensorRef y = EmitPerGroup(
      ctx, x, EmitFilter(ctx, conv, window, /*depthwise=*/false), conv.group,
      window.rank() + 1, [&](TensorRef part, TensorRef weights) {
        return ctx.EmitOp(window.rank() == 2 ? "Conv2DBackpropInput"
                                             : "Conv3DBackpropInputV2",
                          {sizes, weights, part}, attrs);
      });
  return same ? y
              : ctx.EmitCrop(y, AddOuterAxes(window.before, 0),
                             AddOuterAxes(window.after, 0));
}

// The factors that convert a mean over whole windows to a mean over the
// elements from -`before` to `after` past the operand's end.
std::optional<Tensor> ComputeMeanCorrection(const Window& window,
                                            const Ints& before,
                                            const Ints& after, DataType dtype) {
  constexpr int64_t kMaxPositions = 1 << 20;
  if (!GetConstantSizes(window.sizes)) return std::nullopt;
  std::vector<double> factors = {1};
  Ints dims;
  for (int axis = 0; axis < window.rank(); ++axis) {
    dims.push_back(window.CountPositions(axis));
    if (dims.back() < 1 || dims.back() > kMaxPositions / std::ssize(factors))
      return std::nullopt;
    std::vector<double> expanded;
    for (const double outer : factors) {
      for (int64_t i = 0; i < dims.back(); ++i) {
        const int64_t first = i * window.strides[axis] - window.before[axis];
        const int64_t count =
            std::min(first + window.kernel[axis],
                     window.sizes[axis].sample() + after[axis]) -
            std::max(first, -before[axis]);
        expanded.push_back(outer * static_cast<double>(window.kernel[axis]) /
                           static_cast<double>(std::max<int64_t>(count, 1)));
      }
    }
    factors = std::move(expanded);
  }
  return Tensor::FromDoubles(dtype, AddOuterAxes(dims, 1), factors);
}

TensorRef ExportPool(NodeExporter& ctx, Window window, TensorRef x) {
  const Window original = window;
  const bool is_2d = window.rank() == 2;
  if (!AreAllEqualTo(window.dilations, 1)) return ctx.Reject("with dilations");
  if (!window.ResolveCeilMode()) return ctx.Reject(kDynamicSizeReason);
  const auto emit_pool = [&](const std::string& op, TensorRef input,
                             Attrs attrs) {
    attrs["ksize"] = {AddOuterAxes(window.kernel, 1)};
    return ctx.EmitOp(is_2d ? op : op + "3D", {input}, attrs);
  };
  if (ctx.node.op == Op::kMaxPool) {
    const Attrs attrs = window.EmitPadding(
        ctx, x, is_2d && GetRelease(ctx.graph) >= Release::kPaddedMaxPool,
        -std::numeric_limits<double>::infinity());
    return emit_pool("MaxPool", x, attrs);
  }
  // What ceil_mode adds never counts toward the mean.
  const bool included = ctx.node.attributes.GetInt("count_include_pad", 0) != 0;
  const bool counts_padding = included && original.GetPaddingMode() != "VALID";
  // TensorFlow's own padding does not count.
  if (!counts_padding && !window.GetPaddingMode().empty())
    return emit_pool("AvgPool", x,
                     window.EmitPadding(ctx, x, /*supports_explicit=*/false));
  if (window.same_padding) return ctx.Reject(kDynamicSizeReason);
  const TensorRef mean =
      emit_pool("AvgPool",
                ctx.EmitPad(x, AddOuterAxes(window.before, 0),
                            AddOuterAxes(window.after, 0)),
                {{"strides", {AddOuterAxes(window.strides, 1)}},
                 {"padding", {std::string("VALID")}}});
  if (counts_padding &&
      absl::c_equal(window.after, original.after, std::less_equal()))
    return mean;
  const Ints zeros(window.rank());
  const std::optional<Tensor> factors =
      ComputeMeanCorrection(window, counts_padding ? original.before : zeros,
                            counts_padding ? original.after : zeros, x.dtype);
  return factors ? ctx.EmitOp("Mul", {mean, ctx.EmitConstant(*factors)})
                 : ctx.Reject(kDynamicSizeReason);
}

}  // namespace

std::optional<TensorRef> ExportWindowOp(NodeExporter& ctx) {
  const bool is_pool =
      ctx.node.op == Op::kAveragePool || ctx.node.op == Op::kMaxPool;
  if (!is_pool && ctx.node.op != Op::kConv && ctx.node.op != Op::kConvTranspose)
    return std::nullopt;
  const std::optional<WindowView> view =
      WindowView::FromNode(ctx.graph, ctx.node);
  const std::optional<ConvView> conv = ConvView::FromNode(ctx.graph, ctx.node);
  if (!view || (!is_pool && !conv)) return ctx.Reject("with an unknown filter");
  if (view->rank() > 3 || !IsFloat(ctx.input_type().dtype) ||
      (view->rank() == 3 && ctx.input_type().dtype != DataType::kFloat32))
    return ctx.Reject("in this rank or type");
  Window window(ctx, *view);
  const TensorRef x = window.ExpandTo2d(ctx, ctx.GetOperand(0));
  if (!(conv && conv->transposed) &&
      !window.ResolveAutoPad(ctx.node.attributes.GetString("auto_pad", "") ==
                             "SAME_UPPER"))
    return ctx.Reject("with this auto_pad");
  if (is_pool) return window.RestoreRank(ctx, ExportPool(ctx, window, x));
  const TensorRef y = conv->transposed
                          ? ExportConvTranspose(ctx, *conv, window, x)
                          : ExportConv(ctx, *conv, window, x);
  return window.RestoreRank(
      ctx, conv->bias ? ctx.EmitOp("BiasAdd", {y, ctx.GetTensorRef(conv->bias)})
                      : y);
}

}  // namespace lathe::tf
