// Folds per-channel affine maps into the weights of adjacent layers.
//
// BatchNormalization and any chain of Mul, Add, Sub and Div by constants are
// one map, y = x * k + b. It is folded into the preceding Conv, ConvTranspose,
// Gemm or MatMul, or else into the next one, or else rewritten with the fewest
// operators. Use counts are not checked: a shared Conv survives the patch, and
// the gate counts the cost of both copies.

#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "ir/ops/op_info.h"
#include "passes/fold_batch_norms/affine.h"
#include "passes/fold_batch_norms/layer.h"
#include "passes/fold_batch_norms/parallel_branches.h"
#include "passes/fold_batch_norms/precision.h"
#include "passes/passes.h"
#include "passes/utils/cost_rules.h"

namespace lathe {
namespace {

// The value that replaces the result of a chain, or why there is none.
using FoldResult = std::variant<NoMatch, Declined, ValueId>;

FoldResult EmitFoldedProducer(const Graph& graph, AffineChain chain,
                              Patch& patch, int depth);

// The part of `affine`, a map on a Concat's result of shape `whole`, that
// applies to the operand of shape `part` which starts at `offset` along `axis`.
std::optional<ChannelAffine> SliceAffine(const ChannelAffine& affine,
                                         const Shape& whole, const Shape& part,
                                         int axis, const Dim& offset) {
  if (affine.channel_count() == 1) return affine;
  const std::optional<int> channel_axis = affine.FindAxis(whole);
  if (!channel_axis || !part[*channel_axis].is_constant() ||
      part[*channel_axis] == 0)
    return std::nullopt;
  ChannelAffine result = *affine.AlignToAxis(whole, *channel_axis);
  result.inner = MultiplyDims(absl::MakeSpan(part).subspan(*channel_axis + 1));
  if (*channel_axis != axis) return result;
  for (std::vector<double>* values : {&result.scale, &result.shift}) {
    values->erase(values->begin(), values->begin() + offset.sample());
    values->resize(part[axis].sample());
  }
  return result;
}

// Concat(Layer(a), Layer(b)) * k + s => Concat(Layer'(a), Layer'(b)).
FoldResult EmitFoldedConcat(const Graph& graph, const Node& concat,
                            const AffineChain& chain, Patch& patch, int depth) {
  constexpr int kMaxDepth = 4;
  const std::optional<ChannelAffine> affine = chain.GetInputAffine(graph);
  const std::optional<int> axis = GetAxis(graph, concat);
  const Type& type = graph.type(concat.output());
  if (!affine || !axis || !type.shape || depth == kMaxDepth) return NoMatch();
  std::vector<ValueId> parts;
  Dim offset = 0;
  for (const ValueId part : concat.inputs) {
    const Type& part_type = graph.type(part);
    if (graph.use_count(part) > 1 || part_type.rank() != type.rank())
      return NoMatch();
    const std::optional<ChannelAffine> part_affine =
        SliceAffine(*affine, *type.shape, *part_type.shape, *axis, offset);
    if (!part_affine) return NoMatch();
    FoldResult folded = EmitFoldedProducer(
        graph, {part, part, *part_affine, chain.steps}, patch, depth + 1);
    if (!std::holds_alternative<ValueId>(folded)) return folded;
    parts.push_back(std::get<ValueId>(folded));
    offset = offset + (*part_type.shape)[*axis];
  }
  return chain.EmitLayoutOps(patch, patch.CloneNode(concat, std::move(parts)));
}

// Layer(x, w, b) * k + s => Layer(x, w * k, b * k + s). `depth` counts the
// Concats between the layer and the chain's steps.
FoldResult EmitFoldedProducer(const Graph& graph, AffineChain chain,
                              Patch& patch, int depth) {
  while (chain.ExtendUpstream(graph)) {
  }
  const NodeId producer = graph.producer(chain.x);
  if (!producer) return NoMatch();
  if (graph.node(producer).op == Op::kConcat)
    return EmitFoldedConcat(graph, graph.node(producer), chain, patch, depth);
  std::optional<LinearLayer> layer =
      LinearLayer::FromNode(graph, graph.node(producer));
  std::optional<ChannelAffine> affine =
      layer ? chain.GetInputAffine(graph) : std::nullopt;
  if (affine)
    affine = affine->RemapChannels(layer->output_channels(),
                                   layer->GetOutputChannelStride());
  if (!affine) return NoMatch();
  // A MatMul that cannot become a Gemm keeps its bias in an Add.
  if (!layer->AcceptsBias() && !affine->HasScale() && chain.steps.size() == 1)
    return NoMatch();
  if (!layer->IsConstant())
    return Decline(Why::kNotConstant, "the layer's weights are not constant");
  if (auto declined = CheckCancellation(graph, chain)) return *declined;
  if (!layer->FoldOutputAffine(*affine))
    return Decline(Why::kImprecise,
                   "the folded weights would be out of range for their type");
  return chain.EmitLayoutOps(patch, layer->EmitNodes(patch, layer->x()));
}

Proposal FoldIntoPreviousLayer(const Site& site, AffineChain chain) {
  const ValueId y = chain.y;
  Patch patch = site.NewPatch();
  const FoldResult folded =
      EmitFoldedProducer(site.graph, std::move(chain), patch, /*depth=*/0);
  if (const auto* declined = std::get_if<Declined>(&folded)) return *declined;
  if (!std::holds_alternative<ValueId>(folded)) return NoMatch();
  patch.Replace(y, std::get<ValueId>(folded));
  return patch;
}

Rewrite CreateIntoPreviousRewrite();

// Layer(x * k + s, w, b) => Layer(x, w * k, b + w . s).
Proposal FoldIntoNextLayer(const Site& site, AffineChain chain) {
  const Graph& graph = site.graph;
  while (chain.ExtendDownstream(graph)) {
  }
  const NodeId user = graph.GetSoleUser(chain.y);
  std::optional<LinearLayer> layer =
      user ? LinearLayer::FromNode(graph, graph.node(user)) : std::nullopt;
  if (!layer || layer->x() != chain.y || !layer->GetInputChannelStride())
    return NoMatch();
  const std::optional<ChannelAffine> affine = chain.affine.RemapChannels(
      layer->input_channels(), *layer->GetInputChannelStride());
  if (!affine) return NoMatch();
  if (!layer->IsConstant())
    return Decline(Why::kNotConstant, "the layer's weights are not constant");
  if (affine->HasShift() && layer->HasImplicitZeros()) {
    return Decline(Why::kIllegal,
                   "the shift would also apply to the zeros of the padding");
  }
  if (auto declined = CheckShift(graph, chain)) return *declined;
  if (!layer->FoldInputAffine(*affine))
    return Decline(Why::kImprecise,
                   "the folded weights would be out of range for their type");
  Patch patch(graph, user);
  patch.Replace(graph.node(user).output(),
                layer->EmitNodes(patch, chain.EmitLayoutOps(patch, chain.x)));
  if (layer->AcceptsBias()) return patch;
  // The new Add may merge with one that follows.
  return Trial{std::move(patch), {{.rewrites = {CreateIntoPreviousRewrite()}}}};
}

// MatMul(Layer(x), b) * k => MatMul(Layer'(x), b), for a scalar k as in
// attention.
Proposal FoldScaleThroughMatMul(const Site& site, const AffineChain& chain) {
  const Graph& graph = site.graph;
  const Node* product = graph.Producer(chain.x, Op::kMatMul);
  if (!product || graph.constant(product->input(1)) ||
      graph.use_count(chain.x) > 1 || chain.affine.channel_count() > 1 ||
      chain.affine.HasShift() || !chain.affine.HasScale() ||
      !IsRepresentable(chain.affine, graph.type(chain.y).dtype)) {
    return NoMatch();
  }
  for (int operand_index = 0; operand_index < 2; ++operand_index) {
    AffineChain layout_chain{.x = product->input(operand_index)};
    while (graph.use_count(layout_chain.x) == 1 &&
           layout_chain.ExtendUpstream(graph)) {
    }
    const NodeId source = graph.use_count(layout_chain.x) == 1
                              ? graph.producer(layout_chain.x)
                              : NodeId();
    if (!source) continue;
    const std::optional<AffineStep> bias =
        AffineStep::FromNode(graph, graph.node(source));
    const NodeId layer = bias ? graph.producer(bias->x) : source;
    if (!layer || !graph.constant(graph.node(layer).input(1)) ||
        !LinearLayer::FromNode(graph, graph.node(layer)))
      continue;
    Patch patch = site.NewPatch();
    const ValueId factor = patch.AddConstant(
        Tensor::FromScalar(graph.type(chain.y).dtype, chain.affine.scale[0]));
    std::vector<ValueId> operands = product->inputs;
    operands[operand_index] = layout_chain.EmitLayoutOps(
        patch, patch.Add(Op::kMul, {layout_chain.x, factor}));
    patch.Replace(chain.y, chain.EmitLayoutOps(
                               patch, patch.CloneNode(*product, operands)));
    // Moving the factor without folding it could break a runtime's fusions.
    const auto check_folded =
        [](const Effect& effect) -> std::optional<Declined> {
      if (effect.node_delta >= 0)
        return Decline(Why::kNoGain, "the factor does not fold into the layer");
      return CheckWeightGrowth(effect);
    };
    return Trial{.patch = std::move(patch),
                 .follow_ups = {{.rewrites = {CreateIntoPreviousRewrite()}}},
                 .cost_rule = check_folded};
  }
  return NoMatch();
}

// x * k + s => a single Mul, Add or Sub if possible; or else Mul and Add.
Proposal RewriteAsArithmetic(const Site& site, const AffineChain& chain) {
  const Type& type = site.graph.type(chain.y);
  ChannelAffine affine = chain.affine;
  Ints dims;
  if (affine.channel_count() > 1) {
    const std::optional<int> axis =
        type.shape ? affine.FindAxis(*type.shape) : std::nullopt;
    if (!axis) return NoMatch();
    affine = *affine.AlignToAxis(*type.shape, *axis);
    dims.assign(*type.rank() - *axis, 1);
    dims[0] = std::ssize(affine.scale);
  }
  const bool negates =
      absl::c_all_of(affine.scale, [](double k) { return k == -1; });
  const bool needs_mul_and_add =
      affine.HasScale() && affine.HasShift() && !negates;
  if (chain.steps.size() < (needs_mul_and_add ? 3 : 2)) return NoMatch();
  if (auto declined = CheckShift(site.graph, chain)) return *declined;
  if (!IsRepresentable(affine, type.dtype))
    return Decline(Why::kImprecise,
                   absl::StrCat("the constants would be out of range for ",
                                GetDataTypeName(type.dtype)));
  Patch patch = site.NewPatch();
  const auto add_constant = [&](const std::vector<double>& values) {
    return patch.AddConstant(Tensor::FromDoubles(type.dtype, dims, values));
  };
  ValueId y = chain.EmitLayoutOps(patch, chain.x);
  if (negates && affine.HasShift()) {
    y = patch.Add(Op::kSub, {add_constant(affine.shift), y});
  } else {
    if (affine.HasScale())
      y = patch.Add(Op::kMul, {y, add_constant(affine.scale)});
    if (affine.HasShift())
      y = patch.Add(Op::kAdd, {y, add_constant(affine.shift)});
  }
  patch.Replace(chain.y, y);
  return patch;
}

// x * k + s => BatchNormalization(x, k, s, 0, 1), along axis 1.
Proposal RewriteAsBatchNorm(const Site& site, const AffineChain& chain) {
  const Type& type = site.graph.type(chain.y);
  if (chain.steps.size() < 2 || type.rank() < 2 || !chain.affine.HasScale() ||
      !chain.affine.HasShift()) {
    return NoMatch();
  }
  const std::optional<ChannelAffine> affine =
      chain.affine.AlignToAxis(*type.shape, 1);
  if (!affine) return NoMatch();
  if (auto declined = CheckShift(site.graph, chain)) return *declined;
  if (!IsRepresentable(*affine, type.dtype))
    return Decline(Why::kImprecise,
                   absl::StrCat("the constants would be out of range for ",
                                GetDataTypeName(type.dtype)));
  Patch patch = site.NewPatch();
  const auto add_constant = [&](const std::vector<double>& values) {
    return patch.AddConstant(
        Tensor::FromDoubles(type.dtype, {std::ssize(values)}, values));
  };
  // Some runtimes reject an epsilon of 0. With this value, variance + epsilon
  // is exactly 1.
  constexpr float kEpsilon = 0x1p-10F;
  const size_t channels = affine->channel_count();
  patch.Replace(
      chain.y,
      patch.Add(Op::kBatchNormalization,
                {chain.EmitLayoutOps(patch, chain.x),
                 add_constant(affine->scale), add_constant(affine->shift),
                 add_constant(std::vector<double>(channels)),
                 add_constant(std::vector<double>(channels, 1 - kEpsilon))},
                {{"epsilon", kEpsilon}}));
  return patch;
}

// A rewrite that calls `propose` once for each chain, at its first step.
Rewrite CreateChainRewrite(
    std::string name, std::function<Proposal(const Site&, AffineChain)> propose,
    bool late) {
  using enum Op;
  return MarkChangesRounding(
      {std::move(name),
       {kAdd, kBatchNormalization, kDiv, kMul, kNeg, kSub},
       [propose = std::move(propose), seen = absl::flat_hash_set<NodeId>()](
           const Site& site) mutable -> Proposal {
         if (seen.contains(site.id)) return NoMatch();
         std::optional<AffineChain> chain =
             AffineChain::FromFirstStep(site.graph, site.id);
         if (!chain) return NoMatch();
         seen.insert(chain->steps.begin(), chain->steps.end());
         return propose(site, *std::move(chain));
       },
       late});
}

Rewrite CreateIntoPreviousRewrite() {
  return CreateChainRewrite("into-previous", FoldIntoPreviousLayer,
                            /*late=*/false);
}

// Reports why a BatchNormalization is not an AffineStep.
Proposal DiagnoseBatchNorm(const Site& site) {
  if (IsRandomOrTraining(site.graph, site.node)) {
    return Decline(Why::kIllegal,
                   "in training mode, BatchNormalization uses the statistics "
                   "of the batch");
  }
  for (size_t i = 1; i < site.node.inputs.size(); ++i) {
    if (!site.graph.constant(site.node.inputs[i])) {
      return Decline(
          Why::kNotConstant,
          absl::StrCat("input ", i,
                       " of the BatchNormalization is not constant"));
    }
  }
  return NoMatch();
}

}  // namespace

Pass FoldBatchNorms() {
  Rewrite into_previous = CreateIntoPreviousRewrite();
  into_previous.propose = [fold = into_previous.propose](const Site& site) {
    Proposal proposal = fold(site);
    const bool needs_diagnosis = site.node.op == Op::kBatchNormalization &&
                                 std::holds_alternative<NoMatch>(proposal);
    return needs_diagnosis ? DiagnoseBatchNorm(site) : std::move(proposal);
  };
  // The late rewrites would destroy the pattern of a layer norm or an
  // activation.
  return {
      "fold-batch-norms",
      "Folds batch norms and per-channel arithmetic into weights",
      {std::move(into_previous),
       MarkAssumesFinite(
           {"parallel-branches", {Op::kAdd}, MergeParallelBranches}),
       CreateChainRewrite("into-next", FoldIntoNextLayer, /*late=*/true),
       CreateChainRewrite("through-product", FoldScaleThroughMatMul,
                          /*late=*/true),
       CreateChainRewrite("as-batch-norm", RewriteAsBatchNorm, /*late=*/true),
       CreateChainRewrite("as-arithmetic", RewriteAsArithmetic, /*late=*/true)},
      CheckWeightGrowth};
}

}  // namespace lathe
