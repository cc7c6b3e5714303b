#include "target/openvino/openvino_kernels.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <numeric>
#include <optional>
#include <utility>

#include "absl/algorithm/container.h"
#include "ir/ops/op_info.h"
#include "ir/ops/views.h"
#include "ir/permutation.h"

namespace lathe {
namespace {

using enum KernelKind;

// The sample size of `axis`, at least 1. A missing axis has size 1.
double GetAxisSize(const Type& type, size_t axis) {
  return type.shape && axis < type.shape->size()
             ? std::max(static_cast<double>((*type.shape)[axis].sample()), 1.0)
             : 1;
}

// The product of the sample sizes of the axes in [begin, end).
double MultiplyAxes(const Type& type, size_t begin, size_t end = SIZE_MAX) {
  double product = 1;
  for (end = std::min<size_t>(end, type.rank().value_or(0)); begin < end;
       ++begin)
    product *= GetAxisSize(type, begin);
  return std::min(product, 1e18);
}

// The pixels of all images in the batch.
double CountPositions(const Type& image) {
  return GetAxisSize(image, 0) * MultiplyAxes(image, 2);
}

double GetLastAxisSize(const Type& type) {
  return GetAxisSize(type, type.rank().value_or(0) - 1);
}

class KernelEstimator {
 public:
  KernelEstimator(const Graph& graph, const Node& node, const Kernel& generic,
                  bool channels_last, int lane_count)
      : graph_(graph),
        node_(node),
        x_(graph.type(node.input(0))),
        y_(graph.type(node.output())),
        kernel_(generic),
        channels_last_(channels_last),
        lane_count_(lane_count) {}

  Kernel EstimateWork() {
    const Op op = node_.op;
    if (IsPointwise(op) || IsBroadcasting(op) || op == Op::kBatchNormalization)
      return EstimateElementwise();
    if (IsResize(op)) return EstimateResize();
    if (IsSoftmax(op)) return EstimateSoftmax();
    if (!channels_last_) return EstimatePlanar();
    if (const auto window = WindowView::FromNode(graph_, node_))
      return IsPool(op) ? EstimatePool(*window) : EstimateConv(*window);
    if (IsReduction(op) || IsGlobalPool(op)) return EstimateReduction();
    switch (op) {
      case Op::kTranspose:
        return EstimateTranspose();
      case Op::kInstanceNormalization:
      case Op::kDepthToSpace:
        kernel_.rows = CountPositions(y_);
        return kernel_;
      case Op::kConcat:
      case Op::kPad:
      case Op::kSlice:
      case Op::kSplit:
      case Op::kTile:
        return EstimateCopy();
      default:
        return kernel_;
    }
  }

 private:
  // The SIMD registers that hold `channel_count` channels.
  double CountVectors(double channel_count) const {
    return std::ceil(channel_count / lane_count_);
  }
  // A partial register is loaded and stored with a mask, which is slow.
  bool HasPartialVector(double channel_count) const {
    return std::fmod(channel_count, lane_count_) != 0;
  }
  static double CountTaps(const WindowView& window) {
    return absl::c_accumulate(window.kernel, 1.0, std::multiplies<>());
  }

  Kernel EstimateElementwise() {
    if (node_.op == Op::kHardSwish) return EstimateElementwiseKernel(kRelu, y_);
    const double inner_size =
        channels_last_ ? GetAxisSize(y_, 1) : GetLastAxisSize(y_);
    const bool broadcasts = absl::c_any_of(node_.inputs, [&](ValueId input) {
      const double count = MultiplyAxes(graph_.type(input), 0);
      return count > 1 && count < MultiplyAxes(y_, 0);
    });
    // The inner loop covers the innermost axis, even if its size is 1.
    kernel_.rows = broadcasts ? kernel_.elements / inner_size : 1;
    // With dynamic shapes, each inner loop is a call of the compiled code.
    constexpr double kRowsPerCall = 10;
    if (!HasStaticShape(y_) && kernel_.kind != kHardSigmoid)
      kernel_.rows = kRowsPerCall * kernel_.elements / inner_size;
    return kernel_;
  }

  Kernel EstimateResize() {
    const bool is_nearest =
        node_.attributes.GetString("mode", "nearest") == "nearest";
    const bool resizes_channels = GetAxisSize(x_, 1) != GetAxisSize(y_, 1);
    kernel_.elements = MultiplyAxes(y_, 0);
    kernel_.rows = CountPositions(y_);
    if (channels_last_ && !resizes_channels) {
      kernel_.kind = is_nearest ? kBlockedResize : kBlockedResizeLinear;
      return kernel_;
    }
    // The kernels assume that axis 1 holds the channels. An NHWC tensor in the
    // channels-last layout has its height innermost, which is the slowest case.
    kernel_.kind = channels_last_ && !is_nearest ? kResizeLinearLast
                   : is_nearest                  ? kResizeNearest
                                                 : kResizeLinear;
    kernel_.rows = kernel_.elements / GetLastAxisSize(y_);
    constexpr double kChannelAxisSlowdown = 2;
    if (resizes_channels && kernel_.kind != kResizeLinearLast)
      kernel_.elements *= kChannelAxisSlowdown;
    return kernel_;
  }

  // Any axis but the last is vectorized across the axes after it.
  Kernel EstimateSoftmax() {
    const std::optional<Ints> axes = GetSoftmaxAxes(graph_, node_);
    if (!axes) return kernel_;
    const double row_count =
        kernel_.rows /
        std::min(MultiplyAxes(x_, axes->back() + 1), lane_count_ * lane_count_);
    kernel_ = EstimateElementwiseKernel(kSoftmax, y_);
    kernel_.rows = row_count;
    return kernel_;
  }

