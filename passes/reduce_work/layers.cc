// Merges layers, and moves them to the lower-resolution side of a Resize or
// pool.

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstdint>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "ir/lazy_tensor.h"
#include "ir/ops/op_info.h"
#include "ir/ops/views.h"
#include "passes/reduce_work/rewrites.h"
#include "passes/utils/convolution.h"
#include "passes/utils/linear.h"
#include "passes/utils/upsampling.h"
#include "target/onnxruntime/blocked_layout.h"

namespace lathe {
namespace {

// The limit on computing the merged weights of two layers.
constexpr double kMaxMultiplications = 3e8;

// The product of an m x k and a k x n matrix.
Floats MultiplyMatrices(const Floats& a, const Floats& b, int64_t m) {
  const int64_t k = std::ssize(a) / m, n = std::ssize(b) / k;
  Floats product(m * n);
  for (int64_t i = 0; i < m; ++i) {
    for (int64_t j = 0; j < k; ++j) {
      const float factor = a[i * k + j];
      for (int64_t l = 0; l < n; ++l)
        product[i * n + l] += factor * b[j * n + l];
    }
  }
  return product;
}

// Whether the magnitude of `weight` keeps a product of two such weights within
// float32's normal range.
bool HasSafeMagnitude(const Tensor& weight) {
  float max_magnitude = 0;
  for (const float element : ReadFloats(weight))
    max_magnitude = std::isfinite(element)
                        ? std::max(max_magnitude, std::abs(element))
                        : FLT_MAX;
  return max_magnitude > 0x1p-30F && max_magnitude < 0x1p30F;
}

std::optional<Declined> CheckMergeable(const Tensor& first,
                                       const Tensor& second,
                                       double multiplications) {
  if (multiplications > kMaxMultiplications)
    return Decline(Why::kTooLarge,
                   absl::StrCat("merging the weights takes ", multiplications,
                                " multiplications, above the limit of ",
                                kMaxMultiplications));
  if (HasSafeMagnitude(first) && HasSafeMagnitude(second)) return std::nullopt;
  return Decline(
      Why::kImprecise,
      "the product of the weights may overflow or underflow float32");
}

// A grouped Conv's weights, with zeros between the groups.
Floats ExpandGroupedWeights(const Convolution& conv) {
  const Floats weights = ReadFloats(conv.weight);
  const int64_t row = conv.weight.size() / conv.output_channels(),
                per_group = conv.output_channels() / conv.group;
  Floats dense(weights.size() * conv.group);
  for (int64_t o = 0; o < conv.output_channels(); ++o)
    std::copy_n(&weights[o * row], row,
                &dense[(o * conv.group + o / per_group) * row]);
  return dense;
}

// Conv1x1(Conv(x, w), v) => Conv(x, v * w).
Proposal MergeConvs(const Site& site) {
  const auto first = Convolution::FromOutput(site.graph, site.node.input(0));
  const auto second =
      first ? Convolution::FromNode(site.graph, site.node) : std::nullopt;
  if (!second || !second->IsPointwise() ||
      second->input_channels() != first->output_channels())
    return NoMatch();
  const int64_t outputs = second->output_channels();
  const double row = static_cast<double>(first->weight.size() * first->group) /
                     static_cast<double>(first->output_channels());
  // Better SIMD lane utilization offsets some added arithmetic.
  constexpr double kMaxWeightGrowthRatio = 8;
  if (row * static_cast<double>(outputs) >
      kMaxWeightGrowthRatio *
          static_cast<double>(first->weight.size() + second->weight.size()))
    return NoMatch();
  if (auto declined =
          CheckMergeable(first->weight, second->weight,
                         row * static_cast<double>(second->weight.size())))
    return *std::move(declined);
  Convolution merged = *first;
  Ints dims = first->weight.dims();
  dims[0] = outputs;
  dims[1] = first->input_channels();
  merged.group = 1;
  merged.weight = CreateLazyTensor(
      dims, std::max(first->weight.depth(), second->weight.depth()), [=] {
        return MultiplyMatrices(ReadFloats(second->weight),
                                ExpandGroupedWeights(*first), outputs);
      });
  merged.bias =
      MultiplyMatrices(ReadFloats(second->weight), first->bias, outputs);
  for (int64_t o = 0; o < outputs; ++o) merged.bias[o] += second->bias[o];
  Patch patch = site.NewPatch();
  patch.Replace(site.node.output(), merged.EmitNode(patch, first->x));
  return patch;
}

// x * weight + bias, in float32, with a constant matrix and vector.
struct DenseLayer {
  static std::optional<DenseLayer> FromNode(const Graph& graph,
                                            const Node& node) {
    const std::optional<LinearView> view = LinearView::FromNode(graph, node);
    const Tensor* weight = view ? graph.constant(view->weight) : nullptr;
    if (!weight || weight->dtype() != DataType::kFloat32 ||
        weight->size() == 0 || view->x_transposed || view->alpha != 1 ||
        view->beta != 1)
      return std::nullopt;
    const Tensor* bias = graph.constant(view->bias);
    if (view->bias && (!bias || bias->dims() != Ints{view->outputs}))
      return std::nullopt;
    return DenseLayer{view->x,
                      view->weight_transposed
                          ? TransposeTensor(*weight, Permutation::Reversed(2))
                          : *weight,
                      bias ? ReadFloats(*bias) : Floats()};
  }

