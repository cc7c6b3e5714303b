#ifndef PASSES_FOLD_BATCH_NORMS_PARALLEL_BRANCHES_H_
#define PASSES_FOLD_BATCH_NORMS_PARALLEL_BRANCHES_H_

#include "passes/manager/pass.h"

namespace lathe {

// Conv(x, w) + Conv(x, v) => Conv(x, w + v), where v's window lies inside w's.
// A batch norm of x, or x itself, is such a Conv too.
Proposal MergeParallelBranches(const Site& site);

}  // namespace lathe

#endif  // PASSES_FOLD_BATCH_NORMS_PARALLEL_BRANCHES_H_
