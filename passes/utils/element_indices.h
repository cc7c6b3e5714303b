#ifndef PASSES_UTILS_ELEMENT_INDICES_H_
#define PASSES_UTILS_ELEMENT_INDICES_H_

#include <cstdint>
#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "ir/graph.h"

namespace lathe {

// For each element of `chain.front()`, its flat index in `chain.back()`, or -1
// for padding. Each value in `chain` is computed from the next one by a
// reshaping operator, a Transpose, or a node that GetSourceIndices supports
// with `max_length`. Returns nullopt otherwise, or if a shape is not static.
std::optional<Ints> TraceElementIndices(const Graph& graph,
                                        absl::Span<const ValueId> chain,
                                        int64_t max_length);

// Traces only the consecutive axes from `first_axis` whose sizes `get_dims`
// returns for each value. Returns nullopt if a node other than a reshaping
// operator changes another axis.
std::optional<Ints> TraceElementIndices(
    const Graph& graph, absl::Span<const ValueId> chain, int64_t max_length,
    int first_axis, absl::FunctionRef<std::optional<Ints>(ValueId)> get_dims);

}  // namespace lathe

#endif  // PASSES_UTILS_ELEMENT_INDICES_H_
