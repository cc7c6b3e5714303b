#ifndef PASSES_FOLD_BATCH_NORMS_LAYER_H_
#define PASSES_FOLD_BATCH_NORMS_LAYER_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/edit/patch.h"
#include "ir/graph.h"
#include "ir/lazy_tensor.h"
#include "ir/ops/views.h"
#include "passes/fold_batch_norms/affine.h"

namespace lathe {

// A Conv, ConvTranspose, Gemm or MatMul, seen as weights and a bias between
// input and output channels. Edits stay in this object until EmitNodes().
class LinearLayer {
 public:
  static std::optional<LinearLayer> FromNode(const Graph& graph,
                                             const Node& node);

  ValueId x() const { return node_->input(0); }
  int64_t input_channels() const {
    return conv_ ? conv_->in_channels : linear_->inputs;
  }
  int64_t output_channels() const {
    return conv_ ? conv_->out_channels : linear_->outputs;
  }
  // After how many elements of the operand, or result, the channel changes.
  std::optional<Dim> GetInputChannelStride() const;
  Dim GetOutputChannelStride() const;

  // Whether the weights are constant, and the bias is absent or a constant
  // vector.
  bool IsConstant() const { return weight_.has_value(); }
  // If false, a bias needs a separate Add.
  bool AcceptsBias() const;
  // Whether zeros from padding or strides are mixed with the operand.
  bool HasImplicitZeros() const;

  // These require IsConstant(), and an entry of `affine` for each channel. They
  // return false if a new weight or bias is out of range for its type.
  bool FoldOutputAffine(const ChannelAffine& affine);
  bool FoldInputAffine(const ChannelAffine& affine);

  ValueId EmitNodes(Patch& patch, ValueId x) const;

 private:
  LinearLayer(const Graph& graph, const Node& node)
      : graph_(&graph), node_(&node) {}

  ChannelScale CreateChannelScale(std::vector<double> factors,
                                  bool scales_outputs) const;
  bool ScaleWeights(const ChannelAffine& affine, bool scales_outputs);

  const Graph* graph_;
  const Node* node_;
  std::optional<ConvView> conv_;
  std::optional<LinearView> linear_;
  std::optional<Tensor> weight_;
  bool weight_changed_ = false;
  std::vector<double> bias_;
};

// Whether `dtype` represents `affine` without overflow or underflow.
bool IsRepresentable(const ChannelAffine& affine, DataType dtype);

}  // namespace lathe

#endif  // PASSES_FOLD_BATCH_NORMS_LAYER_H_
