#include "ir/ops/views.h"

#include <algorithm>
#include <cfloat>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "ir/ops/op_info.h"
#include "ir/ops/params.h"

namespace lathe {
namespace {

// Exporters write this or more for "to the end". No dynamic axis is that long.
constexpr int64_t kDimSizeUpperBound = 1'000'000'000;

bool AreAllInRange(const Ints& list, int64_t low) {
  return absl::c_all_of(
      list, [&](int64_t x) { return x >= low && x < kDimSizeUpperBound; });
}

// The axes that the node lists, or the first `count`.
std::optional<Ints> GetAxesOrLeadingAxes(const Graph& graph, const Node& node,
                                         size_t count, int rank) {
  std::optional<Ints> axes =
      HasParam(graph, node, Param::kAxes)
          ? GetIntsParam(graph, node, Param::kAxes)
          : Permutation::Identity(static_cast<int>(count)).axes();
  if (!axes || axes->size() != count) return std::nullopt;
  return NormalizeAxes(*std::move(axes), rank);
}

// A slice bound as an index in [low, high].
std::optional<Dim> ClampBound(const Dim& bound, const Dim& size, const Dim& low,
                              const Dim& high) {
  if (!size.is_constant() && bound.IsAtLeast(kDimSizeUpperBound)) return high;
  if (bound.IsAtLeast(0)) return Min(bound, high);
  if (bound.is_constant() && bound.sample() < 0) {
    const bool is_before_start =
        !size.is_constant() && bound.sample() <= -kDimSizeUpperBound;
    return is_before_start ? low : Max(bound + size, low);
  }
  if ((0 - bound).IsAtLeast(1)) return Max(bound + size, low);
  return std::nullopt;
}

}  // namespace

std::optional<int> NormalizeAxis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) return std::nullopt;
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

std::optional<Ints> NormalizeAxes(Ints axes, int rank) {
  std::vector<bool> seen(rank);
  for (int64_t& axis : axes) {
    const std::optional<int> normalized = NormalizeAxis(axis, rank);
    if (!normalized || seen[*normalized]) return std::nullopt;
    seen[*normalized] = true;
    axis = *normalized;
  }
  return axes;
}

std::optional<int> GetAxis(const Graph& graph, const Node& node) {
  const std::optional<int> rank = graph.type(node.input(0)).rank();
  if (!rank) return std::nullopt;
  int64_t default_axis = 0;
  if (IsSoftmax(node.op)) default_axis = graph.opset() >= 13 ? -1 : 1;
  if (node.op == Op::kFlatten || node.op == Op::kQuantizeLinear ||
      node.op == Op::kDequantizeLinear) {
    default_axis = 1;
  }
  if (node.op == Op::kTopK || node.op == Op::kLayerNormalization ||
      node.op == Op::kRMSNormalization) {
    default_axis = -1;
  }
  const int64_t axis = node.attributes.GetInt("axis", default_axis);
  if (node.op == Op::kFlatten && axis == *rank) return rank;
  return NormalizeAxis(axis, *rank);
}

std::optional<Permutation> GetPermutation(const Graph& graph,
                                          const Node& node) {
  if (node.op != Op::kTranspose) return std::nullopt;
  const std::optional<int> rank = graph.type(node.input(0)).rank();
  const auto* perm = node.attributes.Get<Ints>("perm");
  if (perm == nullptr) {
    return rank ? std::optional(Permutation::Reversed(*rank)) : std::nullopt;
  }
  if (rank && *rank != std::ssize(*perm)) return std::nullopt;
  return Permutation::FromAxes(*perm);
}

std::optional<Ints> GetUnitAxes(const Graph& graph, const Node& node) {
  const Type& x = graph.type(node.input(0));
  if (!x.shape) return std::nullopt;
  const auto rank = static_cast<int>(x.shape->size());
  std::optional<Ints> axes = GetIntsParam(graph, node, Param::kAxes);
  if (node.op == Op::kUnsqueeze && axes) {
    axes = NormalizeAxes(*axes, rank + static_cast<int>(axes->size()));
  } else if (node.op != Op::kSqueeze || axes == Ints{}) {
    return std::nullopt;  // Runtimes disagree on an empty list.
  } else if (axes) {
    axes = NormalizeAxes(*axes, rank);
  } else if (!HasParam(graph, node, Param::kAxes) && x.GetStaticShape()) {
    axes = FindUnitAxes(*x.shape);
  }
  if (axes) absl::c_sort(*axes);
  return axes;
}

