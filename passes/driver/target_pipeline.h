#ifndef PASSES_DRIVER_TARGET_PIPELINE_H_
#define PASSES_DRIVER_TARGET_PIPELINE_H_

#include <optional>

#include "absl/status/statusor.h"
#include "ir/graph.h"
#include "ir/io/model_io.h"
#include "passes/driver/optimize.h"
#include "passes/driver/report.h"
#include "passes/driver/verification_runner.h"
#include "target/target.h"

namespace lathe {

// What the driver does around the passes, for the runtimes of one model format.
class TargetPipeline {
 public:
  virtual ~TargetPipeline() = default;

  virtual bool SupportsFormat(Format output_format) const = 0;
  // After a failure, `graph` may be partly edited.
  virtual absl::StatusOr<Report> OptimizeGraph(
      Graph& graph, OptimizeOptions options,
      VerificationRunner& runner) const = 0;
  // A fork of `graph` after the runtime's load-time rewrites, which no local
  // cost rule can predict, or nullopt if they change nothing.
  virtual std::optional<Graph> PredictExecutedGraph(
      const Graph& graph, const Target& target) const = 0;
};

const TargetPipeline& GetTargetPipeline(const Target& target);

}  // namespace lathe

#endif  // PASSES_DRIVER_TARGET_PIPELINE_H_