  // A Concat or Split of contiguous parts shares its memory with them.
  Kernel EstimatePlanar() const {
    if ((node_.op == Op::kConcat || node_.op == Op::kSplit) &&
        HasStaticShape(y_) &&
        MultiplyAxes(y_, 0, GetAxis(graph_, node_).value_or(0)) == 1)
      return {};
    return kernel_;
  }

  Kernel EstimateConv(const WindowView& window) {
    const auto group = static_cast<double>(
        std::max<int64_t>(node_.attributes.GetInt("group", 1), 1));
    const bool transposed = node_.op == Op::kConvTranspose;
    const double input_channels = GetAxisSize(x_, 1),
                 output_channels = GetAxisSize(y_, 1), taps = CountTaps(window);
    const bool depthwise = group > 1 && group == input_channels &&
                           group == output_channels && !transposed;
    // Each group of a grouped Conv is padded to whole registers.
    const double width = depthwise ? output_channels : output_channels / group,
                 vectors = CountVectors(width) * (depthwise ? 1 : group);
    const double steps = CountPositions(transposed ? x_ : y_) * taps;
    const double macs_per_vector = steps * lane_count_ * input_channels / group;
    kernel_.kind = transposed  ? kConvTranspose
                   : depthwise ? kBlockedDepthwise
                   : taps == 1 ? kBlockedPointwise
                               : kBlockedConv;
    kernel_.macs = macs_per_vector * vectors;
    // Each tap restarts the loop over the input channels.
    constexpr double kMacsPerTap = 6, kMaskedMacOverhead = 0.4;
    kernel_.idle_macs = kMacsPerTap * steps * vectors;
    // With one register of outputs, each multiplication needs its own load.
    constexpr double kSingleVectorOverhead = 0.3;
    if (width <= lane_count_ && !depthwise)
      kernel_.idle_macs += kSingleVectorOverhead * kernel_.macs;
    kernel_.parts = 0;
    if (HasPartialVector(width) && !depthwise) {
      kernel_.idle_macs += kMaskedMacOverhead * macs_per_vector * group;
      kernel_.parts = CountPositions(y_) * group;
    }
    kernel_.elements = CountPositions(y_) * vectors * lane_count_ +
                       (transposed ? 0 : MultiplyAxes(x_, 0));
    kernel_.rows = CountPositions(y_) / GetLastAxisSize(y_) * vectors;
    return kernel_;
  }

  Kernel EstimatePool(const WindowView& window) {
    const double channel_count = GetAxisSize(y_, 1);
    kernel_.kind = kBlockedPool;
    kernel_.elements =
        CountPositions(y_) * CountVectors(channel_count) * lane_count_;
    kernel_.macs = kernel_.elements * CountTaps(window);
    kernel_.rows = HasPartialVector(channel_count) ? CountPositions(y_) : 0;
    return kernel_;
  }

  Kernel EstimateReduction() {
    const bool reduces_channels = GetAxisSize(x_, 1) != GetAxisSize(y_, 1);
    kernel_.kind = kReduce;
    kernel_.parts = 0;
    kernel_.rows = reduces_channels || HasPartialVector(GetAxisSize(x_, 1))
                       ? CountPositions(x_)
                       : 0;
    return kernel_;
  }

  // Both the operand and the result have axis 1 innermost.
  Kernel EstimateTranspose() const {
    const std::optional<Permutation> order = GetPermutation(graph_, node_);
    if (!order) return kernel_;
    const Permutation layout = GetChannelsLastOrder(order->rank());
    return EstimateTransposeKernel(
        {.dtype = x_.dtype, .shape = layout.Apply(*x_.shape)},
        layout.Inverse().ComposeWith(*order).ComposeWith(layout));
  }

  // Copies a position at a time if the channels or the column stride change,
  // and else an image row at a time.
  Kernel EstimateCopy() {
    const bool is_strided = node_.op == Op::kSlice &&
                            2 * GetLastAxisSize(y_) <= GetLastAxisSize(x_) + 1;
    if (node_.op == Op::kSlice) kernel_.parts = 0;
    kernel_.rows = CountPositions(y_) * std::max(kernel_.parts, 1.0);
    if (GetAxisSize(x_, 1) == GetAxisSize(y_, 1) && !is_strided)
      kernel_.rows /= GetLastAxisSize(y_);
    return kernel_;
  }

  const Graph& graph_;
  const Node& node_;
  const Type &x_, &y_;  // Of the first operand and the first result.
  Kernel kernel_;
  bool channels_last_;
  double lane_count_;
};

}  // namespace

Permutation GetChannelsLastOrder(int rank) {
  Ints axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  std::rotate(axes.begin() + 1, axes.begin() + 2, axes.end());
  return Permutation(std::move(axes));
}

bool CanBeChannelsLast(const Type& type) {
  return type.rank() >= 3 && type.rank() <= 5;
}

bool HasStaticShape(const Type& type) {
  return type.shape && absl::c_all_of(*type.shape, [](const Dim& size) {
           return size.is_constant();
         });
}

Kernel EstimateOpenVinoKernel(const Graph& graph, const Node& node,
                              const Kernel& generic, bool channels_last,
                              int lane_count) {
  return KernelEstimator(graph, node, generic, channels_last, lane_count)
      .EstimateWork();
}

std::optional<Kernel> EstimateReorderKernel(const Type& type,
                                            bool to_channels_last) {
  if (!CanBeChannelsLast(type) || GetAxisSize(type, 1) == 1 ||
      MultiplyAxes(type, 2) == 1)
    return std::nullopt;
  return EstimateElementwiseKernel(to_channels_last ? kToBlocked : kFromBlocked,
                                   type);
}

}  // namespace lathe
