#include "cost/kernel.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "cost/composite_kernels.h"
#include "cost/tiles.h"
#include "ir/op_set.h"
#include "ir/ops/contrib_ops.h"
#include "ir/ops/control_flow.h"
#include "ir/ops/op_info.h"
#include "ir/ops/views.h"

namespace lathe {
namespace {

using enum KernelKind;
using Sizes = std::vector<double>;

Sizes GetSampleDims(const Type& type) {
  Sizes sizes;
  for (const Dim& dim : *type.shape) {
    sizes.push_back(std::max(static_cast<double>(dim.sample()), 0.0));
  }
  return sizes;
}

// The product of sizes[begin, end). At least 1, so that it is a valid divisor.
double MultiplySizes(const Sizes& sizes, size_t begin, size_t end = SIZE_MAX) {
  double product = 1;
  for (size_t i = begin; i < std::min(end, sizes.size()); ++i)
    product *= sizes[i];
  return std::clamp(product, 1.0, 1e18);
}

// How many elements at a time can be copied between tensors of equal rank.
double GetCommonRunLength(const Sizes& a, const Sizes& b) {
  double run = 1;
  for (size_t i = 1; i <= std::min(a.size(), b.size()); ++i) {
    run *= std::min(a[a.size() - i], b[b.size() - i]);
    if (a[a.size() - i] != b[b.size() - i]) break;
  }
  return std::max(run, 1.0);
}

// The length of the inner loop in which `operand` broadcasts to `result`: it is
// contiguous or constant along that loop.
double GetBroadcastRunLength(const Sizes& operand, const Sizes& result) {
  double run = 1;
  std::optional<bool> repeats;
  for (size_t i = 1; i <= result.size(); ++i) {
    const double size = result[result.size() - i];
    if (size <= 1) continue;
    const bool unit = i > operand.size() || operand[operand.size() - i] <= 1;
    if (repeats.value_or(unit) != unit) break;
    repeats = unit;
    run *= size;
  }
  return run;
}

// Biases and other vector parameters take negligible time to read.
bool IsVector(const Type& type) {
  return type.shape->size() <= FindUnitAxes(*type.shape).size() + 1;
}

// Counts `parts` products of an m x k by a k x n matrix.
void CountMatrixProducts(double parts, double m, double k, double n,
                         Kernel& kernel) {
  constexpr double kLanes = 8, kTileRows = 6, kTileVectors = 2;
  // The sums are stored and loaded again after this many steps.
  constexpr double kDepthBlockSize = 128;
  const double vectors = std::ceil(n / kLanes);
  kernel.macs = parts * m * k * n;
  kernel.idle_macs =
      parts * k * kLanes * CountTileSlots(m, vectors, kTileRows, kTileVectors) -
      kernel.macs;
  kernel.rows = parts * m * vectors * std::ceil(k / kDepthBlockSize);
  kernel.parts = kernel.slices = parts;
}

// Counts the work of one node whose operands and results have known ranks.
class WorkCounter {
 public:
  WorkCounter(const Graph& graph, const Node& node)
      : graph_(graph), node_(node), x_(GetOperandSizes(0)) {
    kernel_.op = node.op;
    for (const ValueId input : node.inputs) {
      if (!input) continue;
      const double bytes = graph.type(input).GetSampleByteSize().value_or(0);
      if (!IsWeight(graph, input)) {
        kernel_.bytes += bytes;
      } else if (!IsVector(graph.type(input))) {
        kernel_.weight_bytes += bytes;
      }
    }
    for (const ValueId output : node.outputs) {
      const Type& type = graph.type(output);
      if (output && y_.empty()) y_ = GetSampleDims(type);
      kernel_.elements += type.GetSampleElementCount().value_or(0);
      result_bytes_ += type.GetSampleByteSize().value_or(0);
    }
    kernel_.bytes += result_bytes_;
  }

