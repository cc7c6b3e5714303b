// Removes reshapes by running an adjacent node on the other shape.

#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "ir/ops/op_info.h"
#include "ir/ops/schema.h"
#include "ir/ops/views.h"
#include "passes/merge_chains/chains.h"
#include "passes/utils/reshapes.h"

namespace lathe {
namespace {

const Node* GetSingleUseProducer(const Graph& graph, ValueId value) {
  return graph.producer(value) && graph.use_count(value) == 1
             ? &graph.node(graph.producer(value))
             : nullptr;
}

// A node that applies the same function to each row: elementwise, or along the
// last axis with constant parameters.
struct RowwiseOp {
  static std::optional<RowwiseOp> FromNode(const Graph& graph,
                                           const Node& node) {
    if (IsPointwise(node.op)) return RowwiseOp{&node, 0, false};
    if (const std::optional<LinearView> dense =
            LinearView::FromNode(graph, node)) {
      const Tensor* bias = graph.constant(dense->bias);
      const bool is_rowwise =
          graph.constant(dense->weight) && !dense->x_transposed &&
          dense->alpha == 1 &&
          (!dense->bias || (bias && bias->rank() == 1 && dense->beta == 1));
      return is_rowwise ? std::optional(RowwiseOp{&node, 0, true})
                        : std::nullopt;
    }
    if (!IsBroadcasting(node.op) || node.inputs.size() != 2)
      return std::nullopt;
    // Max, Min, Sum and Mean broadcast only from opset 8.
    if (graph.opset() < 8 && GetSinceVersion(graph, node) < 7)
      return std::nullopt;
    const int data_index = graph.constant(node.input(0)) ? 1 : 0;
    const Tensor* constant = graph.constant(node.input(1 - data_index));
    if (!constant || constant->rank() > 1 ||
        (node.op == Op::kPRelu && data_index == 1) ||
        graph.type(node.input(data_index)).rank() < 1 ||
        graph.type(node.input(data_index)).shape !=
            graph.type(node.output()).shape) {
      return std::nullopt;
    }
    return RowwiseOp{&node, data_index, constant->size() != 1};
  }

  ValueId EmitNodes(Patch& patch, ValueId x) const {
    if (node->op != Op::kGemm || patch.graph().type(x).rank() == 2) {
      std::vector<ValueId> inputs = node->inputs;
      inputs[data_index] = x;
      return patch.CloneNode(*node, std::move(inputs));
    }
    const LinearView dense = *LinearView::FromNode(patch.graph(), *node);
    const ValueId weight =
        dense.weight_transposed
            ? AddTranspose(patch, dense.weight, Permutation::Reversed(2))
            : dense.weight;
    const ValueId product = patch.Add(
        {.op = Op::kMatMul, .inputs = {x, weight}, .name = node->name});
    return dense.bias ? patch.Add(Op::kAdd, {product, dense.bias}) : product;
  }

