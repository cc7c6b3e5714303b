#include "passes/fit_layout/step.h"

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "ir/lazy_tensor.h"
#include "ir/op_set.h"
#include "ir/ops/op_info.h"
#include "ir/ops/views.h"
#include "passes/utils/convolution.h"
#include "passes/utils/element_indices.h"
#include "passes/utils/upsampling.h"

namespace lathe {
namespace {

using enum Op;
using Kind = ChannelStep::Kind;

constexpr int kMaxShuffleLength = 6;

bool IsDataMovement(Op op) {
  static constexpr OpSet kOps = {kGather, kSlice, kSplit, kTranspose};
  return IsReshaping(op) || kOps.Contains(op);
}

// Unused lanes are later multiplied by zero weights, so they must stay finite.
// That excludes operators such as Log and Div.
bool IsBoundedElementwise(Op op) {
  static constexpr OpSet kOps = {
      kAbs,       kAdd,       kClip,    kElu, kErf, kGelu, kHardSigmoid,
      kHardSwish, kLeakyRelu, kMax,     kMin, kMul, kNeg,  kPRelu,
      kRelu,      kSelu,      kSigmoid, kSub, kSum, kTanh};
  return kOps.Contains(op);
}

// The axis of `operand` that broadcasts against the result's channel axis,
// unless its size is 1.
std::optional<int> FindChannelAxis(const Type& operand) {
  const int axis = operand.rank().value_or(0) - 3;
  return axis >= 0 && (*operand.shape)[axis] != 1 ? std::optional(axis)
                                                  : std::nullopt;
}

std::optional<std::vector<ValueId>> GetImageOperands(const Graph& graph,
                                                     const Node& node) {
  std::vector<ValueId> images;
  for (const ValueId id : node.inputs) {
    if (!id || graph.constant(id)) continue;
    if (GetChannelCount(graph, id) == GetChannelCount(graph, node.output())) {
      images.push_back(id);
    } else if (!graph.type(id).shape || FindChannelAxis(graph.type(id))) {
      return std::nullopt;
    }
  }
  // PRelu does not broadcast its first operand to the slope.
  const bool is_valid =
      !images.empty() && (node.op != kPRelu || images[0] == node.input(0));
  return is_valid ? std::optional(images) : std::nullopt;
}

bool IsUnaryChannelwise(const Graph& graph, const Node& node) {
  if (node.op == kBatchNormalization) {
    const auto is_vector = [&](ValueId id) {
      return graph.constant(id) &&
             graph.constant(id)->dims() ==
                 Ints{*GetChannelCount(graph, node.output())};
    };
    return IsPure(graph, node) &&
           std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_vector);
  }
  if (node.op == kReduceMean || node.op == kReduceMax) {
    const std::optional<ReduceView> view = ReduceView::FromNode(graph, node);
    return view && !view->axes.empty() && view->axes[0] >= 2;
  }
  return IsPool(node.op) || IsGlobalPool(node.op) ||
         IsSpatialResize(graph, node);
}

// The sizes of the axes of `value` from `first_axis` up to those that hold the
// spatial positions of `image`. If `first_axis` is 1, axis 0 must be the batch.
std::optional<Ints> GetChannelDims(const Graph& graph, ValueId value,
                                   const Shape& image, int first_axis) {
  const std::optional<Shape>& shape = graph.type(value).shape;
  if (!shape || shape->empty() || (first_axis == 1 && (*shape)[0] != image[0]))
    return std::nullopt;
  const absl::Span<const Dim> dims = absl::MakeSpan(*shape).subspan(first_axis);
  for (size_t end = dims.size(); end > 0; --end) {
    if (MultiplyDims(dims.subspan(end)) == image[2] * image[3])
      return GetConstantSizes(dims.first(end));
  }
  return std::nullopt;
}

// For each channel of `chain.front()`, its index in the image `chain.back()`.
// Returns nullopt if a node moves the batch or spatial axes, or adds channels.
std::optional<Ints> TraceChannels(const Graph& graph,
                                  absl::Span<const ValueId> chain) {
  const Shape& image = *graph.type(chain.back()).shape;
  const int first_axis = image[0] == 1 ? 0 : 1;  // A batch of 1 may move.
  const auto get_dims = [&](ValueId value) {
    return GetChannelDims(graph, value, image, first_axis);
  };
  std::optional<int64_t> channel_count = 0;
  for (const ValueId value : chain) {
    const std::optional<Ints> dims = get_dims(value);
    if (!dims || CountElements(*dims) < channel_count) return std::nullopt;
    channel_count = CountElements(*dims);
  }
  if (channel_count != image[1].sample()) return std::nullopt;
  return TraceElementIndices(graph, chain, *channel_count, first_axis,
                             get_dims);
}

bool HaveSameNonChannelDims(const Graph& graph, ValueId a, ValueId b) {
  if (!GetChannelCount(graph, a)) return false;
  Shape shape = *graph.type(a).shape;
  shape[1] = (*graph.type(b).shape)[1];
  return shape == graph.type(b).shape;
}

std::optional<ChannelStep> MatchShuffle(const Graph& graph, ValueId y) {
  ChannelStep step{Kind::kRouting};
  std::vector<ValueId> chain = {y};
  ValueId x = y;
  do {
    const NodeId id = graph.producer(x);
    if (!id || !IsDataMovement(graph.node(id).op) ||
        std::ssize(step.nodes) == kMaxShuffleLength)
      return std::nullopt;
    step.nodes.push_back(id);
    x = graph.node(id).input(0);
    chain.push_back(x);
  } while (!HaveSameNonChannelDims(graph, x, y));
  const std::optional<Ints> channels = TraceChannels(graph, chain);
  if (!channels) return std::nullopt;
  step.operands = {x};
  for (const int64_t channel : *channels) step.sources.push_back({x, channel});
  return step;
}

bool IsZeros(const Graph& graph, ValueId x) {
  if (const Node* fill = graph.Producer(x, kConstantOfShape)) {
    const auto* value = fill->attributes.Get<Tensor>("value");
    return value == nullptr || value->GetSplatValue() == 0;
  }
  const Node* expand = graph.Producer(x, kExpand);
  return GetSplatFloat(graph, expand ? expand->input(0) : x) == 0;
}

// A Concat, or a Pad with zeros, along the channels.
std::optional<ChannelStep> MatchChannelConcat(const Graph& graph, NodeId id) {
  const Node& node = graph.node(id);
  ChannelStep step{Kind::kRouting, node.inputs, {id}};
  if (node.op == kPad) {
    const std::optional<PadView> pad = PadView::FromNode(graph, node);
    if (!pad || !pad->AddsConstant() || pad->fill != 0 ||
        !HaveSameNonChannelDims(graph, node.input(0), node.output()))
      return std::nullopt;
    step.operands.resize(1);
    step.sources.resize(pad->before[1]);
  } else if (GetAxis(graph, node) != 1) {
    return std::nullopt;
  }
  for (const ValueId part : step.operands) {
    const std::optional<int64_t> channels = GetChannelCount(graph, part);
    if (!channels) return std::nullopt;
    const ValueId source = IsZeros(graph, part) ? ValueId() : part;
    for (int64_t channel = 0; channel < *channels; ++channel)
      step.sources.push_back({source, channel});
  }
  std::erase_if(step.operands,
                [&](ValueId part) { return IsZeros(graph, part); });
  if (step.operands.empty()) return std::nullopt;
  step.sources.resize(*GetChannelCount(graph, node.output()));
  return step;
}

void CollectImagesAfter(const Graph& graph, ValueId x, int depth,
                        std::vector<ValueId>& images) {
  for (const Use use : graph.uses(x)) {
    const Node& user = graph.node(use.node);
    for (const ValueId y : user.outputs) {
      if (GetChannelCount(graph, y)) images.push_back(y);
      if (y && depth > 1 && IsDataMovement(user.op))
        CollectImagesAfter(graph, y, depth - 1, images);
    }
  }
}

}  // namespace