  std::optional<Kernel> CountWork() {
    const Op op = node_.op;
    if (IsPointwise(op) || IsBroadcasting(op)) return EstimateElementwise();
    if (IsReduction(op) || IsGlobalPool(op)) return EstimateReduction();
    if (IsSoftmax(op)) return EstimateSoftmax();
    if (IsResize(op)) return EstimateResize();
    if (const auto window = WindowView::FromNode(graph_, node_))
      return EstimateWindowOp(*window);
    switch (op) {
      case Op::kBatchNormalization:
        return FinishKernel(kBatchNorm, CountRows(y_, 2));
      case Op::kGroupNormalization:
      case Op::kInstanceNormalization:
        return FinishKernel(kInstanceNorm, CountRows(y_, 2));
      case Op::kLayerNormalization:
      case Op::kRMSNormalization:
        return FinishKernel(kNormalize,
                            CountRows(y_, GetAxis(graph_, node_).value_or(0)));
      case Op::kDequantizeLinear:
      case Op::kDynamicQuantizeLinear:
      case Op::kQuantizeLinear:
        return FinishKernel(kQuantize, 1);
      case Op::kGemm:
      case Op::kMatMul:
      case Op::kMatMulInteger:
      case Op::kQLinearMatMul:
        return EstimateMatMul();
      case Op::kEinsum:
        return EstimateEinsum();
      case Op::kGRU:
      case Op::kLSTM:
      case Op::kRNN:
        return EstimateRecurrent();
      case Op::kTranspose:
        if (const auto order = GetPermutation(graph_, node_)) {
          return EstimateTransposeKernel(graph_.type(node_.input(0)), *order);
        }
        return std::nullopt;
      default:
        return EstimateDataMovement();
    }
  }

 private:
  Sizes GetOperandSizes(size_t index) const {
    const ValueId input = node_.input(index);
    return input ? GetSampleDims(graph_.type(input)) : Sizes();
  }
  static double CountRows(const Sizes& sizes, size_t axis) {
    return MultiplySizes(sizes, 0, axis);
  }

  Kernel FinishKernel(KernelKind kind, double rows) {
    kernel_.kind = kind;
    kernel_.rows = rows;
    return kernel_;
  }

  KernelKind GetElementwiseKind() const {
    using enum Op;
    static constexpr OpSet kArithmeticOps = {kAdd, kMax, kMean, kMin,
                                             kMul, kSub, kSum};
    static constexpr OpSet kPiecewiseLinearOps = {
        kAbs, kCeil, kClip, kFloor, kLeakyRelu, kNeg, Op::kRelu};
    static constexpr OpSet kDivisionOps = {kDiv, kReciprocal, kSoftsign, kSqrt};
    static constexpr OpSet kExponentialOps = {kExp, Op::kSigmoid, kSwish,
                                              kTanh};
    static constexpr OpSet kTranscendentalOps = {Op::kErf, kLog, kElu, kSelu,
                                                 kCelu,    kSin, kCos};
    static constexpr OpSet kSelectOps = {
        kAnd,         kCast,    kCastLike,
        kEqual,       kGreater, kGreaterOrEqual,
        kIsInf,       kIsNaN,   kLess,
        kLessOrEqual, kNot,     kOr,
        kPRelu,       kSign,    kThresholdedRelu,
        kXor};
    if (kArithmeticOps.Contains(node_.op)) return kArithmetic;
    if (kPiecewiseLinearOps.Contains(node_.op)) return KernelKind::kRelu;
    if (node_.op == Op::kHardSigmoid || node_.op == kHardSwish)
      return KernelKind::kHardSigmoid;
    if (node_.op == Op::kGelu) return KernelKind::kGelu;
    if (node_.op == Op::kWhere) return KernelKind::kWhere;
    if (kDivisionOps.Contains(node_.op)) return kDivide;
    if (kExponentialOps.Contains(node_.op)) return KernelKind::kSigmoid;
    if (kTranscendentalOps.Contains(node_.op)) return KernelKind::kErf;
    if (kSelectOps.Contains(node_.op)) return kSelect;
    const Tensor* exponent = graph_.constant(node_.input(1));
    if (node_.op == kPow && exponent && exponent->size() == 1 &&
        (exponent->GetSplatValue() == 2 || exponent->GetSplatValue() == 3)) {
      return KernelKind::kRelu;
    }
    return kScalarMath;
  }

