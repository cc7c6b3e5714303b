#include "target/openvino/openvino_lowering.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/algorithm/container.h"
#include "cost/eliminated_nodes.h"
#include "ir/op_set.h"
#include "ir/ops/op_info.h"
#include "ir/ops/views.h"
#include "target/openvino/openvino_kernels.h"

namespace lathe {
namespace {

using enum Op;
using Epilogue = Placement::Epilogue;

// A Conv, which accepts one sum, and any number of post-operations: activation
// functions and arithmetic with per-channel constants.
constexpr Epilogue kSumAndPostOps = Epilogue::kAny;
// A kernel that accepts post-operations on channel axis 1.
constexpr Epilogue kPostOps = Epilogue::kSimpleActivation;
// A MatMul, which accepts post-operations on the last axis.
constexpr Epilogue kLastAxisPostOps = Epilogue::kBias;
// An elementwise kernel, which accepts any elementwise operator.
constexpr Epilogue kElementwiseChain = Epilogue::kActivation;

// These have only a planar reference kernel, which is never fused.
constexpr OpSet kReferenceOps = {kAcos,  kAcosh, kAsin, kAsinh,       kAtan,
                                 kAtanh, kCos,   kCosh, kHardSigmoid, kSelu,
                                 kSign,  kSin,   kSinh, kTan};

bool IsElementwise(Op op) {
  return (IsPointwise(op) || IsBroadcasting(op) || op == kBatchNormalization ||
          op == kQuantizeLinear || op == kDequantizeLinear) &&
         !kReferenceOps.Contains(op);
}

// These read and write channels-last, whatever the layout of their operand.
bool RequiresChannelsLast(Op op) {
  return op == kConv || op == kConvTranspose || IsPool(op);
}

// These keep the layout of their operand. All others are planar.
bool InheritsLayout(Op op) {
  static constexpr OpSet kOps = {kConcat, kDepthToSpace, kInstanceNormalization,
                                 kPad,    kSlice,        kSpaceToDepth,
                                 kSplit,  kTile,         kTranspose};
  return kOps.Contains(op) || IsElementwise(op) || IsResize(op) ||
         IsReduction(op) || IsGlobalPool(op);
}

class OpenVinoLowering {
 public:
  OpenVinoLowering(const LoweringContext& context, const Node& node,
                   int lane_count)
      : context_(context),
        graph_(context.graph),
        node_(node),
        y_(graph_.type(node.output())),
        lane_count_(lane_count) {}

  LoweredNode LowerNode() const {
    if (node_.op == kOutput) return {};
    if (IsFoldableAtLoad(context_, node_)) return {{.folded_at_load = true}};
    if (IsEliminatedNoOp(graph_, node_) || IsFoldedPad()) {
      Placement placement = GetPlacement(node_.input(0));
      placement.reads_blocked = placement.blocked;
      if (graph_.use_count(node_.input(0)) != 1)
        placement.epilogue = Epilogue::kNone;
      return {placement};
    }
    if (context_.fusion && context_.fusion->kernel)
      return LowerFusion(*context_.fusion);
    if (!context_.kernel) return {.unknown_cost = true};
    if (node_.op == kShape) {
      return {{.reads_blocked = GetPlacement(node_.input(0)).blocked},
              false,
              {*context_.kernel}};
    }
    if (node_.op == kTranspose) {
      if (const std::optional<Placement> placement = EliminateTranspose())
        return {*placement};
    }
    if (IsElementwise(node_.op)) return LowerElementwise();
    const bool channels_last = RunsChannelsLast();
    Kernels kernels = {IsQuantizedLayer()
                           ? EstimateQuantizedKernel(*context_.kernel, y_)
                           : EstimateOwnKernel(channels_last)};
    if (node_.op == kReduceSumSquare)
      kernels.push_back(EstimateSquareKernel(channels_last));
    return {{.blocked = channels_last,
             .reads_blocked = channels_last,
             .epilogue = GetInitialEpilogue()},
            false,
            std::move(kernels)};
  }

 private:
  Placement GetPlacement(ValueId value) const {
    return context_.get_placement(value);
  }
  Kernel EstimateOwnKernel(bool channels_last) const {
    return EstimateOpenVinoKernel(graph_, node_, *context_.kernel,
                                  channels_last, lane_count_);
  }
  // The Mul that squares the first operand.
  Kernel EstimateSquareKernel(bool channels_last) const {
    const ValueId x = node_.input(0);
    return EstimateOpenVinoKernel(
        graph_, {.op = kMul, .inputs = {x, x}, .outputs = {x}},
        EstimateElementwiseKernel(KernelKind::kArithmetic, graph_.type(x)),
        channels_last, lane_count_);
  }
  const Node* GetSoleUser() const {
    const NodeId user = graph_.GetSoleUser(node_.output());
    return user ? &graph_.node(user) : nullptr;
  }

