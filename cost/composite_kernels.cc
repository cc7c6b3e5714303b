#include "cost/composite_kernels.h"

#include <algorithm>
#include <cstddef>
#include <optional>

#include "cost/kernel.h"
#include "ir/ops/contrib_ops.h"

namespace lathe {
namespace {

using Kind = KernelKind;

double GetSampleSize(const Dim& dim) {
  return std::max(static_cast<double>(dim.sample()), 1.0);
}

// Counts the work of one composite node.
class CompositeWorkCounter {
 public:
  CompositeWorkCounter(const Graph& graph, const Node& node)
      : graph_(graph),
        node_(node),
        x_(graph.type(node.input(0))),
        y_(graph.type(node.output())) {}

  Kernels CountWork() const {
    using enum Op;
    switch (node_.op) {
      case kAttention:
      case kMsAttention:
      case kMsGroupQueryAttention:
      case kMsMultiHeadAttention:
      case kMsQAttention:
        return EstimateAttention();
      case kMsRotaryEmbedding:
      case kRotaryEmbedding:
        return {EstimateRotation(y_)};
      case kMsBiasGelu:
        return {EstimateElementwiseKernel(Kind::kBiasGelu, y_)};
      case kMsQuickGelu:
        return {EstimateElementwiseKernel(Kind::kSilu, y_)};
      case kMsQLinearLeakyRelu:
      case kMsQLinearSigmoid:  // Both are table look-ups.
        return {EstimateElementwiseKernel(Kind::kSelect, y_)};
      case kMsEmbedLayerNormalization:
      case kMsSkipLayerNormalization:
      case kMsSkipSimplifiedLayerNormalization:
        return {EstimateRowKernel(Kind::kSkipNormalize, y_)};
      case kMsSimplifiedLayerNormalization:
        return {EstimateRowKernel(Kind::kNormalize, y_)};
      case kMsGatherBlockQuantized:
        return {EstimateRowKernel(Kind::kIndexed, y_)};
      case kMsFusedMatMul:
        return EstimateFusedMatMul();
      case kMsMatMulBnb4:
      case kMsMatMulNBits:
        return EstimateBlockQuantizedMatMul();
      case kMsDynamicQuantizeLSTM:
        return EstimateQuantizedLstm();
      default:
        return EstimateAroundCore();
    }
  }

 private:
  static double GetRowLength(const Type& type) {
    return type.shape->empty() ? 1 : GetSampleSize(type.shape->back());
  }
  static double CountRows(const Type& type) {
    return *type.GetSampleElementCount() / GetRowLength(type);
  }
  double GetOperandBytes(size_t index) const {
    return graph_.type(node_.input(index)).GetSampleByteSize().value_or(0);
  }

  // A kernel that works along the last axis of `type`.
  static Kernel EstimateRowKernel(Kind kind, const Type& type) {
    Kernel kernel = EstimateElementwiseKernel(kind, type);
    kernel.rows = CountRows(type);
    return kernel;
  }

  // Each element is a sum of two products.
  static Kernel EstimateRotation(const Type& type) {
    Kernel kernel = EstimateRowKernel(Kind::kArithmetic, type);
    kernel.elements *= 3;
    return kernel;
  }

  // The rows of the first operand by a weight with `column_count` columns.
  Kernel EstimateProjection(double column_count) const {
    Kernel kernel =
        EstimateMatMulKernel(1, CountRows(x_), GetRowLength(x_), column_count,
                             IsWeight(graph_, node_.input(1)));
    kernel.bytes =
        GetOperandBytes(0) + CountRows(x_) * column_count * sizeof(float);
    kernel.weight_bytes = GetOperandBytes(1);
    return kernel;
  }

  Kernels EstimateAttention() const {
    const std::optional<AttentionView> view =
        AttentionView::FromNode(graph_, node_);
    if (!view) return {};
    const Dim length = view->past_length + view->key_length;
    const double matrix_count =
        GetSampleSize(view->batch_size * view->query_head_count);
    const double query_count = GetSampleSize(view->query_length);
    const Type cache = {
        y_.dtype, Shape{view->batch_size * view->key_head_count,
                        length * (view->head_size + view->value_head_size)}};
    Kernels kernels = {
        EstimateMatMulKernel(matrix_count, query_count,
                             GetSampleSize(view->head_size),
                             GetSampleSize(length), /*is_packed=*/false),
        EstimateRowKernel(
            Kind::kSoftmax,
            {y_.dtype, Shape{view->batch_size * view->query_head_count,
                             view->query_length, length}}),
        EstimateMatMulKernel(matrix_count, query_count, GetSampleSize(length),
                             GetSampleSize(view->value_head_size),
                             /*is_packed=*/false),
        // The heads are interleaved again.
        EstimateRowKernel(Kind::kCopy, y_)};
    kernels[0].bytes = *cache.GetSampleByteSize();
    if (node_.output(1))
      kernels.push_back(EstimateRowKernel(Kind::kConcat, cache));
    if (node_.attributes.GetInt("do_rotary", 0) != 0)
      kernels.push_back(EstimateRotation(x_));
    if (node_.op == Op::kMsAttention || node_.op == Op::kMsQAttention) {
      const Dim column_count = graph_.type(node_.input(1)).shape->back();
      const Kernel projection = EstimateProjection(GetSampleSize(column_count));
      kernels.push_back(
          node_.op == Op::kMsAttention
              ? projection
              : EstimateQuantizedKernel(
                    projection,
                    {y_.dtype, Shape{view->batch_size, view->query_length,
                                     column_count}}));
    }
    return kernels;
  }