  Kernel EstimateElementwise() {
    double run = MultiplySizes(y_, 0);
    if (IsBroadcasting(node_.op)) {
      for (size_t i = 0; i < node_.inputs.size(); ++i) {
        run = std::min(run, GetBroadcastRunLength(GetOperandSizes(i), y_));
      }
    }
    const double rows = kernel_.elements / run;
    // HardSwish and variadic operators take several passes over the data.
    double pass_count = node_.op == Op::kHardSwish ? 2 : 1;
    if (IsBroadcasting(node_.op) && node_.inputs.size() > 2) {
      pass_count = static_cast<double>(node_.inputs.size() - 1);
    }
    kernel_.elements *= pass_count;
    kernel_.bytes += (pass_count - 1) * 2 * result_bytes_;
    kernel_.parts = pass_count - 1;
    // Their range reduction makes these this many times as slow as Erf.
    constexpr double kSineSlowdown = 3;
    if (node_.op == Op::kSin || node_.op == Op::kCos)
      kernel_.elements *= kSineSlowdown;
    return FinishKernel(GetElementwiseKind(), rows * pass_count);
  }

  std::optional<Kernel> EstimateReduction() {
    const double rows = kernel_.elements;
    kernel_.elements = MultiplySizes(x_, 0);
    if (IsGlobalPool(node_.op)) return FinishKernel(kReduce, rows);
    const std::optional<ReduceView> view = ReduceView::FromNode(graph_, node_);
    if (!view || view->axes.empty()) return FinishKernel(kReduceStrided, rows);
    const bool contiguous =
        MultiplySizes(x_, view->axes.front()) * rows == kernel_.elements;
    const bool vectorized =
        node_.op == Op::kReduceMean || node_.op == Op::kReduceSum ||
        node_.op == Op::kReduceMax || node_.op == Op::kReduceMin;
    const Kernel kernel = FinishKernel(kReduce, rows);
    return contiguous && vectorized
               ? kernel
               : EstimateStridedReduction(
                     kernel, MultiplySizes(x_, view->axes.back() + 1));
  }

  Kernel EstimateSoftmax() {
    const std::optional<Ints> axes = GetSoftmaxAxes(graph_, node_);
    if (!axes) return FinishKernel(kSoftmax, 1);
    const double rows =
        kernel_.elements / MultiplySizes(x_, axes->front(), axes->back() + 1);
    // Any axis but the last is transposed there and back.
    if (MultiplySizes(x_, axes->back() + 1) > 1) {
      kernel_.elements *= 3;
      kernel_.bytes *= 3;
    }
    return FinishKernel(kSoftmax, rows);
  }

  // Whether a nearest Resize runs in the runtime's only vectorized loop, which
  // doubles the last two of four axes.
  bool IsVectorizedDoubling() const {
    if (x_.size() != 4 || y_ != Sizes{x_[0], x_[1], 2 * x_[2], 2 * x_[3]})
      return false;
    const Attributes& attributes = node_.attributes;
    return graph_.opset() < 11 ||
           (attributes.GetString("coordinate_transformation_mode", "") ==
                "asymmetric" &&
            attributes.GetString("nearest_mode", "") == "floor");
  }

  Kernel EstimateResize() {
    const double rows = CountRows(y_, y_.size() - 1);
    if (node_.attributes.GetString("mode", "nearest") != "nearest") {
      const bool channels_last =
          y_.size() == 4 && x_.size() == 4 && x_[1] != y_[1];
      kernel_.slices = CountRows(y_, 2);
      return FinishKernel(channels_last ? kResizeLinearLast : kResizeLinear,
                          rows);
    }
    if (IsVectorizedDoubling()) return FinishKernel(kResizeNearest, rows);
    // Each output element is looked up in an index table, even along axes with
    // a scale of 1. Above rank 4, each also updates a counter for the axes.
    constexpr double kHighRankSlowdown = 8;
    if (y_.size() > 4) kernel_.elements *= kHighRankSlowdown;
    return FinishKernel(kIndexed, rows);
  }

