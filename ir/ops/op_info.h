#ifndef IR_OPS_OP_INFO_H_
#define IR_OPS_OP_INFO_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "ir/graph.h"
#include "ir/op.h"

// What ONNX defines about each operator. What a runtime does with an operator
// belongs in target/.

namespace lathe {

// Returns the symbolic shape of the first result of `node`, if known. Axes of
// unknown size are GetUnresolvedDim().
using ShapeRule = std::optional<Shape> (*)(const Graph& graph,
                                           const Node& node);

// Returns the elements of the first result of `node`, a small integer or
// boolean tensor of type `dtype` with `count` elements, if known.
using ContentRule = std::optional<std::vector<Dim>> (*)(const Graph& graph,
                                                        const Node& node,
                                                        DataType dtype,
                                                        size_t count);

struct OpInfo {
  // The predicates below define the traits.
  enum Trait : uint16_t {
    kPointwise = 1 << 0,
    kBroadcasting = 1 << 1,
    kCommutative = 1 << 2,
    kReduction = 1 << 3,
    kReshaping = 1 << 4,
    kPool = 1 << 5,
    kSoftmaxFamily = 1 << 6,
    kGlobalPool = 1 << 7,
    kResizing = 1 << 8,
    kDiscontinuous = 1 << 9,
    kRandom = 1 << 10,
  };

  Op op = Op::kOther;
  uint16_t traits = 0;
  ShapeRule refine_shape = nullptr;      // Applied after ONNX's inference.
  ContentRule infer_contents = nullptr;  // Tracks shape arithmetic as Dims.
};

const OpInfo& GetOpInfo(Op op);

// Each element of the result depends only on the same element of the first
// operand. Other operands, if any, are scalars or give a type.
bool IsPointwise(Op op);
// Each element of the result depends only on the same element of all operands,
// after broadcasting.
bool IsBroadcasting(Op op);
bool IsCommutative(Op op);
// The Reduce* operators, ArgMax and ArgMin.
bool IsReduction(Op op);
// Changes the shape of the first operand, but not its elements or their order.
bool IsReshaping(Op op);
bool IsSoftmax(Op op);
// MaxPool, AveragePool and LpPool.
bool IsPool(Op op);
bool IsGlobalPool(Op op);
bool IsResize(Op op);

// Whether a rounding error in a float operand can change the result by a step.
// That includes Sigmoid, which runtimes approximate in steps of 1e-7 near zero.
bool IsDiscontinuous(const Graph& graph, const Node& node);
// Whether `node` itself, subgraphs excluded, draws random numbers or runs in
// training mode.
bool IsRandomOrTraining(const Graph& graph, const Node& node);
// Whether the node, subgraphs included, is known to give equal results for
// equal operands. Only such nodes are folded, merged or moved.
bool IsPure(const Graph& graph, const Node& node);

}  // namespace lathe

#endif  // IR_OPS_OP_INFO_H_
