#ifndef PASSES_DRIVER_VERIFIED_RUN_H_
#define PASSES_DRIVER_VERIFIED_RUN_H_

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "passes/driver/reference.h"
#include "passes/driver/report.h"
#include "passes/manager/pass_manager.h"

namespace lathe {

// The result of running passes on a copy of a graph.
struct PipelineRun {
  static PipelineRun FromPasses(const Graph& start,
                                absl::Span<const Pass> passes,
                                PassOptions options);

  Graph graph;
  PassOptions options;
  PassResult result;
};

// Runs `passes` on a copy of `start` and compares the outputs with `reference`.
// On a mismatch, bisects to the failing rewrite, disables it, and records it in
// `report`. If the budget ends first, only the verified rewrites are kept.
absl::StatusOr<PipelineRun> RunVerified(const Graph& start,
                                        absl::Span<const Pass> passes,
                                        PassOptions options,
                                        Reference& reference, Report& report);

}  // namespace lathe

#endif  // PASSES_DRIVER_VERIFIED_RUN_H_