  std::optional<Kernel> EstimateWindowOp(const WindowView& window) {
    if (x_.size() < 3 || y_.size() != x_.size()) return std::nullopt;
    double taps = 1;
    for (const int64_t size : window.kernel) taps *= static_cast<double>(size);
    if (IsPool(node_.op)) {
      kernel_.macs = kernel_.elements * taps;
      kernel_.slices = CountRows(y_, 2);
      return FinishKernel(kPool, CountRows(y_, y_.size() - 1));
    }
    const auto group = static_cast<double>(
        std::max<int64_t>(node_.attributes.GetInt("group", 1), 1));
    if (node_.op == Op::kConvTranspose) {
      CountMatrixProducts(x_[0] * group, y_[1] / group * taps, x_[1] / group,
                          MultiplySizes(x_, 2), kernel_);
      kernel_.elements = x_[0] * MultiplySizes(x_, 2) * y_[1] * taps;
      return FinishKernel(kConvTranspose, x_[0] * x_[1] * MultiplySizes(x_, 2));
    }
    const bool depthwise = group == x_[1] && group > 1;
    CountMatrixProducts(y_[0] * group, y_[1] / group, taps * x_[1] / group,
                        MultiplySizes(y_, 2), kernel_);
    // The operand is gathered into a matrix, unless it is one already.
    const bool direct =
        taps == 1 && MultiplySizes(x_, 2) == MultiplySizes(y_, 2);
    const double gathered = y_[0] * MultiplySizes(y_, 2) * x_[1] * taps;
    if (node_.op != Op::kConv) {
      Kernel kernel =
          QuantizeKernel(FinishKernel(depthwise ? kDepthwise : kConv, 0));
      // Only whole groups of four channels are read in place.
      if (!depthwise && !direct && (group > 1 || std::fmod(x_[1], 4) != 0))
        kernel.rows = gathered / x_[1] * group;
      return kernel;
    }
    kernel_.elements = gathered;
    if (direct && !depthwise) return FinishKernel(kPointwise, kernel_.rows);
    // A single filter has a dedicated routine. Strided gathers are not
    // vectorized.
    if (y_[1] == group) kernel_.idle_macs = 0;
    if (window.strides.back() > 1 || window.rank() > 2) kernel_.elements *= 2;
    return FinishKernel(
        depthwise ? kDepthwise : kConv,
        y_[0] * x_[1] * taps * MultiplySizes(y_, 2, y_.size() - 1));
  }

  Kernel QuantizeKernel(const Kernel& kernel) const {
    return EstimateQuantizedKernel(kernel, graph_.type(node_.output()));
  }

  std::optional<Kernel> EstimateMatMul() {
    const size_t other = node_.op == Op::kQLinearMatMul ? 3 : 1;
    const Sizes b = GetOperandSizes(other);
    if (x_.empty() || b.empty()) return std::nullopt;
    const double k =
        node_.attributes.GetInt("transA", 0) != 0 ? x_.front() : x_.back();
    const double n = b.size() < 2 ? 1 : std::max(y_.back(), 1.0);
    const double parts =
        b.size() <= 2 || y_.size() < 2 ? 1 : CountRows(y_, y_.size() - 2);
    const double m = kernel_.elements / n / parts;
    Kernel product = EstimateMatMulKernel(
        parts, m, k, n, b.size() == 2 && IsWeight(graph_, node_.input(other)));
    product.op = node_.op;
    product.bytes = kernel_.bytes;
    product.weight_bytes = kernel_.weight_bytes;
    if (node_.op != Op::kGemm && node_.op != Op::kMatMul)
      return QuantizeKernel(product);
    // The bias is copied into the result first.
    if (product.kind == kMatMul && node_.input(2))
      product.elements = kernel_.elements;
    return product;
  }

