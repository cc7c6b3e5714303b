// Fusions into convolutions, pools and Resize.

#include <cfloat>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "ir/ops/op_info.h"
#include "ir/ops/views.h"
#include "passes/fuse_operators/fusions.h"
#include "passes/passes.h"
#include "passes/utils/reshapes.h"
#include "passes/utils/upsampling.h"

namespace lathe {
namespace {

// A Conv or pool like `user` that pads `x` by itself, if it can.
std::optional<Node> FoldPadIntoWindow(const Graph& graph, const Node& user,
                                      ValueId x, const PadView& pad) {
  if (user.op != Op::kConv && user.op != Op::kAveragePool &&
      user.op != Op::kMaxPool)
    return std::nullopt;
  const std::optional<WindowView> window = WindowView::FromNode(graph, user);
  if (!window || window->same_padding || window->ceil_mode || user.output(1))
    return std::nullopt;
  // MaxPool ignores its own padding, so the pad value must never be the
  // maximum.
  const bool neutral = user.op != Op::kMaxPool ? pad.fill == 0
                       : pad.fill == 0
                           ? IsNeverNegative(graph, x)
                           : (*pad.fill <= -FLT_MAX &&
                              graph.type(x).dtype != DataType::kFloat64);
  const bool counts_padding =
      window->IsUnpadded() ||
      user.attributes.GetInt("count_include_pad", 0) != 0;
  if (!neutral || (user.op == Op::kAveragePool && !counts_padding))
    return std::nullopt;
  PadView total{window->before, window->after};
  for (int axis = 0; axis < window->rank(); ++axis) {
    total.before[axis] += pad.before[axis + 2];
    total.after[axis] += pad.after[axis + 2];
    // Each window of a pool must hold an element of the operand.
    if (IsPool(user.op) && (std::max(total.before[axis], total.after[axis]) >=
                                window->kernel[axis] ||
                            window->dilations[axis] != 1)) {
      return std::nullopt;
    }
  }
  // From opset 19, ONNX Runtime's AveragePool mixes up the pads of its axes.
  const Ints pads = total.GetFlatPads();
  if (user.op == Op::kAveragePool && graph.opset() >= 19 &&
      pads != Ints(pads.size(), pads[0]))
    return std::nullopt;
  Node variant = user;
  variant.inputs[0] = x;
  variant.attributes =
      variant.attributes.CopyWithout("auto_pad").CopyWith("pads", pads);
  if (user.op == Op::kAveragePool)
    variant.attributes =
        variant.attributes.CopyWith("count_include_pad", int64_t{1});
  return variant;
}

// Conv(Pad(x)) => Conv<pads>(x), and pools likewise. All users of the Pad are
// rewritten at once, since only then is it dead.
Proposal FusePad(const Site& site) {
  const Graph& graph = site.graph;
  const std::optional<PadView> pad = PadView::FromNode(graph, site.node);
  if (!pad || pad->before.size() < 3) return NoMatch();
  const bool spatial =
      pad->AddsConstant() &&
      pad->before[0] + pad->before[1] + pad->after[0] + pad->after[1] == 0;
  Patch patch = site.NewPatch();
  bool replaced = false, has_window_user = false;
  for (const Use use : graph.uses(site.node.output())) {
    const Node& user = graph.node(use.node);
    if (use.index != 0 || (user.op != Op::kConv && !IsPool(user.op))) continue;
    has_window_user = true;
    std::optional<Node> variant =
        spatial ? FoldPadIntoWindow(graph, user, site.node.input(0), *pad)
                : std::nullopt;
    if (!variant) continue;
    patch.SetInsertionPoint(use.node);
    patch.Replace(user.output(), patch.Add(*std::move(variant)));
    replaced = true;
  }
  if (replaced) return patch;
  if (!has_window_user) return NoMatch();
  return Decline(
      Why::kIllegal,
      "the pads attribute of the Conv or pool is not equivalent to the Pad");
}

bool AveragesAllPositions(const Graph& graph, const Node& node,
                          const Shape& shape) {
  if (const std::optional<ReduceView> mean =
          ReduceView::FromNode(graph, node)) {
    return mean->axes.size() + 2 == shape.size() && mean->axes[0] == 2;
  }
  const std::optional<WindowView> window = WindowView::FromNode(graph, node);
  return window && window->IsUnpadded() &&
         window->dilations == Ints(window->rank(), 1) &&
         ToShape(window->kernel) == Shape(shape.begin() + 2, shape.end());
}

// ReduceMean over all spatial axes, or an AveragePool as large =>
// GlobalAveragePool.
Proposal FuseGlobalPool(const Site& site) {
  const Type& x = site.graph.type(site.node.input(0));
  const std::optional<Shape>& output_shape =
      site.graph.type(site.node.output()).shape;
  // Runtimes pool up to three axes, and reject a tensor that is empty in them.
  const auto is_nonzero = [](const Dim& size) { return size != 0; };
  if (x.dtype != DataType::kFloat32 || x.rank() < 4 || x.rank() > 5 ||
      !output_shape || !absl::c_all_of(*x.shape, is_nonzero) ||
      !AveragesAllPositions(site.graph, site.node, *x.shape)) {
    return NoMatch();
  }
  Patch patch = site.NewPatch();
  const ValueId pooled =
      patch.Add(Op::kGlobalAveragePool, {site.node.input(0)});
  patch.Replace(site.node.output(), output_shape->size() == 2
                                        ? patch.Add(Op::kFlatten, {pooled})
                                        : pooled);
  return patch;
}

// Multiplies into `factors` what a repeat does to a view of `shape` *
// `factors`. Returns false unless it repeats, in place, the blocks inside some
// of its axes.
bool AccumulateRepeatFactors(const Graph& graph, const Node& repeat,
                             const Shape& shape, Ints& factors) {
  const auto &input_shape = graph.type(repeat.input(0)).shape,
             &repeated_shape = graph.type(repeat.output()).shape;
  if (!input_shape || !repeated_shape ||
      input_shape->size() != repeated_shape->size())
    return false;
  Shape current = shape;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    current[axis] = shape[axis] * factors[axis];
  for (size_t axis = 0; axis < input_shape->size(); ++axis) {
    if ((*input_shape)[axis] == (*repeated_shape)[axis]) continue;
    const Dim block = MultiplyDims(absl::MakeSpan(*input_shape).subspan(axis));
    size_t outer = shape.size() - 1;
    while (outer > 0 &&
           MultiplyDims(absl::MakeSpan(current).subspan(outer + 1)) != block)
      --outer;
    const int64_t repeat_count = (*repeated_shape)[axis].constant().value_or(0);
    if ((*input_shape)[axis] != 1 || outer == 0 || repeat_count < 1 ||
        repeat_count > kMaxRepeatFactor / factors[outer])
      return false;
    factors[outer] *= repeat_count;
  }
  return true;
}

// Reshape(Tile(Unsqueeze(x))), where each element is repeated in place =>
// Resize(x). Expand, or a Concat of one tensor with itself, may stand for the
// Tile, and there may be one for each axis.
Proposal FuseUpsampling(const Site& site) {
  constexpr int kMaxChainLength = 8;
  const Graph& graph = site.graph;
  std::vector<const Node*> repeats;
  ValueId x;
  size_t count = 0;  // Of the repeats below x.
  ValueId value = site.node.input(0);
  for (int i = 0; i < kMaxChainLength && graph.producer(value); ++i) {
    const Node& node = graph.node(graph.producer(value));
    if (IsRepeat(node)) repeats.push_back(&node);
    if (repeats.empty() || (!IsRepeat(node) && !IsReshaping(node.op))) break;
    value = node.input(0);
    if (IsReshaping(node.op) && graph.type(value).rank() == 4 &&
        repeats.size() > count) {
      x = value;
      count = repeats.size();
    }
  }
  const std::optional<Shape>& output_shape =
      graph.type(site.node.output()).shape;
  if (graph.type(x).dtype != DataType::kFloat32 || !output_shape)
    return NoMatch();
  Ints factors(4, 1);
  while (count > 0) {
    if (!AccumulateRepeatFactors(graph, *repeats[--count], *graph.type(x).shape,
                                 factors))
      return NoMatch();
  }
  if (factors == Ints(4, 1)) return NoMatch();
  Patch patch = site.NewPatch();
  const ValueId y =
      AddReshape(patch, AddRepeat(patch, x, factors), *output_shape,
                 GetInferredSize(graph, site.node));
  if (!y) return NoMatch();
  patch.Replace(site.node.output(), y);
  // Resize is slow with channels last, but lets the Transposes around it
  // cancel.
  return Trial{std::move(patch), {SinkTransposes()}};
}

// A nearest Resize by integer factors => the form that stays in the blocked
// layout.
Proposal RewriteResize(const Site& site) {
  const std::optional<Ints> factors = GetRepeatFactors(site.graph, site.node);
  const bool is_canonical =
      site.node.inputs.size() < 4 &&
      site.node.attributes.GetString("coordinate_transformation_mode", "") ==
          "asymmetric";
  if (!factors || site.graph.opset() < 11 || is_canonical) return NoMatch();
  Patch patch = site.NewPatch();
  patch.Replace(site.node.output(),
                AddRepeat(patch, site.node.input(0), *factors));
  return patch;
}

}  // namespace

std::vector<Rewrite> GetWindowRewrites() {
  return {MarkReordersSums({"pad-into-window", {Op::kPad}, FusePad}),
          // A reduction can still be transposed between layouts; a pool cannot.
          MarkChangesRounding({"global-pool",
                               {Op::kAveragePool, Op::kReduceMean},
                               FuseGlobalPool,
                               /*late=*/true}),
          {"upsampling", {Op::kReshape}, FuseUpsampling},
          {"nearest-resize", {Op::kResize}, RewriteResize}};
}

}  // namespace lathe
