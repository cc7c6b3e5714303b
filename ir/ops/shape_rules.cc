#include "ir/ops/shape_rules.h"

#include <cmath>
#include <optional>
#include <vector>

#include "absl/algorithm/container.h"
#include "ir/limits.h"
#include "ir/ops/op_info.h"
#include "ir/ops/params.h"
#include "ir/ops/schema.h"
#include "ir/ops/views.h"

namespace lathe {
namespace {

using MaybeShape = std::optional<Shape>;

const MaybeShape& GetInputShape(const Graph& graph, const Node& node) {
  return graph.type(node.input(0)).shape;
}

// A list parameter of known length, with GetUnresolvedDim() for unknown
// elements.
MaybeShape GetListParam(const Graph& graph, const Node& node, Param param) {
  if (MaybeShape known = GetDimsParam(graph, node, param)) return known;
  const std::optional<Ints> shape =
      graph.type(GetParamOperand(graph, node, param)).GetStaticShape();
  if (!shape || shape->size() != 1 || (*shape)[0] > kMaxRank)
    return std::nullopt;
  return Shape((*shape)[0], GetUnresolvedDim());
}

// Clamps a size that the operator requires to be non-negative.
Dim ClampToSize(const Dim& dim) {
  return dim == GetUnresolvedDim() ? dim : Max(dim, 0);
}

MaybeShape GetSizesParam(const Graph& graph, const Node& node, Param param) {
  MaybeShape sizes = GetListParam(graph, node, param);
  if (sizes) absl::c_transform(*sizes, sizes->begin(), ClampToSize);
  return sizes;
}

// The size that Reshape infers for -1.
Dim ComputeRemainingSize(Shape input_dims, const Shape& others) {
  Dim divisor = 1;
  for (const Dim& dim : others) {
    if (dim == GetUnresolvedDim()) return dim;
    const auto it = absl::c_find(input_dims, dim);
    if (it != input_dims.end()) {
      input_dims.erase(it);
    } else {
      divisor = divisor * dim;
    }
  }
  const Dim total = MultiplyDims(input_dims);
  if (std::optional<Dim> exact = total.DivideExactly(divisor)) return *exact;
  if (divisor.is_constant() && divisor.IsAtLeast(1)) {
    return FloorDiv(total, divisor.sample());
  }
  return GetUnresolvedDim();
}

Dim ComputeWindowOutputSize(const Node& node, const WindowView& window,
                            int axis, const Dim& size) {
  const int64_t stride = window.strides[axis];
  const int64_t pads = window.before[axis] + window.after[axis];
  if (node.op == Op::kConvTranspose) {
    const Ints output_padding =
        node.attributes.GetInts("output_padding", Ints(window.rank()));
    if (const auto* sizes = node.attributes.Get<Ints>("output_shape")) {
      return std::ssize(*sizes) == window.rank() ? (*sizes)[axis]
                                                 : GetUnresolvedDim();
    }
    if (std::ssize(output_padding) != window.rank()) return GetUnresolvedDim();
    if (window.same_padding) {
      return output_padding[axis] == 0 && window.GetExtent(axis) >= stride
                 ? size * stride
                 : GetUnresolvedDim();
    }
    return ClampToSize((size - 1) * stride + output_padding[axis] +
                       window.GetExtent(axis) - pads);
  }
  // ONNX Runtime leaves dilations out of the padding that it chooses.
  if (window.same_padding)
    return window.dilations[axis] == 1 && !window.ceil_mode
               ? CeilDiv(size, stride)
               : GetUnresolvedDim();
  const Dim span = size + pads - window.GetExtent(axis);
  // Runtimes round toward zero where a pool is larger than its operand.
  if (IsPool(node.op) && stride > 1 && !span.IsAtLeast(0))
    return GetUnresolvedDim();
  if (!window.ceil_mode) return ClampToSize(FloorDiv(span, stride) + 1);
  // No window starts past the operand.
  return Min(CeilDiv(span, stride) + 1,
             CeilDiv(size + window.before[axis], stride));
}

Dim ComputeScaledSize(const Dim& size, double scale) {
  constexpr double kMaxScale = 1024;
  if (!(scale > 0 && scale <= kMaxScale)) return GetUnresolvedDim();
  if (scale == std::floor(scale)) return size * static_cast<int64_t>(scale);
  if (!size.is_constant() || size.sample() > INT32_MAX)
    return GetUnresolvedDim();
  // Runtimes multiply in float32, and ONNX in float64.
  return static_cast<int64_t>(static_cast<float>(size.sample()) *
                              static_cast<float>(scale));
}

MaybeShape InferStftShape(const Graph& graph, const Node& node,
                          const Shape& signal) {
  if (signal.size() < 2) return std::nullopt;
  Shape shape = {signal[0], GetUnresolvedDim(), GetUnresolvedDim(), 2};
  const std::optional<Ints> step =
      graph.type(node.input(1)).GetStaticContents();
  const std::optional<Ints> length =
      node.input(3) ? graph.type(node.input(3)).GetStaticContents()
                    : graph.type(node.input(2)).GetStaticShape();
  if (!length || length->size() != 1 || length->front() < 1) return shape;
  shape[2] = node.attributes.GetInt("onesided", 1) ? length->front() / 2 + 1
                                                   : length->front();
  const Dim span = signal[1] - length->front();
  if (step && step->size() == 1 && step->front() > 0 && span.IsAtLeast(0))
    shape[1] = FloorDiv(span, step->front()) + 1;
  return shape;
}

}  // namespace

// Opsets without Range emulate it by NonZero of a vector of ones.
MaybeShape InferNonZeroShape(const Graph& graph, const Node& node) {
  const Node* fill = graph.Producer(node.input(0), Op::kConstantOfShape);
  const Tensor* value = fill ? fill->attributes.Get<Tensor>("value") : nullptr;
  const Type& x = graph.type(node.input(0));
  if (!value || !value->IsNumeric() || value->GetSplatValue() != 1 ||
      x.rank() != 1)
    return std::nullopt;
  return Shape{1, (*x.shape)[0]};
}

MaybeShape InferReshapeShape(const Graph& graph, const Node& node) {
  const MaybeShape& x = GetInputShape(graph, node);
  MaybeShape shape = GetListParam(graph, node, Param::kShape);
  if (!shape) return std::nullopt;
  const bool zero_copies = node.attributes.GetInt("allowzero", 0) == 0;
  std::optional<size_t> remaining;
  for (size_t axis = 0; axis < shape->size(); ++axis) {
    Dim& dim = (*shape)[axis];
    const bool can_copy = zero_copies && (!x || axis < x->size());
    if (dim == -1) {
      remaining = axis;
    } else if (!dim.IsAtLeast(0)) {
      dim = GetUnresolvedDim();
    } else if (can_copy && dim == 0) {
      dim = x ? (*x)[axis] : GetUnresolvedDim();
    } else if (can_copy && !dim.IsAtLeast(1)) {
      // A computed size may turn out zero, and then copies an axis. That can
      // be ignored only where the operand is then empty.
      const auto is_also_zero = [&](const Dim& d) {
        return d.IsZeroWhenever(dim);
      };
      if (!x || !(absl::c_any_of(*x, is_also_zero) ||
                  is_also_zero(MultiplyDims(*x)))) {
        dim = GetUnresolvedDim();
      }
    }
  }
  if (remaining) {
    Shape others = *shape;
    others.erase(others.begin() + static_cast<ptrdiff_t>(*remaining));
    (*shape)[*remaining] =
        x ? ComputeRemainingSize(*x, others) : GetUnresolvedDim();
  }
  return shape;
}

MaybeShape InferBroadcastShape(const Graph& graph, const Node& node) {
  Shape shape;
  for (const ValueId input : node.inputs) {
    const MaybeShape& operand = graph.type(input).shape;
    if (!operand) return std::nullopt;
    shape = BroadcastShapes(shape, *operand);
  }
  return shape;
}

MaybeShape InferMatMulShape(const Graph& graph, const Node& node) {
  return MultiplyMatrixShapes(GetInputShape(graph, node),
                              graph.type(node.input(1)).shape);
}

MaybeShape MultiplyMatrixShapes(const MaybeShape& a, const MaybeShape& b) {
  if (!a || !b || a->size() < 2 || b->size() < 2) return std::nullopt;
  Shape shape = BroadcastShapes(Shape(a->begin(), a->end() - 2),
                                Shape(b->begin(), b->end() - 2));
  shape.insert(shape.end(), {(*a)[a->size() - 2], b->back()});
  return shape;
}

MaybeShape InferWindowShape(const Graph& graph, const Node& node) {
  const std::optional<WindowView> window = WindowView::FromNode(graph, node);
  if (!window) return std::nullopt;
  Shape shape(window->rank() + 2, GetUnresolvedDim());
  if (const auto conv = ConvView::FromNode(graph, node))
    shape[1] = conv->out_channels;
  if (node.op == Op::kConvInteger || node.op == Op::kQLinearConv) {
    shape[1] = graph.type(node.input(node.op == Op::kQLinearConv ? 3 : 1))
                   .shape->front();
  }
  if (const MaybeShape& x = GetInputShape(graph, node)) {
    shape[0] = (*x)[0];
    if (IsPool(node.op)) shape[1] = (*x)[1];
    for (int axis = 0; axis < window->rank(); ++axis) {
      shape[axis + 2] =
          ComputeWindowOutputSize(node, *window, axis, (*x)[axis + 2]);
    }
  }
  return shape;
}

MaybeShape InferConcatShape(const Graph& graph, const Node& node) {
  if (!GetInputShape(graph, node)) return std::nullopt;
  Shape shape = *GetInputShape(graph, node);
  const std::optional<int> axis = GetAxis(graph, node);
  if (!axis) return std::nullopt;
  shape[*axis] = 0;
  for (const ValueId input : node.inputs) {
    const MaybeShape& part = graph.type(input).shape;
    if (!part || part->size() != shape.size()) return std::nullopt;
    shape[*axis] = shape[*axis] + (*part)[*axis];
  }
  return shape;
}

MaybeShape InferSliceShape(const Graph& graph, const Node& node) {
  if (!GetInputShape(graph, node)) return std::nullopt;
  Shape shape = *GetInputShape(graph, node);
  const std::optional<SliceView> slice = SliceView::FromNode(graph, node);
  if (!slice) return Shape(shape.size(), GetUnresolvedDim());
  for (const SliceView::Range& range : slice->ranges) {
    shape[range.axis] =
        range.GetLength(shape[range.axis]).value_or(GetUnresolvedDim());
  }
  return shape;
}

MaybeShape InferPadShape(const Graph& graph, const Node& node) {
  if (!GetInputShape(graph, node)) return std::nullopt;
  Shape shape = *GetInputShape(graph, node);
  const std::optional<PadView> pad = PadView::FromNode(graph, node);
  if (!pad) return Shape(shape.size(), GetUnresolvedDim());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    shape[axis] =
        ClampToSize(shape[axis] + pad->before[axis] + pad->after[axis]);
  }
  return shape;
}