  std::optional<Kernel> EstimateEinsum() {
    absl::flat_hash_map<char, double> sizes;
    size_t operand = 0, axis = 0;
    for (const char letter : node_.attributes.GetString("equation", "")) {
      if (letter == '-') break;
      if (letter == ',') ++operand, axis = 0;
      if (letter == ',' || letter == ' ') continue;
      const Sizes dims = GetOperandSizes(operand);
      if (letter == '.' || axis >= dims.size()) return std::nullopt;
      sizes[letter] = std::max(sizes[letter], dims[axis++]);
    }
    kernel_.macs = 1;
    for (char letter = 'A'; letter <= 'z'; ++letter) {
      if (sizes.contains(letter)) kernel_.macs *= sizes[letter];
    }
    // Einsum transposes and copies all operands and its result, and parses its
    // equation on every call.
    constexpr double kCopyCount = 8, kCallCount = 128;
    kernel_.elements =
        kCopyCount * (kernel_.bytes + kernel_.weight_bytes) / sizeof(float);
    kernel_.parts =
        kCallCount + (y_.size() > 2 ? CountRows(y_, y_.size() - 2) : 1);
    return FinishKernel(kMatMulUnpacked, 0);
  }

  std::optional<Kernel> EstimateRecurrent() {
    const Sizes w = GetOperandSizes(1), r = GetOperandSizes(2);
    if (x_.size() != 3 || w.size() != 3 || r.size() != 3) return std::nullopt;
    const bool batch_first = node_.attributes.GetInt("layout", 0) != 0;
    const double steps = x_[batch_first ? 1 : 0],
                 batch = x_[batch_first ? 0 : 1];
    // The operand is multiplied all at once, the state a step at a time.
    CountMatrixProducts(w[0], steps * batch, w[2], w[1], kernel_);
    const Kernel input_product = kernel_;
    CountMatrixProducts(r[0] * steps, batch, r[2], r[1], kernel_);
    kernel_.macs += input_product.macs;
    kernel_.idle_macs += input_product.idle_macs;
    kernel_.elements = steps * batch * MultiplySizes(r, 0, 2);
    return FinishKernel(node_.op == Op::kGRU ? kGru : kRecurrent,
                        steps * batch * r[0]);
  }

  // Copies `run` elements at a time. Only what is copied is read.
  Kernel EstimateCopy(double run, KernelKind kind = kCopy) {
    const double rows = kernel_.elements / run;
    kernel_.elements = result_bytes_ / sizeof(float);
    kernel_.bytes = 2 * result_bytes_;
    kernel_.weight_bytes = std::min(kernel_.weight_bytes, result_bytes_);
    return FinishKernel(kind, rows);
  }

  // Expand and Tile write each contiguous run of the input once, and replicate
  // blocks of the output from there.
  Kernel EstimateReplication() {
    double copy_count = MultiplySizes(x_, 0) / GetCommonRunLength(x_, y_);
    if (node_.op == Op::kExpand) {
      // Expand finds each run's offset by divisions, and then doubles the
      // block, so the repeat count hardly matters.
      constexpr double kCopiesPerRun = 5;
      copy_count *= kCopiesPerRun;
    } else {
      for (size_t axis = 0; axis < std::min(x_.size(), y_.size()); ++axis) {
        const double repeat_count = y_[axis] / std::max(x_[axis], 1.0);
        copy_count += CountRows(x_, axis) * std::max(repeat_count - 1, 0.0);
      }
    }
    kernel_.elements = result_bytes_ / sizeof(float);
    return FinishKernel(kCopy, copy_count);
  }