std::optional<double> GetSplatFloat(const Graph& graph, ValueId value) {
  const Tensor* tensor = graph.constant(value);
  if (tensor == nullptr || !IsFloat(tensor->dtype())) return std::nullopt;
  return tensor->GetSplatValue();
}

std::optional<double> GetBroadcastScalar(const Graph& graph, ValueId value,
                                         ValueId other) {
  const Tensor* tensor = graph.constant(value);
  if (tensor == nullptr || tensor->size() != 1 ||
      tensor->rank() > graph.type(other).rank().value_or(0)) {
    return std::nullopt;
  }
  return GetSplatFloat(graph, value);
}

std::optional<Ints> GetSoftmaxAxes(const Graph& graph, const Node& node) {
  const std::optional<int> axis = GetAxis(graph, node);
  if (!IsSoftmax(node.op) || !axis) return std::nullopt;
  if (graph.opset() >= 13) return Ints{*axis};
  Ints axes(*graph.type(node.input(0)).rank() - *axis);
  absl::c_iota(axes, *axis);
  return axes;
}

std::optional<Ints> GetResizedAxes(const Graph& graph, const Node& node) {
  const std::optional<int> rank = graph.type(node.input(0)).rank();
  if (!rank || node.attributes.GetString("keep_aspect_ratio_policy",
                                         "stretch") != "stretch")
    return std::nullopt;
  return NormalizeAxes(
      node.attributes.GetInts("axes", Permutation::Identity(*rank).axes()),
      *rank);
}

std::optional<std::vector<std::string>> GetEinsumTerms(const Graph& graph,
                                                       const Node& node) {
  const std::vector<std::string> sides = absl::StrSplit(
      absl::StrReplaceAll(node.attributes.GetString("equation", ""),
                          {{" ", ""}}),
      "->");
  std::vector<std::string> terms = absl::StrSplit(sides[0], ',');
  if (sides.size() > 2 || terms.size() != node.inputs.size())
    return std::nullopt;
  constexpr std::string_view kDigits = "9876543210";
  std::string_view ellipsis;
  for (size_t i = 0; i < terms.size(); ++i) {
    const int rank = graph.type(node.inputs[i]).rank().value_or(-1);
    const int64_t ellipsis_rank = rank - std::ssize(terms[i]) + 3;
    if (absl::StrContains(terms[i], "...") && ellipsis_rank >= 0 &&
        ellipsis_rank <= std::ssize(kDigits)) {
      absl::StrReplaceAll(
          {{"...", kDigits.substr(kDigits.size() - ellipsis_rank)}}, &terms[i]);
      if (ellipsis_rank > std::ssize(ellipsis))
        ellipsis = kDigits.substr(kDigits.size() - ellipsis_rank);
    }
    if (std::ssize(terms[i]) != rank) return std::nullopt;
  }
  // Without "->", the result has the ellipsis and then each letter that occurs
  // once.
  std::string result = absl::StrReplaceAll(sides.size() == 2 ? sides[1] : "...",
                                           {{"...", ellipsis}});
  for (char letter = 'A'; sides.size() == 1 && letter <= 'z'; ++letter) {
    if (absl::c_count(sides[0], letter) == 1) result += letter;
  }
  terms.push_back(result);
  for (const std::string& term : terms) {
    const auto is_unique_letter = [&](char letter) {
      return absl::ascii_isalnum(letter) && absl::c_count(term, letter) == 1;
    };
    if (!absl::c_all_of(term, is_unique_letter)) return std::nullopt;
  }
  return terms;
}

