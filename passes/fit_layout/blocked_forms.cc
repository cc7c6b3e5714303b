// Rewrites operators into forms that stay in the blocked layout.

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "cost/cost_model.h"
#include "ir/lazy_tensor.h"
#include "ir/ops/pattern_matcher.h"
#include "passes/fit_layout/rewrites.h"
#include "passes/utils/channel_block_size.h"
#include "passes/utils/clip.h"
#include "passes/utils/convolution.h"
#include "passes/utils/reshapes.h"
#include "passes/utils/slices.h"
#include "passes/utils/upsampling.h"
#include "target/onnxruntime/kernel_constraints.h"

namespace lathe {
namespace {

// PRelu(x, a) => x + (1 - a) * Relu(-x), with depthwise Convs for the products.
// The Relu and the sum then fuse with them.
Proposal ConvertPReluToConvs(const Site& site) {
  const ValueId x = site.node.input(0);
  std::optional<Floats> slopes =
      GetPerChannelValues(site.graph, site.node.input(1), x);
  if (!slopes) return NoMatch();
  for (float& slope : *slopes) slope = 1 - slope;
  Patch patch = site.NewPatch();
  const ValueId negative = patch.Add(
      Op::kRelu, {Convolution::FromChannelScales(Floats(slopes->size(), -1))
                      .EmitNode(patch, x)});
  patch.Replace(
      site.node.output(),
      patch.Add(Op::kAdd, {Convolution::FromChannelScales(*slopes).EmitNode(
                               patch, negative),
                           x}));
  return patch;
}

// The factors that upsample the 1x1 image `pixel` to the static size of
// `image`.
std::optional<Ints> GetBroadcastFactors(const Graph& graph, ValueId pixel,
                                        ValueId image) {
  if (!GetChannelCount(graph, pixel) ||
      GetChannelCount(graph, pixel) != GetChannelCount(graph, image))
    return std::nullopt;
  const Shape &from = *graph.type(pixel).shape, &to = *graph.type(image).shape;
  // Runtimes hold scales as floats.
  constexpr int64_t kMaxFactor = 1 << 16;
  const std::optional<Ints> factors = GetConstantSizes({1, 1, to[2], to[3]});
  if (from != Shape{to[0], to[1], 1, 1} || !factors || from == to)
    return std::nullopt;
  const auto [low, high] = absl::c_minmax_element(*factors);
  return *low >= 1 && *high <= kMaxFactor ? factors : std::nullopt;
}

// x * s => x * Resize(s), for one factor s for each channel, as in
// squeeze-and-excite. Only a product of equal shapes stays blocked.
Proposal UpsampleGate(const Site& site) {
  const Graph& graph = site.graph;
  ValueId x, gate;
  std::optional<Ints> factors;
  const auto is_gate = [&](const m::Operand& operand) {
    factors = GetBroadcastFactors(graph, operand.value, x);
    return factors && !graph.constant(operand.value);
  };
  if (!MatchNode(graph, site.node,
                 m::OpAnyOrder(Op::kMul, m::Capture(&x),
                               m::Capture(&gate, m::Satisfies(is_gate)))))
    return NoMatch();
  Patch patch = site.NewPatch();
  if (site.cost_model.IsBlocked(graph, x) &&
      !site.cost_model.IsBlocked(graph, gate))
    gate = AddBlockedLayoutEntry(patch, gate, *GetChannelCount(graph, gate));
  patch.Replace(site.node.output(),
                patch.Add(Op::kMul, {x, AddRepeat(patch, gate, *factors)}));
  return patch;
}

// A linear Resize => an equivalent that stays blocked, or a nearest Resize if
// the operand is 1x1.
Proposal RewriteLinearResize(const Site& site) {
  const Graph& graph = site.graph;
  const ValueId x = site.node.input(0), y = site.node.output();
  if (!IsSpatialResize(graph, site.node) ||
      site.node.attributes.GetString("mode", "") != "linear")
    return NoMatch();
  Patch patch = site.NewPatch();
  if (const std::optional<Ints> factors = GetBroadcastFactors(graph, x, y)) {
    patch.Replace(y, AddRepeat(patch, x, *factors));
    return patch;
  }
  constexpr char kCoordinates[] = "coordinate_transformation_mode";
  if (site.node.attributes.GetString(kCoordinates, "") != "pytorch_half_pixel")
    return NoMatch();
  // pytorch_half_pixel and half_pixel differ only for a result of size 1.
  const auto scales = GetFloatsParam(graph, site.node, Param::kScales)
                          .value_or(std::vector<double>());
  for (const size_t axis : {2, 3}) {
    if (!(*graph.type(y).shape)[axis].IsAtLeast(2) &&
        !(axis < scales.size() && scales[axis] >= 2))
      return NoMatch();
  }
  Node resize = site.node;
  resize.attributes =
      resize.attributes.CopyWith(kCoordinates, std::string("half_pixel"));
  patch.Replace(y, patch.Add(std::move(resize)));
  return patch;
}

// The index of the unblocked operand that keeps an Add, Mul or upsampling out
// of the blocked layout.
std::optional<size_t> FindUnblockedOperand(const Site& site) {
  const auto is_blocked = [&](size_t i) {
    return site.cost_model.IsBlocked(site.graph, site.node.input(i));
  };
  if (IsResize(site.node.op))
    return !is_blocked(0) && GetRepeatFactors(site.graph, site.node)
               ? std::optional(0)
               : std::nullopt;
  const bool have_same_shape = site.graph.type(site.node.input(0)).shape ==
                               site.graph.type(site.node.input(1)).shape;
  return have_same_shape && is_blocked(0) != is_blocked(1)
             ? std::optional(is_blocked(0) ? 1 : 0)
             : std::nullopt;
}

// f(x) => f(Conv(x, ones)). Subsequent upsamplings are rewritten to the form
// that stays blocked.
Proposal EnterBlockedLayout(const Site& site) {
  constexpr int kMaxChainLength = 16;
  const Graph& graph = site.graph;
  const std::optional<size_t> operand =
      GetChannelBlockSize(site) > 1 ? FindUnblockedOperand(site) : std::nullopt;
  ValueId original = operand ? site.node.input(*operand) : ValueId();
  const std::optional<int64_t> channels = GetChannelCount(graph, original);
  if (!channels || *channels % kChannelAlignment != 0 ||
      graph.constant(original))
    return NoMatch();
  Patch patch = site.NewPatch();
  ValueId y = AddBlockedLayoutEntry(patch, original, *channels);
  NodeId id = site.id;
  for (int step = 0; id && step < kMaxChainLength;
       ++step, id = graph.GetSoleUser(original)) {
    const Node& node = graph.node(id);
    const std::optional<Ints> factors = node.input(0) == original
                                            ? GetRepeatFactors(graph, node)
                                            : std::nullopt;
    if ((!factors && node.op != Op::kAdd && node.op != Op::kMul) ||
        node.block != site.node.block)
      break;
    std::vector<ValueId> inputs = node.inputs;
    absl::c_replace(inputs, original, y);
    patch.SetInsertionPoint(id);
    y = factors ? AddRepeat(patch, y, *factors)
                : patch.CloneNode(node, std::move(inputs));
    original = node.output();
  }
  patch.Replace(original, y);
  return patch;
}

// f(x) => f(Conv(x, ones)), for a blocked x and an activation that stays
// blocked only inside a Conv. A Max or Min with a scalar becomes a Clip.
Proposal AttachActivationToConv(const Site& site) {
  const Graph& graph = site.graph;
  const std::optional<ClipView> clip = ClipView::FromNode(graph, site.node);
  const ValueId x = clip ? clip->x : site.node.input(0), y = site.node.output();
  const std::optional<int64_t> channels = GetChannelCount(graph, x);
  if ((!clip && site.node.op != Op::kLeakyRelu) || !channels ||
      !site.cost_model.IsBlocked(graph, x) ||
      site.cost_model.IsBlocked(graph, y))
    return NoMatch();
  Patch patch = site.NewPatch();
  const ValueId copy = AddBlockedLayoutEntry(patch, x, *channels);
  patch.Replace(y, clip ? AddClip(patch, copy, clip->low, clip->high)
                        : patch.CloneNode(site.node, {copy}));
  return patch;
}

// Conv(Transpose(x)), for an NHWC x with few channels => a single-channel Conv
// on x reshaped to [N, 1, H, W * C].
Proposal FoldChannelsLastTranspose(const Site& site) {
  const Graph& graph = site.graph;
  const Node* transpose = graph.Producer(site.node.input(0), Op::kTranspose);
  if (!transpose || transpose->attributes.GetInts("perm") != Ints{0, 3, 1, 2})
    return NoMatch();
  std::optional<Convolution> conv = Convolution::FromNode(graph, site.node);
  const std::optional<Shape>& from = graph.type(transpose->input(0)).shape;
  if (!conv || !from || conv->group != 1 ||
      conv->input_channels() >= GetChannelBlockSize(site) ||
      conv->window.same_padding || conv->window.dilations[1] != 1)
    return NoMatch();
  const int64_t channels = conv->input_channels();
  WindowView& window = conv->window;
  for (Ints* list :
       {&window.kernel, &window.strides, &window.before, &window.after})
    (*list)[1] *= channels;
  conv->weight = TransposeTensor(conv->weight, Permutation({0, 2, 3, 1}))
                     .WithShape({conv->output_channels(), 1, window.kernel[0],
                                 window.kernel[1]});
  Patch patch = site.NewPatch();
  const ValueId x = transpose->input(0);
  ValueId rows =
      AddReshape(patch, x, {(*from)[0], 1, (*from)[1], (*from)[2] * channels});
  if (!rows) {
    const ValueId sizes = patch.Add(
        Op::kGather, {patch.Add(Op::kShape, {x}), patch.AddIntList({0, 1, 2})});
    rows = patch.Add(
        Op::kReshape,
        {x, patch.Add(Op::kMul, {sizes, patch.AddIntList({1, 1, channels})})});
    rows = AddWithAxes(patch, Op::kUnsqueeze, rows, {1});
  }
  patch.Replace(site.node.output(), conv->EmitNode(patch, rows));
  return patch;
}

// Shape(x) => the same sizes from a graph input's shape. This avoids a layout
// conversion of a blocked x only to read its shape.
Proposal ReadShapeFromInput(const Site& site) {
  const Graph& graph = site.graph;
  const std::optional<Shape>& sizes = graph.type(site.node.output()).contents;
  if (!sizes || !site.cost_model.IsBlocked(graph, site.node.input(0)))
    return NoMatch();
  for (const ValueId input : graph.block(Graph::kMain).inputs) {
    Shape available_sizes = graph.type(input).shape.value_or(Shape());
    Ints static_sizes, indices;
    for (const Dim& size : *sizes) {
      if (size.is_constant())
        available_sizes.emplace_back(static_sizes.emplace_back(size.sample()));
      if (const auto it = absl::c_find(available_sizes, size);
          it != available_sizes.end())
        indices.push_back(it - available_sizes.begin());
    }
    if (indices.size() < sizes->size() || static_sizes.size() == sizes->size())
      continue;
    Patch patch = site.NewPatch();
    const ValueId list = AddConcat(
        patch, {patch.Add(Op::kShape, {input}), patch.AddIntList(static_sizes)},
        0);
    patch.Replace(site.node.output(),
                  patch.Add(Op::kGather, {list, patch.AddIntList(indices)}));
    return patch;
  }
  return NoMatch();
}

}  // namespace

std::vector<Rewrite> GetBlockedFormRewrites() {
  return {
      {"input-sizes", {Op::kShape}, ReadShapeFromInput},
      {"activation",
       {Op::kClip, Op::kLeakyRelu, Op::kMax, Op::kMin},
       AttachActivationToConv,
       /*late=*/true,
       Rounding::kPreserved,
       /*assumes_finite=*/true},
      {"enter",
       {Op::kAdd, Op::kMul, Op::kResize, Op::kUpsample},
       EnterBlockedLayout,
       /*late=*/true},
      MarkAssumesFinite(
          {"linear-resize", {Op::kResize, Op::kUpsample}, RewriteLinearResize}),
      MarkChangesRounding(
          {"channels-last", {Op::kConv}, FoldChannelsLastTranspose}),
      MarkAssumesFinite({"prelu", {Op::kPRelu}, ConvertPReluToConvs}),
      {"gate", {Op::kMul}, UpsampleGate}};
}

}  // namespace lathe
