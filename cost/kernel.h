#ifndef COST_KERNEL_H_
#define COST_KERNEL_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "ir/graph.h"
#include "ir/permutation.h"

// A Kernel counts work. A Profile converts the counts to time.

// Each kind has a name, and the kind whose rates it takes from a profile that
// is older than it.
// clang-format off
#define LATHE_KERNEL_KINDS(X)                                                  \
  X(kView, "view", kView)                    /* Reshape and the like */        \
  X(kCopy, "copy", kCopy)                    /* Slice, Expand, Tile... */      \
  X(kConcat, "concat", kCopy)                                                  \
  X(kSplit, "split", kCopy)                                                    \
  X(kPad, "pad", kCopy)                                                        \
  X(kGather, "gather", kCopy)                                                  \
  X(kScatter, "scatter", kCopy)                                                \
  X(kTranspose, "transpose", kTranspose)                                       \
  X(kTransposeRuns, "transpose_runs", kCopy) /* The last axis stays */         \
  X(kTransposeMatrix, "transpose_matrix", kTransposeMatrix) /* One moves */    \
  X(kDepthToSpace, "depth_to_space", kIndexed)                                 \
  X(kArithmetic, "arithmetic", kArithmetic)  /* Add, Mul, Max... */            \
  X(kRelu, "relu", kArithmetic)              /* And Clip, Neg, Abs... */       \
  X(kHardSigmoid, "hard_sigmoid", kArithmetic)                                 \
  X(kDivide, "divide", kDivide)              /* Div, Sqrt, Reciprocal */       \
  X(kSelect, "select", kSelect)              /* Comparisons, Cast, PRelu... */ \
  X(kWhere, "where", kSelect)                                                  \
  X(kSigmoid, "sigmoid", kSigmoid)           /* Sigmoid, Tanh, Exp */          \
  X(kSilu, "silu", kSigmoid)                                                   \
  X(kErf, "erf", kErf)                       /* Erf, Log, Elu... */            \
  X(kGelu, "gelu", kErf)                                                       \
  X(kBiasGelu, "bias_gelu", kErf)                                              \
  X(kScalarMath, "scalar_math", kScalarMath) /* Whatever is not vectorized */  \
  X(kBatchNorm, "batch_norm", kBatchNorm)                                      \
  X(kNormalize, "normalize", kNormalize)     /* Layer norms */                 \
  X(kSkipNormalize, "skip_normalize", kNormalize) /* With a residual sum */    \
  X(kInstanceNorm, "instance_norm", kNormalize)                                \
  X(kSoftmax, "softmax", kSoftmax)                                             \
  X(kReduce, "reduce", kReduce)              /* Over the last axes */          \
  X(kReduceStrided, "reduce_strided", kReduceStrided)                          \
  X(kMatMul, "matmul", kMatMul)              /* By a constant matrix */        \
  X(kMatMulUnpacked, "matmul_unpacked", kMatMulUnpacked)                       \
  X(kMatMulVector, "matmul_vector", kMatMulUnpacked) /* Of single rows */      \
  X(kRecurrent, "recurrent", kRecurrent)     /* LSTM and RNN */                \
  X(kGru, "gru", kRecurrent)                                                   \
  X(kConv, "conv", kConv)                                                      \
  X(kPointwise, "pointwise", kConv)                                            \
  X(kDepthwise, "depthwise", kDepthwise)                                       \
  X(kConvTranspose, "conv_transpose", kConvTranspose)                          \
  X(kPool, "pool", kPool)                                                      \
  X(kResizeNearest, "resize_nearest", kResizeNearest)                          \
  X(kResizeLinear, "resize_linear", kResizeLinear)                             \
  X(kResizeLinearLast, "resize_linear_last", kResizeLinear) /* Of NHWC */      \
  X(kBlockedConv, "blocked_conv", kBlockedConv)                                \
  X(kBlockedPointwise, "blocked_pointwise", kBlockedPointwise)                 \
  X(kBlockedFromPlain, "blocked_from_plain", kBlockedFromPlain) /* A Conv */   \
  X(kBlockedDepthwise, "blocked_depthwise", kBlockedDepthwise)                 \
  X(kBlockedPool, "blocked_pool", kBlockedPool)                                \
  X(kBlockedResize, "blocked_resize", kBlockedResize)                          \
  X(kBlockedResizeLinear, "blocked_resize_linear", kResizeNearest)             \
  X(kFusedSum, "fused_sum", kView)           /* A Conv's residual */           \
  X(kToBlocked, "to_blocked", kToBlocked)                                      \
  X(kFromBlocked, "from_blocked", kFromBlocked)                                \
  X(kBlockedLast, "blocked_channels_last", kFromBlocked) /* From or to NHWC */ \
  X(kQuantize, "quantize", kQuantize)        /* And dequantize */              \
  X(kQuantizedConv, "quantized_conv", kQuantizedConv)                          \
  X(kQuantizedMatMul, "quantized_matmul", kQuantizedConv)                      \
  X(kBlockwiseMatMul, "blockwise_matmul", kMatMul) /* MatMulNBits */           \
  X(kQuantizedDepthwise, "quantized_depthwise", kQuantizedConv)                \
  X(kIndexed, "indexed", kIndexed)           /* An element at a time */        \
  X(kControl, "control", kControl)           /* Entering a subgraph */
