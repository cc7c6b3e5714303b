// Operators whose shapes ONNX infers incorrectly, before a node that a wrong
// shape would make redundant.

#include <cstdint>
#include <memory>
#include <vector>

#include "fuzz/patterns/patterns.h"

namespace lathe::fuzz {
namespace {

// Opsets before 11 do not define negative axes, but runtimes accept them.
ValueId AddUnsqueezeWithNegativeAxis(Builder& b) {
  const ValueId operand = b.Any(1, 3);
  return AddRandomPointwise(
      b, b.AddWithParam(Op::kUnsqueeze, operand, Param::kAxes,
                        {-b.ChooseInt(1, 2)}));
}

// The scores cover a past of dynamic length, and the new tokens.
ValueId AddAttentionWithPast(Builder& b) {
  if (b.opset() < 23 || b.IsInSubgraph()) return b.Any(1, 3);
  const ValueId tokens = b.AddInput({1, 2, b.ChooseInt(1, 2), 4});
  const ValueId past =
      b.AddInput({1, 2, Dim::CreateSymbol(3, "past_length"), 4});
  const NodeId attention = b.patch().AddNode(
      {.op = Op::kAttention,
       .inputs = {tokens, tokens, tokens, ValueId(), past, past},
       .outputs = std::vector<ValueId>(4, tokens)});
  for (int i = 0; i < 3; ++i)
    b.MarkAsOutput(b.graph().node(attention).output(i));
  return b.AddWithParam(Op::kReduceMax, b.graph().node(attention).output(3),
                        Param::kAxes, {3});
}

}  // namespace

std::vector<Pattern> GetInferredShapePatterns() {
  return {AddUnsqueezeWithNegativeAxis, AddIfFloat32<AddAttentionWithPast>};
}

}  // namespace lathe::fuzz
