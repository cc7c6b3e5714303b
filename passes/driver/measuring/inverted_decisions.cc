#include "passes/driver/measuring/inverted_decisions.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"

namespace lathe {
namespace {

constexpr double kMaxUncertainCostRatio = 1.3;

using Groups = std::map<std::tuple<std::string, bool, bool>, InvertedDecision>;

std::string GetRewriteName(const Remark& remark) {
  return absl::StrCat(remark.pass, "/", remark.rewrite);
}

void AddToGroup(const Remark& remark, bool within_model_error, std::string key,
                Groups& groups) {
  const std::string rewrite = GetRewriteName(remark);
  InvertedDecision& group =
      groups
          .try_emplace(
              {rewrite, remark.applied, within_model_error},
              InvertedDecision{rewrite, remark.applied, within_model_error})
          .first->second;
  group.keys.insert(std::move(key));
  ++group.location_count;
  group.affected_time_ns +=
      std::max(remark.effect.before_ns, remark.effect.after_ns);
}

std::vector<InvertedDecision> SortByAffectedTime(Groups groups,
                                                 double min_affected_ns) {
  std::vector<InvertedDecision> decisions;
  for (auto& [key, group] : groups) {
    if (group.affected_time_ns >= min_affected_ns)
      decisions.push_back(std::move(group));
  }
  absl::c_stable_sort(decisions,
                      [](const InvertedDecision& a, const InvertedDecision& b) {
                        return a.affected_time_ns > b.affected_time_ns;
                      });
  return decisions;
}

}  // namespace

PassOptions InvertedDecision::ApplyToOptions(PassOptions options) const {
  for (const std::string& key : keys) {
    if (was_applied) {
      options.disabled_rewrites.emplace(
          key, Decline(Why::kSlower, "as measured on this machine"));
    } else {
      options.forced_rewrites.insert(key);
    }
  }
  return options;
}

std::vector<InvertedDecision> CollectInvertedDecisions(
    absl::Span<const Remark> remarks, double min_affected_ns) {
  Groups groups;
  for (const Remark& remark : remarks) {
    const Why why = remark.declined.why;
    if (!remark.cost_estimated ||
        (!remark.applied && why != Why::kSlower && why != Why::kNoGain))
      continue;
    const auto [low, high] =
        std::minmax(remark.effect.before_ns, remark.effect.after_ns);
    AddToGroup(remark, high < low * kMaxUncertainCostRatio, remark.GetKey(),
               groups);
  }
  return SortByAffectedTime(std::move(groups), min_affected_ns);
}

std::vector<InvertedDecision> CollectMachineDependentRewrites(
    absl::Span<const Remark> remarks, absl::Span<const Pass> passes,
    double min_affected_ns) {
  Groups groups;
  for (const Remark& remark : remarks) {
    if (remark.applied && absl::c_any_of(passes, [&](const Pass& pass) {
          return pass.target_specific && pass.name == remark.pass;
        }))
      AddToGroup(remark, /*within_model_error=*/false, GetRewriteName(remark),
                 groups);
  }
  return SortByAffectedTime(std::move(groups), min_affected_ns);
}

}  // namespace lathe
