#include "target/onnxruntime/lowering.h"

#include <optional>

#include "absl/algorithm/container.h"
#include "cost/eliminated_nodes.h"
#include "ir/op_set.h"
#include "ir/ops/op_info.h"
#include "ir/ops/params.h"
#include "ir/ops/views.h"
#include "target/onnxruntime/blocked_layout.h"
#include "target/onnxruntime/kernel_constraints.h"

namespace lathe {
namespace {

using Epilogue = Placement::Epilogue;

// ONNX Runtime's lowering of one node, with all its optimizations on.
class OrtLowering {
 public:
  OrtLowering(const LoweringContext& context, const Node& node,
              const Runtime& runtime)
      : context_(context),
        graph_(context.graph),
        node_(node),
        runtime_(runtime),
        get_placement_(context.get_placement) {}

  LoweredNode LowerNode(const std::optional<Kernel>& node_kernel,
                        const std::optional<Fusion>& fusion) const {
    if (node_.op != Op::kDequantizeLinear && IsFoldableAtLoad(context_, node_))
      return {{.folded_at_load = true}};
    // The cost of a DequantizeLinear is attributed to each non-quantized user.
    if (node_.op == Op::kDequantizeLinear) return {};
    if (node_.op == Op::kQuantizeLinear &&
        get_placement_(node_.input(0)).quantized)
      return {};
    if (node_kernel && IsQuantizedGroup()) {
      return {
          {.quantized = true},
          false,
          {EstimateQuantizedKernel(*node_kernel, graph_.type(node_.output()))}};
    }
    LoweredNode lowered = LowerUnquantized(node_kernel, fusion);
    for (const ValueId input : node_.inputs) {
      if (!graph_.Producer(input, Op::kDequantizeLinear)) continue;
      lowered.kernels.push_back(
          EstimateElementwiseKernel(KernelKind::kQuantize, graph_.type(input)));
    }
    return lowered;
  }

 private:
  bool IsConstant(ValueId id) const { return IsKnownAtLoad(context_, id); }
  bool HasConstantParameters() const {
    return std::all_of(node_.inputs.begin() + 1, node_.inputs.end(),
                       [&](ValueId id) { return IsConstant(id); });
  }
  // A constant that a subgraph shares with a block outside it is stored in an
  // outer scope, where the conversion to the blocked layout does not look.
  bool HasOuterScopeWeight() const {
    constexpr int kMaxUseCount = 64;
    if (node_.block == Graph::kMain) return false;
    return absl::c_any_of(node_.inputs, [&](ValueId id) {
      if (!graph_.constant(id)) return false;
      if (graph_.use_count(id) > kMaxUseCount) return true;
      for (const Use use : graph_.uses(id)) {
        if (!graph_.EnclosesBlock(node_.block, graph_.node(use.node).block))
          return true;
      }
      return false;
    });
  }
  const Node* GetSoleUser(const Node& node) const {
    const NodeId user = graph_.GetSoleUser(node.output());
    return user ? &graph_.node(user) : nullptr;
  }

  // On x86, which has the blocked layout, the kernels require unsigned
  // activations. The runtime converts a signed one only if it has a single
  // user.
  bool HasIntegerKernels(ValueId quantized) const {
    if (runtime_.channel_block_size == 0 ||
        graph_.type(quantized).dtype != DataType::kInt8 ||
        graph_.constant(quantized))
      return true;
    const NodeId user = graph_.GetSoleUser(quantized);
    return user && graph_.use_count(graph_.node(user).output()) == 1;
  }

  bool IsQuantizedGroup() const {
    using enum Op;
    static constexpr OpSet kQuantizableOps = {
        kAdd,       kAveragePool, kConcat,  kConv,
        kFlatten,   kGather,      kGemm,    kGlobalAveragePool,
        kLeakyRelu, kMatMul,      kMaxPool, kMul,
        kReshape,   kResize,      kSigmoid, kSlice,
        kSoftmax,   kSplit,       kSqueeze, kTranspose,
        kUnsqueeze};
    if (!kQuantizableOps.Contains(node_.op)) return false;
    const Node* user = GetSoleUser(node_);
    return user && user->op == kQuantizeLinear &&
           HasIntegerKernels(user->output()) &&
           absl::c_all_of(node_.inputs, [&](ValueId id) {
             const Node* dequantize = graph_.Producer(id, kDequantizeLinear);
             return (dequantize && HasIntegerKernels(dequantize->input(0))) ||
                    !IsFloat(graph_.type(id).dtype) ||
                    (node_.op == kResize && id != node_.input(0));
           });
  }

  // Whether the runtime removes the node, or folds it into an adjacent one.
  bool IsEliminated() const {
    return IsEliminatedNoOp(graph_, node_) ||
           (node_.op == Op::kPad && FindFoldedPad(graph_, node_.output())) ||
           IsFoldedIntoConvTranspose();
  }

