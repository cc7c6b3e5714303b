#include "passes/driver/target_pipeline.h"

#include "passes/driver/onnx_pipeline.h"
#include "passes/driver/tensorflow_pipeline.h"

namespace lathe {

const TargetPipeline& GetTargetPipeline(const Target& target) {
  static const auto* const kOnnxPipeline = new OnnxPipeline;
  static const auto* const kTensorFlowPipeline = new TensorFlowPipeline;
  if (IsTensorFlow(target)) return *kTensorFlowPipeline;
  return *kOnnxPipeline;
}

}  // namespace lathe