  Kernels EstimateFusedMatMul() const {
    const Type& other = graph_.type(node_.input(1));
    if (x_.rank() < 2 || other.rank() < 2 || y_.rank() < 2) return {};
    const Shape& shape = *y_.shape;
    const size_t row_axis = node_.attributes.GetInt("transBatchA", 0) != 0
                                ? 0
                                : x_.shape->size() - 2;
    const double depth = node_.attributes.GetInt("transA", 0) != 0
                             ? GetSampleSize((*x_.shape)[row_axis])
                             : GetRowLength(x_);
    const bool is_weight = IsWeight(graph_, node_.input(1));
    const double row_count = other.rank() == 2
                                 ? std::max(CountRows(y_), 1.0)
                                 : GetSampleSize(shape[shape.size() - 2]);
    Kernel kernel =
        EstimateMatMulKernel(CountRows(y_) / row_count, row_count, depth,
                             GetRowLength(y_), is_weight && other.rank() == 2);
    kernel.bytes = GetOperandBytes(0) + *y_.GetSampleByteSize();
    (is_weight ? kernel.weight_bytes : kernel.bytes) += GetOperandBytes(1);
    return {kernel};
  }

  Kernels EstimateBlockQuantizedMatMul() const {
    constexpr int kInt8AccuracyLevel = 4;
    Kernel product = EstimateProjection(GetRowLength(y_));
    product.weight_bytes += GetOperandBytes(2);
    if (node_.attributes.GetInt("accuracy_level", 0) == kInt8AccuracyLevel) {
      product = EstimateQuantizedKernel(product, y_);
      product.kind = Kind::kBlockwiseMatMul;
      return {product, EstimateElementwiseKernel(Kind::kQuantize, x_)};
    }
    // Each call dequantizes the weight.
    return {product,
            {.kind = Kind::kQuantize,
             .elements = GetRowLength(x_) * GetRowLength(y_)}};
  }

  Kernels EstimateQuantizedLstm() const {
    const Type &weight = graph_.type(node_.input(1)),
               &recurrence = graph_.type(node_.input(2));
    if (weight.rank() != 3 || recurrence.rank() != 3) return {};
    const double step_count = CountRows(x_);
    const double gate_count =
        GetSampleSize(weight.shape->front()) * GetRowLength(weight);
    return {{.kind = Kind::kQuantizedConv,
             .macs = step_count * (*weight.GetSampleElementCount() +
                                   *recurrence.GetSampleElementCount()),
             .weight_bytes = GetOperandBytes(1) + GetOperandBytes(2)},
            {.kind = Kind::kRecurrent,
             .elements = step_count * gate_count,
             .rows = step_count}};
  }

  // The core operator, and what is fused before or after it.
  Kernels EstimateAroundCore() const {
    const std::optional<Node> core = GetCoreNode(node_);
    const std::optional<Kernel> main_kernel =
        core ? EstimateKernel(graph_, *core) : std::nullopt;
    if (!main_kernel) return {};
    Kernels kernels = {node_.op == Op::kMsQGemm
                           ? EstimateQuantizedKernel(*main_kernel, y_)
                           : *main_kernel};
    if (node_.op == Op::kMsDynamicQuantizeMatMul)
      kernels.push_back(EstimateElementwiseKernel(Kind::kQuantize, x_));
    if (node_.op == Op::kMsFusedConv && node_.input(3))
      kernels.push_back(EstimateElementwiseKernel(Kind::kFusedSum, y_));
    if (const Op activation = GetFusedActivation(node_);
        activation != Op::kOther) {
      kernels.push_back(*EstimateKernel(graph_, {.op = activation,
                                                 .inputs = {node_.output()},
                                                 .outputs = {node_.output()}}));
    }
    return kernels;
  }

  const Graph& graph_;
  const Node& node_;
  const Type &x_, &y_;  // The first operand and the first result.
};

}  // namespace

bool IsCompositeOp(Op op) {
  return IsContribOp(op) || op == Op::kAttention || op == Op::kRotaryEmbedding;
}

Kernels EstimateCompositeKernels(const Graph& graph, const Node& node) {
  Kernels kernels = CompositeWorkCounter(graph, node).CountWork();
  for (size_t i = 1; i < kernels.size(); ++i) {
    kernels[i].fused = true;
    if (node.op == Op::kMsFusedConv || node.op == Op::kMsFusedGemm)
      kernels[i] = kernels[i].AsFused();
  }
  return kernels;
}

}  // namespace lathe
