#ifndef IR_OPS_CONTRIB_OPS_H_
#define IR_OPS_CONTRIB_OPS_H_

#include <optional>

#include "ir/graph.h"

// Views of ONNX Runtime's contrib operators, for inference, costs and rewrites.

namespace lathe {

// The standard operator at the core of a fused or quantized contrib operator,
// on its data operands: the Conv of a FusedConv, or the Add of a QLinearAdd.
// Its result has the shape of the first result of `node`, but other values.
// The returned node is in no graph.
std::optional<Node> GetCoreNode(const Node& node);

// ONNX Runtime also has LayerNormalization in opsets that lack it. Such a node
// is an Op::kOther, so that no rewrite adds or changes one, but has a type and
// a cost.
bool IsContribLayerNorm(const Graph& graph, const Node& node);

// The activation of a FusedConv or a FusedGemm, or Op::kOther if it has none or
// an unknown one.
Op GetFusedActivation(const Node& node);

// The sizes of ONNX's Attention, or of a contrib attention operator.
struct AttentionView {
  static std::optional<AttentionView> FromNode(const Graph& graph,
                                               const Node& node);

  Dim batch_size, query_length;
  Dim key_length;   // Without the past.
  Dim past_length;  // Of the operand, which may be a buffer that is partly
                    // used.
  Dim query_head_count, key_head_count;
  Dim head_size, value_head_size;
};

}  // namespace lathe

#endif  // IR_OPS_CONTRIB_OPS_H_