MaybeShape InferResizeShape(const Graph& graph, const Node& node) {
  if (!GetInputShape(graph, node)) return std::nullopt;
  Shape shape = *GetInputShape(graph, node);
  const std::optional<Ints> axes = GetResizedAxes(graph, node);
  const MaybeShape sizes = HasParam(graph, node, Param::kSizes)
                               ? GetSizesParam(graph, node, Param::kSizes)
                               : std::nullopt;
  const auto scales = GetFloatsParam(graph, node, Param::kScales);
  if (!axes || (sizes    ? sizes->size()
                : scales ? scales->size()
                         : 0) != axes->size()) {
    return Shape(shape.size(), GetUnresolvedDim());
  }
  for (size_t i = 0; i < axes->size(); ++i) {
    Dim& dim = shape[(*axes)[i]];
    dim = sizes ? (*sizes)[i] : ComputeScaledSize(dim, (*scales)[i]);
  }
  return shape;
}

MaybeShape InferEinsumShape(const Graph& graph, const Node& node) {
  const std::optional<std::vector<std::string>> terms =
      GetEinsumTerms(graph, node);
  if (!terms) return std::nullopt;
  Shape shape;
  for (const char letter : terms->back()) {
    Dim& dim = shape.emplace_back(1);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const size_t axis = (*terms)[i].find(letter);
      if (axis != std::string::npos)
        dim = BroadcastDims(dim, (*graph.type(node.inputs[i]).shape)[axis]);
    }
  }
  return shape;
}

