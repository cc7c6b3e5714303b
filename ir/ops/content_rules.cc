#include "ir/ops/content_rules.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "absl/algorithm/container.h"
#include "ir/ops/op_info.h"
#include "ir/ops/views.h"

namespace lathe {
namespace {

const Contents& GetInputContents(const Graph& graph, const Node& node) {
  return graph.type(node.input(0)).contents;
}

Dim EvaluateLess(const Dim& a, const Dim& b) {
  if ((b - a).IsAtLeast(1)) return 1;
  if ((a - b).IsAtLeast(0)) return 0;
  return Dim::DeriveUnknown({a, b},
                            [&] { return a.sample() < b.sample() ? 1 : 0; });
}

Dim EvaluateEqual(const Dim& a, const Dim& b) {
  const Tribool answer = a.Equals(b);
  if (answer != Tribool::kUnknown) return answer == Tribool::kYes ? 1 : 0;
  return Dim::DeriveUnknown({a, b},
                            [&] { return a.sample() == b.sample() ? 1 : 0; });
}

// ONNX's integer division truncates, so only sizes are floored.
Dim DivideDims(const Dim& a, const Dim& b) {
  if (b.IsAtLeast(0)) {
    if (std::optional<Dim> exact = a.DivideExactly(b)) return *exact;
  }
  if (b.is_constant() && b.IsAtLeast(1)) {
    if (a.is_constant()) return a.sample() / b.sample();
    if (a.IsAtLeast(0)) return FloorDiv(a, b.sample());
  }
  return Dim::DeriveUnknown(
      {a, b}, [&] { return a.sample() / std::max<int64_t>(b.sample(), 1); });
}

std::optional<Dim> EvaluateMod(const Dim& a, const Dim& b, bool truncates) {
  if (!b.IsAtLeast(1)) return std::nullopt;
  if (a.IsAtLeast(0)) return a - DivideDims(a, b) * b;
  if (truncates || !b.is_constant() || a.is_constant()) return std::nullopt;
  // The remainder has the sign of the divisor.
  return Dim::DeriveSymbol({a}, [&] {
    const int64_t remainder = a.sample() % b.sample();
    return remainder < 0 ? remainder + b.sample() : remainder;
  });
}

std::optional<Dim> EvaluateElementwise(const Node& node,
                                       const std::vector<Dim>& x) {
  switch (node.op) {
    case Op::kAdd:
      return x[0] + x[1];
    case Op::kSub:
      return x[0] - x[1];
    case Op::kMul:
    case Op::kAnd:
      return x[0] * x[1];
    case Op::kOr:
      return x[0] + x[1] - x[0] * x[1];
    case Op::kNot:
      return 1 - x[0];
    case Op::kNeg:
      return 0 - x[0];
    case Op::kDiv:
      return DivideDims(x[0], x[1]);
    case Op::kMod:
      return EvaluateMod(x[0], x[1], node.attributes.GetInt("fmod", 0) != 0);
    case Op::kMin:
      return absl::c_accumulate(x, x[0], Min);
    case Op::kMax:
      return absl::c_accumulate(x, x[0], Max);
    case Op::kEqual:
      return EvaluateEqual(x[0], x[1]);
    case Op::kLess:
      return EvaluateLess(x[0], x[1]);
    case Op::kGreater:
      return EvaluateLess(x[1], x[0]);
    case Op::kLessOrEqual:
      return 1 - EvaluateLess(x[1], x[0]);
    case Op::kGreaterOrEqual:
      return 1 - EvaluateLess(x[0], x[1]);
    case Op::kWhere:
      if (x[0].is_constant() || x[1] == x[2]) return x[0] == 0 ? x[2] : x[1];
      return Dim::DeriveUnknown(
          x, [&] { return x[x[0].sample() == 0 ? 2 : 1].sample(); });
    default:
      return std::nullopt;
  }
}

// Takes `indices` along `axis` from `elements`, whose shape is `dims`.
Contents GatherElements(const std::vector<Dim>& elements, const Ints& dims,
                        int axis, const std::optional<Ints>& indices) {
  if (!indices || CountElements(dims) != std::ssize(elements) ||
      (elements.empty() && !indices->empty()))
    return std::nullopt;
  const int64_t inner_count =
      CountElements(Ints(dims.begin() + axis + 1, dims.end())).value_or(0);
  std::vector<Dim> result;
  for (int64_t begin = 0; begin < std::ssize(elements);
       begin += dims[axis] * inner_count) {
    for (const int64_t index : *indices) {
      const auto position = NormalizeAxis(index, static_cast<int>(dims[axis]));
      if (!position) return std::nullopt;
      const auto first = elements.begin() + begin + *position * inner_count;
      result.insert(result.end(), first, first + inner_count);
    }
  }
  return result;
}

std::optional<Ints> GetSliceIndices(const SliceView::Range& range,
                                    int64_t size) {
  const std::optional<Dim> first = range.GetFirstIndex(size);
  const std::optional<Dim> length = range.GetLength(size);
  if (!first || !length || !first->is_constant() || !length->is_constant()) {
    return std::nullopt;
  }
  Ints indices;
  for (int64_t i = 0; i < length->sample(); ++i) {
    indices.push_back(first->sample() + i * range.step);
  }
  return indices;
}

}  // namespace

// Handles operands with one element, or with as many as the result.
Contents InferElementwiseContents(const Graph& graph, const Node& node,
                                  DataType, size_t count) {
  if (!GetInputContents(graph, node)) return std::nullopt;
  std::vector<Dim> result;
  for (size_t i = 0; i < count; ++i) {
    std::vector<Dim> operands;
    for (const ValueId input : node.inputs) {
      const Contents& x = graph.type(input).contents;
      if (!x || (x->size() != 1 && x->size() != count)) return std::nullopt;
      operands.push_back((*x)[i % x->size()]);
    }
    const std::optional<Dim> element = EvaluateElementwise(node, operands);
    if (!element) return std::nullopt;
    result.push_back(*element);
  }
  return result;
}

Contents InferShapeContents(const Graph& graph, const Node& node, DataType,
                            size_t) {
  const std::optional<Shape>& shape = graph.type(node.input(0)).shape;
  if (!shape) return std::nullopt;
  const int64_t rank = std::ssize(*shape);
  const auto get_bound = [&](const char* name, int64_t default_axis) {
    const int64_t axis = node.attributes.GetInt(name, default_axis);
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = get_bound("start", 0);
  return Shape(shape->begin() + start,
               shape->begin() + std::max(start, get_bound("end", rank)));
}

Contents InferConcatContents(const Graph& graph, const Node& node, DataType,
                             size_t) {
  if (GetAxis(graph, node) != 0) return std::nullopt;
  std::vector<Dim> result;
  for (const ValueId input : node.inputs) {
    const Type& part = graph.type(input);
    const std::optional<Ints> dims = part.GetStaticShape();
    const int64_t count = dims ? CountElements(*dims).value_or(-1) : -1;
    if (count < 0 || count > Type::kMaxContents) return std::nullopt;
    for (int64_t i = 0; i < count; ++i) {
      result.push_back(part.contents ? (*part.contents)[i]
                                     : Dim::CreateUnknown());
    }
  }
  return result;
}

Contents InferSizeContents(const Graph& graph, const Node& node, DataType,
                           size_t) {
  const std::optional<Shape>& shape = graph.type(node.input(0)).shape;
  return shape ? Contents(Shape{MultiplyDims(*shape)}) : std::nullopt;
}

Contents InferFillContents(const Graph&, const Node& node, DataType,
                           size_t count) {
  const auto* fill = node.attributes.Get<Tensor>("value");
  if (fill == nullptr || fill->size() != 1) return std::nullopt;
  return Shape(count, fill->ToInts()[0]);
}

Contents InferSameContents(const Graph& graph, const Node& node, DataType,
                           size_t) {
  return GetInputContents(graph, node);
}

Contents InferCastContents(const Graph& graph, const Node& node, DataType dtype,
                           size_t) {
  Contents x = GetInputContents(graph, node);
  if (x && dtype == DataType::kBool) {
    for (Dim& element : *x) element = 1 - EvaluateEqual(element, 0);
  }
  return x;
}

Contents InferExpandContents(const Graph& graph, const Node& node, DataType,
                             size_t count) {
  const Contents& x = GetInputContents(graph, node);
  return x && x->size() == 1 ? Shape(count, x->front()) : x;
}

Contents InferGatherContents(const Graph& graph, const Node& node, DataType,
                             size_t) {
  const Contents& x = GetInputContents(graph, node);
  if (!x) return std::nullopt;
  const std::optional<Ints> dims = graph.type(node.input(0)).GetStaticShape();
  const std::optional<int> axis = GetAxis(graph, node);
  if (!dims || !axis) return std::nullopt;
  return GatherElements(*x, *dims, *axis,
                        graph.type(node.input(1)).GetStaticContents());
}

Contents InferSliceContents(const Graph& graph, const Node& node, DataType,
                            size_t) {
  Contents x = GetInputContents(graph, node);
  if (!x) return std::nullopt;
  std::optional<Ints> dims = graph.type(node.input(0)).GetStaticShape();
  const std::optional<SliceView> slice = SliceView::FromNode(graph, node);
  if (!dims || !slice) return std::nullopt;
  for (const SliceView::Range& range : slice->ranges) {
    const std::optional<Ints> indices =
        GetSliceIndices(range, (*dims)[range.axis]);
    x = GatherElements(*x, *dims, range.axis, indices);
    if (!x) return std::nullopt;
    (*dims)[range.axis] = std::ssize(*indices);
  }
  return x;
}

Contents InferReduceProdContents(const Graph& graph, const Node& node, DataType,
                                 size_t) {
  const Contents& x = GetInputContents(graph, node);
  return x ? Contents(Shape{MultiplyDims(*x)}) : std::nullopt;
}

std::optional<std::vector<Dim>> InferContents(const Graph& graph,
                                              const Node& node,
                                              const Type& result) {
  if (!CanTrackContents(result.dtype)) return std::nullopt;
  const std::optional<Ints> dims = result.GetStaticShape();
  const int64_t count = dims ? CountElements(*dims).value_or(-1) : -1;
  if (count < 0 || count > Type::kMaxContents) return std::nullopt;
  const ContentRule rule = GetOpInfo(node.op).infer_contents;
  if (rule == nullptr) {
    // An empty result has no elements to infer.
    return count == 0 && GetInputContents(graph, node) ? Contents(Shape())
                                                       : std::nullopt;
  }
  Contents contents = rule(graph, node, result.dtype, count);
  // The rules above leave it to this check to reject partial reductions and
  // broadcasts along some axes only.
  if (!contents || std::ssize(*contents) != count) return std::nullopt;
  const auto overflows_int32 = [](const Dim& dim) {
    return dim.sample() != static_cast<int32_t>(dim.sample());
  };
  if (result.dtype == DataType::kInt32 &&
      absl::c_any_of(*contents, overflows_int32)) {
    return std::nullopt;
  }
  return contents;
}

}  // namespace lathe
