#ifndef IR_OP_H_
#define IR_OP_H_

#include <cstdint>
#include <string_view>

// The operators of ONNX's default domain that some code here names.
// clang-format off
#define LATHE_OPS(X) \
  X(Abs) X(Acos) X(Acosh) X(Add) X(And) X(ArgMax) X(ArgMin) X(Asin) X(Asinh) \
  X(Atan) X(Atanh) X(Attention) X(AveragePool) X(BatchNormalization) \
  X(Bernoulli) X(BitShift) X(BitwiseAnd) X(BitwiseNot) X(BitwiseOr) \
  X(BitwiseXor) X(Cast) X(CastLike) X(Ceil) X(Celu) X(Clip) X(Compress) \
  X(Concat) X(Constant) X(ConstantOfShape) X(Conv) X(ConvInteger) \
  X(ConvTranspose) X(Cos) X(Cosh) X(CumSum) X(DepthToSpace) \
  X(DequantizeLinear) X(Div) X(Dropout) X(DynamicQuantizeLinear) X(Einsum) \
  X(Elu) X(Equal) X(Erf) X(Exp) X(Expand) X(Flatten) X(Floor) X(GRU) X(Gather) \
  X(GatherElements) X(GatherND) X(Gelu) X(Gemm) X(GlobalAveragePool) \
  X(GlobalMaxPool) X(Greater) X(GreaterOrEqual) X(GridSample) \
  X(GroupNormalization) X(HardSigmoid) X(HardSwish) X(Hardmax) X(Identity) \
  X(If) X(InstanceNormalization) X(IsInf) X(IsNaN) X(LRN) X(LSTM) \
  X(LayerNormalization) X(LeakyRelu) X(Less) X(LessOrEqual) X(Log) \
  X(LogSoftmax) X(Loop) X(LpPool) X(MatMul) X(MatMulInteger) X(Max) X(MaxPool) \
  X(Mean) X(Min) X(Mish) X(Mod) X(Mul) X(Multinomial) X(Neg) \
  X(NonMaxSuppression) X(NonZero) X(Not) X(OneHot) X(Or) X(PRelu) X(Pad) \
  X(Pow) X(QLinearConv) X(QLinearMatMul) X(QuantizeLinear) X(RMSNormalization) \
  X(RNN) X(RandomNormal) X(RandomNormalLike) X(RandomUniform) \
  X(RandomUniformLike) X(Range) X(Reciprocal) X(ReduceL1) X(ReduceL2) \
  X(ReduceLogSum) X(ReduceLogSumExp) X(ReduceMax) X(ReduceMean) X(ReduceMin) \
  X(ReduceProd) X(ReduceSum) X(ReduceSumSquare) X(Relu) X(Reshape) X(Resize) \
  X(RotaryEmbedding) X(Round) X(Scan) X(ScatterElements) X(ScatterND) X(Selu) \
  X(SequenceAt) X(SequenceConstruct) X(Shape) X(Shrink) X(Sigmoid) X(Sign) \
  X(Sin) X(Sinh) X(Size) X(Slice) X(Softmax) X(Softplus) X(Softsign) \
  X(SpaceToDepth) X(Split) X(SplitToSequence) X(Sqrt) X(Squeeze) X(Sub) X(Sum) \
  X(Swish) X(Tan) X(Tanh) X(ThresholdedRelu) X(Tile) X(TopK) X(Transpose) \
  X(Unique) X(Unsqueeze) X(Upsample) X(Where) X(Xor)

// The contrib operators that ONNX Runtime's own tools write. Their enumerators
// have a prefix: com.microsoft.FusedConv is Op::kMsFusedConv.
#define LATHE_CONTRIB_OPS(X) \
  X(Attention) X(BiasGelu) X(DequantizeLinear) X(DynamicQuantizeLSTM) \
  X(DynamicQuantizeMatMul) X(EmbedLayerNormalization) X(FastGelu) X(FusedConv) \
  X(FusedGemm) X(FusedMatMul) X(GatherBlockQuantized) X(Gelu) \
  X(GroupQueryAttention) X(MatMulBnb4) X(MatMulIntegerToFloat) X(MatMulNBits) \
  X(MultiHeadAttention) X(QAttention) X(QGemm) X(QLinearAdd) \
  X(QLinearAveragePool) X(QLinearConcat) X(QLinearGlobalAveragePool) \
  X(QLinearLeakyRelu) X(QLinearMul) X(QLinearSigmoid) X(QLinearSoftmax) \
  X(QLinearWhere) X(QuantizeLinear) X(QuickGelu) X(RotaryEmbedding) \
  X(SimplifiedLayerNormalization) X(SkipLayerNormalization) \
  X(SkipSimplifiedLayerNormalization)
// clang-format on

namespace lathe {

enum class Op : uint8_t {
  kOther,   // Any other operator; the node carries its name and domain.
  kOutput,  // Makes its operand an output of its block. Not an operator.
#define LATHE_ENUMERATOR(name) k##name,
  LATHE_OPS(LATHE_ENUMERATOR)
#undef LATHE_ENUMERATOR
// clang-format off
#define LATHE_ENUMERATOR(name) kMs##name,
  LATHE_CONTRIB_OPS(LATHE_ENUMERATOR)
#undef LATHE_ENUMERATOR
  // clang-format on
};

inline constexpr std::string_view kMicrosoftDomain = "com.microsoft";

// Whether `op` is one of LATHE_CONTRIB_OPS.
bool IsContribOp(Op op);
// The operator's name, without its domain.
std::string_view GetOpName(Op op);
// "" for the default domain.
std::string_view GetOpDomain(Op op);
// The operator of that name in the default domain, or kOther.
Op FindOpByName(std::string_view name);
// The contrib operator of that domain and name, or kOther.
Op FindContribOp(std::string_view domain, std::string_view name);

}  // namespace lathe

#endif  // IR_OP_H_