MaybeShape InferTileShape(const Graph& graph, const Node& node) {
  if (!GetInputShape(graph, node)) return std::nullopt;
  Shape shape = *GetInputShape(graph, node);
  const MaybeShape repeats = GetSizesParam(graph, node, Param::kRepeats);
  if (!repeats || repeats->size() != shape.size()) return std::nullopt;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Dim& repeat_count = (*repeats)[axis];
    shape[axis] = repeat_count == GetUnresolvedDim()
                      ? repeat_count
                      : shape[axis] * repeat_count;
  }
  return shape;
}

MaybeShape InferRangeShape(const Graph& graph, const Node& node) {
  const auto& start = graph.type(node.input(0)).contents;
  const auto& limit = graph.type(node.input(1)).contents;
  const std::optional<Ints> step =
      graph.type(node.input(2)).GetStaticContents();
  if (!start || !limit || !step || start->size() != 1 || limit->size() != 1 ||
      step->size() != 1 || step->front() < 1) {
    return Shape{GetUnresolvedDim()};
  }
  return Shape{CeilDiv(Max(limit->front() - start->front(), 0), step->front())};
}

MaybeShape InferSameShape(const Graph& graph, const Node& node) {
  return GetInputShape(graph, node);
}

MaybeShape InferFillShape(const Graph& graph, const Node& node) {
  return GetSizesParam(graph, node, Param::kShape);
}

