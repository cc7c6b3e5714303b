#include "target/openvino/openvino_fusions.h"

#include <optional>
#include <string_view>
#include <vector>

#include "ir/op_set.h"
#include "ir/ops/idioms.h"
#include "ir/ops/pattern_matcher.h"
#include "ir/ops/views.h"

namespace lathe {
namespace {

// `nodes` compute an activation function of `x`, and start with the root.
std::optional<Fusion> MakeActivationFusion(const Graph& graph,
                                           std::string_view name,
                                           KernelKind kind, ValueId x,
                                           const std::vector<NodeId>& nodes) {
  if (!HasNoExternalUses(graph, nodes)) return std::nullopt;
  return Fusion{name,
                EstimateElementwiseKernel(kind, graph.type(x)),
                {nodes.begin() + 1, nodes.end()},
                x};
}

// x * Clip(x + 3, 0, 6), where either factor may be scaled.
std::optional<Fusion> MatchHardSwish(const Graph& graph, const Node& node) {
  ValueId x;
  double scale = 0;
  const auto allow_scaling = [&](const auto& pattern) {
    return m::AnyOf(pattern,
                    m::OpAnyOrder(Op::kMul, pattern, m::Scalar(&scale)),
                    m::Op(Op::kDiv, pattern, m::Scalar(&scale)));
  };
  const auto is_relu6 = m::Satisfies([&](const m::Operand& operand) {
    const Node* clip = graph.Producer(operand.value, Op::kClip);
    const auto view = clip ? ClipView::FromNode(graph, *clip) : std::nullopt;
    return view && view->low == 0 && view->high == 6;
  });
  const Node* clip = nullptr;
  const auto gate = m::Capture(
      &clip, m::Op(Op::kClip,
                   m::OpAnyOrder(Op::kAdd, m::Capture(&x), m::ScalarNear(3))));
  std::vector<NodeId> nodes;
  if (!MatchNode(graph, node,
                 m::OpAnyOrder(Op::kMul, allow_scaling(gate),
                               allow_scaling(m::SameAs(&x))),
                 &nodes) ||
      !MatchNode(graph, *clip, is_relu6))
    return std::nullopt;
  return MakeActivationFusion(graph, "HardSwish", KernelKind::kRelu, x, nodes);
}

std::optional<Fusion> MatchSwish(const Graph& graph, const Node& node) {
  ValueId x;
  std::vector<NodeId> nodes;
  if (!MatchNode(graph, node,
                 m::OpAnyOrder(Op::kMul, m::Capture(&x),
                               m::Op(Op::kSigmoid, m::SameAs(&x))),
                 &nodes))
    return std::nullopt;
  return MakeActivationFusion(graph, "SiLU", KernelKind::kSilu, x, nodes);
}

// Max(x, a * x).
std::optional<Fusion> MatchLeakyRelu(const Graph& graph, const Node& node) {
  ValueId x;
  double slope = 0;
  std::vector<NodeId> nodes;
  if (!MatchNode(graph, node,
                 m::OpAnyOrder(
                     Op::kMax, m::Capture(&x),
                     m::OpAnyOrder(Op::kMul, m::SameAs(&x), m::Scalar(&slope))),
                 &nodes) ||
      slope > 1)
    return std::nullopt;
  return MakeActivationFusion(graph, "LeakyRelu", KernelKind::kRelu, x, nodes);
}

std::optional<Fusion> MatchGelu(const Graph& graph, const Node& node) {
  const auto gelu = GeluIdiom::MatchOutput(graph, node.output());
  if (!gelu) return std::nullopt;
  return MakeActivationFusion(graph, "Gelu", KernelKind::kGelu, gelu->x,
                              gelu->nodes);
}

// OpenVINO fuses the same decomposition as ONNX Runtime does.
std::optional<Fusion> MatchLayerNorm(const Graph& graph, const Node& node) {
  const auto norm = NormIdiom::MatchOutput(graph, node.output());
  if (!norm || !norm->fusible_by_runtime) return std::nullopt;
  const Node equivalent_node{.op = Op::kLayerNormalization,
                             .inputs = {norm->x, norm->scale, norm->bias},
                             .attributes = {{"axis", int64_t{norm->axis}}},
                             .outputs = {node.output()}};
  return Fusion{"LayerNormalization",
                EstimateKernel(graph, equivalent_node),
                {norm->nodes.begin() + 1, norm->nodes.end()}};
}

class OpenVinoFusionMatcher final : public FusionMatcher {
 public:
  std::optional<Fusion> MatchFusion(const Graph& graph,
                                    NodeId root) const override {
    const Node& node = graph.node(root);
    if (!IsFloat(graph.type(node.output()).dtype)) return std::nullopt;
    if (node.op == Op::kMax) return MatchLeakyRelu(graph, node);
    if (node.op == Op::kAdd) return MatchLayerNorm(graph, node);
    if (node.op != Op::kMul) return std::nullopt;
    for (const auto match : {MatchSwish, MatchHardSwish, MatchGelu}) {
      if (std::optional<Fusion> fusion = match(graph, node)) return fusion;
    }
    return std::nullopt;
  }

  bool MayBeInFusion(Op op) const override {
    using enum Op;
    static constexpr OpSet kOps = {kAdd,  kCast, kClip, kDiv,        kErf,
                                   kMax,  kMul,  kPow,  kReduceMean, kSigmoid,
                                   kSqrt, kSub,  kTanh};
    return kOps.Contains(op);
  }

  // That of a layer norm between Casts.
  int GetMaxPathLength() const override { return 12; }
};

}  // namespace

const FusionMatcher& GetOpenVinoFusionMatcher() {
  static const auto* const kMatcher = new OpenVinoFusionMatcher;
  return *kMatcher;
}

}  // namespace lathe
