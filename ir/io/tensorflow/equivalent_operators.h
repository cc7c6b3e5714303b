#ifndef IR_IO_TENSORFLOW_EQUIVALENT_OPERATORS_H_
#define IR_IO_TENSORFLOW_EQUIVALENT_OPERATORS_H_

#include <string_view>

#include "ir/op.h"

// Operators with the same semantics in ONNX and TensorFlow. If an `ir_op` has
// several rows, the first is exported.

namespace lathe::tf {

struct EquivalentOperator {
  Op ir_op;
  std::string_view tf_op;
  int operand_count = 1;
};

inline constexpr EquivalentOperator kEquivalentElementwiseOps[] = {
    {Op::kAbs, "Abs"},
    {Op::kAcos, "Acos"},
    {Op::kAcosh, "Acosh"},
    {Op::kAdd, "Add", 2},
    {Op::kAdd, "AddV2", 2},
    {Op::kAnd, "LogicalAnd", 2},
    {Op::kAsin, "Asin"},
    {Op::kAsinh, "Asinh"},
    {Op::kAtan, "Atan"},
    {Op::kAtanh, "Atanh"},
    {Op::kCeil, "Ceil"},
    {Op::kCos, "Cos"},
    {Op::kCosh, "Cosh"},
    {Op::kDiv, "RealDiv", 2},
    {Op::kDiv, "Div", 2},
    {Op::kElu, "Elu"},
    {Op::kEqual, "Equal", 2},
    {Op::kErf, "Erf"},
    {Op::kExp, "Exp"},
    {Op::kFloor, "Floor"},
    {Op::kGreater, "Greater", 2},
    {Op::kGreaterOrEqual, "GreaterEqual", 2},
    {Op::kIsNaN, "IsNan"},
    {Op::kLess, "Less", 2},
    {Op::kLessOrEqual, "LessEqual", 2},
    {Op::kLog, "Log"},
    {Op::kMax, "Maximum", 2},
    {Op::kMin, "Minimum", 2},
    {Op::kMul, "Mul", 2},
    {Op::kNeg, "Neg"},
    {Op::kNot, "LogicalNot"},
    {Op::kOr, "LogicalOr", 2},
    {Op::kPow, "Pow", 2},
    {Op::kReciprocal, "Reciprocal"},
    {Op::kRelu, "Relu"},
    {Op::kRound, "Round"},
    {Op::kRound, "Rint"},
    {Op::kSelu, "Selu"},
    {Op::kSigmoid, "Sigmoid"},
    {Op::kSign, "Sign"},
    {Op::kSin, "Sin"},
    {Op::kSinh, "Sinh"},
    {Op::kSoftplus, "Softplus"},
    {Op::kSoftsign, "Softsign"},
    {Op::kSqrt, "Sqrt"},
    {Op::kSub, "Sub", 2},
    {Op::kTan, "Tan"},
    {Op::kTanh, "Tanh"},
    {Op::kWhere, "SelectV2", 3}};

inline constexpr EquivalentOperator kEquivalentReductions[] = {
    {Op::kReduceMax, "Max"},
    {Op::kReduceMean, "Mean"},
    {Op::kReduceMin, "Min"},
    {Op::kReduceProd, "Prod"},
    {Op::kReduceSum, "Sum"}};

}  // namespace lathe::tf

#endif  // IR_IO_TENSORFLOW_EQUIVALENT_OPERATORS_H_
