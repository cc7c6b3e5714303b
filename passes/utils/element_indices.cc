#include "passes/utils/element_indices.h"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "ir/lazy_tensor.h"
#include "ir/ops/op_info.h"
#include "ir/ops/views.h"
#include "passes/utils/slices.h"

namespace lathe {
namespace {

// Applies the producer of `y` to `ids`, whose axis 0 corresponds to
// `first_axis` of the producer's first operand.
std::optional<Tensor> ApplyProducer(const Graph& graph, ValueId y, Tensor ids,
                                    int first_axis, int64_t max_length) {
  const Node& node = graph.node(graph.producer(y));
  if (IsReshaping(node.op)) return ids;
  const auto is_traced = [&](int64_t axis) {
    return axis >= first_axis && axis < first_axis + ids.rank();
  };
  if (const std::optional<Permutation> order = GetPermutation(graph, node)) {
    Ints axes;
    for (int axis = 0; axis < order->rank(); ++axis) {
      const int64_t source = (*order)[axis];
      if (is_traced(axis) ? !is_traced(source) : source != axis)
        return std::nullopt;
      if (is_traced(axis)) axes.push_back(source - first_axis);
    }
    return TransposeTensor(ids, Permutation(std::move(axes)));
  }
  const auto indices_by_axis = GetSourceIndices(graph, y, max_length);
  if (!indices_by_axis) return std::nullopt;
  for (const auto& [axis, indices] : *indices_by_axis) {
    if (!is_traced(axis)) return std::nullopt;
    ids = GatherSlices(ids, axis - first_axis, indices);
  }
  return ids;
}

}  // namespace

std::optional<Ints> TraceElementIndices(const Graph& graph,
                                        absl::Span<const ValueId> chain,
                                        int64_t max_length) {
  return TraceElementIndices(
      graph, chain, max_length, /*first_axis=*/0,
      [&](ValueId value) { return graph.type(value).GetStaticShape(); });
}

std::optional<Ints> TraceElementIndices(
    const Graph& graph, absl::Span<const ValueId> chain, int64_t max_length,
    int first_axis, absl::FunctionRef<std::optional<Ints>(ValueId)> get_dims) {
  std::optional<Ints> dims = get_dims(chain.back());
  const std::optional<int64_t> count =
      dims ? CountElements(*dims) : std::nullopt;
  if (!count) return std::nullopt;
  // Ids start at 1, because GatherSlices pads with 0.
  std::optional<Tensor> ids =
      Tensor::FromIntList(MakeIndexRange(1, *count + 1));
  for (size_t i = chain.size() - 1; i-- > 0;) {
    ids = ApplyProducer(graph, chain[i], ids->WithShape(*dims), first_axis,
                        max_length);
    dims = get_dims(chain[i]);
    if (!ids || !dims || CountElements(*dims) != ids->size())
      return std::nullopt;
  }
  Ints indices = ids->ToInts();
  for (int64_t& index : indices) --index;
  return indices;
}

}  // namespace lathe