std::optional<ReduceView> ReduceView::FromNode(const Graph& graph,
                                               const Node& node) {
  const std::optional<int> rank = graph.type(node.input(0)).rank();
  if (!IsReduction(node.op) || !rank) return std::nullopt;
  std::optional<Ints> axes = Ints{};
  if (node.op == Op::kArgMax || node.op == Op::kArgMin) {
    axes = Ints{node.attributes.GetInt("axis", 0)};
  } else if (HasParam(graph, node, Param::kAxes)) {
    axes = GetIntsParam(graph, node, Param::kAxes);
  }
  if (axes) axes = NormalizeAxes(*axes, *rank);
  if (!axes) return std::nullopt;
  if (axes->empty() && node.attributes.GetInt("noop_with_empty_axes", 0) == 0) {
    axes = Permutation::Identity(*rank).axes();
  }
  absl::c_sort(*axes);
  return ReduceView{*axes, node.attributes.GetInt("keepdims", 1) != 0};
}

std::optional<SliceView> SliceView::FromNode(const Graph& graph,
                                             const Node& node) {
  const std::optional<int> rank = graph.type(node.input(0)).rank();
  if (node.op != Op::kSlice || !rank) return std::nullopt;
  // A bound that is computed at run time still tells how many axes are sliced.
  const auto get_bounds = [&](Param param) -> std::optional<std::vector<Dim>> {
    if (auto known = GetDimsParam(graph, node, param)) return known;
    const auto shape =
        graph.type(GetParamOperand(graph, node, param)).GetStaticShape();
    if (!shape || shape->size() != 1 || (*shape)[0] > *rank)
      return std::nullopt;
    std::vector<Dim> unknown((*shape)[0]);
    for (Dim& dim : unknown) dim = Dim::CreateUnknown();
    return unknown;
  };
  const auto starts = get_bounds(Param::kStarts);
  const auto ends = get_bounds(Param::kEnds);
  if (!starts || !ends || starts->size() != ends->size()) return std::nullopt;
  const auto axes = GetAxesOrLeadingAxes(graph, node, starts->size(), *rank);
  const auto steps = HasParam(graph, node, Param::kSteps)
                         ? GetIntsParam(graph, node, Param::kSteps)
                         : Ints(starts->size(), 1);
  if (!axes || !steps || steps->size() != starts->size() ||
      !AreAllInRange(*steps, -kDimSizeUpperBound) ||
      absl::c_linear_search(*steps, 0)) {
    return std::nullopt;
  }
  SliceView view;
  for (size_t i = 0; i < starts->size(); ++i) {
    view.ranges.push_back(
        {static_cast<int>((*axes)[i]), (*starts)[i], (*ends)[i], (*steps)[i]});
  }
  return view;
}

std::optional<Dim> SliceView::Range::GetFirstIndex(const Dim& size) const {
  return ClampBound(start, size, 0, step > 0 ? size : size - 1);
}

std::optional<Dim> SliceView::Range::GetLength(const Dim& size) const {
  if (step < 0) {
    // ONNX Runtime reads such an end as "to the beginning"; ONNX does not.
    if (!size.IsAtLeast(1) || end.IsAtLeast(kDimSizeUpperBound))
      return std::nullopt;
  }
  const std::optional<Dim> first = GetFirstIndex(size);
  const std::optional<Dim> last = step > 0
                                      ? ClampBound(end, size, 0, size)
                                      : ClampBound(end, size, -1, size - 1);
  if (!first || !last) return std::nullopt;
  return CeilDiv(Max(step > 0 ? *last - *first : *first - *last, 0),
                 std::abs(step));
}

