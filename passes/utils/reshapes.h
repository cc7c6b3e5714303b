#ifndef PASSES_UTILS_RESHAPES_H_
#define PASSES_UTILS_RESHAPES_H_

#include <optional>

#include "ir/edit/patch.h"
#include "ir/graph.h"
#include "ir/permutation.h"

namespace lathe {

// The size that a Reshape infers for its -1, if it has one.
std::optional<Dim> GetInferredSize(const Graph& graph, const Node& node);

// A constant target with which Reshape turns shape `from` into `to`, for every
// input. Runtimes cannot infer a -1 beside an axis of size zero, so one is used
// only where the other sizes are positive, or for the size `inferred`, which
// the original graph inferred as well.
std::optional<Ints> ComputeReshapeTarget(
    const std::optional<Shape>& from, const Shape& to,
    const std::optional<Dim>& inferred = std::nullopt);

// Gives `x` the shape `to` with at most one node, or returns no value.
ValueId AddReshape(Patch& patch, ValueId x, const Shape& to,
                   const std::optional<Dim>& inferred = std::nullopt);

// Like AddReshape, but also supports dynamic sizes in `to` that are multiples
// of sizes of `reference`. Returns no value for other dynamic sizes, or if
// `reference` is empty at sample sizes.
ValueId AddReshapeLike(Patch& patch, ValueId x, const Shape& to,
                       ValueId reference);

ValueId AddWithAxes(Patch& patch, Op op, ValueId x, const Ints& axes,
                    Attributes attributes = {});

// Folds the Transpose if `x` is a constant. Returns `x` if `order` is the
// identity.
ValueId AddTranspose(Patch& patch, ValueId x, const Permutation& order);

}  // namespace lathe

#endif  // PASSES_UTILS_RESHAPES_H_