  Kernel EstimateDataMovement() {
    const size_t axis = GetAxis(graph_, node_).value_or(0);
    switch (node_.op) {
      case Op::kConcat:
        kernel_.parts = static_cast<double>(node_.inputs.size());
        return EstimateCopy(MultiplySizes(y_, axis) / kernel_.parts, kConcat);
      case Op::kSplit:
        kernel_.parts = static_cast<double>(node_.outputs.size());
        return EstimateCopy(MultiplySizes(y_, axis), kSplit);
      case Op::kGather:
        return EstimateCopy(MultiplySizes(x_, axis + 1), kGather);
      case Op::kPad:
        return EstimateCopy(GetCommonRunLength(x_, y_), kPad);
      case Op::kDepthToSpace:
      case Op::kSpaceToDepth:
        return FinishKernel(kDepthToSpace, 1);
      case Op::kConstantOfShape:
      case Op::kRange:
        return EstimateCopy(MultiplySizes(y_, 0));
      case Op::kExpand:
      case Op::kTile:
        return EstimateReplication();
      case Op::kSlice:
        if (const std::optional<SliceView> slice =
                SliceView::FromNode(graph_, node_)) {
          double run = GetCommonRunLength(x_, y_);
          for (const SliceView::Range& range : slice->ranges) {
            if (range.step != 1)
              run = std::min(run, MultiplySizes(y_, range.axis + 1));
          }
          // Slice iterates over all axes for each element.
          if (run == 1) kernel_.parts = kernel_.elements;
          return EstimateCopy(run);
        }
        return EstimateCopy(GetCommonRunLength(x_, y_));
      case Op::kScatterND:
        kernel_.parts = MultiplySizes(GetOperandSizes(1), 0);
        return EstimateCopy(MultiplySizes(y_, 0), kScatter);
      default:
        kernel_.elements = std::max(kernel_.elements, MultiplySizes(x_, 0));
        return FinishKernel(kIndexed, 1);
    }
  }