  ValueId x;
  Tensor weight;
  Floats bias;  // May be empty.
};

// (x * w + b) * v + c => x * (w * v) + (b * v + c).
Proposal MergeDenseLayers(const Site& site) {
  const Graph& graph = site.graph;
  const NodeId producer = graph.producer(site.node.input(0));
  const auto first = producer
                         ? DenseLayer::FromNode(graph, graph.node(producer))
                         : std::nullopt;
  const auto second =
      first ? DenseLayer::FromNode(graph, site.node) : std::nullopt;
  if (!second || first->weight.dims()[1] != second->weight.dims()[0])
    return NoMatch();
  const int64_t inputs = first->weight.dims()[0],
                outputs = second->weight.dims()[1];
  if (inputs * outputs > first->weight.size() + second->weight.size())
    return NoMatch();
  if (auto declined =
          CheckMergeable(first->weight, second->weight,
                         static_cast<double>(inputs) *
                             static_cast<double>(second->weight.size())))
    return *std::move(declined);
  Patch patch = site.NewPatch();
  const ValueId weight = patch.AddConstant(
      CreateLazyTensor({inputs, outputs},
                       std::max(first->weight.depth(), second->weight.depth()),
                       [=] {
                         return MultiplyMatrices(ReadFloats(first->weight),
                                                 ReadFloats(second->weight),
                                                 inputs);
                       }),
      site.node.input(1));
  Floats bias =
      first->bias.empty()
          ? Floats(outputs)
          : MultiplyMatrices(first->bias, ReadFloats(second->weight), 1);
  for (size_t o = 0; o < second->bias.size(); ++o) bias[o] += second->bias[o];
  // Only a Gemm has a bias, and so the operand is a matrix.
  patch.Replace(
      site.node.output(),
      first->bias.empty() && second->bias.empty()
          ? patch.Add(Op::kMatMul, {first->x, weight})
          : AddGemm(patch, first->x, weight,
                    patch.AddConstant(CreateFloatTensor({outputs}, bias))));
  return patch;
}

// Whether each result is a weighted mean of positions of the same channel.
bool IsSpatialAverage(const Graph& graph, const Node& node) {
  if (node.op != Op::kAveragePool)
    return node.op == Op::kGlobalAveragePool || IsSpatialResize(graph, node);
  const std::optional<WindowView> window = WindowView::FromNode(graph, node);
  return window && window->AlwaysOverlapsInput() &&
         (window->IsUnpadded() ||
          node.attributes.GetInt("count_include_pad", 0) == 0);
}

bool IncreasesElementCount(const Graph& graph, const Node& node) {
  return graph.type(node.output()).GetSampleElementCount() >
         graph.type(node.input(0)).GetSampleElementCount();
}

// Conv1x1(Resize(x)) => Resize(Conv1x1(x)).
Proposal MoveConvBeforeUpsampling(const Site& site) {
  const Graph& graph = site.graph;
  const NodeId producer = graph.producer(site.node.input(0));
  if (!producer || !IsSpatialResize(graph, graph.node(producer)))
    return NoMatch();
  const Node& resize = graph.node(producer);
  const std::optional<Convolution> conv =
      Convolution::FromNode(graph, site.node);
  if (!conv || !conv->IsPointwise() || !IncreasesElementCount(graph, resize))
    return NoMatch();
  // Only nearest-neighbor resizing commutes with an activation.
  const Activation activation =
      resize.attributes.GetString("mode", "nearest") == "nearest"
          ? Activation::FromSoleUser(graph, site.node.output())
          : Activation{.y = site.node.output()};
  Patch patch = site.NewPatch();
  patch.Replace(
      activation.y,
      CloneOnImage(
          patch, resize,
          activation.EmitNode(patch, conv->EmitNode(patch, resize.input(0)))));
  return patch;
}

// AveragePool(Conv1x1(x)) => Conv1x1(AveragePool(x)), and a Resize likewise.
Proposal MoveConvAfterPooling(const Site& site) {
  const Graph& graph = site.graph;
  const auto conv = Convolution::FromOutput(graph, site.node.input(0));
  if (!conv || !conv->IsPointwise() || !GetChannelCount(graph, conv->x) ||
      !IsSpatialAverage(graph, site.node) ||
      IncreasesElementCount(graph, site.node))
    return NoMatch();
  Patch patch = site.NewPatch();
  patch.Replace(site.node.output(),
                conv->EmitNode(patch, CloneOnImage(patch, site.node, conv->x)));
  return patch;
}

// Whether `node` is an activation that commutes exactly with a maximum.
bool IsNonDecreasing(const Graph& graph, const Node& node) {
  if (node.op == Op::kLeakyRelu)
    return node.attributes.GetFloat("alpha", 0) >= 0;
  if (node.op != Op::kPRelu)
    return node.op == Op::kRelu || node.op == Op::kClip;
  const Tensor* slopes = graph.constant(node.input(1));
  return slopes &&
         IsPerChannel(Type::FromTensor(*slopes), graph.type(node.input(0)),
                      /*or_scalar=*/true) &&
         absl::c_all_of(slopes->ToDoubles(),
                        [](double slope) { return slope >= 0; });
}

// MaxPool(f(x)) => f(MaxPool(x)), for a non-decreasing activation f.
Proposal MoveActivationAfterPooling(const Site& site) {
  const Graph& graph = site.graph;
  const NodeId producer = graph.producer(site.node.input(0));
  if (!producer || site.node.output(1) ||
      !IsNonDecreasing(graph, graph.node(producer)))
    return NoMatch();
  // A window that lies wholly in the padding gives the lowest float.
  const std::optional<WindowView> window =
      WindowView::FromNode(graph, site.node);
  if (!window || !window->AlwaysOverlapsInput()) return NoMatch();
  const Activation activation{&graph.node(producer)};
  Patch patch = site.NewPatch();
  patch.Replace(
      site.node.output(),
      activation.EmitNode(
          patch, patch.CloneNode(site.node, {activation.node->input(0)})));
  return patch;
}

// The window radius on each axis, if `node` is a centered MaxPool that
// preserves the shape.
std::optional<Ints> GetPoolRadii(const Graph& graph, const Node& node) {
  const std::optional<WindowView> window =
      node.op == Op::kMaxPool ? WindowView::FromNode(graph, node)
                              : std::nullopt;
  if (!window || node.output(1) || !window->AlwaysOverlapsInput() ||
      window->strides != Ints(window->rank(), 1))
    return std::nullopt;
  Ints radii;
  for (int axis = 0; axis < window->rank(); ++axis) {
    const int64_t radius = radii.emplace_back(window->kernel[axis] / 2);
    if (window->kernel[axis] % 2 == 0 ||
        (!window->same_padding &&
         (window->before[axis] != radius || window->after[axis] != radius)))
      return std::nullopt;
  }
  return radii;
}

// MaxPool<9>(x) => MaxPool<5>(MaxPool<5>(x)), if the inner pool already exists,
// as in spatial pyramid pooling.
Proposal ReuseSmallerPool(const Site& site) {
  constexpr int kMaxUserCount = 16;
  const Graph& graph = site.graph;
  const ValueId x = site.node.input(0);
  const std::optional<Ints> radii = GetPoolRadii(graph, site.node);
  if (!radii || graph.use_count(x) > kMaxUserCount) return NoMatch();
  Choice choice;
  for (const Use use : graph.uses(x)) {
    const Node& sibling = graph.node(use.node);
    const std::optional<Ints> sibling_radii = GetPoolRadii(graph, sibling);
    if (!sibling_radii || sibling_radii == radii ||
        sibling.block != site.node.block ||
        !absl::c_equal(*sibling_radii, *radii, std::less_equal()))
      continue;
    Ints remaining_radii, kernel;
    for (size_t axis = 0; axis < radii->size(); ++axis)
      kernel.push_back(2 * remaining_radii.emplace_back(
                               (*radii)[axis] - (*sibling_radii)[axis]) +
                       1);
    Patch patch = site.NewPatch();
    patch.Replace(
        site.node.output(),
        patch.Add(Op::kMaxPool, {sibling.output()},
                  {{"kernel_shape", kernel},
                   {"pads",
                    PadView{remaining_radii, remaining_radii}.GetFlatPads()}}));
    choice.push_back({std::move(patch)});
  }
  return choice;
}

}  // namespace

std::vector<Rewrite> GetLayerRewrites() {
  using enum Op;
  // All are late, so that batch norms and Transposes between layers are removed
  // first.
  return {MarkAssumesFinite(
              {"consecutive-convs", {kConv}, MergeConvs, /*late=*/true}),
          MarkAssumesFinite({"consecutive-matmuls",
                             {kGemm, kMatMul},
                             MergeDenseLayers,
                             /*late=*/true}),
          MarkAssumesFinite({"conv-before-upsampling",
                             {kConv},
                             MoveConvBeforeUpsampling,
                             /*late=*/true}),
          MarkAssumesFinite({"conv-after-pooling",
                             {kAveragePool, kGlobalAveragePool, kResize},
                             MoveConvAfterPooling,
                             /*late=*/true}),
          // MaxPool's result for a NaN depends on its position in the window.
          {.name = "pool-of-pool",
           .roots = {kMaxPool},
           .propose = ReuseSmallerPool,
           .late = true,
           .assumes_finite = true},
          {.name = "activation-after-pooling",
           .roots = {kMaxPool},
           .propose = MoveActivationAfterPooling,
           .late = true,
           .assumes_finite = true}};
}

}  // namespace lathe