std::optional<ChannelStep> ChannelStep::FromOutput(const Graph& graph,
                                                   ValueId y) {
  const NodeId id = graph.producer(y);
  const std::optional<int64_t> channels = GetChannelCount(graph, y);
  if (!id || !channels) return std::nullopt;
  const Node& node = graph.node(id);
  if (IsDataMovement(node.op)) {
    std::optional<ChannelStep> step = MatchShuffle(graph, y);
    return step && std::ssize(step->sources) == channels ? step : std::nullopt;
  }
  if (node.op == kConcat || node.op == kPad)
    return MatchChannelConcat(graph, id);
  if (IsBoundedElementwise(node.op)) {
    const auto operands = GetImageOperands(graph, node);
    return operands
               ? std::optional(ChannelStep{Kind::kChannelwise, *operands, {id}})
               : std::nullopt;
  }
  const ValueId x = node.input(0);
  if (!GetChannelCount(graph, x) || node.output(1)) return std::nullopt;
  const std::optional<Convolution> conv = Convolution::FromNode(graph, node);
  if (conv && conv->group == 1) return ChannelStep{Kind::kDense, {x}, {id}};
  if (conv ? !conv->IsDepthwise() : !IsUnaryChannelwise(graph, node))
    return std::nullopt;
  return ChannelStep{Kind::kChannelwise, {x}, {id}};
}

