#include "target/onnxruntime/kernel_splits.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/op_set.h"

namespace lathe {
namespace {

using enum KernelKind;

// The runtime splits a loop once its own estimate of the work reaches about
// 200,000 cycles. These are the resulting element counts, by cost per element.
constexpr double kMinCheapElements = 88'000;
constexpr double kMinExponentialElements = 62'000;
constexpr double kMinExpensiveElements = 9'000;
// Other loops have tasks of a fixed size.
constexpr double kErfTaskElements = 4096, kRowTaskElements = 16'384;
constexpr double kMatrixTaskMacs = 65'536;

constexpr double kNeverSplit = std::numeric_limits<double>::infinity();

// The element count from which the runtime splits an elementwise operator.
double GetMinSplitElements(Op op) {
  using enum Op;
  static constexpr OpSet kCheapOps = {kAbs,
                                      kAdd,
                                      kAnd,
                                      kCeil,
                                      kDiv,
                                      kEqual,
                                      kFloor,
                                      kGreater,
                                      kGreaterOrEqual,
                                      Op::kHardSigmoid,
                                      kHardSwish,
                                      kLess,
                                      kLessOrEqual,
                                      kMax,
                                      kMin,
                                      kMul,
                                      kNeg,
                                      kOr,
                                      kPow,
                                      kPRelu,
                                      kQuantizeLinear,
                                      kReciprocal,
                                      Op::kRelu,
                                      kSoftsign,
                                      kSqrt,
                                      kSub,
                                      kTanh,
                                      kThresholdedRelu,
                                      kXor};
  static constexpr OpSet kExpensiveOps = {kCelu, kElu,  kLeakyRelu, kLog,
                                          kMish, kSelu, kSoftplus};
  if (kCheapOps.Contains(op)) return kMinCheapElements;
  if (kExpensiveOps.Contains(op)) return kMinExpensiveElements;
  if (op == kExp || op == Op::kSigmoid) return kMinExponentialElements;
  if (op == kClip) return kRowTaskElements + 1;
  if (op == Op::kErf) return kErfTaskElements + 1;
  return kNeverSplit;
}

class KernelSplitter {
 public:
  KernelSplitter(const Kernel& kernel, int thread_count)
      : kernel_(kernel), thread_count_(thread_count) {}

  KernelSplit SplitKernel() const {
    // An epilogue runs inside the tasks of the preceding kernel.
    if (kernel_.fused) return SplitEvenly(0, /*dispatch_count=*/0);
    switch (kernel_.kind) {
      case kBlockedConv:
      case kBlockedDepthwise:
      case kBlockedFromPlain:
      case kBlockedPointwise:
      case kBlockedPool:
      case kFromBlocked:
      case kToBlocked:
      case kPool:
      case kResizeLinear:
        return SplitIntoTasks(kernel_.slices);
      case kBiasGelu:
      case kQuantizedDepthwise:
        return SplitEvenly(0);
      case kNormalize:
      case kSkipNormalize:
        return SplitIntoTasks(kernel_.rows);
      case kSoftmax:
        return SplitIntoTasks(std::min(
            kernel_.rows, CountTasks(kernel_.elements, kRowTaskElements)));
      case kGelu:
      case kSilu:
        return SplitIntoTasks(CountTasks(kernel_.elements, kErfTaskElements));
      case kBlockedResizeLinear:
        return SplitEvenly(2 * kRowTaskElements);
      case kReduce:
      case kReduceStrided:
        return kernel_.rows > 1 ? SplitEvenly(kMinExpensiveElements)
                                : KernelSplit();
      case kBlockedLast:  // Only the conversion to the blocked layout.
        return kernel_.slices > 1 ? SplitEvenly(kMinCheapElements)
                                  : KernelSplit();
      case kResizeLinearLast:
        return SplitEvenly(kMinCheapElements);
      case kGather:
        return SplitEvenly(kMinExponentialElements);
      case kCopy:
        return SplitEvenly(kernel_.op == Op::kExpand ? kMinCheapElements
                                                     : kNeverSplit);
      case kConcat:
      case kSplit:  // Each operand or result is a copy of its own.
        return SplitEvenly(kMinCheapElements * kernel_.parts, kernel_.parts);
      case kTransposeRuns:  // Only if a single axis moves.
        return SplitEvenly(kernel_.parts == 0 ? kMinCheapElements
                                              : kNeverSplit);
      case kTransposeMatrix:  // One matrix after another.
        return SplitEvenly(0, kernel_.parts);
      case kConv:
      case kDepthwise:
      case kPointwise:
      case kMatMul:
      case kMatMulUnpacked:
      case kMatMulVector:
      case kQuantizedConv:
      case kQuantizedMatMul:
      case kBlockwiseMatMul:
        // Several matrices are split by matrix, however small they are.
        return kernel_.parts > 1 ? SplitIntoTasks(kernel_.slices)
                                 : SplitEachProduct();
      case kConvTranspose:
      case kGru:
      case kRecurrent: {
        // Scattering the columns, or computing the gates, is not split.
        constexpr double kMacsPerSerialElement = 40;
        const double serial_macs = kMacsPerSerialElement * kernel_.elements;
        KernelSplit split = SplitEachProduct();
        split.serial_fraction =
            serial_macs / std::max(serial_macs + kernel_.macs, 1.0);
        return split;
      }
      default:
        return SplitEvenly(GetMinSplitElements(kernel_.op));
    }
  }

 private:
  double CountTasks(double work, double task_work) const {
    return std::min<double>(std::ceil(work / task_work), thread_count_);
  }

  KernelSplit SplitIntoTasks(double task_count,
                             double dispatch_count = 1) const {
    return {thread_count_, task_count, dispatch_count};
  }

  // One task for each thread if the kernel has at least `min_elements`.
  KernelSplit SplitEvenly(double min_elements,
                          double dispatch_count = 1) const {
    return SplitIntoTasks(kernel_.elements >= min_elements ? thread_count_ : 1,
                          dispatch_count);
  }

  // The matrix products run one after another, and each is split by its size.
  KernelSplit SplitEachProduct() const {
    const double product_count = std::max(kernel_.parts, 1.0);
    return SplitIntoTasks(
        CountTasks(kernel_.macs / product_count, kMatrixTaskMacs),
        product_count);
  }

  const Kernel& kernel_;
  int thread_count_;
};

}  // namespace

KernelSplit SplitOrtKernel(const Kernel& kernel, int thread_count) {
  return KernelSplitter(kernel, thread_count).SplitKernel();
}

}  // namespace lathe
