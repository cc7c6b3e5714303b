#ifndef EXECUTION_SHAPE_SOLVER_H_
#define EXECUTION_SHAPE_SOLVER_H_

#include <map>
#include <string>

#include "absl/time/time.h"
#include "execution/evaluator.h"
#include "ir/graph.h"

namespace lathe {

// Returns shapes, near those of `feeds`, that satisfy the size constraints of
// the nodes of `graph`: a mask as long as the past and new tokens together, or
// a signal longer than its reflect padding. It changes only dynamic axes of
// inputs that are not in `fixed_shapes`. The small integer tensors of `feeds`
// decide branches. If there is no solution by `deadline`, the shapes satisfy
// the constraints of as many leading nodes as it could.
std::map<std::string, Ints> SolveInputShapes(
    const Graph& graph, const Feeds& feeds,
    const std::map<std::string, Ints>& fixed_shapes, absl::Time deadline);

}  // namespace lathe

#endif  // EXECUTION_SHAPE_SOLVER_H_
