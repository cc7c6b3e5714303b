// A strided ConvTranspose whose windows overlap => Convs and an interleave.
//
// With stride s, the result's positions r, r + s, r + 2s, ... are its phase r.
// Each phase is a Conv without stride, by every s-th tap.

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "ir/lazy_tensor.h"
#include "ir/ops/views.h"
#include "passes/passes.h"
#include "passes/respell_kernels/interleave.h"
#include "passes/respell_kernels/rewrites.h"
#include "passes/utils/convolution.h"
#include "passes/utils/follow_ups.h"
#include "passes/utils/reshapes.h"

namespace lathe {
namespace {

// The window of one phase along one axis.
struct Phase {
  Ints taps;  // Of the ConvTranspose, in the order of the Conv's taps.
  int64_t before = 0, after = 0;
};

struct AxisPhases {
  // Returns nullopt if a phase has no tap, or would need negative padding.
  static std::optional<AxisPhases> FromWindow(const WindowView& window,
                                              int axis, int64_t output_padding);

  std::vector<Phase> phases;
  // The trailing positions of the interleaved phases that the result lacks.
  int64_t excess = 0;
};

std::optional<AxisPhases> AxisPhases::FromWindow(const WindowView& window,
                                                 int axis,
                                                 int64_t output_padding) {
  const int64_t stride = window.strides[axis], size = window.kernel[axis];
  if (size < stride || window.dilations[axis] != 1) return std::nullopt;
  // An operand of n positions gives a result of n * stride + growth.
  const int64_t growth =
      size - stride - window.before[axis] - window.after[axis] + output_padding;
  const int64_t phase_growth = CeilDiv(Dim(growth), stride).sample();
  AxisPhases result{.excess = phase_growth * stride - growth};
  for (int64_t index = 0; index < stride; ++index) {
    const int64_t position = index + window.before[axis];
    Phase& phase = result.phases.emplace_back();
    for (int64_t tap = position % stride; tap < size; tap += stride)
      phase.taps.insert(phase.taps.begin(), tap);
    phase.before = (phase.taps.front() - position) / stride;
    phase.after = phase_growth + position / stride;
    if (phase.before < 0 || phase.after < 0) return std::nullopt;
  }
  return result;
}

class PhaseEmitter {
 public:
  static std::optional<PhaseEmitter> FromNode(const Graph& graph,
                                              const Node& node);

  // Returns a value that equals `activation` of the ConvTranspose's result.
  ValueId EmitConvs(Patch& patch, const Activation& activation,
                    bool needs_blocked_result) const {
    const ValueId image =
        is_1d_ ? AddWithAxes(patch, Op::kUnsqueeze, x_, {2}) : x_;
    std::vector<std::vector<ValueId>> rows;
    for (const Phase& row : height_.phases) {
      rows.emplace_back();
      // Consecutive phases with equal padding are channels of one Conv.
      for (absl::Span<const Phase> rest = width_.phases; !rest.empty();) {
        size_t count = 1;
        while (count < rest.size() && rest[count].before == rest[0].before &&
               rest[count].after == rest[0].after)
          ++count;
        rows.back().push_back(activation.EmitNode(
            patch, CreateConv(row, rest.first(count)).EmitNode(patch, image)));
        rest.remove_prefix(count);
      }
    }
    ValueId y = AddChannelsLastInterleave(patch, rows, std::ssize(bias_));
    if (!y) return {};
    y = AddChannelsFirst(patch, CropExcess(patch, y), std::ssize(bias_),
                         needs_blocked_result);
    return is_1d_ ? AddWithAxes(patch, Op::kSqueeze, y, {2}) : y;
  }

 private:
  PhaseEmitter(ValueId x, Tensor weight) : x_(x), weight_(std::move(weight)) {}

  Convolution CreateConv(const Phase& row,
                         absl::Span<const Phase> columns) const {
    const Tensor row_weight = GatherSlices(weight_, 2, row.taps);
    std::vector<Tensor> weights;
    Floats bias;
    for (const Phase& column : columns) {
      weights.push_back(GatherSlices(row_weight, 3, column.taps));
      bias.insert(bias.end(), bias_.begin(), bias_.end());
    }
    Convolution conv = Convolution::FromWeight(ConcatenateTensors(weights, 0));
    conv.bias = std::move(bias);
    conv.window.before = {row.before, columns[0].before};
    conv.window.after = {row.after, columns[0].after};
    return conv;
  }

