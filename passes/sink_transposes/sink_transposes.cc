// Removes Transposes by running the nodes between them on transposed data.
//
// Moving a Transpose past one node saves nothing, so the gate would reject it.
// Instead a minimum cut, weighted by predicted time, selects the nodes to
// transpose in the whole surrounding region, and these form one patch.
// Permuting constants, and the weights after a Flatten, has no run-time cost.

#include <optional>
#include <utility>

#include "ir/ops/op_info.h"
#include "ir/ops/views.h"
#include "passes/passes.h"
#include "passes/sink_transposes/region.h"
#include "passes/sink_transposes/region_transposer.h"
#include "passes/utils/cost_rules.h"
#include "passes/utils/follow_ups.h"
#include "passes/utils/linear.h"
#include "passes/utils/reshapes.h"

namespace lathe {
namespace {

// Transpose(Transpose(x, p), q) => Transpose(x, p then q), or x.
Proposal ComposeTransposes(const Site& site) {
  std::optional<Permutation> order = GetPermutation(site.graph, site.node);
  if (!order) return NoMatch();
  ValueId x = site.node.input(0);
  if (!order->IsIdentity()) {
    const Node* inner = site.graph.Producer(x, Op::kTranspose);
    const auto first =
        inner ? GetPermutation(site.graph, *inner) : std::nullopt;
    if (!first || first->rank() != order->rank()) return NoMatch();
    x = inner->input(0);
    order = first->ComposeWith(*order);
  }
  Patch patch = site.NewPatch();
  patch.Replace(site.node.output(), AddTranspose(patch, x, *order));
  return patch;
}

// f(Transpose(x)) => Transpose(f'(x)), or the reverse, for a whole region.
class TransposeRegionRewrite {
 public:
  enum class Side : uint8_t { kAfter, kBefore };

  explicit TransposeRegionRewrite(Side side) : side_(side) {}

  Proposal operator()(const Site& site) {
    const std::optional<Permutation> order =
        GetPermutation(site.graph, site.node);
    if (!order || site.graph.type(site.node.input(0)).rank() != order->rank())
      return NoMatch();
    const PermutedValue seed =
        side_ == Side::kAfter
            ? PermutedValue(site.node.output(), order->Inverse())
            : PermutedValue(site.node.input(0), *order);
    const auto variants = SelectNodesToTranspose(
        site.graph, site.cost_model, site.node.block, seed, explored_);
    if (!variants) return NoMatch();
    if (variants->empty())
      return Decline(Why::kNoGain,
                     "the nodes adjacent to the Transpose are cheapest in "
                     "their current layout");
    Patch patch = site.NewPatch();
    RegionTransposer transposer(site.graph, patch);
    for (const auto& [id, variant] : *variants)
      transposer.TransposeNode(id, variant);
    transposer.ReconnectUsers();
    return patch;
  }

