#include "passes/utils/reshapes.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/algorithm/container.h"
#include "ir/lazy_tensor.h"
#include "ir/ops/params.h"

namespace lathe {
namespace {

// The axes of size 1 whose removal turns `longer` into `shorter`, if any do.
std::optional<Ints> FindExtraUnitAxes(const Shape& longer,
                                      const Shape& shorter) {
  Ints axes;
  size_t matched = 0;
  for (size_t axis = 0; axis < longer.size(); ++axis) {
    if (matched < shorter.size() && longer[axis] == shorter[matched]) {
      ++matched;
    } else if (longer[axis] == 1) {
      axes.push_back(static_cast<int64_t>(axis));
    } else {
      return std::nullopt;
    }
  }
  return matched == shorter.size() ? std::optional(axes) : std::nullopt;
}

}  // namespace

std::optional<Dim> GetInferredSize(const Graph& graph, const Node& node) {
  if (node.op != Op::kReshape) return std::nullopt;
  const auto target = GetDimsParam(graph, node, Param::kShape);
  const std::optional<Shape>& shape = graph.type(node.output()).shape;
  if (!target || !shape || target->size() != shape->size()) return std::nullopt;
  const auto it = absl::c_find(*target, Dim(-1));
  if (it == target->end()) return std::nullopt;
  return (*shape)[it - target->begin()];
}

std::optional<Ints> ComputeReshapeTarget(const std::optional<Shape>& from,
                                         const Shape& to,
                                         const std::optional<Dim>& inferred) {
  Ints target;
  std::optional<size_t> inferred_axis;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    if (to[axis].is_constant() && to[axis] != 0) {
      target.push_back(to[axis].sample());
    } else if (from && axis < from->size() && (*from)[axis] == to[axis]) {
      target.push_back(0);
    } else if (!inferred_axis) {
      inferred_axis = axis;
      target.push_back(-1);
    } else {
      return std::nullopt;
    }
  }
  if (!inferred_axis || to[*inferred_axis] == inferred) return target;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    if (axis != *inferred_axis && !to[axis].IsAtLeast(1)) return std::nullopt;
  }
  return target;
}

ValueId AddReshape(Patch& patch, ValueId x, const Shape& to,
                   const std::optional<Dim>& inferred) {
  const std::optional<Shape> from = patch.graph().type(x).shape;
  if (from == to) return x;
  const Tensor* tensor = patch.graph().constant(x);
  if (const std::optional<Ints> dims = GetConstantSizes(to); tensor && dims) {
    return patch.AddConstant(tensor->WithShape(*dims), x);
  }
  if (const std::optional<Ints> target =
          ComputeReshapeTarget(from, to, inferred)) {
    return patch.Add(Op::kReshape, {x, patch.AddIntList(*target)});
  }
  if (!from) return {};
  if (const auto axes = FindExtraUnitAxes(*from, to))
    return AddWithAxes(patch, Op::kSqueeze, x, *axes);
  if (const auto axes = FindExtraUnitAxes(to, *from))
    return AddWithAxes(patch, Op::kUnsqueeze, x, *axes);
  const absl::Span<const Dim> dims = *from;
  for (size_t axis = 0; to.size() == 2 && axis < dims.size(); ++axis) {
    if (MultiplyDims(dims.first(axis)) == to[0] &&
        MultiplyDims(dims.subspan(axis)) == to[1]) {
      return patch.Add(Op::kFlatten, {x},
                       {{"axis", static_cast<int64_t>(axis)}});
    }
  }
  return {};
}

ValueId AddReshapeLike(Patch& patch, ValueId x, const Shape& to,
                       ValueId reference) {
  if (const ValueId y = AddReshape(patch, x, to)) return y;
  const Shape reference_shape = *patch.graph().type(reference).shape;
  Ints axes(to.size()), factors(to.size()), constants(to.size());
  for (size_t i = 0; i < to.size(); ++i) {
    constants[i] = to[i].constant().value_or(0);
    for (size_t axis = 0; !to[i].is_constant() && axis < reference_shape.size();
         ++axis) {
      // Symbolic sums have no exact division, so sample sizes give the factor.
      const int64_t factor =
          to[i].sample() / std::max<int64_t>(reference_shape[axis].sample(), 1);
      if (to[i] != reference_shape[axis] * factor) continue;
      axes[i] = static_cast<int64_t>(axis);
      factors[i] = factor;
    }
    if (!to[i].is_constant() && factors[i] == 0) return {};
  }
  const ValueId sizes =
      patch.Add(Op::kGather,
                {patch.Add(Op::kShape, {reference}), patch.AddIntList(axes)});
  const ValueId target = patch.Add(
      Op::kAdd, {patch.Add(Op::kMul, {sizes, patch.AddIntList(factors)}),
                 patch.AddIntList(constants)});
  return patch.Add(Op::kReshape, {x, target});
}

ValueId AddWithAxes(Patch& patch, Op op, ValueId x, const Ints& axes,
                    Attributes attributes) {
  Node node{.op = op, .inputs = {x}, .attributes = std::move(attributes)};
  patch.SetParam(node, Param::kAxes, axes);
  return patch.Add(std::move(node));
}

ValueId AddTranspose(Patch& patch, ValueId x, const Permutation& order) {
  if (order.IsIdentity()) return x;
  const Tensor* tensor = patch.graph().constant(x);
  if (tensor != nullptr && HasAddressableElements(tensor->dtype())) {
    return patch.AddConstant(TransposeTensor(*tensor, order), x);
  }
  return patch.Add(Op::kTranspose, {x}, {{"perm", order.axes()}});
}

}  // namespace lathe