  const Node* node;
  int data_index;
  bool needs_last_axis;
};

// Reshape(f(Reshape(x))) => Reshape(f(x)) or f(Reshape(x)), for row-wise f.
Proposal MergeReshapesAroundRowwiseOps(const Site& site) {
  constexpr size_t kMaxStepCount = 12;
  const Graph& graph = site.graph;
  std::vector<RowwiseOp> steps;
  const Node* node = GetSingleUseProducer(graph, site.node.input(0));
  for (; node && !IsReshaping(node->op);
       node =
           GetSingleUseProducer(graph, node->input(steps.back().data_index))) {
    const std::optional<RowwiseOp> step = RowwiseOp::FromNode(graph, *node);
    if (!step || steps.size() == kMaxStepCount) return NoMatch();
    steps.push_back(*step);
  }
  if (steps.empty()) return NoMatch();
  // The inner reshape may have other users, if the outer one is eliminated.
  const ValueId middle = steps.back().node->input(steps.back().data_index);
  const NodeId inner = graph.producer(middle);
  if (!inner || !IsReshaping(graph.node(inner).op)) return NoMatch();
  ValueId x = graph.node(inner).input(0);
  const auto &from = graph.type(x).shape,
             &to = graph.type(site.node.output()).shape;
  const auto &first = graph.type(middle).shape,
             &last = graph.type(site.node.input(0)).shape;
  if (!from || !to || !first || !last || from->empty() || to->empty() ||
      first->empty() || last->empty()) {
    return NoMatch();
  }
  Patch patch = site.NewPatch();
  const std::optional<Dim> inferred = GetInferredSize(graph, site.node);
  if (absl::c_any_of(
          steps, [](const RowwiseOp& step) { return step.needs_last_axis; }) &&
      from->back() != first->back()) {
    if (to->back() != last->back()) return NoMatch();
    Shape rows = *to;
    rows.back() = first->back();
    x = AddReshape(patch, x, rows, inferred);
    if (!x) return NoMatch();
  }
  for (const RowwiseOp& step : std::views::reverse(steps))
    x = step.EmitNodes(patch, x);
  x = AddReshape(patch, x, *to, inferred);
  if (!x) return NoMatch();
  patch.Replace(site.node.output(), x);
  return patch;
}

// Unsqueeze(Reduce(x)) => Reduce<keepdims>(x), and Squeeze likewise.
Proposal FoldReshapeIntoReduction(const Site& site) {
  const Node* reduce = GetSingleUseProducer(site.graph, site.node.input(0));
  const auto view =
      reduce ? ReduceView::FromNode(site.graph, *reduce) : std::nullopt;
  if (!view) return NoMatch();
  Patch patch = site.NewPatch();
  Node replacement = *reduce;
  replacement.attributes = replacement.attributes.CopyWith(
      "keepdims", int64_t{view->keep_dims ? 0 : 1});
  // ONNX Runtime ignores negative axes of an empty tensor.
  if (reduce->op != Op::kArgMax && reduce->op != Op::kArgMin &&
      !view->axes.empty())
    patch.SetParam(replacement, Param::kAxes, view->axes);
  const ValueId y = patch.Add(std::move(replacement));
  if (patch.graph().type(y).shape != site.graph.type(site.node.output()).shape)
    return NoMatch();
  patch.Replace(site.node.output(), y);
  return patch;
}

// Reshape(Gather(x, indices)) => Gather(x, Reshape(indices)). A Slice counts as
// a Gather where the reshape drops its axis.
Proposal FoldReshapeIntoGather(const Site& site) {
  const Graph& graph = site.graph;
  const Node* producer = GetSingleUseProducer(graph, site.node.input(0));
  if (producer == nullptr) return NoMatch();
  const std::optional<Shape>& x = graph.type(producer->input(0)).shape;
  const std::optional<Shape>& y = graph.type(site.node.output()).shape;
  std::optional<int> axis;
  std::optional<Tensor> indices;
  if (producer->op == Op::kGather && graph.constant(producer->input(1))) {
    axis = GetAxis(graph, *producer);
    indices = *graph.constant(producer->input(1));
  } else if (const auto slice = SliceView::FromNode(graph, *producer);
             slice && slice->ranges.size() == 1) {
    const SliceView::Range& range = slice->ranges[0];
    const std::optional<int64_t> first = range.GetFirstIndex((*x)[range.axis])
                                             .value_or(Dim::CreateUnknown())
                                             .constant();
    if (!first || range.GetLength((*x)[range.axis]) != Dim(1)) return NoMatch();
    axis = range.axis;
    indices = Tensor::FromIntList({*first});
  }
  if (!axis || !y || y->size() + 1 < x->size()) return NoMatch();
  const auto trailing_rank = static_cast<ptrdiff_t>(x->size()) - *axis - 1;
  const std::optional<Ints> dims =
      GetConstantSizes(Shape(y->begin() + *axis, y->end() - trailing_rank));
  if (!dims || CountElements(*dims) != indices->size() ||
      !std::equal(x->begin(), x->begin() + *axis, y->begin()) ||
      !std::equal(x->end() - trailing_rank, x->end(),
                  y->end() - trailing_rank)) {
    return NoMatch();
  }
  Patch patch = site.NewPatch();
  patch.Replace(site.node.output(),
                patch.Add(Op::kGather,
                          {producer->input(0),
                           patch.AddConstant(indices->WithShape(*dims))},
                          {{"axis", int64_t{*axis}}}));
  return patch;
}

// Concat(Reshape(a), Reshape(b)) => Reshape(Concat(a, b)), as for a stack.
Proposal SinkReshapesBelowConcat(const Site& site) {
  const Graph& graph = site.graph;
  const std::optional<int> axis = GetAxis(graph, site.node);
  const std::optional<Shape>& to = graph.type(site.node.output()).shape;
  if (!axis || !to || site.node.inputs.size() < 2) return NoMatch();
  std::vector<ValueId> parts;
  for (const ValueId input : site.node.inputs) {
    const Node* reshape = GetSingleUseProducer(graph, input);
    if (!reshape || !IsReshaping(reshape->op) ||
        !graph.type(reshape->input(0)).shape)
      return NoMatch();
    parts.push_back(reshape->input(0));
  }
  // Both Concats interleave the same number of rows.
  const Dim rows = MultiplyDims(absl::MakeSpan(*to).first(*axis));
  const Shape& first = *graph.type(parts[0]).shape;
  for (size_t new_axis = 0; new_axis < first.size(); ++new_axis) {
    const auto is_concatenable = [&](ValueId part) {
      Shape shape = *graph.type(part).shape;
      if (shape.size() == first.size()) shape[new_axis] = first[new_axis];
      return shape == first;
    };
    if (MultiplyDims(absl::MakeSpan(first).first(new_axis)) != rows ||
        !absl::c_all_of(parts, is_concatenable))
      continue;
    Patch patch = site.NewPatch();
    const ValueId y =
        AddReshape(patch,
                   patch.Add(Op::kConcat, parts,
                             {{"axis", static_cast<int64_t>(new_axis)}}),
                   *to);
    if (!y) return NoMatch();
    patch.Replace(site.node.output(), y);
    return patch;
  }
  return NoMatch();
}

}  // namespace

std::vector<Rewrite> GetReshapeNeighborRewrites() {
  const OpSet reshaping = OpSet::FromPredicate(IsReshaping);
  return {MarkReordersSums({"reshapes-around-rows", reshaping,
                            MergeReshapesAroundRowwiseOps}),
          {"reshape-into-reduction", reshaping, FoldReshapeIntoReduction},
          {"reshape-into-gather", reshaping, FoldReshapeIntoGather},
          {"concat-of-reshapes", {Op::kConcat}, SinkReshapesBelowConcat}};
}

}  // namespace lathe