  bool IsFoldedIntoConvTranspose() const {
    if (node_.op != Op::kBatchNormalization) return false;
    const Node* conv = graph_.Producer(node_.input(0), Op::kConvTranspose);
    return conv && graph_.use_count(conv->output()) == 1 &&
           HasConstantParameters() && IsConstant(conv->input(1)) &&
           IsConstant(conv->input(2));
  }

  // Outside the blocked layout, only a 2-D Conv with a bias fuses an Add. A
  // batch norm or a constant that was folded into the Conv gives it a bias.
  bool CanFuseUnblockedSum(ValueId conv_output) const {
    const Node* conv = graph_.Producer(conv_output, Op::kConv);
    return node_.op == Op::kAdd && graph_.type(conv_output).rank() == 4 &&
           (!conv || conv->input(2));
  }

  // Returns the remaining epilogue after the node is fused into the kernel that
  // produces operand `side`, or nullopt if it cannot be fused.
  std::optional<Epilogue> FuseIntoOperand(int side,
                                          const Placement& from) const {
    using enum Op;
    static constexpr OpSet kSimpleActivations = {kHardSigmoid, kRelu, kSigmoid,
                                                 kTanh};
    const ValueId x = node_.input(side), other = node_.input(1 - side);
    if (kFusedActivations.Contains(node_.op)) {
      const bool fits =
          from.epilogue == Epilogue::kSimpleActivation && from.blocked
              ? kSimpleActivations.Contains(node_.op)
              : from.epilogue >= Epilogue::kActivation;
      return fits && HasConstantParameters() ? std::optional(Epilogue::kNone)
                                             : std::nullopt;
    }
    if (from.epilogue == Epilogue::kScale || from.epilogue == Epilogue::kBias) {
      if (node_.op == kAdd && from.epilogue == Epilogue::kBias &&
          graph_.type(node_.output()).shape == graph_.type(x).shape) {
        return Epilogue::kActivation;
      }
      const bool scales = node_.op == kMul || (node_.op == kDiv && side == 0);
      if (scales && IsConstant(other) && graph_.type(other).IsSingleElement())
        return Epilogue::kScale;
    }
    if (from.epilogue != Epilogue::kAny) return std::nullopt;
    if (side == 0 && HasConstantParameters() &&
        (node_.op == kBatchNormalization ||
         ((node_.op == kMul || node_.op == kAdd) &&
          IsPerChannel(graph_.type(other), graph_.type(x),
                       node_.op == kMul)))) {
      return Epilogue::kAny;
    }
    if ((node_.op == kAdd || node_.op == kSum) && node_.inputs.size() == 2 &&
        graph_.type(x).shape == graph_.type(other).shape &&
        (from.blocked ? get_placement_(other).blocked
                      : CanFuseUnblockedSum(x))) {
      return Epilogue::kSimpleActivation;
    }
    return std::nullopt;
  }

  std::optional<Placement> FuseIntoProducer() const {
    for (int side = 0;
         side < (IsCommutative(node_.op) || node_.op == Op::kSum ? 2 : 1);
         ++side) {
      const Placement from = get_placement_(node_.input(side));
      if (from.epilogue == Epilogue::kNone ||
          graph_.use_count(node_.input(side)) != 1)
        continue;
      if (const std::optional<Epilogue> epilogue =
              FuseIntoOperand(side, from)) {
        return Placement{.blocked = from.blocked,
                         .reads_blocked = from.blocked,
                         .epilogue = *epilogue};
      }
    }
    return std::nullopt;
  }

  // A scale or bias is folded into the weights, and a blocked Conv applies Relu
  // in registers. Any other fused node remains a pass over the result.
  Kernels EstimateEpilogueKernels(const std::optional<Kernel>& node_kernel,
                                  const Placement& placement) const {
    if (!node_kernel) return {};
    const auto add_padding = [&](const Kernel& kernel) {
      return placement.blocked
                 ? AddPaddingWork(kernel, graph_.type(node_.output()),
                                  runtime_.channel_block_size)
                 : kernel;
    };
    if (placement.epilogue == Epilogue::kSimpleActivation) {
      Kernel sum = EstimateElementwiseKernel(KernelKind::kFusedSum,
                                             graph_.type(node_.output()));
      sum.fused = true;
      return {add_padding(sum)};
    }
    if (placement.epilogue != Epilogue::kNone ||
        (placement.blocked && node_.op == Op::kRelu))
      return {};
    return {add_padding(node_kernel->AsFused())};
  }

  Epilogue GetInitialEpilogue() const {
    if (!RunsInFloat32(graph_.type(node_.output()))) return Epilogue::kNone;
    if (node_.op == Op::kConv && HasConstantParameters()) return Epilogue::kAny;
    if (node_.op == Op::kGemm) return Epilogue::kActivation;
    if (node_.op != Op::kMatMul) return Epilogue::kNone;
    return graph_.type(node_.output()).rank() == 2 ? Epilogue::kBias
                                                   : Epilogue::kScale;
  }

