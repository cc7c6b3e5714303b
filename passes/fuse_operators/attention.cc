// Fusions into ONNX Runtime's own attention operator.

#include <cmath>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "ir/ops/pattern_matcher.h"
#include "ir/ops/views.h"
#include "passes/fuse_operators/fusions.h"
#include "passes/passes.h"
#include "passes/utils/follow_ups.h"
#include "passes/utils/reshapes.h"
#include "target/target.h"

namespace lathe {
namespace {

// Returns `value` without its scalar factors, and multiplies them into `scale`.
ValueId SkipScalarFactors(const Graph& graph, ValueId value, double& scale) {
  ValueId operand;
  double scalar = 1;
  if (MatchValue(
          graph, value,
          m::OpAnyOrder(Op::kMul, m::Capture(&operand), m::Scalar(&scalar)))) {
    scale *= scalar;
  } else if (MatchValue(
                 graph, value,
                 m::Op(Op::kDiv, m::Capture(&operand), m::Scalar(&scalar)))) {
    scale /= scalar;
  } else {
    return value;
  }
  return operand;
}

// MatMul(Softmax(MatMul(q, k) * scale), v) => MultiHeadAttention(q, k, v).
// Without a mask, its kernel keeps each tile of the scores in the cache.
Proposal FuseMultiHeadAttention(const Site& site) {
  const Graph& graph = site.graph;
  const Node* softmax = graph.Producer(site.node.input(0), Op::kSoftmax);
  if (!site.target.AllowsDomain(kMicrosoftDomain) || !softmax ||
      GetSoftmaxAxes(graph, *softmax) != Ints{3})
    return NoMatch();
  double scale = 1;
  const Node* product = graph.Producer(
      SkipScalarFactors(graph, softmax->input(0), scale), Op::kMatMul);
  if (!product) return NoMatch();
  const ValueId queries = SkipScalarFactors(graph, product->input(0), scale),
                keys = SkipScalarFactors(graph, product->input(1), scale),
                values = site.node.input(1);
  const Type& type = graph.type(queries);
  // The operator reads a scale of 0 as its default.
  if (type.dtype != DataType::kFloat32 || type.rank() != 4 ||
      graph.type(keys).rank() != 4 ||
      !std::isnormal(static_cast<float>(scale)) || scale < 0)
    return NoMatch();
  const Dim &batch = (*type.shape)[0], &heads = (*type.shape)[1],
            &head_size = (*type.shape)[3],
            &length = graph.type(keys).shape->back();
  if (heads.constant() < 1 || head_size.constant() < 1 ||
      graph.type(keys).shape != Shape{batch, heads, head_size, length} ||
      graph.type(values).shape != Shape{batch, heads, length, head_size})
    return NoMatch();
  if (!batch.IsAtLeast(1) || !(*type.shape)[2].IsAtLeast(1)) {
    return Decline(Why::kUnsupported,
                   "MultiHeadAttention crashes ONNX Runtime 1.26 if the batch "
                   "or the queries are empty; --input-shape excludes that");
  }
  Patch patch = site.NewPatch();
  const Permutation swap_heads({0, 2, 1, 3});
  const auto merge_heads = [&](ValueId x, const Permutation& order) {
    return patch.Add(Op::kReshape,
                     {AddTranspose(patch, x, order),
                      patch.AddIntList({0, 0, (heads * head_size).sample()})});
  };
  const ValueId merged = patch.Add(
      Op::kMsMultiHeadAttention,
      {merge_heads(queries, swap_heads),
       merge_heads(keys, Permutation({0, 3, 1, 2})),
       merge_heads(values, swap_heads)},
      {{"num_heads", heads.sample()}, {"scale", static_cast<float>(scale)}});
  const ValueId split = patch.Add(
      Op::kReshape,
      {merged, patch.AddIntList({0, 0, heads.sample(), head_size.sample()})});
  patch.Replace(site.node.output(), AddTranspose(patch, split, swap_heads));
  return Trial{std::move(patch),
               {SelectRewrites(SinkTransposes(), {"compose"}),
                SelectRewrites(MergeChains(), {"reshapes"})}};
}

}  // namespace

std::vector<Rewrite> GetAttentionFusions() {
  return {MarkAssumesFinite(
      {"multi-head-attention", {Op::kMatMul}, FuseMultiHeadAttention})};
}

}  // namespace lathe