  bool IsFoldedPad() const {
    const Node* user = node_.op == kPad ? GetSoleUser() : nullptr;
    return user && (user->op == kConv || user->op == kAveragePool) &&
           user->input(0) == node_.output() && GetSpatialZeroPad(graph_, node_);
  }

  bool IsQuantizedLayer() const {
    return (node_.op == kConv || node_.op == kGemm || node_.op == kMatMul) &&
           graph_.Producer(node_.input(0), kDequantizeLinear) &&
           graph_.Producer(node_.input(1), kDequantizeLinear);
  }

  bool RunsChannelsLast() const {
    if (!CanBeChannelsLast(y_)) return false;
    if (RequiresChannelsLast(node_.op)) return true;
    // A PRelu that is not a post-operation reads its slopes as planes.
    if (!InheritsLayout(node_.op) || node_.op == kPRelu) return false;
    return absl::c_any_of(node_.inputs, [&](ValueId input) {
      return GetPlacement(input).blocked &&
             graph_.type(input).rank() == y_.rank();
    });
  }

  Epilogue GetInitialEpilogue() const {
    if (node_.op == kConv) return kSumAndPostOps;
    if (node_.op == kGemm || node_.op == kMatMul) return kLastAxisPostOps;
    return node_.op == kConvTranspose || node_.op == kInstanceNormalization ||
                   IsResize(node_.op)
               ? kPostOps
               : Epilogue::kNone;
  }

  // Returns the placement of a Transpose that needs no kernel: one that a
  // MatMul absorbs, or that cancels against the reorder next to it.
  std::optional<Placement> EliminateTranspose() const {
    const std::optional<Permutation> order = GetPermutation(graph_, node_);
    if (!order || order->rank() < 2) return std::nullopt;
    if (const Node* user = GetSoleUser();
        user && (user->op == kMatMul || user->op == kGemm)) {
      Ints axes = order->axes();
      std::swap(axes[axes.size() - 1], axes[axes.size() - 2]);
      if (absl::c_is_sorted(axes)) return Placement{};
    }
    constexpr int kMaxUserCount = 8;
    if (!CanBeChannelsLast(y_) || !HasStaticShape(y_) ||
        graph_.use_count(node_.output()) > kMaxUserCount)
      return std::nullopt;
    const bool from_channels_last = GetPlacement(node_.input(0)).blocked;
    const Permutation layout = GetChannelsLastOrder(order->rank());
    if (*order != (from_channels_last ? layout : layout.Inverse()))
      return std::nullopt;
    for (const Use use : graph_.uses(node_.output())) {
      const Op user_op = graph_.node(use.node).op;
      if (InheritsLayout(user_op) ||
          RequiresChannelsLast(user_op) == from_channels_last)
        return std::nullopt;
    }
    return Placement{.blocked = !from_channels_last,
                     .reads_blocked = from_channels_last};
  }

  // Whether `constant` varies only along `axis` of the result.
  bool IsPerChannelConstant(ValueId constant, int axis) const {
    const Type& type = graph_.type(constant);
    if (!IsKnownAtLoad(context_, constant) || !type.shape) return false;
    int result_axis = y_.rank().value_or(0) - *type.rank();
    return absl::c_all_of(*type.shape, [&](const Dim& size) {
      return result_axis++ == axis || size == Dim(1);
    });
  }

  bool IsPostOp(ValueId x, int channel_axis) const {
    static constexpr OpSet kActivations = {kAbs,
                                           kClip,
                                           kDequantizeLinear,
                                           kElu,
                                           kGelu,
                                           kHardSwish,
                                           kLeakyRelu,
                                           kMish,
                                           kNeg,
                                           kQuantizeLinear,
                                           kRelu,
                                           kRound,
                                           kSigmoid,
                                           kSoftplus,
                                           kSqrt,
                                           kSwish,
                                           kTanh};
    static constexpr OpSet kScaleShiftOps = {kAdd, kDiv, kMul, kPRelu, kSub};
    if (kActivations.Contains(node_.op)) return x == node_.input(0);
    if (node_.op == kBatchNormalization)
      return x == node_.input(0) && channel_axis == 1;
    return kScaleShiftOps.Contains(node_.op) &&
           (x == node_.input(0) || node_.op == kAdd || node_.op == kMul) &&
           IsPerChannelConstant(node_.input(x == node_.input(0) ? 1 : 0),
                                channel_axis);
  }

