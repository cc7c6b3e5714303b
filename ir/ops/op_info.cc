#include "ir/ops/op_info.h"

#include <array>
#include <cstdint>

#include "absl/algorithm/container.h"
#include "ir/ops/content_rules.h"
#include "ir/ops/schema.h"
#include "ir/ops/shape_rules.h"

namespace lathe {
namespace {

using enum Op;
using enum OpInfo::Trait;

// Operators that have neither traits nor rules need no row.
constexpr OpInfo kRows[] = {
    {kOther, 0, InferOtherOpShape},
    {kAbs, kPointwise, InferSameShape},
    {kAcos, kPointwise, InferSameShape},
    {kAcosh, kPointwise, InferSameShape},
    {kAdd, kBroadcasting | kCommutative, InferBroadcastShape,
     InferElementwiseContents},
    {kAnd, kBroadcasting | kCommutative, InferBroadcastShape,
     InferElementwiseContents},
    {kArgMax, kReduction | kDiscontinuous},
    {kArgMin, kReduction | kDiscontinuous},
    {kAsin, kPointwise, InferSameShape},
    {kAsinh, kPointwise, InferSameShape},
    {kAtan, kPointwise, InferSameShape},
    {kAtanh, kPointwise, InferSameShape},
    {kAttention, 0, InferAttentionShape},
    {kAveragePool, kPool, InferWindowShape},
    {kBernoulli, kRandom},
    {kBitShift, kBroadcasting, InferBroadcastShape},
    {kBitwiseAnd, kBroadcasting | kCommutative, InferBroadcastShape},
    {kBitwiseNot, kPointwise, InferSameShape},
    {kBitwiseOr, kBroadcasting | kCommutative, InferBroadcastShape},
    {kBitwiseXor, kBroadcasting | kCommutative, InferBroadcastShape},
    {kCast, kPointwise, InferSameShape, InferCastContents},
    {kCastLike, kPointwise, InferSameShape},
    {kCeil, kPointwise | kDiscontinuous, InferSameShape},
    {kCelu, kPointwise, InferSameShape},
    {kClip, kPointwise, InferSameShape},
    {kConcat, 0, InferConcatShape, InferConcatContents},
    {kConstantOfShape, 0, InferFillShape, InferFillContents},
    {kConv, 0, InferWindowShape},
    {kConvInteger, 0, InferWindowShape},
    {kConvTranspose, 0, InferWindowShape},
    {kCos, kPointwise, InferSameShape},
    {kCosh, kPointwise, InferSameShape},
    {kDiv, kBroadcasting, InferBroadcastShape, InferElementwiseContents},
    {kDynamicQuantizeLinear, kDiscontinuous},
    {kEinsum, 0, InferEinsumShape},
    {kElu, kPointwise, InferSameShape},
    {kEqual, kBroadcasting | kCommutative | kDiscontinuous, InferBroadcastShape,
     InferElementwiseContents},
    {kErf, kPointwise, InferSameShape},
    {kExp, kPointwise, InferSameShape},
    {kExpand, 0, InferExpandShape, InferExpandContents},
    {kFlatten, kReshaping, InferFlattenShape, InferSameContents},
    {kFloor, kPointwise | kDiscontinuous, InferSameShape},
    {kGather, 0, nullptr, InferGatherContents},
    {kGelu, kPointwise, InferSameShape},
    {kGlobalAveragePool, kGlobalPool},
    {kGlobalMaxPool, kGlobalPool},
    {kGreater, kBroadcasting | kDiscontinuous, InferBroadcastShape,
     InferElementwiseContents},
    {kGreaterOrEqual, kBroadcasting | kDiscontinuous, InferBroadcastShape,
     InferElementwiseContents},
    {kGroupNormalization, 0, InferSameShape},
    {kHardSigmoid, kPointwise, InferSameShape},
    {kHardSwish, kPointwise, InferSameShape},
    {kHardmax, kSoftmaxFamily | kDiscontinuous},
    {kIdentity, kPointwise, InferSameShape, InferSameContents},
    {kIsInf, kPointwise, InferSameShape},
    {kIsNaN, kPointwise, InferSameShape},
    {kLeakyRelu, kPointwise, InferSameShape},
    {kLess, kBroadcasting | kDiscontinuous, InferBroadcastShape,
     InferElementwiseContents},
    {kLessOrEqual, kBroadcasting | kDiscontinuous, InferBroadcastShape,
     InferElementwiseContents},
    {kLog, kPointwise, InferSameShape},
    {kLogSoftmax, kSoftmaxFamily},
    {kLpPool, kPool, InferWindowShape},
    {kMatMul, 0, InferMatMulShape},
    {kMax, kBroadcasting, InferBroadcastShape, InferElementwiseContents},
    {kMaxPool, kPool, InferWindowShape},
    {kMean, kBroadcasting, InferBroadcastShape},
    {kMin, kBroadcasting, InferBroadcastShape, InferElementwiseContents},
    {kMish, kPointwise, InferSameShape},
    {kMod, kBroadcasting | kDiscontinuous, InferBroadcastShape,
     InferElementwiseContents},
    {kMul, kBroadcasting | kCommutative, InferBroadcastShape,
     InferElementwiseContents},
    {kMultinomial, kRandom},
    {kNeg, kPointwise, InferSameShape, InferElementwiseContents},
    {kNonMaxSuppression, kDiscontinuous},
    {kNonZero, kDiscontinuous, InferNonZeroShape},
    {kNot, kPointwise, InferSameShape, InferElementwiseContents},
    {kOr, kBroadcasting | kCommutative, InferBroadcastShape,
     InferElementwiseContents},
    {kPRelu, kBroadcasting, InferBroadcastShape},
    {kPad, 0, InferPadShape},
    {kPow, kBroadcasting, InferBroadcastShape},
    {kQLinearConv, 0, InferWindowShape},
    {kQuantizeLinear, kDiscontinuous},
    {kRandomNormal, kRandom},
    {kRandomNormalLike, kRandom},
    {kRandomUniform, kRandom},
    {kRandomUniformLike, kRandom},
    {kRange, 0, InferRangeShape},
    {kReciprocal, kPointwise, InferSameShape},
    {kReduceL1, kReduction},
    {kReduceL2, kReduction},
    {kReduceLogSum, kReduction},
    {kReduceLogSumExp, kReduction},
    {kReduceMax, kReduction},
    {kReduceMean, kReduction},
    {kReduceMin, kReduction},
    {kReduceProd, kReduction, nullptr, InferReduceProdContents},
    {kReduceSum, kReduction},
    {kReduceSumSquare, kReduction},
    {kRelu, kPointwise, InferSameShape},
    {kReshape, kReshaping, InferReshapeShape, InferSameContents},
    {kResize, kResizing, InferResizeShape},
    {kRound, kPointwise | kDiscontinuous, InferSameShape},
    {kSelu, kPointwise, InferSameShape},
    {kShape, 0, nullptr, InferShapeContents},
    {kShrink, kPointwise | kDiscontinuous, InferSameShape},
    {kSigmoid, kPointwise | kDiscontinuous, InferSameShape},
    {kSign, kPointwise | kDiscontinuous, InferSameShape},
    {kSin, kPointwise, InferSameShape},
    {kSinh, kPointwise, InferSameShape},
    {kSize, 0, nullptr, InferSizeContents},
    {kSlice, 0, InferSliceShape, InferSliceContents},
    {kSoftmax, kSoftmaxFamily},
    {kSoftplus, kPointwise, InferSameShape},
    {kSoftsign, kPointwise, InferSameShape},
    {kSqrt, kPointwise, InferSameShape},
    {kSqueeze, kReshaping, InferSqueezeShape, InferSameContents},
    {kSub, kBroadcasting, InferBroadcastShape, InferElementwiseContents},
    {kSum, kBroadcasting, InferBroadcastShape},
    {kSwish, kPointwise, InferSameShape},
    {kTan, kPointwise, InferSameShape},
    {kTanh, kPointwise, InferSameShape},
    {kThresholdedRelu, kPointwise | kDiscontinuous, InferSameShape},
    {kTile, 0, InferTileShape},
    {kTopK, kDiscontinuous},
    {kTranspose, 0, InferTransposeShape},
    {kUnique, kDiscontinuous},
    {kUnsqueeze, kReshaping, InferUnsqueezeShape, InferSameContents},
    {kUpsample, kResizing, InferResizeShape},
    {kWhere, kBroadcasting, InferBroadcastShape, InferElementwiseContents},
    {kXor, kBroadcasting | kCommutative, InferBroadcastShape},
    // contrib_types.cc infers the types of these.
    {kMsDynamicQuantizeLSTM, kDiscontinuous},
    {kMsDynamicQuantizeMatMul, kDiscontinuous},
    {kMsGelu, kPointwise, InferSameShape},
    {kMsQuantizeLinear, kDiscontinuous},
    {kMsQuickGelu, kPointwise, InferSameShape},
};

// kRows, indexed by operator.
constexpr auto kOpInfos = [] {
  std::array<OpInfo, UINT8_MAX + 1> table;
  for (int i = 0; i <= UINT8_MAX; ++i) table[i].op = static_cast<Op>(i);
  for (const OpInfo& row : kRows) table[static_cast<int>(row.op)] = row;
  return table;
}();

bool HasTrait(Op op, OpInfo::Trait trait) {
  return (GetOpInfo(op).traits & trait) != 0;
}

}  // namespace

const OpInfo& GetOpInfo(Op op) { return kOpInfos[static_cast<int>(op)]; }

bool IsPointwise(Op op) { return HasTrait(op, kPointwise); }
bool IsBroadcasting(Op op) { return HasTrait(op, kBroadcasting); }
bool IsCommutative(Op op) { return HasTrait(op, kCommutative); }
bool IsReduction(Op op) { return HasTrait(op, kReduction); }
bool IsReshaping(Op op) { return HasTrait(op, kReshaping); }
bool IsSoftmax(Op op) { return HasTrait(op, kSoftmaxFamily); }
bool IsPool(Op op) { return HasTrait(op, kPool); }
bool IsGlobalPool(Op op) { return HasTrait(op, kGlobalPool); }
bool IsResize(Op op) { return HasTrait(op, kResizing); }

bool IsDiscontinuous(const Graph& graph, const Node& node) {
  if (node.op == kCast || node.op == kCastLike) {
    return graph.type(node.output()).dtype != DataType::kFloat64 &&
           graph.type(node.output()).dtype != graph.type(node.input(0)).dtype;
  }
  // MaxPool's second result is an ArgMax; tree ensembles compare thresholds.
  return HasTrait(node.op, kDiscontinuous) ||
         (node.op == kMaxPool && node.output(1)) ||
         node.domain() == "ai.onnx.ml";
}

bool IsRandomOrTraining(const Graph& graph, const Node& node) {
  if (node.op == kDropout) {
    const ValueId training = node.input(2);
    return training && graph.type(training).GetStaticContents() != Ints{0};
  }
  if (node.op == kBatchNormalization) {
    return node.attributes.GetInt("training_mode", 0) != 0 ||
           node.outputs.size() > 1;
  }
  return HasTrait(node.op, kRandom);
}

bool IsPure(const Graph& graph, const Node& node) {
  // Folding it would expand a quantized weight.
  if (node.op == kMsDequantizeLinear) return false;
  if (node.op == kOther ? !IsStandardOperator(graph, node)
                        : IsRandomOrTraining(graph, node)) {
    return false;
  }
  return absl::c_all_of(node.attributes.GetBlocks(), [&](BlockId body) {
    return absl::c_all_of(graph.GetNodes(body), [&](NodeId inner) {
      return IsPure(graph, graph.node(inner));
    });
  });
}

}  // namespace lathe
