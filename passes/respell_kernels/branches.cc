// Rewrites of Convs at the points where branches split or merge.

#include <cstdint>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "ir/lazy_tensor.h"
#include "ir/ops/views.h"
#include "passes/passes.h"
#include "passes/respell_kernels/rewrites.h"
#include "passes/utils/channel_block_size.h"
#include "passes/utils/convolution.h"
#include "passes/utils/cost_rules.h"
#include "passes/utils/follow_ups.h"
#include "passes/utils/slices.h"

namespace lathe {
namespace {

// Bounds the search, so that its time is linear in the fan-out.
constexpr int kMaxBranchCount = 16;

// Conv(Concat(a, b), w) => Conv(a, w1) + Conv(b, w2), for all users at once.
// The operands between consecutive `boundaries` stay concatenated.
Patch BuildConvSums(const Site& site, const Ints& boundaries) {
  const Graph& graph = site.graph;
  Patch patch = site.NewPatch();
  std::vector<ValueId> parts;
  for (size_t i = 1; i < boundaries.size(); ++i)
    parts.push_back(AddConcat(patch,
                              {site.node.inputs.begin() + boundaries[i - 1],
                               site.node.inputs.begin() + boundaries[i]},
                              1));
  for (const Use use : graph.uses(site.node.output())) {
    Convolution conv = *Convolution::FromNode(graph, graph.node(use.node));
    patch.SetInsertionPoint(use.node);
    ValueId sum;
    int64_t first = 0;
    for (const ValueId part : parts) {
      const int64_t end = first + *GetChannelCount(patch.graph(), part);
      const ValueId term =
          conv.SelectInputChannels(
                  MakeIndexRange(std::exchange(first, end), end))
              .EmitNode(patch, part);
      sum = sum ? patch.Add(Op::kAdd, {term, sum}) : term;
      absl::c_fill(conv.bias, 0);
    }
    patch.Replace(graph.node(use.node).output(), sum);
  }
  return patch;
}

Proposal ConvertConcatToSum(const Site& site) {
  const Graph& graph = site.graph;
  const ValueId y = site.node.output();
  const auto count = std::ssize(site.node.inputs);
  if (GetAxis(graph, site.node) != 1 || count < 2 || count > kMaxBranchCount ||
      graph.use_count(y) == 0 || graph.use_count(y) > kMaxBranchCount ||
      !GetChannelCount(graph, y) ||
      !absl::c_all_of(site.node.inputs, [&](ValueId id) {
        return GetChannelCount(graph, id).has_value();
      }))
    return NoMatch();
  for (const Use use : graph.uses(y)) {
    const std::optional<Convolution> conv =
        Convolution::FromNode(graph, graph.node(use.node));
    if (!conv || conv->group != 1) return NoMatch();
  }
  std::set<Ints> partitions = {
      MakeIndexRange(0, count + 1), {0, 1, count}, {0, count - 1, count}};
  Choice choice;
  for (const Ints& boundaries : partitions) {
    choice.push_back(
        {BuildConvSums(site, boundaries),
         {SelectRewrites(ReduceWork(), {"conv-before-upsampling"})},
         false,
         CheckLayoutSpeedup});
  }
  return choice;
}

bool HaveSameWindow(const Convolution& a, const Convolution& b) {
  const auto get_key = [](const Convolution& conv) {
    const WindowView& window = conv.window;
    return std::tie(conv.group, window.kernel, window.strides, window.dilations,
                    window.before, window.after, window.same_padding);
  };
  return get_key(a) == get_key(b) &&
         (!a.window.same_padding || a.auto_pad == b.auto_pad);
}

// Conv(x, w), Conv(x, v) => Split(Conv(x, Concat(w, v))), where neither fills
// its last block.
Proposal MergeSiblingConvs(const Site& site) {
  const Graph& graph = site.graph;
  const int uses = graph.use_count(site.node.input(0));
  const auto conv = uses > 1 && uses <= kMaxBranchCount
                        ? Convolution::FromNode(graph, site.node)
                        : std::nullopt;
  if (!conv || conv->group != 1) return NoMatch();
  const int64_t block_size = GetChannelBlockSize(site);
  Choice choice;
  for (const Use use : graph.uses(conv->x)) {
    const Node& sibling = graph.node(use.node);
    const std::optional<Convolution> other =
        Convolution::FromNode(graph, sibling);
    if (!other || other->x != conv->x ||
        other->input_channels() != conv->input_channels() ||
        use.node == site.id || sibling.block != site.node.block ||
        !HaveSameWindow(*conv, *other) ||
        (conv->output_channels() - 1) % block_size +
                (other->output_channels() - 1) % block_size + 2 >
            block_size)
      continue;
    Convolution merged = *conv;
    merged.weight = ConcatenateTensors({conv->weight, other->weight}, 0);
    absl::c_copy(other->bias, std::back_inserter(merged.bias));
    Patch patch = site.NewPatch();
    const std::vector<ValueId> parts =
        AddSplit(patch, merged.EmitNode(patch, conv->x), 1,
                 {conv->output_channels(), other->output_channels()});
    patch.Replace(site.node.output(), parts[0]);
    patch.Replace(sibling.output(), parts[1]);
    choice.push_back({std::move(patch)});
  }
  return choice;
}

// The rows and columns of image `x` at offsets `first` with strides `steps`.
struct StridedSlice {
  static std::optional<StridedSlice> FromOutput(const Graph& graph, ValueId y) {
    const Node* node = graph.Producer(y, Op::kSlice);
    const std::optional<SliceView> slice =
        node ? SliceView::FromNode(graph, *node) : std::nullopt;
    if (!slice || !GetChannelCount(graph, y) ||
        !GetChannelCount(graph, node->input(0)))
      return std::nullopt;
    const Shape &from = *graph.type(node->input(0)).shape,
                &to = *graph.type(y).shape;
    StridedSlice strided{node->input(0)};
    for (const SliceView::Range& range : slice->ranges) {
      const int64_t first = range.GetFirstIndex(from[range.axis])
                                .value_or(-1)
                                .constant()
                                .value_or(-1);
      if (range.step == 1 && from[range.axis] == to[range.axis]) continue;
      if (range.axis < 2 || first < 0 || first >= range.step ||
          range.step > kMaxBranchCount ||
          to[range.axis] * range.step != from[range.axis])
        return std::nullopt;
      strided.first[range.axis - 2] = first;
      strided.steps[range.axis - 2] = range.step;
    }
    return strided;
  }