  // The runtime moves a reduction in front of a Transpose, whatever its stride
  // there.
  Kernel HoistAboveTranspose(const Kernel& reduction) const {
    ValueId x = node_.input(0);
    if (const Node* square = graph_.Producer(x, Op::kMul);
        square && square->input(0) == square->input(1))
      x = square->input(0);
    const Node* transpose =
        IsReduction(node_.op) ? graph_.Producer(x, Op::kTranspose) : nullptr;
    const std::optional<Permutation> order =
        transpose ? GetPermutation(graph_, *transpose) : std::nullopt;
    const std::optional<Shape>& from =
        graph_.type(transpose ? transpose->input(0) : x).shape;
    if (!order || order->rank() == 0 || !from) return reduction;
    const auto stride = static_cast<double>(
        MultiplyDims(absl::MakeSpan(*from).subspan(order->axes().back() + 1))
            .sample());
    return stride > 1 ? EstimateStridedReduction(reduction, stride) : reduction;
  }

  // A softmax swaps its axis with the last one, there and back. Only adjacent
  // axes are swapped by a fast loop.
  Kernel AddAxisSwaps(Kernel softmax) const {
    constexpr double kDistantSwapSlowdown = 6;
    const std::optional<Ints> axes =
        IsSoftmax(node_.op) ? GetSoftmaxAxes(graph_, node_) : std::nullopt;
    if (axes && !axes->empty() &&
        axes->back() + 2 < graph_.type(node_.input(0)).rank())
      softmax.elements *= kDistantSwapSlowdown;
    return softmax;
  }

  bool AreOperandsBlocked() const {
    // A value folded at load time can be a parameter, but is never blocked.
    const bool has_parameters =
        node_.op != Op::kConcat && !IsBroadcasting(node_.op);
    return absl::c_all_of(node_.inputs, [&](ValueId id) {
      return (has_parameters ? IsConstant(id)
                             : graph_.constant(id) != nullptr) ||
             get_placement_(id).blocked;
    });
  }

  LoweredNode LowerUnquantized(std::optional<Kernel> node_kernel,
                               const std::optional<Fusion>& fusion) const {
    if (node_.op == Op::kOutput) return {};
    if (IsEliminated()) {
      const Placement from = get_placement_(node_.input(0));
      const bool keeps_epilogue =
          node_.op != Op::kPad && graph_.use_count(node_.input(0)) == 1;
      return {{.blocked = from.blocked,
               .reads_blocked = from.blocked,
               .epilogue = keeps_epilogue ? from.epilogue : Epilogue::kNone}};
    }
    if (fusion && fusion->kernel) {
      const bool blocked = runtime_.blocks_more_operators &&
                           get_placement_(fusion->activation_input).blocked;
      return {{.blocked = blocked, .reads_blocked = blocked},
              false,
              {*fusion->kernel}};
    }
    if (const std::optional<Placement> placement = FuseIntoProducer())
      return {*placement, false,
              EstimateEpilogueKernels(node_kernel, *placement)};
    if (!node_kernel) return {.unknown_cost = true};
    if (node_.op != Op::kConv ||
        (HasConstantParameters() && !HasOuterScopeWeight())) {
      if (const auto blocked_kernel = SelectBlockedKernel(
              graph_, node_, runtime_, *node_kernel, AreOperandsBlocked())) {
        // A batch norm or a Mul has become a depthwise Conv.
        const bool conv =
            node_.op == Op::kConv ||
            blocked_kernel->kernel.kind == KernelKind::kBlockedDepthwise;
        return {{.blocked = blocked_kernel->writes_blocked,
                 .reads_blocked = blocked_kernel->reads_blocked,
                 .epilogue = node_.op == Op::kConv ? Epilogue::kAny
                             : conv                ? Epilogue::kSimpleActivation
                                                   : Epilogue::kNone},
                false,
                {blocked_kernel->kernel}};
      }
    }
    return {{.epilogue = GetInitialEpilogue()},
            false,
            {node_kernel->kind == KernelKind::kReduce
                 ? HoistAboveTranspose(*node_kernel)
                 : AddAxisSwaps(*node_kernel)}};
  }

  const LoweringContext& context_;
  const Graph& graph_;
  const Node& node_;
  const Runtime& runtime_;
  absl::FunctionRef<Placement(ValueId)> get_placement_;
};

}  // namespace

LoweredNode LowerForOrt(const LoweringContext& context, const Node& node,
                        const Runtime& runtime) {
  return OrtLowering(context, node, runtime)
      .LowerNode(context.kernel, context.fusion);
}

}  // namespace lathe
