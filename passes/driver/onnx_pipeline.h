#ifndef PASSES_DRIVER_ONNX_PIPELINE_H_
#define PASSES_DRIVER_ONNX_PIPELINE_H_

#include <optional>

#include "passes/driver/target_pipeline.h"

namespace lathe {

// For every runtime that reads ONNX.
class OnnxPipeline final : public TargetPipeline {
 public:
  bool SupportsFormat(Format output_format) const override {
    return !IsGraphDef(output_format);
  }
  absl::StatusOr<Report> OptimizeGraph(
      Graph& graph, OptimizeOptions options,
      VerificationRunner& runner) const override;
  std::optional<Graph> PredictExecutedGraph(
      const Graph& graph, const Target& target) const override;
};

}  // namespace lathe

#endif  // PASSES_DRIVER_ONNX_PIPELINE_H_
