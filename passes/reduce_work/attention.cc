// Less work around the matrix products of attention.

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "ir/ops/pattern_matcher.h"
#include "ir/ops/views.h"
#include "passes/reduce_work/rewrites.h"
#include "passes/utils/reshapes.h"
#include "passes/utils/upsampling.h"

namespace lathe {
namespace {

// The only axis on which the shapes of `a` and `b` differ, if there is one.
std::optional<int> FindSoleChangedAxis(const Graph& graph, ValueId a,
                                       ValueId b) {
  const std::optional<Shape>&from = graph.type(a).shape,
        &to = graph.type(b).shape;
  if (!from || !to || from->size() != to->size()) return std::nullopt;
  std::optional<int> changed_axis;
  for (int axis = 0; axis < std::ssize(*from); ++axis) {
    if ((*from)[axis] == (*to)[axis]) continue;
    if (changed_axis) return std::nullopt;
    changed_axis = axis;
  }
  return changed_axis;
}

// A value in which each index of one axis of `source` repeats in place.
struct Repetition {
  static std::optional<Repetition> FromValue(const Graph& graph, ValueId value);

  ValueId source;
  int axis;
  // `source` has an extra axis of size 1 after `axis`.
  bool has_unit_axis = false;
};

std::optional<Repetition> Repetition::FromValue(const Graph& graph,
                                                ValueId value) {
  const Node* reshape = graph.Producer(value, Op::kReshape);
  const ValueId repeated = reshape ? reshape->input(0) : value;
  if (!graph.producer(repeated)) return std::nullopt;
  const Node& node = graph.node(graph.producer(repeated));
  const ValueId source = node.input(0);
  const std::optional<int> axis = FindSoleChangedAxis(graph, source, repeated);
  if (!axis) return std::nullopt;
  if (!reshape && GetRepeatFactors(graph, node))
    return Repetition{source, *axis};
  if (!IsRepeat(node) || (*graph.type(source).shape)[*axis] != 1)
    return std::nullopt;
  if (!reshape) return Repetition{source, *axis};
  if (*axis == 0) return std::nullopt;
  Shape merged = *graph.type(repeated).shape;
  merged[*axis - 1] = merged[*axis - 1] * merged[*axis];
  merged.erase(merged.begin() + *axis);
  if (graph.type(value).shape != merged) return std::nullopt;
  return Repetition{source, *axis - 1, /*has_unit_axis=*/true};
}

// The operand that `node` multiplies or divides by a scalar constant, if any.
ValueId GetScaledOperand(const Graph& graph, const Node& node) {
  if (node.op != Op::kMul && node.op != Op::kDiv) return {};
  if (GetBroadcastScalar(graph, node.input(1), node.input(0)))
    return node.input(0);
  return node.op == Op::kMul &&
                 GetBroadcastScalar(graph, node.input(0), node.input(1))
             ? node.input(1)
             : ValueId();
}

// Clones a Transpose, or a scaling by a constant, for another operand.
ValueId CloneWithOperand(Patch& patch, const Node& node, ValueId operand) {
  std::vector<ValueId> inputs = node.inputs;
  const bool is_constant_first =
      node.op == Op::kMul && GetScaledOperand(patch.graph(), node) != inputs[0];
  inputs[is_constant_first ? 1 : 0] = operand;
  return patch.CloneNode(node, std::move(inputs));
}

// Rebuilds `value` without the repetition along `axis` that it derives from,
// through at most `depth` Transposes and scalings. Returns no value if it has
// none.
ValueId AddUnrepeatedValue(Patch& patch, const Graph& graph, ValueId value,
                           int axis, int depth) {
  if (const auto repetition = Repetition::FromValue(graph, value)) {
    if (repetition->axis != axis) return {};
    if (!repetition->has_unit_axis) return repetition->source;
    const Node* unsqueeze = graph.Producer(repetition->source, Op::kUnsqueeze);
    return unsqueeze && GetUnitAxes(graph, *unsqueeze) == Ints{axis + 1}
               ? unsqueeze->input(0)
               : AddWithAxes(patch, Op::kSqueeze, repetition->source,
                             {axis + 1});
  }
  if (depth == 0 || !graph.producer(value)) return {};
  const Node& node = graph.node(graph.producer(value));
  ValueId operand = GetScaledOperand(graph, node);
  if (node.op == Op::kTranspose) {
    const std::optional<Permutation> order = GetPermutation(graph, node);
    if (!order) return {};
    axis = static_cast<int>((*order)[axis]);
    operand = node.input(0);
  }
  if (operand)
    operand = AddUnrepeatedValue(patch, graph, operand, axis, depth - 1);
  return operand ? CloneWithOperand(patch, node, operand) : ValueId();
}

// Gives `x`, of shape [..., heads, rows, columns], `head_count` heads of
// `row_factor` times as many rows as `reference` has.
ValueId RegroupHeads(Patch& patch, ValueId x, int64_t head_count,
                     ValueId reference, int64_t row_factor) {
  Shape shape = *patch.graph().type(x).shape;
  const size_t row_axis = shape.size() - 2;
  shape[row_axis - 1] = head_count;
  shape[row_axis] =
      (*patch.graph().type(reference).shape)[row_axis] * row_factor;
  if (const ValueId y = AddReshape(patch, x, shape)) return y;
  // A zero in the target copies the size of `x`.
  Ints factors(shape.size()), constants(shape.size());
  factors[row_axis] = row_factor;
  constants[row_axis - 1] = head_count;
  const ValueId rows = patch.Add(Op::kMul, {patch.Add(Op::kShape, {reference}),
                                            patch.AddIntList(factors)});
  return patch.Add(
      Op::kReshape,
      {x, patch.Add(Op::kAdd, {rows, patch.AddIntList(constants)})});
}

// MatMul(q, Repeat(k)) => Reshape(MatMul(Reshape(q), k)): the heads of q that
// share a head of k become rows of one matrix.
Proposal GroupQueryHeads(const Site& site) {
  constexpr int kMaxChainLength = 4;
  const Graph& graph = site.graph;
  const ValueId queries = site.node.input(0), keys = site.node.input(1);
  const int rank = graph.type(queries).rank().value_or(0), head_axis = rank - 3;
  if (head_axis < 0 || graph.type(keys).rank() != rank ||
      graph.type(site.node.output()).rank() != rank)
    return NoMatch();
  const Dim& heads = (*graph.type(queries).shape)[head_axis];
  if (heads.constant() < 2 || heads != (*graph.type(keys).shape)[head_axis])
    return NoMatch();
  Patch patch = site.NewPatch();
  const ValueId shared_keys =
      AddUnrepeatedValue(patch, graph, keys, head_axis, kMaxChainLength);
  if (patch.graph().type(shared_keys).rank() != rank) return NoMatch();
  const int64_t group_count =
      (*patch.graph().type(shared_keys).shape)[head_axis].constant().value_or(
          0);
  if (group_count == 0) return NoMatch();
  ValueId product =
      patch.Add(Op::kMatMul, {RegroupHeads(patch, queries, group_count, queries,
                                           heads.sample() / group_count),
                              shared_keys});
  if (patch.graph().type(product).rank() != rank) return NoMatch();
  // A scaling stays beside the product, into which runtimes fuse it.
  ValueId result = site.node.output();
  const NodeId user = graph.GetSoleUser(result);
  if (user && GetScaledOperand(graph, graph.node(user)) == result) {
    product = CloneWithOperand(patch, graph.node(user), product);
    result = graph.node(user).output();
  }
  patch.Replace(result,
                RegroupHeads(patch, product, heads.sample(), queries, 1));
  return patch;
}

// MatMul(Where(IsNaN(p), 0, p), v), p = Softmax(s) => the guard on the product,
// which has fewer columns. A row of p is NaN entirely or not at all. Its
// replacement, 0 * ReduceSum(v), is NaN where the original product is.
Proposal MoveNanGuardAfterProduct(const Site& site) {
  const Graph& graph = site.graph;
  const ValueId values = site.node.input(1);
  ValueId weights, zero;
  if (!MatchValue(graph, site.node.input(0),
                  m::Op(Op::kWhere, m::Op(Op::kIsNaN, m::Capture(&weights)),
                        m::Capture(&zero), m::SameAs(&weights))) ||
      GetBroadcastScalar(graph, zero, weights) != 0)
    return NoMatch();
  const Node* softmax = graph.Producer(weights, Op::kSoftmax);
  const int weight_rank = graph.type(weights).rank().value_or(0),
            value_rank = graph.type(values).rank().value_or(0);
  if (!softmax || weight_rank < 2 || value_rank < 2 ||
      graph.type(values).dtype != DataType::kFloat32 ||
      GetSoftmaxAxes(graph, *softmax) != Ints{weight_rank - 1})
    return NoMatch();
  Patch patch = site.NewPatch();
  const ValueId product = patch.Add(Op::kMatMul, {weights, values});
  const ValueId masked_row = patch.Add(
      Op::kMul,
      {AddWithAxes(patch, Op::kReduceSum, values, {value_rank - 2}), zero});
  patch.Replace(site.node.output(),
                patch.Add(Op::kWhere, {patch.Add(Op::kIsNaN, {product}),
                                       masked_row, product}));
  return patch;
}

}  // namespace

std::vector<Rewrite> GetAttentionRewrites() {
  return {MarkReordersSums({"grouped-queries", {Op::kMatMul}, GroupQueryHeads}),
          {"nan-guard", {Op::kMatMul}, MoveNanGuardAfterProduct}};
}

}  // namespace lathe
