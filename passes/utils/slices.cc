#include "passes/utils/slices.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "ir/lazy_tensor.h"
#include "ir/ops/views.h"
#include "passes/utils/reshapes.h"

namespace lathe {
namespace {

struct StridedRange {
  int64_t first, length, step;
};

// The range that a Slice selects on each axis that it changes.
std::optional<std::map<int, StridedRange>> GetStridedRanges(const Graph& graph,
                                                            const Node& node) {
  const std::optional<SliceView> slice = SliceView::FromNode(graph, node);
  const std::optional<Shape>& shape = graph.type(node.input(0)).shape;
  if (!slice || !shape) return std::nullopt;
  std::map<int, StridedRange> ranges;
  for (const SliceView::Range& range : slice->ranges) {
    const Dim& size = (*shape)[range.axis];
    const std::optional<Dim> first = range.GetFirstIndex(size),
                             length = range.GetLength(size);
    if (range.step == 1 && length == size) continue;
    if (!size.is_constant() || !first || !length || !first->is_constant() ||
        !(length->constant() > 0))
      return std::nullopt;
    ranges[range.axis] = {first->sample(), length->sample(), range.step};
  }
  return ranges;
}

// Returns nullopt unless `node` concatenates static sizes along `axis`.
std::optional<Ints> GetConcatOperandSizes(const Graph& graph, const Node& node,
                                          int axis) {
  if (node.op != Op::kConcat || GetAxis(graph, node) != axis)
    return std::nullopt;
  Shape sizes;
  for (const ValueId part : node.inputs) {
    if (graph.type(part).rank().value_or(0) <= axis) return std::nullopt;
    sizes.push_back((*graph.type(part).shape)[axis]);
  }
  return GetConstantSizes(sizes);
}

ValueId AddFoldedSlice(Patch& patch, ValueId x, int axis, int64_t begin,
                       int64_t end, int depth) {
  const Graph& graph = patch.graph();
  if (begin == 0 && (*graph.type(x).shape)[axis] == end) return x;
  if (const Tensor* tensor = graph.constant(x);
      tensor && HasAddressableElements(tensor->dtype()))
    return patch.AddConstant(
        GatherSlices(*tensor, axis, MakeIndexRange(begin, end)), x);
  const Node from =
      graph.producer(x) && depth > 0 ? graph.node(graph.producer(x)) : Node();
  if (const std::optional<AxisSlice> inner = AxisSlice::FromNode(graph, from);
      inner && inner->axis == axis && !inner->drops_axis)
    return AddFoldedSlice(patch, inner->x, axis, inner->begin + begin,
                          inner->begin + end, depth - 1);
  if (const std::optional<Ints> sizes =
          GetConcatOperandSizes(graph, from, axis)) {
    std::vector<ValueId> parts;
    for (size_t i = 0; i < sizes->size(); ++i) {
      const int64_t size = (*sizes)[i], low = std::max<int64_t>(begin, 0),
                    high = std::min(end, size);
      if (low < high)
        parts.push_back(
            AddFoldedSlice(patch, from.inputs[i], axis, low, high, depth - 1));
      begin -= size;
      end -= size;
    }
    return AddConcat(patch, std::move(parts), axis);
  }
  Node slice{.op = Op::kSlice, .inputs = {x}};
  patch.SetParam(slice, Param::kStarts, Ints{begin});
  patch.SetParam(slice, Param::kEnds, Ints{end});
  patch.SetParam(slice, Param::kAxes, Ints{axis});
  return patch.Add(std::move(slice));
}

using IndicesByAxis = std::optional<std::map<int, Ints>>;

IndicesByAxis GetSlicedIndices(const Graph& graph, const Node& node,
                               int64_t max_length) {
  const auto ranges = GetStridedRanges(graph, node);
  if (!ranges) return std::nullopt;
  std::map<int, Ints> indices_by_axis;
  for (const auto& [axis, range] : *ranges) {
    if (range.length > max_length) return std::nullopt;
    for (int64_t i = 0; i < range.length; ++i)
      indices_by_axis[axis].push_back(range.first + i * range.step);
  }
  return indices_by_axis;
}

IndicesByAxis GetPaddedIndices(const Graph& graph, const Node& node,
                               int64_t max_length) {
  const std::optional<PadView> pad = PadView::FromNode(graph, node);
  const std::optional<Shape>& shape = graph.type(node.input(0)).shape;
  if (!pad || !shape || !pad->AddsConstant() || pad->fill != 0)
    return std::nullopt;
  std::map<int, Ints> indices_by_axis;
  for (int axis = 0; axis < std::ssize(*shape); ++axis) {
    const int64_t before = pad->before[axis], after = pad->after[axis],
                  size = (*shape)[axis].constant().value_or(-1);
    if (before == 0 && after == 0) continue;
    if (size < 0 || std::max({before, size, after}) > max_length)
      return std::nullopt;
    Ints& indices = indices_by_axis[axis] = Ints(before + size + after, -1);
    absl::c_copy(MakeIndexRange(0, size), indices.begin() + before);
  }
  return indices_by_axis;
}

std::optional<Ints> GetGatheredIndices(const Tensor* tensor, int64_t size,
                                       int64_t max_length) {
  if (!tensor || tensor->size() == 0 || tensor->size() > max_length)
    return std::nullopt;
  Ints indices = tensor->ToInts();
  for (int64_t& index : indices) {
    if (index < -size || index >= size) return std::nullopt;
    if (index < 0) index += size;
  }
  return indices;
}

std::optional<Ints> GetSplitIndices(const Graph& graph, ValueId y, int axis,
                                    int64_t size) {
  int64_t begin = 0;
  for (const ValueId part : graph.node(graph.producer(y)).outputs) {
    const std::optional<Shape>& shape = graph.type(part).shape;
    const int64_t length = shape ? (*shape)[axis].constant().value_or(-1) : -1;
    if (length < 0 || length > size - begin) break;
    if (part == y) return MakeIndexRange(begin, begin + length);
    begin += length;
  }
  return std::nullopt;
}

}  // namespace

std::optional<AxisSlice> AxisSlice::FromNode(const Graph& graph,
                                             const Node& node) {
  const ValueId x = node.input(0);
  if (node.op == Op::kSlice) {
    const auto ranges = GetStridedRanges(graph, node);
    if (!ranges || ranges->size() != 1) return std::nullopt;
    const auto& [axis, range] = *ranges->begin();
    if (range.step != 1) return std::nullopt;
    return AxisSlice{x, axis, range.first, range.first + range.length};
  }
  const Tensor* indices = graph.constant(node.input(1));
  if (node.op != Op::kGather || !indices || indices->size() != 1 ||
      indices->rank() > 1)
    return std::nullopt;
  const std::optional<int> axis = GetAxis(graph, node);
  const int64_t size =
      axis ? (*graph.type(x).shape)[*axis].constant().value_or(0) : 0;
  const int64_t index = indices->ToInts()[0];
  if (index < -size || index >= size) return std::nullopt;
  const int64_t begin = index < 0 ? index + size : index;
  return AxisSlice{x, *axis, begin, begin + 1, indices->rank() == 0};
}

ValueId AxisSlice::ReshapeToResult(Patch& patch, ValueId range) const {
  return drops_axis ? AddWithAxes(patch, Op::kSqueeze, range, {axis}) : range;
}

IndicesByAxis GetSourceIndices(const Graph& graph, ValueId y,
                               int64_t max_length) {
  const Node& node = graph.node(graph.producer(y));
  if (node.op == Op::kSlice) return GetSlicedIndices(graph, node, max_length);
  if (node.op == Op::kPad) return GetPaddedIndices(graph, node, max_length);
  const std::optional<int> axis = GetAxis(graph, node);
  if (!axis || (node.op != Op::kGather && node.op != Op::kSplit))
    return std::nullopt;
  const std::optional<int64_t> size =
      (*graph.type(node.input(0)).shape)[*axis].constant();
  if (!size || *size > max_length) return std::nullopt;
  const std::optional<Ints> indices =
      node.op == Op::kGather
          ? GetGatheredIndices(graph.constant(node.input(1)), *size, max_length)
          : GetSplitIndices(graph, y, *axis, *size);
  if (!indices) return std::nullopt;
  return {{{*axis, *indices}}};
}

ValueId AddSlice(Patch& patch, ValueId x, int axis, int64_t begin,
                 int64_t end) {
  constexpr int kMaxFoldingDepth = 4;
  return AddFoldedSlice(patch, x, axis, begin, end, kMaxFoldingDepth);
}

ValueId AddConcat(Patch& patch, std::vector<ValueId> parts, int axis) {
  if (parts.size() == 1) return parts[0];
  return patch.Add(Op::kConcat, std::move(parts), {{"axis", int64_t{axis}}});
}

std::vector<ValueId> AddSplit(Patch& patch, ValueId x, int axis,
                              const Ints& sizes) {
  Node split{.op = Op::kSplit,
             .inputs = {x},
             .attributes = {{"axis", int64_t{axis}}},
             .outputs = std::vector(sizes.size(), x)};
  patch.SetParam(split, Param::kSplit, sizes);
  return patch.graph().node(patch.AddNode(std::move(split))).outputs;
}

}  // namespace lathe