  // Returns the epilogue that remains if the node is fused into the kernel that
  // produces `x`, or nullopt if it cannot be fused.
  std::optional<Epilogue> FuseIntoProducer(ValueId x) const {
    const Epilogue epilogue = GetPlacement(x).epilogue;
    if (epilogue == Epilogue::kNone || graph_.type(x).shape != y_.shape)
      return std::nullopt;
    if (epilogue == kElementwiseChain) {
      // With static shapes, one kernel may have several results.
      const bool can_fuse = graph_.use_count(x) == 1 || HasStaticShape(y_);
      return can_fuse && node_.op != kPRelu ? std::optional(epilogue)
                                            : std::nullopt;
    }
    if (graph_.use_count(x) != 1) return std::nullopt;
    if (IsPostOp(x,
                 epilogue == kLastAxisPostOps ? y_.rank().value_or(0) - 1 : 1))
      return epilogue;
    if (epilogue != kSumAndPostOps || (node_.op != kAdd && node_.op != kSum) ||
        node_.inputs.size() != 2)
      return std::nullopt;
    // The Conv accumulates into the buffer of the other operand.
    const ValueId other = node_.input(x == node_.input(0) ? 1 : 0);
    return graph_.producer(other) && graph_.type(other).shape == y_.shape
               ? std::optional(kPostOps)
               : std::nullopt;
  }

  // Cheap operators all cost the same once their operand is in a register.
  static Kernel MakeFusedKernel(Kernel kernel, Epilogue epilogue) {
    if (kernel.kind == KernelKind::kArithmetic ||
        kernel.kind == KernelKind::kRelu ||
        kernel.kind == KernelKind::kSelect ||
        kernel.kind == KernelKind::kBatchNorm)
      kernel.kind = KernelKind::kFusedSum;
    if (epilogue != kElementwiseChain) kernel.rows = 0;
    return kernel.AsFused();
  }

  static LoweredNode MakeElementwiseNode(const Kernel& kernel,
                                         bool channels_last,
                                         std::optional<Epilogue> fused_into) {
    return {{.blocked = channels_last,
             .reads_blocked = channels_last,
             .epilogue = fused_into.value_or(kElementwiseChain)},
            false,
            {fused_into ? MakeFusedKernel(kernel, *fused_into) : kernel}};
  }

  LoweredNode LowerElementwise() const {
    std::optional<Epilogue> epilogue;
    bool channels_last = RunsChannelsLast();
    for (const ValueId input : node_.inputs) {
      const std::optional<Epilogue> candidate = FuseIntoProducer(input);
      // A layer takes precedence over an elementwise chain.
      if (!candidate ||
          epilogue.value_or(kElementwiseChain) != kElementwiseChain)
        continue;
      epilogue = candidate;
      if (epilogue != kElementwiseChain)
        channels_last = GetPlacement(input).blocked;
    }
    return MakeElementwiseNode(EstimateOwnKernel(channels_last), channels_last,
                               epilogue);
  }

  LoweredNode LowerFusion(const Fusion& fusion) const {
    const ValueId x = fusion.activation_input;
    if (!x) {
      const bool channels_last = RunsChannelsLast();
      return {{.blocked = channels_last, .reads_blocked = channels_last},
              false,
              {*fusion.kernel}};
    }
    auto use_count = absl::c_count(node_.inputs, x);
    for (const NodeId id : fusion.absorbed_nodes)
      use_count += absl::c_count(graph_.node(id).inputs, x);
    const Placement from = GetPlacement(x);
    const bool is_fused =
        from.epilogue != Epilogue::kNone && graph_.use_count(x) == use_count;
    return MakeElementwiseNode(
        *fusion.kernel, from.blocked,
        is_fused ? std::optional(from.epilogue) : std::nullopt);
  }

  const LoweringContext& context_;
  const Graph& graph_;
  const Node& node_;
  const Type& y_;  // Of the first result.
  int lane_count_;
};

}  // namespace

LoweredNode LowerForOpenVino(const LoweringContext& context, const Node& node,
                             int lane_count) {
  return OpenVinoLowering(context, node, lane_count).LowerNode();
}

}  // namespace lathe
