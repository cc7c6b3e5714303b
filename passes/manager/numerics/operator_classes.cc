#include "passes/manager/numerics/operator_classes.h"

#include "ir/op_set.h"
#include "ir/ops/op_info.h"

namespace lathe {
namespace {

using enum Op;

constexpr OpSet kUnaryCopyOps = {
    kCompress,        kDepthToSpace, kDropout,        kExpand,       kFlatten,
    kGather,          kGatherND,     kGatherElements, kIdentity,     kOutput,
    kReshape,         kSequenceAt,   kSlice,          kSpaceToDepth, kSplit,
    kSplitToSequence, kSqueeze,      kTile,           kTranspose,    kUnique,
    kUnsqueeze};
constexpr OpSet kUnaryExtremumOps = {kGlobalMaxPool, kMaxPool, kReduceMax,
                                     kReduceMin,     kRelu,    kTopK};

bool IsNearestResize(const Node& node) {
  return IsResize(node.op) &&
         node.attributes.GetString("mode", "nearest") == "nearest";
}

}  // namespace

OperatorClass ClassifyOperator(const Node& node) {
  static constexpr OpSet kCopyOps =
      kUnaryCopyOps | OpSet{kConcat,    kPad,   kScatterElements,
                            kScatterND, kWhere, kSequenceConstruct};
  static constexpr OpSet kExtremumOps =
      kUnaryExtremumOps | OpSet{kClip, kMax, kMin};
  static constexpr OpSet kStepOps = {
      kCeil,  kConstantOfShape, kDequantizeLinear,
      kFloor, kHardmax,         kOneHot,
      kRange, kRound,           kSign};
  if (kCopyOps.Contains(node.op) || IsNearestResize(node)) {
    return node.attributes.GetString("reduction", "none") == "none"
               ? OperatorClass::kCopy
               : OperatorClass::kSum;
  }
  if (kExtremumOps.Contains(node.op)) return OperatorClass::kExtremum;
  if (kStepOps.Contains(node.op)) return OperatorClass::kStep;
  return IsPointwise(node.op) || IsBroadcasting(node.op) ||
                 node.op == kBatchNormalization
             ? OperatorClass::kElementwise
             : OperatorClass::kSum;
}

absl::Span<const ValueId> GetDataOperands(const Node& node) {
  static constexpr OpSet kUnaryOps =
      kUnaryCopyOps | kUnaryExtremumOps | OpSet{kCastLike, kPad};
  const absl::Span<const ValueId> operands = node.inputs;
  if (kUnaryOps.Contains(node.op) || IsResize(node.op))
    return operands.subspan(0, 1);
  return node.op == kWhere ? operands.subspan(1) : operands;
}

bool IsLinearLayer(Op op) {
  return op == kConv || op == kConvTranspose || op == kGemm || op == kMatMul;
}

bool IsRecurrentLayer(Op op) { return op == kGRU || op == kLSTM || op == kRNN; }

bool IsNormalization(Op op) {
  return op == kGroupNormalization || op == kInstanceNormalization ||
         op == kLayerNormalization || op == kRMSNormalization;
}

bool InterpolatesOneAxis(const Graph& graph, const Node& node) {
  if (!IsResize(node.op) || IsNearestResize(node)) return false;
  const Type &x = graph.type(node.input(0)), &y = graph.type(node.output());
  if (!x.shape || x.rank() != y.rank()) return false;
  int resized_axis_count = 0;
  for (size_t axis = 0; axis < x.shape->size(); ++axis)
    resized_axis_count += (*x.shape)[axis] != (*y.shape)[axis] ? 1 : 0;
  return resized_axis_count <= 1;
}

bool MayHoldFloats(const Type& type) {
  return !IsInteger(type.dtype) && type.dtype != DataType::kBool &&
         type.dtype != DataType::kString;
}

}  // namespace lathe