 private:
  Side side_;
  PermutedValueSet explored_;
};

// Conv(Transpose(Pad(x))) => Conv<pads>(Transpose(x)), and likewise for pools.
// The minimum cut does not model that the transposed Pad fuses.
Proposal MovePadAcrossTranspose(const Site& site) {
  const Graph& graph = site.graph;
  const Node* pad = graph.Producer(site.node.input(0), Op::kPad);
  const std::optional<Permutation> order = GetPermutation(graph, site.node);
  const NodeId user = graph.GetSoleUser(site.node.output());
  if (!pad || !order || !user || pad->block != site.node.block ||
      graph.use_count(pad->output()) > 1 ||
      (graph.node(user).op != Op::kConv && !IsPool(graph.node(user).op))) {
    return NoMatch();
  }
  const std::optional<TransposedVariant> variant =
      TransposedVariant::FromResultOrder(graph, *pad, *order);
  if (!variant) return NoMatch();
  Patch patch = site.NewPatch();
  RegionTransposer transposer(graph, patch);
  transposer.TransposeNode(graph.producer(pad->output()), *variant);
  transposer.ReconnectUsers();
  const auto check_pad_fused =
      [](const Effect& effect) -> std::optional<Declined> {
    if (effect.node_delta < 0) return std::nullopt;
    return Decline(Why::kNoGain, "the Pad does not fuse into the window");
  };
  return Trial{
      .patch = std::move(patch),
      .follow_ups = {SelectRewrites(FuseOperators(), {"pad-into-window"})},
      .cost_rule = check_pad_fused};
}

bool IsMatrixTranspose(const Graph& graph, const Node* node) {
  return node != nullptr &&
         GetPermutation(graph, *node) == Permutation::Reversed(2);
}

bool IsMatrixProduct(const Graph& graph, const Node& node) {
  return (node.op == Op::kGemm || node.op == Op::kMatMul) &&
         IsFloat(graph.type(node.output()).dtype) &&
         graph.type(node.input(0)).rank() == 2 &&
         graph.type(node.input(1)).rank() == 2;
}

// Gemm(Transpose(a), b) => Gemm<transA>(a, b), and likewise for b and MatMul.
Proposal FoldOperandTransposes(const Site& site) {
  if (!IsMatrixProduct(site.graph, site.node)) return NoMatch();
  Node gemm = site.node;
  for (int index = 0; index < 2; ++index) {
    const Node* transpose =
        site.graph.Producer(gemm.inputs[index], Op::kTranspose);
    if (!IsMatrixTranspose(site.graph, transpose)) continue;
    const char* flag = index == 0 ? "transA" : "transB";
    gemm.inputs[index] = transpose->input(0);
    gemm.attributes = gemm.attributes.CopyWith(
        flag, int64_t{gemm.attributes.GetInt(flag, 0) == 0});
  }
  if (gemm.inputs == site.node.inputs) return NoMatch();
  Patch patch = site.NewPatch();
  patch.Replace(site.node.output(),
                AddGemm(patch, gemm.input(0), gemm.input(1), gemm.input(2),
                        gemm.attributes, gemm.name));
  return patch;
}

// Transpose(Gemm(a, b, c)) => Gemm(b', a', c'), with ' for transposed.
Proposal FoldResultTranspose(const Site& site) {
  const Graph& graph = site.graph;
  const NodeId producer = graph.producer(site.node.input(0));
  if (!producer || !IsMatrixTranspose(graph, &site.node)) return NoMatch();
  const Node& gemm = graph.node(producer);
  const Tensor* bias = graph.constant(gemm.input(2));
  if (!IsMatrixProduct(graph, gemm) ||
      (gemm.input(2) && (!bias || bias->rank() > 2))) {
    return NoMatch();
  }
  Patch patch = site.NewPatch();
  ValueId transposed_bias;
  if (bias != nullptr) {
    Shape shape = ToShape(bias->dims());
    shape.insert(shape.begin(), 2 - shape.size(), 1);
    transposed_bias =
        AddTranspose(patch, AddReshape(patch, gemm.input(2), shape),
                     Permutation::Reversed(2));
  }
  const Attributes attributes =
      gemm.attributes
          .CopyWith("transA", int64_t{gemm.attributes.GetInt("transB", 0) == 0})
          .CopyWith("transB",
                    int64_t{gemm.attributes.GetInt("transA", 0) == 0});
  patch.Replace(site.node.output(),
                AddGemm(patch, gemm.input(1), gemm.input(0), transposed_bias,
                        attributes, gemm.name));
  return patch;
}

// A Transpose that moves only axes of size 1 => Reshape.
Proposal ConvertTransposeToReshape(const Site& site) {
  const std::optional<Permutation> order =
      GetPermutation(site.graph, site.node);
  const std::optional<Shape>& shape = site.graph.type(site.node.input(0)).shape;
  if (!order || !shape || !order->DropAxes(FindUnitAxes(*shape)).IsIdentity())
    return NoMatch();
  Patch patch = site.NewPatch();
  const ValueId reshaped =
      AddReshape(patch, site.node.input(0), order->Apply(*shape));
  if (!reshaped)
    return Decline(Why::kUnsupported,
                   "no constant target gives this dynamic shape");
  patch.Replace(site.node.output(), reshaped);
  return patch;
}

}  // namespace

Pass SinkTransposes() {
  const OpSet transposes = {Op::kTranspose};
  return {
      "sink-transposes",
      "Cancels Transposes, and moves the rest to where they cost least",
      {{"compose", transposes, ComposeTransposes},
       MarkReordersSums(
           {"sink", transposes,
            TransposeRegionRewrite(TransposeRegionRewrite::Side::kAfter)}),
       MarkReordersSums(
           {"lift", transposes,
            TransposeRegionRewrite(TransposeRegionRewrite::Side::kBefore)}),
       MarkReordersSums({"pad-across", transposes, MovePadAcrossTranspose}),
       MarkReordersSums(
           {"into-gemm", {Op::kGemm, Op::kMatMul}, FoldOperandTransposes}),
       MarkReordersSums({"out-of-gemm", transposes, FoldResultTranspose}),
       // Late, because a Reshape cannot cancel with the inverse Transpose.
       {"as-reshape", transposes, ConvertTransposeToReshape, /*late=*/true}},
      CheckLayoutSpeedup};
}

}  // namespace lathe