  ValueId x;
  Ints first = {0, 0}, steps = {1, 1};
};

// Conv(Concat(x[0::2], x[1::2]), w) => Conv<stride 2>(x, w interleaved).
Proposal FoldStridedSlices(const Site& site) {
  const Graph& graph = site.graph;
  const Node* concat = graph.Producer(site.node.input(0), Op::kConcat);
  if (!concat || GetAxis(graph, *concat) != 1) return NoMatch();
  std::vector<StridedSlice> slices;
  for (const ValueId part : concat->inputs) {
    const std::optional<StridedSlice> strided =
        StridedSlice::FromOutput(graph, part);
    if (!strided) return NoMatch();
    slices.push_back(*strided);
    if (strided->x != slices[0].x || strided->steps != slices[0].steps)
      return NoMatch();
  }
  const std::optional<Convolution> conv =
      Convolution::FromNode(graph, site.node);
  if (!conv || conv->group != 1 || conv->window.same_padding ||
      conv->window.dilations != Ints{1, 1})
    return NoMatch();
  Convolution wide = *conv;
  const Ints steps = slices[0].steps;
  for (Ints* list : {&wide.window.kernel, &wide.window.strides,
                     &wide.window.before, &wide.window.after}) {
    for (const int axis : {0, 1}) (*list)[axis] *= steps[axis];
  }
  const int64_t channels = *GetChannelCount(graph, slices[0].x);
  const Ints dims = {conv->output_channels(), channels, wide.window.kernel[0],
                     wide.window.kernel[1]};
  wide.weight = CreateLazyTensor(dims, conv->weight.depth(), [=] {
    const Floats from = ReadFloats(conv->weight);
    const int64_t height = conv->window.kernel[0],
                  width = conv->window.kernel[1];
    Floats to(*CountElements(dims));
    for (int64_t i = 0; i < std::ssize(from); ++i) {
      const int64_t input = i / width / height % conv->input_channels(),
                    output = i / width / height / conv->input_channels();
      const Ints& first = slices[input / channels].first;
      const int64_t row = (output * channels + input % channels) * dims[2] +
                          i / width % height * steps[0] + first[0];
      to[row * dims[3] + i % width * steps[1] + first[1]] += from[i];
    }
    return to;
  });
  Patch patch = site.NewPatch();
  patch.Replace(site.node.output(), wide.EmitNode(patch, slices[0].x));
  return patch;
}

// Concat(y, Depthwise(y)), with y = Conv(x), as in GhostNet =>
// Depthwise(Conv(x)), where the Conv writes y twice and the first half of the
// filters are identities. A Relu may follow both Convs, or only the first.
Proposal MergeGhostModule(const Site& site) {
  const Graph& graph = site.graph;
  if (site.node.inputs.size() != 2 || GetAxis(graph, site.node) != 1)
    return NoMatch();
  const auto skip_relu = [&](ValueId id) {
    const Node* relu = graph.Producer(id, Op::kRelu);
    return relu ? relu->input(0) : id;
  };
  const ValueId y = site.node.input(0), z = site.node.input(1);
  const auto depthwise = Convolution::FromOutput(graph, skip_relu(z));
  const auto dense = depthwise && depthwise->x == y
                         ? Convolution::FromOutput(graph, skip_relu(y))
                         : std::nullopt;
  const bool first_relu = skip_relu(y) != y, second_relu = skip_relu(z) != z;
  if (!dense || dense->group != 1 || !depthwise->IsDepthwise() ||
      depthwise->window.same_padding || (second_relu && !first_relu))
    return NoMatch();
  const WindowView& window = depthwise->window;
  int64_t center_tap = 0;
  for (int axis = 0; axis < window.rank(); ++axis) {
    if (window.strides[axis] != 1 || window.dilations[axis] != 1 ||
        window.before[axis] + window.after[axis] + 1 != window.kernel[axis])
      return NoMatch();
    center_tap = center_tap * window.kernel[axis] + window.before[axis];
  }
  const int64_t channels = dense->output_channels(),
                taps = depthwise->weight.size() / channels;
  Ints duplicated_channels = MakeIndexRange(0, channels);
  absl::c_copy(MakeIndexRange(0, channels),
               std::back_inserter(duplicated_channels));
  Floats identity_filters(channels * taps);
  for (int64_t c = 0; c < channels; ++c)
    identity_filters[c * taps + center_tap] = 1;
  Convolution merged = depthwise->SelectOutputChannels(duplicated_channels);
  merged.weight = ConcatenateTensors(
      {CreateFloatTensor(depthwise->weight.dims(), identity_filters),
       depthwise->weight},
      0);
  std::fill_n(merged.bias.begin(), channels, 0);
  Patch patch = site.NewPatch();
  const auto add_relu_if = [&](bool condition, ValueId x) {
    return condition ? patch.Add(Op::kRelu, {x}) : x;
  };
  patch.Replace(
      site.node.output(),
      add_relu_if(
          second_relu,
          merged.EmitNode(
              patch,
              add_relu_if(first_relu,
                          dense->SelectOutputChannels(duplicated_channels)
                              .EmitNode(patch, dense->x)))));
  return patch;
}

}  // namespace

std::vector<Rewrite> GetBranchRewrites() {
  return {
      MarkAssumesFinite({"cheap-half", {Op::kConcat}, MergeGhostModule}),
      MarkAssumesFinite({"strided-slices", {Op::kConv}, FoldStridedSlices}),
      MarkChangesRounding(
          {"sibling-convs", {Op::kConv}, MergeSiblingConvs, /*late=*/true}),
      MarkChangesRounding(
          {"concat-as-sum", {Op::kConcat}, ConvertConcatToSum, /*late=*/true})};
}

}  // namespace lathe
