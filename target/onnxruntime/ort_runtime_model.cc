#include "target/onnxruntime/ort_runtime_model.h"

#include <memory>
#include <optional>
#include <utility>

#include "target/onnxruntime/blocked_layout.h"
#include "target/onnxruntime/bug_tracker.h"
#include "target/onnxruntime/fusions.h"
#include "target/onnxruntime/kernel_splits.h"
#include "target/onnxruntime/lowering.h"

namespace lathe {
namespace {

class OrtFusionMatcher final : public FusionMatcher {
 public:
  std::optional<Fusion> MatchFusion(const Graph& graph,
                                    NodeId root) const override {
    return lathe::MatchFusion(graph, root);
  }
  bool MayBeInFusion(Op op) const override { return lathe::MayBeInFusion(op); }
  int GetMaxPathLength() const override { return kMaxFusionPathLength; }
};

class OrtRuntimeModel final : public RuntimeModel {
 public:
  explicit OrtRuntimeModel(Runtime runtime) : runtime_(std::move(runtime)) {}

  RuntimeCapabilities GetCapabilities() const override {
    return {.folds_constants = true,
            .cancels_transposes = true,
            .fuses_operators = true,
            .channel_block_size = runtime_.channel_block_size,
            .splits_kernels = true};
  }

  LoweredNode LowerNode(const LoweringContext& context,
                        const Node& node) const override {
    return LowerForOrt(context, node, runtime_);
  }

  const FusionMatcher* GetFusionMatcher() const override {
    static const auto* const kMatcher = new OrtFusionMatcher;
    return kMatcher;
  }

  std::optional<Kernel> EstimateLayoutConversion(
      const Type& type, bool to_blocked) const override {
    if (type.rank() != 4) return std::nullopt;
    return EstimateConversionKernel(
        to_blocked ? KernelKind::kToBlocked : KernelKind::kFromBlocked, type,
        runtime_.channel_block_size);
  }

  KernelSplit SplitKernel(const Kernel& kernel,
                          int thread_count) const override {
    return SplitOrtKernel(kernel, thread_count);
  }

  std::unique_ptr<RuntimeBugTracker> CreateBugTracker(
      const Graph& graph) const override {
    return CreateOrtBugTracker(graph);
  }

 private:
  Runtime runtime_;
};

}  // namespace

std::unique_ptr<RuntimeModel> CreateOrtRuntimeModel(const Runtime& runtime) {
  return std::make_unique<OrtRuntimeModel>(runtime);
}

}  // namespace lathe