MaybeShape InferExpandShape(const Graph& graph, const Node& node) {
  const MaybeShape& shape = GetInputShape(graph, node);
  if (!shape) return std::nullopt;
  const MaybeShape target = GetSizesParam(graph, node, Param::kShape);
  return target ? MaybeShape(BroadcastShapes(*shape, *target)) : std::nullopt;
}

// Before opset 11, ONNX's inference assumes that the axes are sorted.
MaybeShape InferSqueezeShape(const Graph& graph, const Node& node) {
  MaybeShape shape = GetInputShape(graph, node);
  const std::optional<Ints> axes = GetUnitAxes(graph, node);
  if (!shape || !axes) return std::nullopt;
  for (size_t i = axes->size(); i-- > 0;)
    shape->erase(shape->begin() + (*axes)[i]);
  return shape;
}

// Before opset 11, ONNX's inference ignores negative axes.
MaybeShape InferUnsqueezeShape(const Graph& graph, const Node& node) {
  MaybeShape shape = GetInputShape(graph, node);
  const std::optional<Ints> axes = GetUnitAxes(graph, node);
  if (!shape || !axes) return std::nullopt;
  for (const int64_t axis : *axes) shape->insert(shape->begin() + axis, 1);
  return shape;
}

MaybeShape InferFlattenShape(const Graph& graph, const Node& node) {
  const MaybeShape& shape = GetInputShape(graph, node);
  const std::optional<int> axis = GetAxis(graph, node);
  if (!shape || !axis) return std::nullopt;
  const absl::Span<const Dim> dims = *shape;
  return Shape{MultiplyDims(dims.first(*axis)),
               MultiplyDims(dims.subspan(*axis))};
}

// ONNX's inference covers all but an operand of unknown rank.
MaybeShape InferTransposeShape(const Graph& graph, const Node& node) {
  if (GetInputShape(graph, node)) return std::nullopt;
  const std::optional<Permutation> permutation = GetPermutation(graph, node);
  if (!permutation) return std::nullopt;
  return Shape(permutation->rank(), GetUnresolvedDim());
}

// The queries' shape, with the head size of the values.
MaybeShape InferAttentionShape(const Graph& graph, const Node& node) {
  if (!GetInputShape(graph, node)) return std::nullopt;
  Shape shape = *GetInputShape(graph, node);
  const MaybeShape& values = graph.type(node.input(2)).shape;
  if (!values || values->size() != shape.size() || shape.empty())
    return std::nullopt;
  shape.back() = values->back();
  if (shape.size() != 3) return shape;
  const int64_t head_count = node.attributes.GetInt("kv_num_heads", 0);
  if (head_count < 1) return std::nullopt;
  shape.back() = FloorDiv(shape.back(), head_count) *
                 node.attributes.GetInt("q_num_heads", 0);
  return shape;
}

MaybeShape InferOtherOpShape(const Graph& graph, const Node& node) {
  const MaybeShape& shape = GetInputShape(graph, node);
  if (!shape || !node.domain().empty()) return std::nullopt;
  if (node.op_type() != "STFT") return std::nullopt;
  return InferStftShape(graph, node, *shape);
}

Shape BroadcastShapes(const Shape& a, const Shape& b) {
  const Shape& shorter = a.size() < b.size() ? a : b;
  Shape shape = a.size() < b.size() ? b : a;
  const size_t offset = shape.size() - shorter.size();
  for (size_t i = 0; i < shorter.size(); ++i) {
    Dim& dim = shape[offset + i];
    const bool is_unresolved =
        dim == GetUnresolvedDim() || shorter[i] == GetUnresolvedDim();
    dim = BroadcastDims(dim, shorter[i]);
    if (is_unresolved && !dim.is_constant()) dim = GetUnresolvedDim();
  }
  return shape;
}

}  // namespace lathe
