#include "target/onnxruntime/fusion_bugs.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <utility>

#include "absl/algorithm/container.h"
#include "cost/eliminated_nodes.h"
#include "ir/op_set.h"
#include "ir/ops/op_info.h"
#include "ir/ops/views.h"
#include "target/onnxruntime/fusions.h"

namespace lathe {
namespace {

using enum Op;

// The runtime copies Q/DQ pairs across these.
constexpr OpSet kQuantizationPropagatingOps = {
    kMaxPool, kReshape, kSlice, kSqueeze, kTranspose, kUnsqueeze};

// The runtime folds these into the Conv before them, if their other operands
// are constant.
constexpr OpSet kConvFoldedOps = {kAdd, kBatchNormalization, kMul};

constexpr int kMaxSkipCount = 3;

// Some fusions count a value's edges, and overlook that it is an output too.
bool HasSingleConsumer(const ProducerFinder& finder, ValueId value) {
  const Graph& graph = finder.graph();
  if (graph.use_count(value) != 2 || !finder.skips_no_ops())
    return graph.use_count(value) == 1;
  for (const Use use : graph.uses(value)) {
    if (graph.node(use.node).op == kOutput) return true;
  }
  return false;
}

// In kSkipNoOps mode, the first producer from `node` upwards that is not among
// `ops`. Otherwise `node`.
const Node* SkipOps(const ProducerFinder& finder, const Node* node,
                    const OpSet& ops, bool exclusive) {
  for (int i = 0; i < kMaxSkipCount && finder.skips_no_ops() && node &&
                  ops.Contains(node->op);
       ++i) {
    node = finder.FindAny(node, 0, exclusive);
  }
  return node;
}

// The DequantizeLinear that the runtime sees at input `index` of `node`.
const Node* FindDequantize(const ProducerFinder& finder, const Node& node,
                           int index) {
  const Node* producer = SkipOps(finder, finder.FindAny(&node, index, false),
                                 kQuantizationPropagatingOps, false);
  return producer && producer->op == kDequantizeLinear ? producer : nullptr;
}

bool IsPerTensor(const Graph& graph, const Node& quantization) {
  return graph.type(quantization.input(1)).IsSingleElement();
}

bool HasLastDimOne(const Type& type) {
  return type.rank() > 0 && type.shape->back() == 1;
}

// The spatial zero padding that the runtime moves from input `index` into
// `user`.
std::optional<PadView> GetFusedPad(const ProducerFinder& finder,
                                   const Node& user, int index) {
  if (user.attributes.GetString("auto_pad", "NOTSET") != "NOTSET")
    return std::nullopt;
  const Node* cast = finder.FindExclusive(&user, index, kCast);
  const Node* pad = cast ? finder.FindExclusive(cast, 0, kPad)
                         : finder.FindExclusive(&user, index, kPad);
  return pad ? GetSpatialZeroPad(finder.graph(), *pad) : std::nullopt;
}

// A MaxPool ignores its padding, no pool accepts padding as wide as its window,
// and ceil_mode drops a window that starts in the padding.
bool TriggersPadPoolBug(const ProducerFinder& finder, const Node& pool) {
  if (pool.op != kMaxPool && pool.op != kAveragePool) return false;
  const Graph& graph = finder.graph();
  const std::optional<PadView> pad = GetFusedPad(finder, pool, 0);
  const std::optional<WindowView> window =
      pad ? WindowView::FromNode(graph, pool) : std::nullopt;
  if (!window) return false;
  for (int axis = 0;
       axis < window->rank() && axis + 2 < std::ssize(pad->before); ++axis) {
    if (std::max(pad->before[axis + 2] + window->before[axis],
                 pad->after[axis + 2] + window->after[axis]) >=
        window->kernel[axis])
      return true;
  }
  const Node* direct = finder.Find(&pool, 0, kPad);
  return window->ceil_mode ||
         (pool.op == kMaxPool &&
          !(direct && IsNeverNegative(graph, direct->input(0))));
}

bool TriggersPadWeightBug(const ProducerFinder& finder, const Node& conv) {
  return conv.op == kConv && GetFusedPad(finder, conv, 1);
}

// Q, DQ, Q, DQ become one pair with a scale and zero point of its own.
bool TriggersDoubleQuantizationBug(const ProducerFinder& finder,
                                   const Node& node) {
  if (node.op != kDequantizeLinear) return false;
  const Graph& graph = finder.graph();
  const Node* second = finder.Find(&node, 0, kQuantizeLinear);
  const Node* first = finder.FindExclusive(
      finder.FindExclusive(second, 0, kDequantizeLinear), 0, kQuantizeLinear);
  if (!first || !first->input(2) || !second->input(2) ||
      !IsPerTensor(graph, *first) || !IsPerTensor(graph, *second) ||
      graph.type(first->output()).dtype != graph.type(second->output()).dtype)
    return false;
  const auto is_input_different = [&](int index) {
    const Tensor* lhs = graph.constant(first->input(index));
    const Tensor* rhs = graph.constant(second->input(index));
    return lhs && rhs ? lhs->GetSplatValue() != rhs->GetSplatValue()
                      : first->input(index) != second->input(index);
  };
  return is_input_different(1) || is_input_different(2);
}

// The float weights of a layer between DQ and Q are quantized.
bool TriggersWeightQuantizationBug(const ProducerFinder& finder,
                                   const Node& quantize) {
  if (quantize.op != kQuantizeLinear) return false;
  const Graph& graph = finder.graph();
  const Node* layer = SkipOps(finder, finder.FindAny(&quantize, 0, true),
                              kQuantizationPropagatingOps, true);
  if (layer && (layer->op == kRelu || layer->op == kClip))
    layer = finder.FindAny(layer, 0, true);
  // A MatMul with a bias becomes a Gemm first.
  const Node* product = nullptr;
  for (int side = 0; layer && layer->op == kAdd && !product && side < 2; ++side)
    product = finder.FindExclusive(layer, side, kMatMul);
  if (!product) layer = SkipOps(finder, layer, kConvFoldedOps, true);
  const bool has_weight =
      product
          ? finder.skips_no_ops() || graph.type(product->output()).rank() == 2
          : layer && (layer->op == kConv || layer->op == kConvTranspose ||
                      layer->op == kGemm);
  if (product) layer = product;
  return has_weight && graph.constant(layer->input(1)) &&
         FindDequantize(finder, *layer, 0);
}

// The DequantizeLinear of the constant right operand of a MatMul or a Gemm.
const Node* FindQuantizedMatrix(const ProducerFinder& finder,
                                const Node& node) {
  if (node.op != kMatMul &&
      (node.op != kGemm || node.attributes.GetInt("transB", 0) != 0))
    return nullptr;
  const Node* weight = finder.Find(&node, 1, kDequantizeLinear);
  const Tensor* matrix =
      weight ? finder.graph().constant(weight->input(0)) : nullptr;
  return matrix && matrix->rank() == 2 ? weight : nullptr;
}

bool HasScalePerRow(const Graph& graph, const Node& dequantize) {
  return !IsPerTensor(graph, dequantize) &&
         graph.type(dequantize.input(1)).rank() == 1 &&
         NormalizeAxis(dequantize.attributes.GetInt("axis", 1), 2) == 0;
}

// MatMulNBits quantizes the float activations as well.
bool TriggersActivationQuantizationBug(const ProducerFinder& finder,
                                       const Node& node) {
  const Node* weight = FindQuantizedMatrix(finder, node);
  return weight && !HasScalePerRow(finder.graph(), *weight) &&
         !FindDequantize(finder, node, 0);
}

// The integer kernel applies the weight's scales to the columns.
bool TriggersScaleAxisBug(const ProducerFinder& finder, const Node& node) {
  const Node* weight = FindQuantizedMatrix(finder, node);
  return weight && HasScalePerRow(finder.graph(), *weight) &&
         FindDequantize(finder, node, 0);
}

// Without VNNI, the integer kernels saturate on int8 weights of the full range.
// The runtime reaches them across data movement, so only that mode counts.
bool TriggersSaturationBug(const ProducerFinder& finder, const Node& node) {
  static constexpr OpSet kLayerOps = {kConv, kGemm, kMatMul};
  if (!finder.skips_no_ops() || !kLayerOps.Contains(node.op)) return false;
  const Node* weight = FindDequantize(finder, node, 1);
  return weight && FindDequantize(finder, node, 0) &&
         finder.graph().type(weight->input(0)).dtype == DataType::kInt8;
}

// The integer kernels that replace a node between DQ and Q assume one positive
// scale for each activation, and a weight's scales along its output channels.
bool TriggersQuantizedKernelBug(const ProducerFinder& finder,
                                const Node& quantize) {
  static constexpr OpSet kPerTensorOps = {
      kAveragePool, kGlobalAveragePool, kLeakyRelu, kSigmoid, kSoftmax, kWhere};
  const Node* node = quantize.op == kQuantizeLinear
                         ? finder.FindAny(&quantize, 0, true)
                         : nullptr;
  if (node == nullptr) return false;
  const Graph& graph = finder.graph();
  const Tensor* scale = graph.constant(quantize.input(1));
  if (scale && scale->GetSplatValue().value_or(0) < 0 &&
      (node->op == kRelu || node->op == kClip || node->op == kSoftmax))
    return true;
  const Node* dequantize =
      FindDequantize(finder, *node, node->op == kWhere ? 1 : 0);
  if (dequantize == nullptr) return false;
  if (kPerTensorOps.Contains(node->op) &&
      !(IsPerTensor(graph, quantize) && IsPerTensor(graph, *dequantize)))
    return true;
  if (node->op == kAveragePool) {
    return node->attributes.GetInt("ceil_mode", 0) != 0 &&
           node->attributes.GetInt("count_include_pad", 0) != 0;
  }
  const Node* weight =
      node->op == kConv ? finder.Find(node, 1, kDequantizeLinear) : nullptr;
  return weight && !IsPerTensor(graph, *weight) && GetAxis(graph, *weight) != 0;
}

// The integer kernels of a mean or a sum round ties in their own way. Ties are
// frequent where the result's scale is a multiple of the operand's.
bool TriggersQuantizedTieBug(const ProducerFinder& finder,
                             const Node& quantize) {
  static constexpr OpSet kOps = {kAdd, kAveragePool, kGlobalAveragePool};
  if (quantize.op != kQuantizeLinear) return false;
  const Node* node = SkipOps(finder, finder.FindAny(&quantize, 0, true),
                             kQuantizationPropagatingOps, true);
  const Node* dequantize = node && kOps.Contains(node->op)
                               ? FindDequantize(finder, *node, 0)
                               : nullptr;
  if (dequantize == nullptr) return false;
  const auto get_scale = [&](const Node& quantization) {
    const Tensor* scale = finder.graph().constant(quantization.input(1));
    return scale ? scale->GetSplatValue().value_or(0) : 0;
  };
  const double ratio = get_scale(quantize) / get_scale(*dequantize);
  return std::abs(ratio - std::round(ratio)) < 1e-6 &&
         std::round(ratio) >= (node->op == kAdd ? 2 : 1);
}

// Without a zero point to give the type, the copied Q/DQ pair is unsigned.
// From opset 21, a copy with an int8 zero point fails to load.
bool TriggersUnsignedPropagationBug(const ProducerFinder& finder,
                                    const Node& node) {
  if (!kQuantizationPropagatingOps.Contains(node.op)) return false;
  const Graph& graph = finder.graph();
  const Node* dequantize = finder.Find(&node, 0, kDequantizeLinear);
  if (!dequantize || !IsPerTensor(graph, *dequantize)) return false;
  const DataType dtype = graph.type(dequantize->input(0)).dtype;
  return dequantize->input(2) ? graph.opset() >= 21 && dtype == DataType::kInt8
                              : dtype != DataType::kUint8;
}

// The runtime aborts if it copies a Q/DQ pair onto a subgraph's capture.
bool TriggersCapturedPropagationBug(const ProducerFinder& finder,
                                    const Node& node) {
  if (!kQuantizationPropagatingOps.Contains(node.op) || !node.output() ||
      !FindDequantize(finder, node, 0))
    return false;
  const Graph& graph = finder.graph();
  for (const Use use : graph.uses(node.output())) {
    if (graph.node(use.node).block != node.block) return true;
  }
  return false;
}

bool TriggersDefaultPermutationBug(const ProducerFinder& finder,
                                   const Node& node) {
  const Node* dequantize = node.op == kTranspose
                               ? finder.Find(&node, 0, kDequantizeLinear)
                               : nullptr;
  return dequantize && !IsPerTensor(finder.graph(), *dequantize) &&
         node.attributes.GetInts("perm").empty();
}

// Any Transpose beside a Gemm is treated as one that swaps the axes.
bool TriggersGemmTransposeBug(const ProducerFinder& finder, const Node& node) {
  const auto is_identity = [&](const Node* transpose) {
    const std::optional<Permutation> order =
        transpose ? GetPermutation(finder.graph(), *transpose) : std::nullopt;
    return order && order->IsIdentity();
  };
  if (node.op == kTranspose)
    return finder.FindExclusive(&node, 0, kGemm) && is_identity(&node);
  return node.op == kGemm && (is_identity(finder.Find(&node, 0, kTranspose)) ||
                              is_identity(finder.Find(&node, 1, kTranspose)));
}

// The producer of input 0 of `node`. In kSkipNoOps mode it skips the Casts and
// scalar factors that the runtime moves out of the way of a MatMul's fusion.
const Node* SkipCastsAndFactors(const ProducerFinder& finder,
                                const Node& node) {
  const Node* producer = finder.FindAny(&node, 0, false);
  for (int i = 0; i < kMaxSkipCount && finder.skips_no_ops() && producer; ++i) {
    const auto is_factor = [&](int index) {
      const Tensor* factor = finder.graph().constant(producer->input(index));
      return factor && factor->size() == 1;
    };
    const Op op = producer->op;
    if (op == kCast || ((op == kMul || op == kDiv) && is_factor(1))) {
      producer = finder.FindAny(producer, 0, false);
    } else if (op == kMul && is_factor(0)) {
      producer = finder.FindAny(producer, 1, false);
    }
  }
  return producer;
}

// FusedMatMul does not transpose its left operand if the right is a vector.
bool TriggersTransposedVectorProductBug(const ProducerFinder& finder,
                                        const Node& node) {
  const Graph& graph = finder.graph();
  if (node.op != kMatMul || graph.type(node.input(1)).rank() != 1) return false;
  const Node* producer = SkipCastsAndFactors(finder, node);
  const std::optional<Permutation> order =
      producer ? GetPermutation(graph, *producer) : std::nullopt;
  return order && order->rank() >= 2 &&
         (*order)[order->rank() - 2] == order->rank() - 1;
}

// In float16, the runtime crashes as it fuses a Transpose of the first axis
// into a MatMul, if a MatMul with a bias precedes that Transpose.
bool TriggersFloat16TransposeBug(const ProducerFinder& finder,
                                 const Node& node) {
  const Graph& graph = finder.graph();
  if (node.op != kMatMul ||
      graph.type(node.output()).dtype != DataType::kFloat16)
    return false;
  return absl::c_any_of(std::array{0, 1}, [&](int side) {
    const Node* transpose = finder.Find(&node, side, kTranspose);
    const Node* sum = finder.Find(transpose, 0, kAdd);
    const std::optional<Permutation> order =
        sum ? GetPermutation(graph, *transpose) : std::nullopt;
    return order && order->rank() > 2 && (*order)[0] != 0 &&
           (finder.Find(sum, 0, kMatMul) || finder.Find(sum, 1, kMatMul));
  });
}

// A batch norm is folded into the columns of a MatMul before it, whatever the
// Reshapes and Transposes between them have made of those.
bool TriggersMatMulBatchNormBug(const ProducerFinder& finder,
                                const Node& norm) {
  if (norm.op != kBatchNormalization) return false;
  const Graph& graph = finder.graph();
  const auto get_stride = [](const Shape& shape, size_t axis) {
    return MultiplyDims(absl::MakeSpan(shape).subspan(axis + 1));
  };
  const Type& x = graph.type(norm.input(0));
  if (x.rank() < 2) return false;
  const Dim channels = (*x.shape)[1];
  // The elements between two channels, while that is known.
  std::optional<Dim> stride = get_stride(*x.shape, 1);
  const Node* node = finder.FindAny(&norm, 0, true);
  for (int depth = 1; node && depth < kMaxFusionBugDepth; ++depth) {
    const std::optional<Shape>& to = graph.type(node->output()).shape;
    if (node->op == kMatMul) {
      const Tensor* weight = graph.constant(node->input(1));
      return weight && weight->rank() == 2 && to && to->size() == 2 &&
             channels == weight->dims()[1] && channels != 1 && stride != Dim(1);
    }
    if (node->op != kReshape && node->op != kTranspose) break;
    const std::optional<Shape>& from = graph.type(node->input(0)).shape;
    if (const std::optional<Permutation> order = GetPermutation(graph, *node)) {
      const std::optional<Dim> old = std::exchange(stride, std::nullopt);
      for (int axis = 0; to && from && axis < order->rank(); ++axis) {
        if ((*to)[axis] == channels && get_stride(*to, axis) == old)
          stride = get_stride(*from, (*order)[axis]);
      }
    }
    node = finder.FindAny(node, 0, true);
  }
  return false;
}

// Folding a scale or a shift into a Conv rounds its bias, which loses precision
// if the bias cancels a large mean.
bool TriggersLargeBiasBug(const ProducerFinder& finder, const Node& node) {
  constexpr double kLargeBias = 256;
  const Graph& graph = finder.graph();
  if (!kConvFoldedOps.Contains(node.op) || !graph.constant(node.input(1)))
    return false;
  const Node* conv = finder.FindExclusive(&node, 0, kConv);
  const Tensor* bias = conv ? graph.constant(conv->input(2)) : nullptr;
  return bias && absl::c_any_of(bias->ToDoubles(), [](double element) {
           return std::abs(element) > kLargeBias;
         });
}

// Of two Convs before an Add, the first that has a bias absorbs the Add, even
// if its result is an output, which is then never written.
bool TriggersConvSumOutputBug(const ProducerFinder& finder, const Node& sum) {
  if (sum.op != kAdd) return false;
  const Graph& graph = finder.graph();
  const ProducerFinder edge_finder(graph, ProducerFinder::Mode::kSkipNoOps);
  for (const int side : {0, 1}) {
    const Node* conv = edge_finder.FindExclusive(&sum, side, kConv);
    if (!conv || !conv->input(2) || graph.use_count(conv->output()) == 1)
      continue;
    const Node* other = SkipOps(finder, finder.FindAny(&sum, 1 - side, true),
                                kConvFoldedOps, true);
    if (other && other->op == kConv &&
        (finder.skips_no_ops() || !other->input(2) ||
         conv->position < other->position))
      return true;
  }
  return false;
}

// Whether SkipLayerNormalization would absorb the producer of input 0.
bool FollowsResidualSum(const ProducerFinder& finder, const Node& node) {
  const Node* sum = finder.Find(&node, 0, kAdd);
  return sum && absl::c_all_of(sum->inputs, [&](ValueId id) {
           return finder.graph().type(id).rank() == 3;
         });
}

// SkipLayerNormalization normalizes the last axis, does not broadcast its scale
// or bias, and does not write the statistics.
bool TriggersSkipLayerNormBug(const ProducerFinder& finder, const Node& norm) {
  if (norm.op != kLayerNormalization || !FollowsResidualSum(finder, norm))
    return false;
  const Graph& graph = finder.graph();
  return GetAxis(graph, norm) != 2 || norm.output(1) || norm.output(2) ||
         (!HasLastDimOne(graph.type(norm.input(0))) &&
          (HasLastDimOne(graph.type(norm.input(1))) ||
           HasLastDimOne(graph.type(norm.input(2)))));
}

// The layer norm fusions match operator types. They ignore operand order, the
// exponent, keepdims and broadcasting, and read only a scalar float32 epsilon.
bool TriggersLayerNormBug(const ProducerFinder& finder, const Node& scale) {
  if (scale.op != kMul) return false;
  const Graph& graph = finder.graph();
  // The producer of either input, and the index of that input.
  const auto find_either_producer = [&](const Node* node, Op op) {
    const Node* first = finder.FindExclusive(node, 0, op);
    return first ? std::pair(first, 0)
                 : std::pair(finder.FindExclusive(node, 1, op), 1);
  };
  const auto [quotient, quotient_index] = find_either_producer(&scale, kDiv);
  const auto [root, root_index] = find_either_producer(quotient, kSqrt);
  const Node* sum = finder.FindExclusive(root, 0, kAdd);
  const auto [variance, variance_index] =
      find_either_producer(sum, kReduceMean);
  const Node* power = finder.FindExclusive(variance, 0, kPow);
  const std::optional<ReduceView> reduction =
      power ? ReduceView::FromNode(graph, *variance) : std::nullopt;
  if (!reduction || reduction->axes.empty()) return false;
  const Type& x = graph.type(power->input(0));
  if (reduction->axes.back() + 1 != x.rank()) return false;

  const Tensor* exponent = graph.constant(power->input(1));
  if (root_index != 1 || variance_index != 0 || !reduction->keep_dims ||
      !exponent || exponent->GetSplatValue() != 2 ||
      x.dtype == DataType::kFloat64 ||
      !GetBroadcastScalar(graph, sum->input(1), sum->input(0)) ||
      (HasLastDimOne(x) && !HasLastDimOne(graph.type(scale.output()))))
    return true;
  const Node* difference = finder.Find(power, 0, kSub);
  if (const Node* mean = finder.Find(difference, 0, kReduceMean))
    return mean->input(0) == difference->input(1);
  return finder.Find(difference, 1, kReduceMean) && !HasLastDimOne(x) &&
         HasLastDimOne(graph.type(scale.input(1 - quotient_index))) &&
         FollowsResidualSum(finder, *difference);
}

// (1 / a) * b becomes b / a, in integers too, and without the rank of the 1.
bool TriggersDivMulBug(const ProducerFinder& finder, const Node& product) {
  if (product.op != kMul) return false;
  const Graph& graph = finder.graph();
  for (const int side : {0, 1}) {
    const Node* quotient = finder.FindExclusive(&product, side, kDiv);
    const Tensor* one = quotient ? graph.constant(quotient->input(0)) : nullptr;
    if (!one || one->size() != 1 || one->GetSplatValue() != 1) continue;
    if (!IsFloat(one->dtype()) ||
        one->rank() >
            std::max(graph.type(quotient->input(1)).rank().value_or(0),
                     graph.type(product.input(1 - side)).rank().value_or(0)))
      return true;
  }
  return false;
}

// The fusion throws on a lower bound of another type, and drops a Relu that
// computes a bound.
bool TriggersReluClipBug(const ProducerFinder& finder, const Node& clip) {
  if (clip.op != kClip) return false;
  const Tensor* low = finder.graph().constant(clip.input(1));
  return finder.FindExclusive(&clip, 1, kRelu) ||
         finder.FindExclusive(&clip, 2, kRelu) ||
         (low && finder.FindExclusive(&clip, 0, kRelu) &&
          (!IsFloat(low->dtype()) || low->dtype() == DataType::kFloat64));
}

// Gather(Range) becomes a Slice, for which negative bounds mean something else.
bool TriggersRangeGatherBug(const ProducerFinder& finder, const Node& gather) {
  const Node* range =
      gather.op == kGather ? finder.FindExclusive(&gather, 1, kRange) : nullptr;
  const auto is_non_negative = [&](int index) {
    const auto& contents = finder.graph().type(range->input(index)).contents;
    return contents && contents->size() == 1 && contents->front().IsAtLeast(0);
  };
  return range && !(is_non_negative(0) && is_non_negative(1));
}

// An Expand that enlarges no axis is removed, even if it empties one.
bool TriggersEmptyExpandBug(const ProducerFinder& finder, const Node& expand) {
  if (expand.op != kExpand) return false;
  const Tensor* shape = finder.graph().constant(expand.input(1));
  return shape && absl::c_linear_search(shape->ToInts(), 0);
}

// The fused kernels are missing in float64, or hold their factor in float32.
bool TriggersFloat64FusionBug(const ProducerFinder& finder, const Node& node) {
  const Graph& graph = finder.graph();
  if ((node.op != kMatMul && node.op != kMul && node.op != kDiv) ||
      graph.type(node.output()).dtype != DataType::kFloat64)
    return false;
  if (const std::optional<Fusion> fusion =
          MatchFusion(graph, graph.producer(node.output()))) {
    return absl::c_all_of(fusion->absorbed_nodes, [&](NodeId id) {
      return graph.node(id).block == node.block;
    });
  }
  const auto is_scaled_product = [&](int side) {
    return finder.FindExclusive(&node, side, kMatMul) &&
           GetBroadcastScalar(graph, node.input(1 - side), node.input(side));
  };
  return node.op != kMatMul &&
         (is_scaled_product(0) || (node.op == kMul && is_scaled_product(1)));
}

constexpr FusionBug kFusionBugs[] = {
    {"a Pad before a pool", TriggersPadPoolBug},
    {"a Pad of a Conv's weight", TriggersPadWeightBug},
    {"adjacent Q/DQ pairs", TriggersDoubleQuantizationBug},
    {"float weights between Q/DQ nodes", TriggersWeightQuantizationBug},
    {"a float operand times a quantized matrix",
     TriggersActivationQuantizationBug},
    {"a product with a matrix that is quantized by rows", TriggersScaleAxisBug},
    {"data movement after a signed DequantizeLinear",
     TriggersUnsignedPropagationBug},
    {"data movement between a DequantizeLinear and a subgraph",
     TriggersCapturedPropagationBug},
    {"a Transpose without perm after a per-axis DequantizeLinear",
     TriggersDefaultPermutationBug},
    {"an identity Transpose beside a Gemm", TriggersGemmTransposeBug},
    {"a transposed matrix times a vector", TriggersTransposedVectorProductBug},
    {"a Transpose between float16 products", TriggersFloat16TransposeBug},
    {"a quantized layer with int8 weights", TriggersSaturationBug},
    {"a batch norm after a reshaped MatMul", TriggersMatMulBatchNormBug},
    {"a non-standard LayerNormalization after a sum", TriggersSkipLayerNormBug},
    {"a pattern that resembles a layer norm", TriggersLayerNormBug},
    {"a Mul by an integer or broadcast reciprocal", TriggersDivMulBug},
    {"a Relu before a Clip", TriggersReluClipBug},
    {"a Gather by a Range that may be negative", TriggersRangeGatherBug},
    {"Q/DQ parameters that an integer kernel lacks",
     TriggersQuantizedKernelBug},
    {"ties in a quantized mean or sum", TriggersQuantizedTieBug},
    {"a scale or shift after a Conv with a large bias", TriggersLargeBiasBug},
    {"a sum of two Convs of which one is an output", TriggersConvSumOutputBug},
    {"an Expand to an empty shape", TriggersEmptyExpandBug},
    {"a fusion in float64", TriggersFloat64FusionBug},
};
static_assert(std::size(kFusionBugs) <= kMaxFusionBugCount);

}  // namespace

const Node* ProducerFinder::FindAny(const Node* node, int index,
                                    bool exclusive) const {
  if (node == nullptr) return nullptr;
  ValueId value = node->input(index);
  for (int depth = 0; depth < kMaxFusionBugDepth; ++depth) {
    const NodeId id = graph_.producer(value);
    if (!id || graph_.node(id).block != node->block ||
        (exclusive && !HasSingleConsumer(*this, value)))
      break;
    const Node& producer = graph_.node(id);
    if (!skips_no_ops() || !IsEliminatedNoOp(graph_, producer))
      return &producer;
    value = producer.input(0);
  }
  return nullptr;
}

const Node* ProducerFinder::Find(const Node* node, int index, Op op) const {
  const Node* producer = FindAny(node, index, /*exclusive=*/false);
  return producer && producer->op == op ? producer : nullptr;
}

const Node* ProducerFinder::FindExclusive(const Node* node, int index,
                                          Op op) const {
  const Node* producer = FindAny(node, index, /*exclusive=*/true);
  return producer && producer->op == op ? producer : nullptr;
}

absl::Span<const FusionBug> GetFusionBugs() { return kFusionBugs; }

}  // namespace lathe
