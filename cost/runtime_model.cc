#include "cost/runtime_model.h"

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/types/span.h"

namespace lathe {
namespace {

class NullBugTracker final : public RuntimeBugTracker {
 public:
  std::unique_ptr<RuntimeBugTracker> ForkForEdit(
      const Graph& /*fork*/) const override {
    return std::make_unique<NullBugTracker>();
  }
  void CommitFork(RuntimeBugTracker&& /*fork*/) override {}
  void UpdateNodes(const Graph& /*graph*/,
                   absl::Span<const NodeId> /*nodes*/) override {}
  std::optional<std::string_view> FindNewBug(
      const RuntimeBugTracker& /*base*/) const override {
    return std::nullopt;
  }
};

}  // namespace

const FusionMatcher* RuntimeModel::GetFusionMatcher() const { return nullptr; }

std::optional<Kernel> RuntimeModel::EstimateLayoutConversion(
    const Type& /*type*/, bool /*to_blocked*/) const {
  return std::nullopt;
}

KernelSplit RuntimeModel::SplitKernel(const Kernel& /*kernel*/,
                                      int /*thread_count*/) const {
  return {};
}

std::unique_ptr<RuntimeBugTracker> RuntimeModel::CreateBugTracker(
    const Graph& /*graph*/) const {
  return std::make_unique<NullBugTracker>();
}

std::vector<std::string> RuntimeModel::GetOperatorTypes(
    const Graph& /*graph*/, const Node& node) const {
  if (node.op == Op::kOutput || node.op == Op::kConstant) return {};
  return {GetQualifiedOpType(node)};
}

}  // namespace lathe