std::optional<PadView> PadView::FromNode(const Graph& graph, const Node& node) {
  if (node.op != Op::kPad) return std::nullopt;
  const std::optional<int> rank = graph.type(node.input(0)).rank();
  const std::optional<Ints> pads = GetIntsParam(graph, node, Param::kPads);
  if (!rank || !pads || pads->size() % 2 != 0 ||
      !AreAllInRange(*pads, -kDimSizeUpperBound)) {
    return std::nullopt;
  }
  const size_t count = pads->size() / 2;
  const std::optional<Ints> axes =
      GetAxesOrLeadingAxes(graph, node, count, *rank);
  if (!axes || (!HasParam(graph, node, Param::kAxes) &&
                std::cmp_not_equal(count, *rank))) {
    return std::nullopt;
  }
  PadView view{Ints(*rank), Ints(*rank),
               node.attributes.GetString("mode", "constant"),
               GetScalarParam(graph, node, Param::kFill, 0)};
  for (size_t i = 0; i < count; ++i) {
    view.before[(*axes)[i]] = (*pads)[i];
    view.after[(*axes)[i]] = (*pads)[count + i];
  }
  return view;
}

bool PadView::AddsConstant() const {
  return mode == "constant" && fill && AreAllInRange(GetFlatPads(), 0);
}

Ints PadView::GetFlatPads() const {
  Ints pads = before;
  pads.insert(pads.end(), after.begin(), after.end());
  return pads;
}

std::optional<ClipView> ClipView::FromNode(const Graph& graph,
                                           const Node& node) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (!IsFloat(graph.type(node.output()).dtype)) return std::nullopt;
  std::optional<ClipView> view;
  if (node.op == Op::kRelu) view = {node.input(0), 0, kInfinity};
  if (node.op == Op::kClip) {
    // Clip's own default is the largest finite number.
    const DataType dtype = graph.type(node.output()).dtype;
    const double largest = dtype == DataType::kFloat32   ? FLT_MAX
                           : dtype == DataType::kFloat64 ? DBL_MAX
                                                         : kInfinity;
    const std::optional<double> low =
        GetScalarParam(graph, node, Param::kMin, -largest);
    const std::optional<double> high =
        GetScalarParam(graph, node, Param::kMax, largest);
    if (low && high) view = {node.input(0), *low, *high};
  }
  for (int side = 0; (node.op == Op::kMin || node.op == Op::kMax) &&
                     node.inputs.size() == 2 && side < 2;
       ++side) {
    if (const auto bound = GetBroadcastScalar(graph, node.inputs[1 - side],
                                              node.inputs[side])) {
      view = {node.inputs[side], node.op == Op::kMax ? *bound : -kInfinity,
              node.op == Op::kMin ? *bound : kInfinity};
    }
  }
  // This also rejects bounds that are NaN.
  return view && view->low <= view->high ? view : std::nullopt;
}

bool IsNeverNegative(const Graph& graph, ValueId x) {
  const NodeId id = graph.producer(x);
  if (!id) return false;
  const std::optional<ClipView> clip =
      ClipView::FromNode(graph, graph.node(id));
  return (clip && clip->low >= 0) || graph.node(id).op == Op::kSigmoid;
}

std::optional<int64_t> ComputeTotalSamePadding(const Dim& size, int64_t extent,
                                               int64_t stride) {
  if (stride == 1) return extent - 1;
  if (!size.is_constant()) return std::nullopt;
  return extent - 1 - (size.sample() + stride - 1) % stride;
}

