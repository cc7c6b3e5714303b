#include "passes/fold_batch_norms/layer.h"

#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "passes/utils/linear.h"

namespace lathe {
namespace {

std::vector<double> RoundToType(const std::vector<double>& values,
                                DataType dtype) {
  return Tensor::FromDoubles(dtype, {std::ssize(values)}, values).ToDoubles();
}

bool IsFiniteInType(const std::vector<double>& values, DataType dtype) {
  return absl::c_all_of(RoundToType(values, dtype),
                        [](double x) { return std::isfinite(x); });
}

Dim GetSpatialSize(const Type& type) {
  return MultiplyDims(absl::MakeSpan(*type.shape).subspan(2));
}

}  // namespace

std::optional<LinearLayer> LinearLayer::FromNode(const Graph& graph,
                                                 const Node& node) {
  LinearLayer layer(graph, node);
  layer.conv_ = ConvView::FromNode(graph, node);
  layer.linear_ = LinearView::FromNode(graph, node);
  if (!layer.linear_ && !(layer.conv_ && graph.type(node.output()).rank() >= 2))
    return std::nullopt;
  const Tensor* weight = graph.constant(node.input(1));
  if (weight == nullptr || !IsFloat(weight->dtype())) return layer;
  layer.bias_.resize(layer.output_channels());
  if (node.input(2)) {
    const Tensor* bias = graph.constant(node.input(2));
    if (!bias || !IsFloat(bias->dtype()) ||
        (bias->size() != 1 && (bias->size() != layer.output_channels() ||
                               bias->dims().back() != bias->size()))) {
      return layer;
    }
    const std::vector<double> values = bias->ToDoubles();
    const double beta = layer.linear_ ? layer.linear_->beta : 1;
    for (size_t c = 0; c < layer.bias_.size(); ++c) {
      layer.bias_[c] = beta == 0 ? 0 : beta * values[c % values.size()];
    }
  }
  layer.weight_ = *weight;
  return layer;
}

std::optional<Dim> LinearLayer::GetInputChannelStride() const {
  const Type& type = graph_->type(x());
  if (linear_ && !linear_->x_transposed) return 1;
  if (type.rank() < 2) return std::nullopt;
  return linear_ ? (*type.shape)[1] : GetSpatialSize(type);
}

Dim LinearLayer::GetOutputChannelStride() const {
  return conv_ ? GetSpatialSize(graph_->type(node_->output())) : 1;
}

bool LinearLayer::AcceptsBias() const {
  return node_->op != Op::kMatMul || graph_->type(x()).rank() == 2;
}

bool LinearLayer::HasImplicitZeros() const {
  return conv_ && (conv_->transposed || !conv_->window.IsUnpadded());
}

ChannelScale LinearLayer::CreateChannelScale(std::vector<double> factors,
                                             bool scales_outputs) const {
  if (linear_) {
    return ChannelScale::FromAxis(
        *weight_,
        scales_outputs ? linear_->output_axis() : linear_->input_axis(),
        std::move(factors));
  }
  // A weight's first axis has all channels of one side, its second a group's
  // channels of the other.
  if (scales_outputs != conv_->transposed)
    return ChannelScale::FromAxis(*weight_, 0, std::move(factors));
  ChannelScale scale = ChannelScale::FromAxis(*weight_, 1, std::move(factors));
  scale.groups = conv_->group;
  scale.middle /= conv_->group;
  return scale;
}

bool LinearLayer::ScaleWeights(const ChannelAffine& affine,
                               bool scales_outputs) {
  if (affine.HasScale()) {
    ChannelScale scale = CreateChannelScale(affine.scale, scales_outputs);
    if (!CanScaleSafely(*weight_, scale)) return false;
    weight_ = ScaleChannels(*weight_, std::move(scale));
    weight_changed_ = true;
  }
  return IsFiniteInType(bias_, weight_->dtype());
}

bool LinearLayer::FoldOutputAffine(const ChannelAffine& affine) {
  for (size_t c = 0; c < bias_.size(); ++c)
    bias_[c] = bias_[c] * affine.scale[c] + affine.shift[c];
  return ScaleWeights(affine, /*scales_outputs=*/true);
}

bool LinearLayer::FoldInputAffine(const ChannelAffine& affine) {
  if (affine.HasShift()) {
    const bool outputs_last = linear_ && !linear_->weight_transposed;
    const std::vector<double> sums = ComputeScaledSums(
        *weight_, CreateChannelScale(affine.shift, /*scales_outputs=*/false),
        output_channels(),
        outputs_last ? 1 : weight_->size() / output_channels());
    for (size_t c = 0; c < bias_.size(); ++c)
      bias_[c] += sums[c] * (linear_ ? linear_->alpha : 1);
  }
  return ScaleWeights(affine, /*scales_outputs=*/false);
}

ValueId LinearLayer::EmitNodes(Patch& patch, ValueId x) const {
  const ValueId weight = weight_changed_
                             ? patch.AddConstant(*weight_, node_->input(1))
                             : node_->input(1);
  ValueId bias;
  if (node_->input(2) ||
      absl::c_any_of(bias_, [](double b) { return b != 0; })) {
    bias = patch.AddConstant(
        Tensor::FromDoubles(weight_->dtype(), {output_channels()}, bias_),
        node_->input(2));
  }
  if (conv_) return patch.CloneNode(*node_, {x, weight, bias});
  if (node_->op == Op::kGemm || (bias && AcceptsBias())) {
    return AddGemm(patch, x, weight, bias,
                   node_->attributes.CopyWithout("beta"), node_->name);
  }
  const ValueId product = patch.CloneNode(*node_, {x, weight});
  return bias ? patch.Add(Op::kAdd, {product, bias}) : product;
}

bool IsRepresentable(const ChannelAffine& affine, DataType dtype) {
  constexpr double kTolerance = 1e-3;
  const auto is_close = [](double rounded, double exact) {
    return std::abs(rounded - exact) <= kTolerance * std::abs(exact);
  };
  return IsFiniteInType(affine.shift, dtype) &&
         absl::c_equal(RoundToType(affine.scale, dtype), affine.scale,
                       is_close);
}

}  // namespace lathe
