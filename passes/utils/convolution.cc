#include "passes/utils/convolution.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "ir/lazy_tensor.h"
#include "ir/op_set.h"
#include "ir/ops/op_info.h"
#include "ir/ops/views.h"
#include "target/onnxruntime/kernel_constraints.h"

namespace lathe {
namespace {

// Runtimes disagree on "same" padding if dilations exceed 1 or the total
// padding is negative.
bool IsSamePaddingUnambiguous(const WindowView& window,
                              absl::Span<const Dim> sizes) {
  for (int axis = 0; axis < window.rank(); ++axis) {
    if (window.dilations[axis] != 1 || sizes[axis] == 0 ||
        ComputeTotalSamePadding(sizes[axis], window.kernel[axis],
                                window.strides[axis]) < 0)
      return false;
  }
  return true;
}

}  // namespace

std::optional<Convolution> Convolution::FromNode(const Graph& graph,
                                                 const Node& node) {
  const std::optional<ConvView> view =
      node.op == Op::kConv ? ConvView::FromNode(graph, node) : std::nullopt;
  const Tensor* weight = graph.constant(node.input(1));
  const Tensor* bias = graph.constant(node.input(2));
  const std::optional<Shape>& x = graph.type(node.input(0)).shape;
  if (!view || !weight || weight->dtype() != DataType::kFloat32 ||
      (view->bias && !bias) || !x ||
      (*x)[1].Equals(view->in_channels) == Tribool::kNo ||
      graph.type(node.output()).rank() != weight->rank()) {
    return std::nullopt;
  }
  Convolution conv{view->x,
                   *weight,
                   bias ? ReadFloats(*bias) : Floats(view->out_channels),
                   view->group,
                   view->window,
                   std::string(node.attributes.GetString("auto_pad", "")),
                   node.name};
  const absl::Span<const Dim> sizes = absl::MakeSpan(*x).subspan(2);
  if (conv.window.same_padding && IsSamePaddingUnambiguous(conv.window, sizes))
    conv.window.ResolveSamePadding(sizes, conv.auto_pad != "SAME_LOWER");
  return conv;
}

std::optional<Convolution> Convolution::FromOutput(const Graph& graph,
                                                   ValueId y) {
  const Node* node = graph.Producer(y, Op::kConv);
  return node ? FromNode(graph, *node) : std::nullopt;
}

std::optional<Convolution> Convolution::FromTiledConvTranspose(
    const Graph& graph, const Node& node) {
  const std::optional<ConvView> view = ConvView::FromNode(graph, node);
  if (!view || !view->transposed || !GetChannelCount(graph, node.output()) ||
      GetChannelCount(graph, view->x) != view->in_channels)
    return std::nullopt;
  const Tensor *weight = graph.constant(view->weight),
               *bias = graph.constant(view->bias);
  const WindowView& window = view->window;
  const Ints zeros(2);
  if (!weight || (view->bias && !bias) || view->group != 1 ||
      window.kernel != window.strides || window.dilations != Ints{1, 1} ||
      window.before != zeros || window.after != zeros ||
      node.attributes.GetInts("output_padding", zeros) != zeros)
    return std::nullopt;
  for (const int axis : {0, 1}) {
    if ((*graph.type(node.output()).shape)[axis + 2] !=
        (*graph.type(view->x).shape)[axis + 2] * window.kernel[axis])
      return std::nullopt;
  }
  const int64_t inputs = view->in_channels, outputs = weight->size() / inputs;
  Convolution conv =
      FromWeight(TransposeTensor(weight->WithShape({inputs, outputs}),
                                 Permutation::Reversed(2))
                     .WithShape({outputs, inputs, 1, 1}));
  conv.x = view->x;
  const Floats biases = bias ? ReadFloats(*bias) : Floats(view->out_channels);
  for (int64_t o = 0; o < outputs; ++o)
    conv.bias[o] = biases[o / window.kernel[0] / window.kernel[1]];
  return conv;
}

Convolution Convolution::FromWeight(Tensor weight, int64_t group) {
  const Ints kernel(weight.dims().begin() + 2, weight.dims().end());
  const Ints ones(kernel.size(), 1), zeros(kernel.size());
  Floats bias(weight.dims()[0]);
  return {{},
          std::move(weight),
          std::move(bias),
          group,
          {kernel, ones, ones, zeros, zeros}};
}

Convolution Convolution::FromChannelScales(const Floats& factors) {
  return FromWeight(CreateFloatTensor({std::ssize(factors), 1, 1, 1}, factors),
                    std::ssize(factors));
}

bool Convolution::IsPointwise() const {
  const Ints ones(window.rank(), 1);
  return group == 1 && window.kernel == ones && window.strides == ones &&
         window.IsUnpadded();
}

Convolution Convolution::SelectInputChannels(const Ints& channels) const {
  Convolution conv = *this;
  conv.weight = GatherSlices(weight, 1, channels);
  return conv;
}

Convolution Convolution::SelectOutputChannels(const Ints& channels) const {
  Convolution conv = *this;
  conv.weight = GatherSlices(weight, 0, channels);
  conv.bias.clear();
  for (const int64_t channel : channels)
    conv.bias.push_back(channel < 0 ? 0 : bias[channel]);
  if (IsDepthwise()) conv.group = conv.output_channels();
  return conv;
}

Convolution Convolution::LiftTo2d() const {
  Convolution conv = *this;
  if (window.rank() != 1) return conv;
  conv.weight = weight.WithShape(
      {output_channels(), weight.dims()[1], 1, window.kernel[0]});
  WindowView& lifted = conv.window;
  for (Ints* list : {&lifted.kernel, &lifted.strides, &lifted.dilations})
    list->insert(list->begin(), 1);
  for (Ints* list : {&lifted.before, &lifted.after})
    list->insert(list->begin(), 0);
  return conv;
}

ValueId Convolution::EmitNode(Patch& patch, ValueId operand) const {
  const bool has_bias = absl::c_any_of(bias, [](float b) { return b != 0; });
  const Attribute padding =
      window.same_padding
          ? Attribute{"auto_pad", auto_pad}
          : Attribute{"pads",
                      PadView{window.before, window.after}.GetFlatPads()};
  return patch.Add({.op = Op::kConv,
                    .inputs = {operand, patch.AddConstant(weight),
                               has_bias ? patch.AddConstant(CreateFloatTensor(
                                              {output_channels()}, bias))
                                        : ValueId()},
                    .attributes = {{"dilations", window.dilations},
                                   {"group", group},
                                   {"kernel_shape", window.kernel},
                                   padding,
                                   {"strides", window.strides}},
                    .name = name});
}

ValueId AddBlockedLayoutEntry(Patch& patch, ValueId image, int64_t channels) {
  return Convolution::FromChannelScales(Floats(channels, 1))
      .EmitNode(patch, image);
}

std::optional<int64_t> GetChannelCount(const Graph& graph, ValueId image) {
  constexpr int64_t kMaxChannelCount = 1 << 14;
  const Type& type = graph.type(image);
  if (type.dtype != DataType::kFloat32 || type.rank() != 4) return std::nullopt;
  const std::optional<int64_t> channels = (*type.shape)[1].constant();
  return channels > 0 && channels <= kMaxChannelCount ? channels : std::nullopt;
}

std::optional<Floats> GetPerChannelValues(const Graph& graph, ValueId operand,
                                          ValueId image) {
  const Node* expand = graph.Producer(operand, Op::kExpand);
  const Tensor* tensor = graph.constant(expand ? expand->input(0) : operand);
  const std::optional<int64_t> channels = GetChannelCount(graph, image);
  if (!tensor || !channels || tensor->dtype() != DataType::kFloat32 ||
      tensor->rank() > 4 || tensor->size() == 0)
    return std::nullopt;
  Ints dims(4 - tensor->rank(), 1);
  absl::c_copy(tensor->dims(), std::back_inserter(dims));
  if (dims[0] != 1 || (dims[1] != 1 && dims[1] != channels))
    return std::nullopt;
  const Floats elements = ReadFloats(*tensor);
  const int64_t plane_size = dims[2] * dims[3];
  for (int64_t i = 0; i < tensor->size(); ++i) {
    if (elements[i] != elements[i - i % plane_size]) return std::nullopt;
  }
  Floats values(*channels);
  for (int64_t c = 0; c < *channels; ++c)
    values[c] = elements[c % dims[1] * plane_size];
  return values;
}

Activation Activation::FromSoleUser(const Graph& graph, ValueId x) {
  const NodeId user = graph.GetSoleUser(x);
  if (!user) return {.y = x};
  const Node& node = graph.node(user);
  const bool is_fusable =
      kFusedActivations.Contains(node.op) &&
      node.block == graph.value(x).block &&
      absl::c_all_of(
          node.inputs,
          [&](ValueId id) { return !id || id == x || graph.constant(id); }) &&
      node.input(0) == x;
  return is_fusable ? Activation{&node, node.output()} : Activation{.y = x};
}

ValueId Activation::EmitNode(Patch& patch, ValueId operand) const {
  if (node == nullptr) return operand;
  std::vector<ValueId> inputs = node->inputs;
  inputs[0] = operand;
  return patch.CloneNode(*node, std::move(inputs));
}

}  // namespace lathe