// clang-format on

namespace lathe {

enum class KernelKind : uint8_t {
#define LATHE_ENUMERATOR(kind, name, version1_kind) kind,
  LATHE_KERNEL_KINDS(LATHE_ENUMERATOR)
#undef LATHE_ENUMERATOR
};

inline constexpr std::string_view kKernelKindNames[] = {
#define LATHE_NAME(kind, name, version1_kind) name,
    LATHE_KERNEL_KINDS(LATHE_NAME)
#undef LATHE_NAME
};
inline constexpr size_t kKernelKindCount = std::size(kKernelKindNames);

// One call of a runtime's routine, at sample sizes.
struct Kernel {
  // The same work, fused into the preceding kernel: no call or memory traffic.
  Kernel AsFused() const;

  KernelKind kind = KernelKind::kView;
  double macs = 0;  // Multiply-accumulates.
  // Multiplier slots left idle because the tile is too small to fill the
  // pipeline.
  double idle_macs = 0;
  double elements = 0;  // Elements produced, gathered or reduced.
  double rows = 0;      // Starts of the inner loop.
  double parts = 0;     // Matrices, operands or time steps.
  double bytes = 0;     // Activations read and written.
  double weight_bytes = 0;
  bool fused = false;  // Part of the preceding kernel's call.
  // These two take no time; RuntimeModel::SplitKernel reads them.
  Op op = Op::kOther;  // The operator, if the kernel executes a single node.
  // The independent pieces along the axes that threads can share: image rows,
  // channels or matrices, by kind.
  double slices = 1;
};

// How a runtime distributes one kernel over its threads.
struct KernelSplit {
  int thread_count = 1;  // The size of the thread pool.
  // The tasks of equal size. A single task runs on the calling thread.
  double task_count = 1;
  double dispatch_count = 1;   // Fork-join rounds, if `task_count` exceeds 1.
  double serial_fraction = 0;  // The share of the work outside the tasks.
};

// Whether `value` is a constant, or computed from constants by at most `depth`
// levels of nodes, which runtimes fold at load time.
bool IsWeight(const Graph& graph, ValueId value, int depth = 3);

// The kernel that executes `node` as written. Nullopt if the operator or a
// required shape is unknown.
std::optional<Kernel> EstimateKernel(const Graph& graph, const Node& node);

// `count` products of an m x k by a k x n matrix, without their memory traffic.
// `is_packed` tells that the second matrix is a weight, packed at load time.
Kernel EstimateMatMulKernel(double count, double m, double k, double n,
                            bool is_packed);
// The same work on 8-bit integers.
Kernel EstimateQuantizedKernel(Kernel kernel, const Type& result);
Kernel EstimateTransposeKernel(const Type& operand, const Permutation& order);
// The same reduction over elements that lie `stride` apart.
Kernel EstimateStridedReduction(Kernel kernel, double stride);

// A kernel that reads and writes each element of `type` once.
Kernel EstimateElementwiseKernel(KernelKind kind, const Type& type);

}  // namespace lathe

#endif  // COST_KERNEL_H_