  // `y` is channels-last.
  ValueId CropExcess(Patch& patch, ValueId y) const {
    Ints axes, ends;
    for (const int axis : {1, 2}) {
      const int64_t excess = (axis == 1 ? height_ : width_).excess;
      if (excess == 0) continue;
      axes.push_back(axis);
      ends.push_back(-excess);
    }
    if (axes.empty()) return y;
    Node slice{.op = Op::kSlice, .inputs = {y}};
    patch.SetParam(slice, Param::kStarts, Ints(axes.size()));
    patch.SetParam(slice, Param::kEnds, ends);
    patch.SetParam(slice, Param::kAxes, axes);
    return patch.Add(std::move(slice));
  }

  ValueId x_;
  Tensor weight_;  // [outputs, inputs, height, width].
  Floats bias_;
  AxisPhases height_ = {.phases = {{.taps = {0}}}}, width_;
  bool is_1d_ = false;
};

std::optional<PhaseEmitter> PhaseEmitter::FromNode(const Graph& graph,
                                                   const Node& node) {
  constexpr int64_t kMaxPhaseCount = 256;
  const std::optional<ConvView> view = ConvView::FromNode(graph, node);
  const Tensor *weight = graph.constant(node.input(1)),
               *bias = graph.constant(node.input(2));
  if (!view || !weight || weight->dtype() != DataType::kFloat32 ||
      (view->bias && !bias) || view->group != 1 || view->window.rank() > 2 ||
      view->window.same_padding || node.attributes.Find("output_shape") ||
      graph.type(view->x).rank() != weight->rank() ||
      !(graph.type(view->x).GetSampleElementCount() > 0) ||
      !(graph.type(node.output()).GetSampleElementCount() > 0))
    return std::nullopt;
  const WindowView& window = view->window;
  const int rank = window.rank();
  const Ints output_padding =
      node.attributes.GetInts("output_padding", Ints(rank));
  const std::optional<int64_t> phase_count = CountElements(window.strides);
  // `transposed-conv` handles the images whose windows do not overlap.
  if (phase_count < 2 || phase_count > kMaxPhaseCount ||
      std::ssize(output_padding) != rank ||
      Convolution::FromTiledConvTranspose(graph, node))
    return std::nullopt;
  Ints dims = weight->dims();
  if (rank == 1) dims.insert(dims.begin() + 2, 1);
  PhaseEmitter emitter(view->x, TransposeTensor(weight->WithShape(dims),
                                                Permutation({1, 0, 2, 3})));
  emitter.bias_ = bias ? ReadFloats(*bias) : Floats(view->out_channels);
  emitter.is_1d_ = rank == 1;
  for (int axis = 0; axis < rank; ++axis) {
    std::optional<AxisPhases> phases =
        AxisPhases::FromWindow(window, axis, output_padding[axis]);
    if (!phases) return std::nullopt;
    (axis + 1 == rank ? emitter.width_ : emitter.height_) = *std::move(phases);
  }
  return emitter;
}

Proposal ConvertToPhaseConvs(const Site& site) {
  const auto emitter = PhaseEmitter::FromNode(site.graph, site.node);
  if (!emitter) return NoMatch();
  const Activation activation =
      Activation::FromSoleUser(site.graph, site.node.output());
  Choice choice;
  for (const bool needs_blocked_result : {false, true}) {
    Patch patch = site.NewPatch();
    const ValueId y =
        emitter->EmitConvs(patch, activation, needs_blocked_result);
    if (!y) return NoMatch();
    patch.Replace(activation.y, y);
    choice.push_back(
        {std::move(patch), {SelectRewrites(MergeChains(), {"reshapes"})}});
  }
  return choice;
}

}  // namespace

Rewrite CreateOverlappingTransposedRewrite() {
  return MarkChangesRounding(
      {"overlapping-transposed", {Op::kConvTranspose}, ConvertToPhaseConvs});
}

}  // namespace lathe
