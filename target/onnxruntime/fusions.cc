#include "target/onnxruntime/fusions.h"

#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "ir/op_set.h"
#include "ir/ops/contrib_ops.h"
#include "ir/ops/idioms.h"
#include "ir/ops/params.h"
#include "ir/ops/pattern_matcher.h"
#include "ir/ops/views.h"

namespace lathe {
namespace {

std::vector<NodeId> DropRootNode(const std::vector<NodeId>& nodes) {
  return {nodes.begin() + 1, nodes.end()};
}

// The runtime treats dimensions with equal names as equal.
bool HaveEqualDimLabels(const Type& a, const Type& b) {
  return a.shape && b.shape &&
         absl::c_equal(*a.shape, *b.shape, [](const Dim& x, const Dim& y) {
           return x == y || (!x.name().empty() && x.name() == y.name());
         });
}

// The Match* helpers that take `nodes` append the matched nodes to it. Those
// that return a ValueId return none if the pattern does not match.

// Returns the x of `value` = x + constant vector.
ValueId MatchBiasAdd(const Graph& graph, ValueId value,
                     std::vector<NodeId>* nodes) {
  const auto bias = m::Satisfies([&](const m::Operand& operand) {
    const Tensor* tensor = graph.constant(operand.value);
    return tensor && tensor->rank() == 1 &&
           !NormIdiom::MatchOutput(graph, value);
  });
  ValueId x;
  return MatchValue(graph, value, m::OpAnyOrder(Op::kAdd, m::Capture(&x), bias),
                    nodes)
             ? x
             : ValueId();
}

// The same for the attention fusion, which needs the bias as the second
// operand.
ValueId MatchProjectionBias(const Graph& graph, ValueId value,
                            std::vector<NodeId>* nodes) {
  const ValueId x = MatchBiasAdd(graph, value, nodes);
  return x && graph.node(graph.producer(value)).input(0) == x ? x : ValueId();
}

// Returns the x of `value` = x * scalar or x / scalar, according to `op`.
ValueId MatchScaling(const Graph& graph, ValueId value, Op op,
                     std::vector<NodeId>* nodes) {
  ValueId x;
  double scalar = 0;
  const bool matched =
      op == Op::kMul
          ? MatchValue(graph, value,
                       m::OpAnyOrder(op, m::Capture(&x), m::Scalar(&scalar)),
                       nodes)
          : MatchValue(graph, value,
                       m::Op(op, m::Capture(&x), m::Scalar(&scalar)), nodes);
  return matched ? x : ValueId();
}

// Returns the first operand of the residual sum `value`. The bias of one
// operand is part of the pattern.
ValueId MatchResidualAdd(const Graph& graph, ValueId value,
                         std::vector<NodeId>* nodes) {
  ValueId lhs, rhs;
  if (!MatchValue(graph, value,
                  m::Op(Op::kAdd, m::Capture(&lhs), m::Capture(&rhs)), nodes) ||
      graph.type(value).rank() != 3 ||
      !HaveEqualDimLabels(graph.type(lhs), graph.type(rhs))) {
    return {};
  }
  for (const ValueId term : {lhs, rhs}) {
    if (graph.use_count(term) == 1 && MatchBiasAdd(graph, term, nodes)) break;
  }
  return lhs;
}

// Extends `fusion`, which covers `nodes`, by the producers of its input `x`
// that `match_prefix` matches, unless they have other users. Returns whether it
// did.
bool ExtendFusion(const Graph& graph, std::vector<NodeId> nodes, ValueId x,
                  ValueId (*match_prefix)(const Graph&, ValueId,
                                          std::vector<NodeId>*),
                  Fusion& fusion) {
  if (!match_prefix(graph, x, &nodes) || !HasNoExternalUses(graph, nodes))
    return false;
  fusion.absorbed_nodes = DropRootNode(nodes);
  return true;
}

std::optional<Fusion> MatchLayerNorm(const Graph& graph, NodeId id) {
  const Node& node = graph.node(id);
  std::optional<NormIdiom> norm;
  if ((node.op == Op::kLayerNormalization || node.op == Op::kOther) &&
      graph.type(node.output()).shape) {
    norm = {.x = node.input(0),
            .axis = NormalizeAxis(node.attributes.GetInt("axis", -1),
                                  *graph.type(node.output()).rank())
                        .value_or(0),
            .centered = true,
            .fusible_by_runtime = true,
            .nodes = {id}};
  } else {
    norm = NormIdiom::MatchOutput(graph, node.output());
    // The runtime fuses only a normalization over the last axis.
    if (norm && norm->axis + 1 != graph.type(norm->x).rank())
      return std::nullopt;
  }
  if (!norm || !norm->fusible_by_runtime) return std::nullopt;
  // The pattern has the cost of the equivalent operator.
  const Node equivalent_node{
      .op = Op::kLayerNormalization,
      .inputs = {norm->x, norm->scale ? norm->scale : node.input(1),
                 norm->scale ? norm->bias : node.input(2)},
      .attributes = {{"axis", int64_t{norm->axis}}},
      .outputs = {node.output()}};
  Fusion fusion{"LayerNormalization", EstimateKernel(graph, equivalent_node),
                DropRootNode(norm->nodes)};
  if (norm->centered &&
      ExtendFusion(graph, norm->nodes, norm->x, MatchResidualAdd, fusion) &&
      fusion.kernel)
    fusion.kernel->kind = KernelKind::kSkipNormalize;
  return fusion;
}

std::optional<Fusion> MatchGelu(const Graph& graph, NodeId id) {
  const Node& node = graph.node(id);
  const std::optional<GeluIdiom> gelu =
      node.op == Op::kGelu ? GeluIdiom{node.input(0), false, true, {id}}
                           : GeluIdiom::MatchOutput(graph, node.output());
  if (!gelu || !gelu->fusible_by_runtime) return std::nullopt;
  Fusion fusion{
      "Gelu",
      EstimateElementwiseKernel(KernelKind::kGelu, graph.type(node.output())),
      DropRootNode(gelu->nodes), gelu->x};
  if (ExtendFusion(graph, gelu->nodes, gelu->x, MatchBiasAdd, fusion)) {
    fusion.activation_input = {};
    if (!gelu->tanh) fusion.kernel->kind = KernelKind::kBiasGelu;
  }
  return fusion;
}

// x * Sigmoid(x), or x * Sigmoid(a * x).
std::optional<Fusion> MatchSwish(const Graph& graph, const Node& node) {
  ValueId x;
  std::vector<NodeId> nodes;
  const auto argument = m::Satisfies([&](const m::Operand& operand) {
    return operand.value == x ||
           MatchScaling(graph, operand.value, Op::kMul, &nodes) == x;
  });
  // The check for a Sigmoid operand avoids an allocation for most Muls.
  if ((!graph.Producer(node.input(0), Op::kSigmoid) &&
       !graph.Producer(node.input(1), Op::kSigmoid)) ||
      !MatchNode(graph, node,
                 m::OpAnyOrder(Op::kMul, m::Capture(&x),
                               m::Op(Op::kSigmoid, argument)),
                 &nodes) ||
      !HasNoExternalUses(graph, nodes)) {
    return std::nullopt;
  }
  return Fusion{"SiLU",
                EstimateElementwiseKernel(KernelKind::kSilu, graph.type(x)),
                DropRootNode(nodes), x};
}

// Scalar factors and swaps of the last two axes are fused into a MatMul.
std::optional<Fusion> MatchFusedMatMul(const Graph& graph, const Node& node) {
  std::vector<NodeId> absorbed_nodes;
  for (const ValueId operand : {node.input(0), node.input(1)}) {
    if (graph.use_count(operand) != 1) continue;
    const Node* transpose = graph.Producer(operand, Op::kTranspose);
    auto axes =
        transpose
            ? GetPermutation(graph, *transpose).value_or(Permutation()).axes()
            : Ints();
    if (axes.size() >= 2) {
      std::swap(axes[axes.size() - 1], axes[axes.size() - 2]);
      if (absl::c_is_sorted(axes))
        absorbed_nodes.push_back(graph.producer(operand));
    } else if (node.op == Op::kMatMul &&
               !GeluIdiom::MatchOutput(graph, operand) &&
               !MatchScaling(graph, operand, Op::kMul, &absorbed_nodes)) {
      MatchScaling(graph, operand, Op::kDiv, &absorbed_nodes);
    }
  }
  if (absorbed_nodes.empty()) return std::nullopt;
  return Fusion{"FusedMatMul", std::nullopt, std::move(absorbed_nodes)};
}

// Cast(MatMulInteger(...)) * (scale * scale), and a bias after it, run inside
// the integer product.
std::optional<Fusion> MatchRescaledIntegerProduct(const Graph& graph,
                                                  const Node& node) {
  std::vector<NodeId> nodes;
  const ValueId scaled = node.op == Op::kAdd
                             ? MatchBiasAdd(graph, node.output(), &nodes)
                             : node.output();
  const auto integer_product = m::Satisfies([&](const m::Operand& operand) {
    return graph.Producer(operand.value, Op::kMatMulInteger) &&
           graph.use_count(operand.value) == 1;
  });
  if (!graph.producer(scaled) ||
      !graph.Producer(graph.node(graph.producer(scaled)).input(0), Op::kCast) ||
      !MatchValue(
          graph, scaled,
          m::Op(Op::kMul, m::Op(Op::kCast, integer_product), m::Op(Op::kMul)),
          &nodes) ||
      !HasNoExternalUses(graph, nodes))
    return std::nullopt;
  return Fusion{"MatMulIntegerToFloat", Kernel().AsFused(),
                DropRootNode(nodes)};
}

// Returns the x of `value` = Transpose(Reshape(x * W + b, [0, 0, heads,
// size])), where the Transpose has the permutation `perm`.
ValueId MatchHeadProjection(const Graph& graph, ValueId value, const Ints& perm,
                            std::vector<NodeId>* nodes) {
  const Node *transpose = nullptr, *reshape = nullptr;
  if (!MatchValue(graph, value,
                  m::Capture(&transpose,
                             m::Op(Op::kTranspose,
                                   m::Capture(&reshape, m::Op(Op::kReshape)))),
                  nodes) ||
      transpose->attributes.GetInts("perm") != perm) {
    return {};
  }
  // The runtime first folds most computed shapes into such constants.
  const std::optional<Ints> shape =
      GetIntsParam(graph, *reshape, Param::kShape);
  if (shape && (shape->size() != 4 || (*shape)[0] != 0 || (*shape)[1] > 0))
    return {};
  ValueId x;
  const Tensor* weight = nullptr;
  return MatchValue(graph, MatchProjectionBias(graph, reshape->input(0), nodes),
                    m::Op(Op::kMatMul, m::Capture(&x), m::Constant(&weight)),
                    nodes)
             ? x
             : ValueId();
}

// (1 - Unsqueeze(Unsqueeze(mask))) * -10000, with an optional Cast.
bool IsBertMask(const Graph& graph, ValueId value) {
  ValueId one;
  const Node *outer = nullptr, *inner = nullptr;
  const auto mask = m::Capture(
      &outer, m::Op(Op::kUnsqueeze, m::Capture(&inner, m::Op(Op::kUnsqueeze))));
  return MatchValue(graph, MatchScaling(graph, value, Op::kMul, nullptr),
                    m::Op(Op::kSub, m::Capture(&one),
                          m::AnyOf(m::Op(Op::kCast, mask), mask))) &&
         GetSplatFloat(graph, one) == 1 &&
         GetIntsParam(graph, *outer, Param::kAxes) == Ints{2} &&
         GetIntsParam(graph, *inner, Param::kAxes) == Ints{1};
}

// Returns the x of (`projection` + bias) + x.
ValueId FindResidualInput(const Graph& graph, const Node& projection) {
  const NodeId biased = graph.GetSoleUser(projection.output());
  const ValueId y = biased ? graph.node(biased).output() : ValueId();
  const NodeId sum =
      MatchProjectionBias(graph, y, nullptr) ? graph.GetSoleUser(y) : NodeId();
  if (!sum || graph.node(sum).op != Op::kAdd) return {};
  return graph.node(sum).input(graph.node(sum).input(0) == y ? 1 : 0);
}

// BERT's self-attention, up to the MatMul that projects the concatenated heads.
// The runtime starts its match at that MatMul's bias and residual sum, so both
// are required.
std::optional<Fusion> MatchAttention(const Graph& graph, const Node& node) {
  if (!graph.Producer(node.input(0), Op::kReshape)) return std::nullopt;
  const Ints swap_heads = {0, 2, 1, 3};
  ValueId queries, keys, values, mask;
  double divisor = 0;
  const Node* transpose = nullptr;
  const auto scores = m::Op(
      Op::kDiv, m::Op(Op::kMatMul, m::Capture(&queries), m::Capture(&keys)),
      m::Scalar(&divisor));
  const auto probabilities =
      m::Op(Op::kSoftmax, m::Op(Op::kAdd, scores, m::Capture(&mask)));
  const auto heads = m::Capture(
      &transpose, m::Op(Op::kTranspose, m::Op(Op::kMatMul, probabilities,
                                              m::Capture(&values))));
  std::vector<NodeId> nodes;
  if (!MatchNode(graph, node, m::Op(Op::kMatMul, m::Op(Op::kReshape, heads)),
                 &nodes) ||
      transpose->attributes.GetInts("perm") != swap_heads ||
      !IsBertMask(graph, mask)) {
    return std::nullopt;
  }
  const ValueId x = MatchHeadProjection(graph, values, swap_heads, &nodes);
  if (!graph.producer(x) || FindResidualInput(graph, node) != x ||
      MatchHeadProjection(graph, queries, swap_heads, &nodes) != x ||
      MatchHeadProjection(graph, keys, {0, 2, 3, 1}, &nodes) != x ||
      !MatchLayerNorm(graph, graph.producer(x))) {
    return std::nullopt;
  }
  Fusion fusion{"Attention"};
  for (const NodeId member : DropRootNode(nodes)) {
    const Op op = graph.node(member).op;
    if (op != Op::kMatMul && op != Op::kSoftmax)
      fusion.absorbed_nodes.push_back(member);
  }
  return fusion;
}

}  // namespace

std::optional<Fusion> MatchFusion(const Graph& graph, NodeId id) {
  const Node& node = graph.node(id);
  if (!IsFloat(graph.type(node.output()).dtype)) return std::nullopt;
  switch (node.op) {
    case Op::kAdd:
      if (auto product = MatchRescaledIntegerProduct(graph, node))
        return product;
      return MatchLayerNorm(graph, id);
    case Op::kLayerNormalization:
      return MatchLayerNorm(graph, id);
    case Op::kOther:
      return IsContribLayerNorm(graph, node) ? MatchLayerNorm(graph, id)
                                             : std::nullopt;
    case Op::kGelu:
      return MatchGelu(graph, id);
    case Op::kGemm:
      return MatchFusedMatMul(graph, node);
    case Op::kMatMul:
      if (std::optional<Fusion> attention = MatchAttention(graph, node))
        return attention;
      return MatchFusedMatMul(graph, node);
    case Op::kMul:
      if (auto product = MatchRescaledIntegerProduct(graph, node))
        return product;
      if (std::optional<Fusion> swish = MatchSwish(graph, node)) return swish;
      if (std::optional<Fusion> gelu = MatchGelu(graph, id)) return gelu;
      // Only an RMS norm has its scale Mul as the root.
      if (const auto norm = NormIdiom::MatchOutput(graph, node.output());
          norm && !norm->centered) {
        return MatchLayerNorm(graph, id);
      }
      return std::nullopt;
    default:
      return std::nullopt;
  }
}

bool MayBeInFusion(Op op) {
  using enum Op;
  static constexpr OpSet kOps = {kAdd,
                                 kCast,
                                 kDiv,
                                 kErf,
                                 kGelu,
                                 kGemm,
                                 kLayerNormalization,
                                 kMatMul,
                                 kMul,
                                 kOther,
                                 kPow,
                                 kReduceMean,
                                 kReshape,
                                 kSigmoid,
                                 kSoftmax,
                                 kSqrt,
                                 kSub,
                                 kTanh,
                                 kTranspose,
                                 kUnsqueeze};
  return kOps.Contains(op);
}

}  // namespace lathe
