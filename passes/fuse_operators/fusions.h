#ifndef PASSES_FUSE_OPERATORS_FUSIONS_H_
#define PASSES_FUSE_OPERATORS_FUSIONS_H_

#include <vector>

#include "passes/manager/pass.h"

// The rewrites of the fuse-operators pass, by family. Each gives standard
// operators of the model's own opset, on types that runtimes have kernels for.

namespace lathe {

std::vector<Rewrite> GetActivationRewrites();
std::vector<Rewrite> GetNormalizationRewrites();
std::vector<Rewrite> GetWindowRewrites();
std::vector<Rewrite> GetMatrixRewrites();
std::vector<Rewrite> GetUnfoldRewrites();
std::vector<Rewrite> GetFusedLayerRewrites();
// These give operators of com.microsoft, if the target allows that domain.
std::vector<Rewrite> GetAttentionFusions();

}  // namespace lathe

#endif  // PASSES_FUSE_OPERATORS_FUSIONS_H_