std::vector<ValueId> GetConsumerImages(const Graph& graph, ValueId x) {
  std::vector<ValueId> images;
  CollectImagesAfter(graph, x, kMaxShuffleLength, images);
  return images;
}

ValueId CloneForLanes(Patch& patch, const Graph& graph, const Node& node,
                      const Ints& lanes,
                      absl::FunctionRef<ValueId(ValueId)> get_operand) {
  std::vector<ValueId> inputs = node.inputs;
  const bool elementwise = IsBoundedElementwise(node.op);
  for (size_t i = 0; i < (elementwise ? inputs.size() : 1); ++i) {
    if (!inputs[i]) continue;
    const Tensor* tensor = elementwise ? graph.constant(inputs[i]) : nullptr;
    if (tensor == nullptr) {
      inputs[i] = get_operand(inputs[i]);
    } else if (const std::optional<int> axis =
                   FindChannelAxis(graph.type(inputs[i]))) {
      inputs[i] =
          patch.AddConstant(GatherSlices(*tensor, *axis, lanes), inputs[i]);
    }
  }
  patch.SetInsertionPoint(graph.producer(node.output()));
  if (node.op == kConv)
    return Convolution::FromNode(graph, node)
        ->SelectOutputChannels(lanes)
        .EmitNode(patch, inputs[0]);
  if (IsResize(node.op)) return CloneOnImage(patch, node, inputs[0]);
  if (node.op == kBatchNormalization) {
    // A variance of zero could make an unused lane infinite.
    Ints clamped_lanes = lanes;
    absl::c_replace_if(clamped_lanes, [](int64_t lane) { return lane < 0; }, 0);
    for (size_t i = 1; i < inputs.size(); ++i)
      inputs[i] = patch.AddConstant(
          GatherSlices(*graph.constant(inputs[i]), 0, clamped_lanes),
          inputs[i]);
  }
  return patch.CloneNode(node, std::move(inputs));
}

bool PreservesZeros(const Graph& graph, const Node& node) {
  static constexpr OpSet kOps = {kAveragePool, kHardSwish, kLeakyRelu, kMaxPool,
                                 kPRelu,       kRelu,      kResize};
  if (node.op != kAdd) return kOps.Contains(node.op);
  return GetImageOperands(graph, node) == node.inputs;
}

}  // namespace lathe