std::optional<WindowView> WindowView::FromNode(const Graph& graph,
                                               const Node& node) {
  const Attributes& attributes = node.attributes;
  Ints kernel = attributes.GetInts("kernel_shape");
  if (!IsPool(node.op)) {
    if (node.op != Op::kConv && node.op != Op::kConvTranspose &&
        node.op != Op::kConvInteger && node.op != Op::kQLinearConv) {
      return std::nullopt;
    }
    const std::optional<Ints> weight =
        graph.type(node.input(node.op == Op::kQLinearConv ? 3 : 1))
            .GetStaticShape();
    if (!weight || weight->size() < 3) return std::nullopt;
    const Ints actual(weight->begin() + 2, weight->end());
    if (!kernel.empty() && kernel != actual) return std::nullopt;
    kernel = actual;
  }
  const size_t rank = kernel.size();
  const std::string_view auto_pad = attributes.GetString("auto_pad", "NOTSET");
  const bool explicit_pads = auto_pad == "NOTSET" || auto_pad.empty();
  const Ints pads = attributes.GetInts("pads", Ints(2 * rank));
  WindowView view{.kernel = kernel,
                  .strides = attributes.GetInts("strides", Ints(rank, 1)),
                  .dilations = attributes.GetInts("dilations", Ints(rank, 1)),
                  .same_padding = !explicit_pads && auto_pad != "VALID",
                  .ceil_mode = attributes.GetInt("ceil_mode", 0) != 0};
  const int x_rank = static_cast<int>(rank) + 2;
  if (rank == 0 ||
      graph.type(node.input(0)).rank().value_or(x_rank) != x_rank ||
      view.strides.size() != rank || view.dilations.size() != rank ||
      pads.size() != 2 * rank || !AreAllInRange(kernel, 1) ||
      !AreAllInRange(view.strides, 1) || !AreAllInRange(view.dilations, 1) ||
      !AreAllInRange(pads, 0) || (!explicit_pads && pads != Ints(2 * rank))) {
    return std::nullopt;
  }
  view.before.assign(pads.begin(), pads.begin() + view.rank());
  view.after.assign(pads.begin() + view.rank(), pads.end());
  return view;
}

void WindowView::ResolveSamePadding(absl::Span<const Dim> sizes, bool upper) {
  if (!same_padding) return;
  WindowView resolved = *this;
  for (int axis = 0; axis < rank(); ++axis) {
    const std::optional<int64_t> total =
        ComputeTotalSamePadding(sizes[axis], GetExtent(axis), strides[axis]);
    if (!total) return;
    const int64_t amount = std::max<int64_t>(*total, 0);
    resolved.before[axis] = (amount + (upper ? 0 : 1)) / 2;
    resolved.after[axis] = amount - resolved.before[axis];
  }
  *this = resolved;
  same_padding = false;
}

bool WindowView::IsUnpadded() const {
  if (same_padding || ceil_mode) return kernel == Ints(rank(), 1) && !ceil_mode;
  return before == Ints(rank()) && after == Ints(rank());
}

std::optional<ConvView> ConvView::FromNode(const Graph& graph,
                                           const Node& node) {
  const bool transposed = node.op == Op::kConvTranspose;
  if (node.op != Op::kConv && !transposed) return std::nullopt;
  std::optional<WindowView> window = WindowView::FromNode(graph, node);
  if (!window) return std::nullopt;
  const Ints weight = *graph.type(node.input(1)).GetStaticShape();
  const int64_t group = node.attributes.GetInt("group", 1);
  if (group < 1 || CountElements(weight).value_or(0) == 0 ||
      weight[0] % group != 0) {
    return std::nullopt;
  }
  const int64_t in = transposed ? weight[0] : weight[1] * group;
  const int64_t out = transposed ? weight[1] * group : weight[0];
  const Tensor* bias = graph.constant(node.input(2));
  if (bias != nullptr && bias->dims() != Ints{out}) return std::nullopt;
  return ConvView{
      node.input(0), node.input(1),     node.input(2), transposed, group, in,
      out,           *std::move(window)};
}

std::optional<LinearView> LinearView::FromNode(const Graph& graph,
                                               const Node& node) {
  if (node.op != Op::kGemm && node.op != Op::kMatMul) return std::nullopt;
  const std::optional<Ints> weight = graph.type(node.input(1)).GetStaticShape();
  if (!weight || weight->size() != 2 ||
      CountElements(*weight).value_or(0) == 0) {
    return std::nullopt;
  }
  LinearView view{.x = node.input(0),
                  .weight = node.input(1),
                  .bias = node.input(2),
                  .x_transposed = node.attributes.GetInt("transA", 0) != 0,
                  .weight_transposed = node.attributes.GetInt("transB", 0) != 0,
                  .alpha = node.attributes.GetFloat("alpha", 1),
                  .beta = node.attributes.GetFloat("beta", 1)};
  view.inputs = (*weight)[view.input_axis()];
  view.outputs = (*weight)[view.output_axis()];
  return view;
}

}  // namespace lathe
