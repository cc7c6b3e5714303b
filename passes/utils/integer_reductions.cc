#include "passes/utils/integer_reductions.h"

#include <algorithm>
#include <cmath>

namespace lathe {

bool MayReduceIntegersInexactly(const Graph& graph, const Node& node) {
  const bool is_product = node.op == Op::kReduceProd;
  const DataType dtype = graph.type(node.input(0)).dtype;
  if (!IsInteger(dtype) ||
      (!is_product && node.op != Op::kReduceSum && node.op != Op::kReduceMean))
    return false;
  const Tensor* operand = graph.constant(node.input(0));
  if (!operand || !operand->IsNumeric()) return true;
  // No partial result exceeds this magnitude.
  double bound = is_product ? 1 : 0;
  for (const double element : operand->ToDoubles()) {
    bound = is_product ? bound * std::max(std::abs(element), 1.0)
                       : bound + std::abs(element);
  }
  return bound >= std::min(0x1p53, std::ldexp(1.0, GetBitWidth(dtype) - 1));
}

}  // namespace lathe
