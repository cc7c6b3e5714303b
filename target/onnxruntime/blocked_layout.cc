#include "target/onnxruntime/blocked_layout.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "absl/algorithm/container.h"
#include "cost/eliminated_nodes.h"
#include "cost/tiles.h"
#include "ir/ops/op_info.h"
#include "ir/ops/params.h"
#include "ir/ops/views.h"
#include "target/onnxruntime/kernel_constraints.h"

namespace lathe {
namespace {

using enum KernelKind;

bool HasWholeBlocks(const Type& type, int block) {
  return type.rank() == 4 &&
         (*type.shape)[1].constant().value_or(1) % block == 0;
}

double CountBlocks(int64_t channels, int block) {
  return std::ceil(static_cast<double>(channels) / block);
}

// The blocked kernels run once for each row of each block of the result.
double CountBlockRows(const Type& y, int block) {
  const Ints sizes = GetSampleSizes(*y.shape);
  return static_cast<double>(sizes[0]) * CountBlocks(sizes[1], block) *
         static_cast<double>(sizes[2]);
}

// The iteration counts of a window over an image. Rows of the padding are
// skipped. Columns that touch it are computed one at a time, with a check for
// each tap.
struct WindowIteration {
  WindowIteration(const Graph& graph, const Node& node, WindowView window) {
    Ints x = GetSampleSizes(*graph.type(node.input(0)).shape);
    const Ints y = GetSampleSizes(*graph.type(node.output()).shape);
    if (const std::optional<PadView> pad =
            FindFoldedPad(graph, node.input(0))) {
      for (const int axis : {0, 1}) {
        window.before[axis] += pad->before[axis + 2];
        x[axis + 2] -= pad->before[axis + 2] + pad->after[axis + 2];
      }
    }
    window.ResolveSamePadding({x[2], x[3]}, /*upper=*/true);
    // The positions along an axis whose taps first...last lie in the image.
    const auto count_inner_positions = [&](int axis, int64_t first,
                                           int64_t last) {
      const auto stride = static_cast<double>(window.strides[axis]);
      const auto from = static_cast<double>(window.before[axis] -
                                            first * window.dilations[axis]);
      const auto to =
          static_cast<double>(x[axis + 2] - 1 + window.before[axis] -
                              last * window.dilations[axis]);
      return std::max(0.0, std::min(std::floor(to / stride) + 1,
                                    static_cast<double>(y[axis + 2])) -
                               std::max(std::ceil(from / stride), 0.0));
    };
    const auto batch = static_cast<double>(y[0]);
    const int64_t height = window.kernel[0], width = window.kernel[1];
    image_rows = rows = batch * static_cast<double>(y[2]);
    // The first, middle and last taps represent all.
    row_taps = batch * static_cast<double>(height * width) *
               (count_inner_positions(0, 0, 0) +
                count_inner_positions(0, height / 2, height / 2) +
                count_inner_positions(0, height - 1, height - 1)) /
               3;
    inner = count_inner_positions(1, 0, width - 1);
    edge = static_cast<double>(y[3]) - inner;
  }

