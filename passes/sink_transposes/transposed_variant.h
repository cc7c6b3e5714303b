#ifndef PASSES_SINK_TRANSPOSES_TRANSPOSED_VARIANT_H_
#define PASSES_SINK_TRANSPOSES_TRANSPOSED_VARIANT_H_

#include <optional>
#include <utility>
#include <vector>

#include "ir/edit/patch.h"
#include "ir/graph.h"
#include "ir/permutation.h"

namespace lathe {

// A variant of a node that takes its data operands permuted by `input_order`
// and produces its results permuted by `output_order`.
struct TransposedVariant {
  // The variant that takes operand `index` permuted by `order`, if one exists.
  static std::optional<TransposedVariant> FromOperandOrder(
      const Graph& graph, const Node& node, int index,
      const Permutation& order);
  static std::optional<TransposedVariant> FromResultOrder(
      const Graph& graph, const Node& node, const Permutation& order);

  // Whether operand `index` is permuted. An operand of lower rank first gets
  // leading axes of size 1.
  bool TransposesOperand(const Graph& graph, const Node& node, int index) const;

  // Adds the variant on the already permuted `operands`. Returns pairs of an
  // original result and its equivalent permuted by `output_order`.
  std::vector<std::pair<ValueId, ValueId>> EmitNodes(
      Patch& patch, const Node& node, std::vector<ValueId> operands) const;

  Permutation input_order, output_order;
  // If set, the node flattens its operand for this Gemm or MatMul, whose
  // weights absorb the permutation. The variant then replaces that consumer's
  // result.
  NodeId dense_consumer;
};

}  // namespace lathe

#endif  // PASSES_SINK_TRANSPOSES_TRANSPOSED_VARIANT_H_
