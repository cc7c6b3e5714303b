#include "passes/fold_batch_norms/parallel_branches.h"

#include <optional>
#include <utility>
#include <vector>

#include "ir/lazy_tensor.h"
#include "ir/ops/pattern_matcher.h"
#include "ir/ops/views.h"
#include "passes/fold_batch_norms/affine.h"

namespace lathe {
namespace {

// Matches only float32: in float16, a sum of weights may lose the smaller one.
std::optional<ConvView> MatchConstantConv(const Graph& graph, ValueId value) {
  const Node* node = graph.Producer(value, Op::kConv);
  std::optional<ConvView> conv =
      node ? ConvView::FromNode(graph, *node) : std::nullopt;
  if (!conv || graph.type(value).dtype != DataType::kFloat32 ||
      !graph.constant(conv->weight) ||
      (conv->bias && !graph.constant(conv->bias)) ||
      conv->window.same_padding) {
    return std::nullopt;
  }
  return conv;
}

// For each tap of `inner`, the tap of `outer` that reads the same element.
std::optional<Ints> MapKernelTaps(const WindowView& inner,
                                  const WindowView& outer) {
  if (inner.strides != outer.strides) return std::nullopt;
  Ints taps = {0};
  for (int axis = 0; axis < outer.rank(); ++axis) {
    Ints extended_taps;
    for (const int64_t tap : taps) {
      for (int64_t k = 0; k < inner.kernel[axis]; ++k) {
        const int64_t offset =
            k * inner.dilations[axis] - inner.before[axis] + outer.before[axis];
        if (offset < 0 || offset >= outer.GetExtent(axis) ||
            offset % outer.dilations[axis] != 0)
          return std::nullopt;
        extended_taps.push_back(tap * outer.kernel[axis] +
                                offset / outer.dilations[axis]);
      }
    }
    taps = std::move(extended_taps);
  }
  return taps;
}

// The contribution of a branch to a Conv's weight and bias.
struct Addend {
  Tensor weight;  // With the Conv's first two axes.
  Ints taps;
  std::vector<double> bias;
};

std::optional<Addend> MatchAddend(const Graph& graph, ValueId branch,
                                  const ConvView& conv) {
  if (const std::optional<ConvView> other = MatchConstantConv(graph, branch);
      other && other->x == conv.x) {
    const bool has_same_channels = other->group == conv.group &&
                                   other->in_channels == conv.in_channels &&
                                   other->out_channels == conv.out_channels;
    const std::optional<Ints> taps =
        has_same_channels ? MapKernelTaps(other->window, conv.window)
                          : std::nullopt;
    if (!taps) return std::nullopt;
    return Addend{*graph.constant(other->weight), *taps,
                  other->bias ? graph.constant(other->bias)->ToDoubles()
                              : std::vector<double>(conv.out_channels)};
  }
  std::optional<AffineStep> step = AffineStep{branch};
  if (branch != conv.x) {
    step = graph.producer(branch)
               ? AffineStep::FromNode(graph, graph.node(graph.producer(branch)))
               : std::nullopt;
  }
  if (!step || step->x != conv.x || conv.in_channels != conv.out_channels)
    return std::nullopt;
  const Ints ones(conv.window.rank(), 1), zeros(conv.window.rank());
  const std::optional<Ints> taps =
      MapKernelTaps({ones, ones, ones, zeros, zeros}, conv.window);
  const std::optional<ChannelAffine> affine =
      step->affine.AlignToAxis(*graph.type(branch).shape, 1);
  if (!taps || !affine) return std::nullopt;
  const int64_t width = conv.in_channels / conv.group;
  std::vector<double> diagonal(conv.out_channels * width);
  for (int64_t c = 0; c < conv.out_channels; ++c)
    diagonal[c * width + c % width] = affine->scale[c];
  return Addend{Tensor::FromDoubles(DataType::kFloat32,
                                    {conv.out_channels, width}, diagonal),
                *taps, affine->shift};
}

}  // namespace

Proposal MergeParallelBranches(const Site& site) {
  const Graph& graph = site.graph;
  const Node* conv_node = nullptr;
  std::optional<ConvView> conv;
  std::optional<Addend> addend;
  const auto is_addend = [&](const m::Operand& branch) {
    conv = MatchConstantConv(graph, branch.sibling);
    const std::optional<Shape>& shape = graph.type(branch.sibling).shape;
    if (!conv || !shape || shape != graph.type(branch.value).shape)
      return false;
    addend = MatchAddend(graph, branch.value, *conv);
    return addend.has_value();
  };
  const auto pattern =
      m::OpAnyOrder(Op::kAdd, m::Capture(&conv_node, m::Op(Op::kConv)),
                    m::Satisfies(is_addend));
  if (!MatchNode(graph, site.node, pattern) || !conv || !addend)
    return NoMatch();
  if (conv->bias) {
    const std::vector<double> conv_bias =
        graph.constant(conv->bias)->ToDoubles();
    for (size_t c = 0; c < conv_bias.size(); ++c)
      addend->bias[c] += conv_bias[c];
  }
  Patch patch = site.NewPatch();
  const Tensor weight =
      AddToColumns(*graph.constant(conv->weight), addend->weight, addend->taps);
  const Tensor bias = Tensor::FromDoubles(DataType::kFloat32,
                                          {conv->out_channels}, addend->bias);
  patch.Replace(
      site.node.output(),
      patch.CloneNode(*conv_node,
                      {conv->x, patch.AddConstant(weight, conv->weight),
                       patch.AddConstant(bias, conv->bias)}));
  return patch;
}

}  // namespace lathe
