#ifndef IR_OPS_SHAPE_RULES_H_
#define IR_OPS_SHAPE_RULES_H_

#include <optional>

#include "ir/graph.h"

namespace lathe {

// The ShapeRules of the OpInfo table, for the operators whose ONNX inference
// needs constant sizes.
std::optional<Shape> InferAttentionShape(const Graph& graph, const Node& node);
std::optional<Shape> InferBroadcastShape(const Graph& graph, const Node& node);
std::optional<Shape> InferConcatShape(const Graph& graph, const Node& node);
std::optional<Shape> InferEinsumShape(const Graph& graph, const Node& node);
std::optional<Shape> InferExpandShape(const Graph& graph, const Node& node);
std::optional<Shape> InferFillShape(const Graph& graph, const Node& node);
std::optional<Shape> InferFlattenShape(const Graph& graph, const Node& node);
std::optional<Shape> InferMatMulShape(const Graph& graph, const Node& node);
std::optional<Shape> InferNonZeroShape(const Graph& graph, const Node& node);
std::optional<Shape> InferOtherOpShape(const Graph& graph, const Node& node);
std::optional<Shape> InferPadShape(const Graph& graph, const Node& node);
std::optional<Shape> InferRangeShape(const Graph& graph, const Node& node);
std::optional<Shape> InferReshapeShape(const Graph& graph, const Node& node);
std::optional<Shape> InferResizeShape(const Graph& graph, const Node& node);
std::optional<Shape> InferSameShape(const Graph& graph, const Node& node);
std::optional<Shape> InferSliceShape(const Graph& graph, const Node& node);
std::optional<Shape> InferSqueezeShape(const Graph& graph, const Node& node);
std::optional<Shape> InferTileShape(const Graph& graph, const Node& node);
std::optional<Shape> InferTransposeShape(const Graph& graph, const Node& node);
std::optional<Shape> InferUnsqueezeShape(const Graph& graph, const Node& node);
std::optional<Shape> InferWindowShape(const Graph& graph, const Node& node);

// The shape of a MatMul's result, if both operands have at least rank 2.
std::optional<Shape> MultiplyMatrixShapes(const std::optional<Shape>& a,
                                          const std::optional<Shape>& b);

// The shape that operands of these shapes broadcast to.
Shape BroadcastShapes(const Shape& a, const Shape& b);

}  // namespace lathe

#endif  // IR_OPS_SHAPE_RULES_H_
