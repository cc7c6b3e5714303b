#include "target/plain/plain_runtime_model.h"

#include <memory>

namespace lathe {
namespace {

class PlainRuntimeModel final : public RuntimeModel {
 public:
  explicit PlainRuntimeModel(BugTrackerFactory create_bug_tracker)
      : create_bug_tracker_(create_bug_tracker) {}

  RuntimeCapabilities GetCapabilities() const override { return {}; }

  LoweredNode LowerNode(const LoweringContext& context,
                        const Node& node) const override {
    if (node.op == Op::kOutput) return {};
    if (!context.kernel) return {.unknown_cost = true};
    return {.kernels = {*context.kernel}};
  }

  std::unique_ptr<RuntimeBugTracker> CreateBugTracker(
      const Graph& graph) const override {
    return create_bug_tracker_(graph);
  }

 private:
  BugTrackerFactory create_bug_tracker_;
};

}  // namespace

std::unique_ptr<RuntimeModel> CreatePlainRuntimeModel(
    BugTrackerFactory create_bug_tracker) {
  return std::make_unique<PlainRuntimeModel>(create_bug_tracker);
}

}  // namespace lathe