  double rows;
  double image_rows;   // `rows`, before a pointwise Conv merges them.
  double row_taps;     // The taps of one column, over all rows.
  double inner, edge;  // Columns.
};

// Depthwise Convs and pools keep one sum for each column of a tile.
Kernel EstimatePerChannelKernel(KernelKind kind, Kernel kernel,
                                const WindowIteration& iteration,
                                int64_t channels, const Runtime& runtime) {
  const double blocks = CountBlocks(channels, runtime.channel_block_size);
  const double lanes = blocks * runtime.channel_block_size;
  kernel.kind = kind;
  kernel.macs = lanes * iteration.row_taps * iteration.inner;
  kernel.idle_macs =
      lanes * iteration.row_taps *
      (iteration.edge + std::fmod(iteration.inner, runtime.conv_tile_size));
  kernel.elements = lanes * iteration.rows * (iteration.inner + iteration.edge);
  kernel.rows = kernel.slices = blocks * iteration.rows;
  kernel.parts = 0;
  return kernel;
}

// A tile has up to four blocks of outputs. The routine is called for each row
// and each `inputs_per_call` input channels, and adds to what is stored.
Kernel EstimateDenseKernel(KernelKind kind, Kernel kernel,
                           const WindowIteration& iteration,
                           const ConvView& conv, double inputs,
                           double inputs_per_call, const Runtime& runtime) {
  constexpr double kTileBlocks = 4;
  const auto groups = static_cast<double>(conv.group);
  const double blocks =
      CountBlocks(conv.out_channels / conv.group, runtime.channel_block_size);
  const double steps =
      groups * inputs * iteration.row_taps * runtime.channel_block_size;
  const double calls =
      groups * std::ceil(inputs / inputs_per_call) * iteration.rows;
  kernel.kind = kind;
  kernel.macs = steps * blocks * (iteration.inner + iteration.edge);
  kernel.idle_macs =
      steps * (CountTileSlots(iteration.inner, blocks, runtime.conv_tile_size,
                              kTileBlocks) +
               CountTileSlots(iteration.edge, blocks, 1, kTileBlocks)) -
      kernel.macs;
  kernel.elements = calls * blocks * runtime.channel_block_size *
                    (iteration.inner + iteration.edge);
  kernel.rows = calls * std::ceil(blocks / kTileBlocks);
  kernel.slices =
      groups * std::ceil(blocks / kTileBlocks) * iteration.image_rows;
  kernel.parts = 0;
  return kernel;
}

std::optional<BlockedKernel> SelectBlockedConv(const Graph& graph,
                                               const Node& node,
                                               const Kernel& plain,
                                               const Runtime& runtime) {
  const std::optional<ConvView> conv = ConvView::FromNode(graph, node);
  if (!conv || graph.type(conv->x).rank() != 4 ||
      graph.type(node.output()).rank() != 4)
    return std::nullopt;
  const int block = runtime.channel_block_size;
  WindowIteration iteration(graph, node, conv->window);
  if (conv->group > 1 && conv->group == conv->in_channels &&
      conv->group == conv->out_channels) {
    if (conv->group % kChannelAlignment != 0) return std::nullopt;
    return BlockedKernel{EstimatePerChannelKernel(
        kBlockedDepthwise, plain, iteration, conv->group, runtime)};
  }
  if (conv->group == 1 && conv->in_channels < block) {
    return BlockedKernel{
        EstimateDenseKernel(kBlockedFromPlain, plain, iteration, *conv,
                            static_cast<double>(conv->in_channels), 1, runtime),
        /*reads_blocked=*/false};
  }
  const bool fits = conv->group == 1
                        ? conv->in_channels % kChannelAlignment == 0
                        : conv->in_channels / conv->group % block == 0 &&
                              conv->out_channels / conv->group % block == 0;
  if (!fits) return std::nullopt;
  const double inputs =
      CountBlocks(conv->in_channels / conv->group, block) * block;
  if (conv->window.kernel != Ints{1, 1} || !conv->window.IsUnpadded() ||
      FindFoldedPad(graph, conv->x))
    return BlockedKernel{EstimateDenseKernel(kBlockedConv, plain, iteration,
                                             *conv, inputs, block, runtime)};
  // Without strides, the image is one long row.
  if (conv->window.strides == Ints{1, 1}) {
    iteration.inner *= std::exchange(iteration.rows, 1);
    iteration.row_taps = 1;
  }
  constexpr double kPointwiseInputs = 128;
  return BlockedKernel{EstimateDenseKernel(kBlockedPointwise, plain, iteration,
                                           *conv, inputs, kPointwiseInputs,
                                           runtime)};
}

bool IsBlockedResize(const Graph& graph, const Node& node) {
  const auto x = graph.type(node.input(0)).shape;
  const auto y = graph.type(node.output()).shape;
  const bool by_sizes = HasParam(graph, node, Param::kSizes);
  if (node.inputs.size() == 4 && !by_sizes) return false;
  for (size_t axis = 0; axis < 4; ++axis) {
    const std::optional<Dim> scale = (*y)[axis].DivideExactly((*x)[axis]);
    if (!scale || !scale->is_constant() || (axis < 2 && *scale != 1) ||
        (by_sizes && axis >= 2 && !(*x)[axis].is_constant())) {
      return false;
    }
  }
  if (graph.opset() < 11) return true;
  const std::string_view mode = node.attributes.GetString("mode", "nearest");
  const std::string_view coordinates =
      node.attributes.GetString("coordinate_transformation_mode", "half_pixel");
  if (mode == "nearest") {
    return coordinates == "asymmetric" &&
           node.attributes.GetString("nearest_mode", "") == "floor";
  }
  return mode == "linear" &&
         (coordinates == "asymmetric" || coordinates == "half_pixel" ||
          coordinates == "align_corners");
}

// A MaxPool ignores its padding, and an AveragePool must count all of it.
bool CanAbsorbZeroPad(const Graph& graph, const Node& node) {
  if (node.attributes.GetString("auto_pad", "NOTSET") != "NOTSET") return false;
  if (node.op != Op::kAveragePool) return node.op == Op::kConv;
  const std::optional<WindowView> window = WindowView::FromNode(graph, node);
  return window && !window->ceil_mode &&
         (window->IsUnpadded() ||
          node.attributes.GetInt("count_include_pad", 0) != 0);
}

// The operators that stay blocked, but never start a blocked region.
std::optional<BlockedKernel> SelectLayoutPreservingKernel(
    const Graph& graph, const Node& node, const Runtime& runtime,
    Kernel kernel) {
  const Type& x = graph.type(node.input(0));
  const Type& y = graph.type(node.output());
  const auto make_kernel = [&](KernelKind kind, double macs) {
    kernel.kind = kind;
    kernel.macs = macs;
    kernel.parts = 0;
    kernel.rows = kernel.slices = CountBlockRows(y, runtime.channel_block_size);
    return BlockedKernel{kernel};
  };
  const auto all_inputs_satisfy = [&](const auto& predicate) {
    return absl::c_all_of(node.inputs, [&](ValueId id) {
      return !graph.constant(id) && predicate(graph.type(id));
    });
  };
  bool keeps_layout = false;
  switch (node.op) {
    case Op::kRelu:
    case Op::kSigmoid:
    case Op::kTanh:
      keeps_layout = true;
      break;
    case Op::kHardSigmoid:
    case Op::kHardSwish:
    case Op::kGelu:
    case Op::kMsGelu:
    case Op::kMsQuickGelu:
      keeps_layout = runtime.blocks_more_operators;
      break;
    case Op::kBatchNormalization:
      return make_kernel(kBlockedDepthwise, kernel.elements);
    case Op::kMul:
      for (int side = 0; side < 2 && runtime.blocks_more_operators; ++side) {
        if (graph.constant(node.input(side)) &&
            IsPerChannel(graph.type(node.input(side)), y,
                         /*or_scalar=*/false)) {
          return make_kernel(kBlockedDepthwise, kernel.elements);
        }
      }
      [[fallthrough]];
    case Op::kAdd:
    case Op::kSum:
      // A sum that may broadcast is done between Reshapes that expose the
      // blocks.
      keeps_layout = all_inputs_satisfy([&](const Type& type) {
        return type.shape == x.shape ||
               (node.op != Op::kMul && type.rank() == 4 && x.rank() == 4 &&
                (*type.shape)[1] == (*x.shape)[1]);
      });
      if (kernel.rows > 1)
        kernel.rows = kernel.elements / runtime.channel_block_size;
      break;
    case Op::kConcat:
      keeps_layout = node.attributes.GetInt("axis", 0) == 1 &&
                     all_inputs_satisfy([&](const Type& type) {
                       return HasWholeBlocks(type, runtime.channel_block_size);
                     });
      break;
    case Op::kGlobalAveragePool:
    case Op::kGlobalMaxPool:
      if (!HasWholeBlocks(x, runtime.channel_block_size)) break;
      kernel.idle_macs = kernel.elements;
      return make_kernel(kBlockedPool, std::exchange(kernel.elements, 0));
    case Op::kResize:
    case Op::kUpsample:
      if (!IsBlockedResize(graph, node)) break;
      return make_kernel(
          node.attributes.GetString("mode", "nearest") == "nearest"
              ? kBlockedResize
              : kBlockedResizeLinear,
          0);
    case Op::kTranspose:
      if (node.attributes.GetInts("perm") != Ints{0, 2, 3, 1}) break;
      return BlockedKernel{EstimateElementwiseKernel(kBlockedLast, x), true,
                           /*writes_blocked=*/false};
    default:
      break;
  }
  return keeps_layout ? std::optional(BlockedKernel{kernel}) : std::nullopt;
}

}  // namespace

std::optional<BlockedKernel> SelectBlockedKernel(const Graph& graph,
                                                 const Node& node,
                                                 const Runtime& runtime,
                                                 const Kernel& plain,
                                                 bool operands_blocked) {
  const Type& y = graph.type(node.output());
  if (runtime.channel_block_size == 0 || !RunsInFloat32(y) || y.rank() != 4)
    return std::nullopt;
  if (node.op == Op::kConv) {
    std::optional<BlockedKernel> conv =
        SelectBlockedConv(graph, node, plain, runtime);
    const auto get_padding_bytes = [&](const Type& image) {
      return image.GetSampleByteSize().value_or(0) *
             (GetPaddingRatio(image, runtime.channel_block_size) - 1);
    };
    if (conv)
      conv->kernel.bytes +=
          get_padding_bytes(y) +
          (conv->reads_blocked ? get_padding_bytes(graph.type(node.input(0)))
                               : 0);
    return conv;
  }
  if (node.op == Op::kMaxPool || node.op == Op::kAveragePool) {
    const std::optional<WindowView> window = WindowView::FromNode(graph, node);
    if (!window || node.output(1) ||
        !HasWholeBlocks(y, runtime.channel_block_size))
      return std::nullopt;
    return BlockedKernel{EstimatePerChannelKernel(
        kBlockedPool, plain, WindowIteration(graph, node, *window),
        (*y.shape)[1].sample(), runtime)};
  }
  if (node.op == Op::kTranspose &&
      node.attributes.GetInts("perm") == Ints{0, 3, 1, 2}) {
    const NodeId user = graph.GetSoleUser(node.output());
    // The runtime sinks the Transpose instead, past most other operators.
    NodeId source = graph.producer(node.input(0));
    if (source && (graph.node(source).op == Op::kSlice ||
                   graph.node(source).op == Op::kGather))
      source = graph.producer(graph.node(source).input(0));
    const bool is_not_sunk = !source || IsReshaping(graph.node(source).op) ||
                             graph.node(source).op == Op::kMatMul;
    const bool converts = is_not_sunk && user &&
                          graph.node(user).op == Op::kConv &&
                          graph.constant(graph.node(user).input(1));
    const auto conv =
        converts ? SelectBlockedConv(graph, graph.node(user), plain, runtime)
                 : std::nullopt;
    if (conv && conv->reads_blocked) {
      Kernel conversion = EstimateElementwiseKernel(kBlockedLast, y);
      conversion.slices = CountBlockRows(y, runtime.channel_block_size);
      return BlockedKernel{conversion, /*reads_blocked=*/false};
    }
  }
  return operands_blocked
             ? SelectLayoutPreservingKernel(
                   graph, node, runtime,
                   AddPaddingWork(plain, y, runtime.channel_block_size))
             : std::nullopt;
}

double GetPaddingRatio(const Type& image, int block) {
  const int64_t channels = image.rank() == 4 ? (*image.shape)[1].sample() : 0;
  return channels > 0 ? CountBlocks(channels, block) * block /
                            static_cast<double>(channels)
                      : 1;
}

Kernel AddPaddingWork(Kernel kernel, const Type& image, int block) {
  kernel.elements *= GetPaddingRatio(image, block);
  kernel.bytes *= GetPaddingRatio(image, block);
  return kernel;
}

Kernel EstimateConversionKernel(KernelKind kind, const Type& image, int block) {
  // Planes that lie a multiple of 4 KB apart evict each other from the cache,
  // once there are more of them than it has ways.
  constexpr double kConflictingPlaneSize = 1024, kCacheAssociativity = 8;
  const Ints sizes = GetSampleSizes(*image.shape);
  Kernel kernel = EstimateElementwiseKernel(kind, image);
  const bool conflicts =
      static_cast<double>(std::min<int64_t>(sizes[1], block)) >
          kCacheAssociativity &&
      std::fmod(static_cast<double>(sizes[2]) * static_cast<double>(sizes[3]),
                kConflictingPlaneSize) == 0;
  kernel.slices = static_cast<double>(sizes[0]) * CountBlocks(sizes[1], block);
  kernel.rows = conflicts ? kernel.elements : 0;
  kernel.bytes *= (1 + GetPaddingRatio(image, block)) / 2;
  return kernel;
}

std::optional<PadView> FindFoldedPad(const Graph& graph, ValueId value) {
  const Node* node = graph.Producer(value, Op::kPad);
  const NodeId user = node ? graph.GetSoleUser(value) : NodeId();
  if (!user || !CanAbsorbZeroPad(graph, graph.node(user))) return std::nullopt;
  return GetSpatialZeroPad(graph, *node);
}

bool IsPerChannel(const Type& constant, const Type& x, bool or_scalar) {
  if (constant.rank() == 0) return or_scalar;
  if (!constant.shape || x.rank().value_or(0) < 2) return false;
  Shape expected_shape(x.shape->size(), 1);
  expected_shape[1] = (*x.shape)[1];
  return constant.shape == expected_shape ||
         constant.shape ==
             Shape(expected_shape.begin() + 1, expected_shape.end());
}

}  // namespace lathe
