#ifndef PASSES_PASSES_H_
#define PASSES_PASSES_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "passes/manager/pass.h"

// The built-in passes. docs/passes.md describes each rewrite.

namespace lathe {

Pass StripUnused();
Pass FoldConstants();
Pass SimplifyControlFlow();
Pass RemoveRedundancy();
Pass SimplifyShapes();
Pass FuseOperators();
Pass MergeChains();
Pass FoldBatchNorms();
Pass SinkTransposes();
Pass ReduceWork();
// These two run only for a specific target.
Pass FitLayout();
Pass RespellKernels();

// All built-in passes, in execution order.
std::vector<Pass> DefaultPipeline();

// The passes named in `only`, in that order, or the default pipeline if `only`
// is empty; without the passes and rewrites named in `skip`. A rewrite is named
// "pass/rewrite", or "rewrite" for that of any pass. Fails on an unknown name.
absl::StatusOr<std::vector<Pass>> SelectPasses(
    absl::Span<const std::string> only,
    absl::Span<const std::string> skip = {});

}  // namespace lathe

#endif  // PASSES_PASSES_H_
