#include "passes/driver/hints.h"

#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_set.h"
#include "passes/driver/layout_hint.h"
#include "passes/manager/pass_manager.h"
#include "target/openvino/openvino_profile.h"

namespace lathe {
namespace {

// Trades exactness for time: `rewrite` is tried once at each node instead of in
// every round, and without the proof of finite values, which reads all weights.
void RelaxRewrite(Rewrite& rewrite) {
  rewrite.assumes_finite = false;
  rewrite.propose = [propose = std::move(rewrite.propose),
                     tried = std::make_shared<absl::flat_hash_set<NodeId>>()](
                        const Site& site) -> Proposal {
    if (tried->contains(site.id)) return NoMatch();
    Proposal proposal = propose(site);
    if (!std::holds_alternative<NoMatch>(proposal)) tried->insert(site.id);
    return proposal;
  };
}

// Runs `passes` on `graph`, and returns their predicted speed-up on `target`.
std::optional<double> PredictSpeedup(Graph& graph, std::vector<Pass> passes,
                                     const Target& target) {
  if (passes.empty()) return 1;
  for (Pass& pass : passes) {
    for (Rewrite& rewrite : pass.rewrites) RelaxRewrite(rewrite);
  }
  const PassResult result =
      RunPasses(graph, passes, {.target = target, .ignore_runtime_bugs = true});
  if (result.nanoseconds == 0) return std::nullopt;
  double saved_ns = 0;
  for (const Remark& remark : result.remarks)
    saved_ns +=
        remark.applied ? remark.effect.before_ns - remark.effect.after_ns : 0;
  return 1 + saved_ns / result.nanoseconds;
}

// What other targets would add to a portable result.
Hints EstimateOtherTargets(const Graph& graph, const OptimizeOptions& options,
                           const std::vector<Remark>& remarks) {
  if (options.target.name != Target::Portable().name ||
      !options.allowed_domains.empty())
    return {};
  std::vector<Pass> declined_passes, specific_passes;
  for (const Pass& pass : options.passes) {
    if (pass.target_specific) {
      specific_passes.push_back(pass);
    } else if (absl::c_any_of(remarks, [&](const Remark& remark) {
                 return remark.pass == pass.name && !remark.applied &&
                        remark.declined.why == Why::kSlower;
               })) {
      declined_passes.push_back(pass);
    }
  }
  Graph fork = graph.Fork();
  Hints hints{.ort_gain = PredictSpeedup(fork, declined_passes, Target::Ort())};
  if (specific_passes.empty()) return hints;
  if (const auto gain = PredictSpeedup(fork, specific_passes, Target::Host()))
    hints.host_gain = *gain * hints.ort_gain.value_or(1);
  // It takes as long as the other two, which is negligible only beside
  // verification.
  if (!options.verify) return hints;
  std::vector<Pass> passes = declined_passes;
  passes.insert(passes.end(), specific_passes.begin(), specific_passes.end());
  Graph openvino_fork = graph.Fork();
  hints.openvino_gain = PredictSpeedup(
      openvino_fork, passes, Target::FromProfile(CreateOpenVinoProfile()));
  return hints;
}

}  // namespace

Hints Hints::FromResult(const Graph& graph, const OptimizeOptions& options,
                        const std::vector<Remark>& remarks) try {
  // Beyond this, the hints would cost seconds.
  constexpr size_t kMaxNodeCount = 10000;
  if (options.max_rewrites || graph.GetAllNodes().size() > kMaxNodeCount)
    return {};
  Hints hints = EstimateOtherTargets(graph, options, remarks);
  hints.layout_note = SuggestOutputLayouts(graph, options);
  return hints;
} catch (const std::exception&) {
  return {};
}

void Hints::AddToReport(Report& report) const {
  report.ort_gain = ort_gain;
  report.host_gain = host_gain;
  report.openvino_gain = openvino_gain;
  if (layout_note) report.notes.push_back(*layout_note);
}

}  // namespace lathe
