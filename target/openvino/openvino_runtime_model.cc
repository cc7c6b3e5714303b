#include "target/openvino/openvino_runtime_model.h"

#include <memory>
#include <optional>

#include "target/openvino/openvino_fusions.h"
#include "target/openvino/openvino_kernels.h"
#include "target/openvino/openvino_lowering.h"

namespace lathe {
namespace {

// The SIMD width for a profile that specifies no `block`.
constexpr int kDefaultLaneCount = 8;

class OpenVinoRuntimeModel final : public RuntimeModel {
 public:
  OpenVinoRuntimeModel(int lane_count, BugTrackerFactory create_bug_tracker)
      : lane_count_(lane_count), create_bug_tracker_(create_bug_tracker) {}

  RuntimeCapabilities GetCapabilities() const override {
    return {.folds_constants = true,
            .fuses_operators = true,
            .channel_block_size = lane_count_,
            .keeps_channels_last = true};
  }

  LoweredNode LowerNode(const LoweringContext& context,
                        const Node& node) const override {
    return LowerForOpenVino(context, node, lane_count_);
  }

  const FusionMatcher* GetFusionMatcher() const override {
    return &GetOpenVinoFusionMatcher();
  }

  std::optional<Kernel> EstimateLayoutConversion(
      const Type& type, bool to_blocked) const override {
    return EstimateReorderKernel(type, to_blocked);
  }

  std::unique_ptr<RuntimeBugTracker> CreateBugTracker(
      const Graph& graph) const override {
    return create_bug_tracker_(graph);
  }

 private:
  int lane_count_;
  BugTrackerFactory create_bug_tracker_;
};

}  // namespace

std::unique_ptr<RuntimeModel> CreateOpenVinoRuntimeModel(
    const Runtime& runtime, BugTrackerFactory create_bug_tracker) {
  return std::make_unique<OpenVinoRuntimeModel>(runtime.channel_block_size > 0
                                                    ? runtime.channel_block_size
                                                    : kDefaultLaneCount,
                                                create_bug_tracker);
}

}  // namespace lathe