  const Graph& graph_;
  const Node& node_;
  Sizes x_, y_;  // The first operand and the first result.
  Kernel kernel_;
  double result_bytes_ = 0;
};

}  // namespace

bool IsWeight(const Graph& graph, ValueId value, int depth) {
  if (!value || graph.constant(value)) return true;
  const NodeId producer = graph.producer(value);
  return producer && depth > 0 && !graph.node(producer).inputs.empty() &&
         absl::c_all_of(graph.node(producer).inputs, [&](ValueId id) {
           return IsWeight(graph, id, depth - 1);
         });
}

std::optional<Kernel> EstimateKernel(const Graph& graph, const Node& node) {
  static constexpr OpSet kViewOps = {Op::kDropout, Op::kIdentity, Op::kShape,
                                     Op::kSize};
  if (IsReshaping(node.op) || kViewOps.Contains(node.op)) return Kernel{};
  if (node.op == Op::kIf) return Kernel{.kind = kControl, .rows = 1};
  if (const std::optional<LoopView> loop = LoopView::FromNode(graph, node)) {
    const Dim trip_count = loop->trip_count.value_or(Dim::kDefaultSample);
    return Kernel{.kind = kControl,
                  .rows = static_cast<double>(trip_count.sample())};
  }
  if (IsContribLayerNorm(graph, node)) {
    return EstimateKernel(graph, {.op = Op::kLayerNormalization,
                                  .inputs = node.inputs,
                                  .attributes = node.attributes,
                                  .outputs = {node.output()}});
  }
  const auto has_shape = [&](ValueId id) {
    return !id || graph.type(id).shape;
  };
  if (node.op == Op::kOther || !absl::c_all_of(node.inputs, has_shape) ||
      !absl::c_all_of(node.outputs, has_shape)) {
    return std::nullopt;
  }
  if (IsCompositeOp(node.op)) {
    const Kernels kernels = EstimateCompositeKernels(graph, node);
    return kernels.empty() ? std::nullopt : std::optional(kernels.front());
  }
  return WorkCounter(graph, node).CountWork();
}

Kernel Kernel::AsFused() const {
  Kernel kernel = *this;
  kernel.fused = true;
  kernel.bytes = 0;
  return kernel;
}

Kernel EstimateMatMulKernel(double count, double m, double k, double n,
                            bool is_packed) {
  Kernel kernel{.kind = kMatMul, .op = Op::kMatMul};
  CountMatrixProducts(count, m, k, n, kernel);
  if (m > 1 && is_packed) return kernel;
  if (m == 1 || n == 1) {
    kernel.kind = kMatMulVector;
    kernel.idle_macs = 0;
    kernel.rows = kernel.elements = count * m * n;
  } else {
    // Each matrix is packed before it is used.
    kernel.kind = kMatMulUnpacked;
    kernel.elements = count * k * std::max(n, 16.0);
  }
  return kernel;
}

Kernel EstimateQuantizedKernel(Kernel kernel, const Type& result) {
  if (kernel.macs > 0 && kernel.kind != kPool) {
    const bool is_matmul =
        kernel.kind >= kMatMul && kernel.kind <= kMatMulVector;
    return {.kind = kernel.kind == kDepthwise ? kQuantizedDepthwise
                    : is_matmul               ? kQuantizedMatMul
                                              : kQuantizedConv,
            .macs = kernel.macs,
            .elements = result.GetSampleElementCount().value_or(0),
            .weight_bytes = kernel.weight_bytes};
  }
  // Activation functions become table look-ups.
  if (kernel.op == Op::kLeakyRelu || kernel.op == Op::kSigmoid)
    kernel.kind = kSelect;
  if (kernel.kind <= kTransposeRuns) kernel.elements /= sizeof(float);
  kernel.bytes /= sizeof(float);
  return kernel;
}

Kernel EstimateTransposeKernel(const Type& operand, const Permutation& order) {
  Kernel kernel = EstimateElementwiseKernel(kTransposeRuns, operand);
  if (!operand.shape) return kernel;
  Sizes sizes = GetSampleDims(operand);
  const Permutation permutation =
      order.DropAxes(FindUnitAxes(ToShape(GetSampleSizes(*operand.shape))));
  std::erase(sizes, 1);
  // Trailing unpermuted axes are copied as contiguous runs. Axes that remain
  // adjacent act as one axis.
  int rank = permutation.rank();
  while (rank > 0 && permutation[rank - 1] == rank - 1) --rank;
  const double run = MultiplySizes(sizes, rank);
  int discontinuity_count = 0, first = rank;
  for (int i = 0; i < rank; ++i) {
    discontinuity_count +=
        permutation[i] != (i == 0 ? 0 : permutation[i - 1] + 1);
    if (permutation[i] != i) first = std::min(first, i);
  }
  if (rank == 0 || run > 1) {
    kernel.rows = kernel.elements / run;
    kernel.elements = kernel.bytes / 2 / sizeof(float);
    // Only a single axis that permutation has a fast loop.
    kernel.parts = discontinuity_count > 3 ? kernel.rows : 0;
  } else if (discontinuity_count <= 2 && (permutation[first] == rank - 1 ||
                                          permutation[rank - 1] == first)) {
    kernel.kind = kTransposeMatrix;
    // The kernel transposes 4x4 tiles, and the remainder element by element.
    const double side =
        sizes[permutation[first] == rank - 1 ? rank - 1 : first];
    kernel.rows = kernel.elements * std::fmod(side, 4) / std::max(side, 1.0);
    kernel.parts = MultiplySizes(sizes, 0, first);
  } else {
    kernel.kind = kTranspose;
  }
  return kernel;
}

Kernel EstimateStridedReduction(Kernel kernel, double stride) {
  kernel.kind = kReduceStrided;
  // A long stride of a power of two uses few sets of the cache.
  if (std::fmod(stride, 128) == 0 && kernel.elements >= 64 * kernel.rows)
    kernel.parts = kernel.elements;
  return kernel;
}

Kernel EstimateElementwiseKernel(KernelKind kind, const Type& type) {
  return {.kind = kind,
          .elements = type.GetSampleElementCount().value_or(0),
          .rows = 1,
          .bytes = 2 * type.GetSampleByteSize().value_or(0)};
}

}  // namespace lathe
