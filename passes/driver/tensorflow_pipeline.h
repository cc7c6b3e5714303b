#ifndef PASSES_DRIVER_TENSORFLOW_PIPELINE_H_
#define PASSES_DRIVER_TENSORFLOW_PIPELINE_H_

#include <optional>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "passes/driver/target_pipeline.h"
#include "passes/manager/pass_manager.h"

namespace lathe {

// Runs the passes with channels first, as for ONNX, and then calls
// AssignTensorFlowLayout().
class TensorFlowPipeline final : public TargetPipeline {
 public:
  bool SupportsFormat(Format output_format) const override {
    return IsGraphDef(output_format);
  }
  absl::StatusOr<Report> OptimizeGraph(
      Graph& graph, OptimizeOptions options,
      VerificationRunner& runner) const override;
  std::optional<Graph> PredictExecutedGraph(
      const Graph& graph, const Target& target) const override;
};

// Pins each Conv, pool and the like with its channels last, which hides it from
// every rewrite, and sinks the Transposes around it. Does nothing unless
// `passes` include sink-transposes.
absl::StatusOr<PassResult> AssignTensorFlowLayout(Graph& graph,
                                                  absl::Span<const Pass> passes,
                                                  const PassOptions& options);

}  // namespace lathe

#endif  // PASSES_DRIVER_TENSORFLOW_PIPELINE_H_
