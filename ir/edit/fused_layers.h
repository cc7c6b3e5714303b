#ifndef IR_EDIT_FUSED_LAYERS_H_
#define IR_EDIT_FUSED_LAYERS_H_

#include <optional>

#include "ir/edit/patch.h"
#include "ir/graph.h"
#include "ir/op_set.h"

// Conversions between ONNX Runtime's FusedConv and FusedGemm, and the standard
// operators that they stand for.

namespace lathe {

inline constexpr OpSet kFusedLayerOps = {Op::kMsFusedConv, Op::kMsFusedGemm};

// Adds the layer, the sum and the activation of `fused` to `patch`, and returns
// the result. Returns no value if `fused` is another operator, is not float32,
// or has an unknown activation.
ValueId AddUnfusedLayer(const Node& fused, Patch& patch);

// The fused form of `activation` and the Conv or Gemm that produces its
// operand, if there is one.
std::optional<Node> CreateFusedLayer(const Graph& graph,
                                     const Node& activation);

}  // namespace lathe

#endif  // IR_EDIT_FUSED_LAYERS_H_
