#include "passes/manager/gate.h"

#include <cstdlib>
#include <iterator>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_format.h"
#include "absl/types/span.h"
#include "ir/edit/fused_layers.h"
#include "ir/ops/inference.h"
#include "target/registry.h"

namespace lathe {
namespace {

bool IsLiveOperator(const Node& node) {
  return !node.removed && node.op != Op::kOutput;
}

int64_t GetStoredBytes(const Value& value) {
  // Counts the name and header, so that merging empty tensors saves bytes.
  constexpr int64_t kHeaderBytes = 16;
  return value.tensor ? value.tensor->byte_size() + kHeaderBytes : 0;
}

Picoseconds SumTimes(const ProfileTimes& times, size_t count,
                     size_t first = 0) {
  return absl::c_accumulate(absl::MakeSpan(times).subspan(first, count),
                            Picoseconds{0});
}

double GetMeanNanoseconds(Picoseconds sum, size_t count) {
  return static_cast<double>(sum) * (1e-3 / static_cast<double>(count));
}

bool IsRemovalOnly(const Graph& graph, const Graph& fork) {
  return fork.value_capacity() == graph.value_capacity() &&
         absl::c_all_of(fork.GetChangedNodes(),
                        [&](NodeId id) { return fork.node(id).removed; });
}

Effect ComputeEffect(const Graph& graph, const Graph& fork,
                     const CostDelta& delta, size_t objective_count) {
  Effect effect{.before_ns = GetMeanNanoseconds(
                    SumTimes(delta.before, objective_count), objective_count),
                .after_ns = GetMeanNanoseconds(
                    SumTimes(delta.after, objective_count), objective_count)};
  for (const NodeId id : fork.GetChangedNodes()) {
    const bool existed =
        id.index() < graph.node_capacity() && IsLiveOperator(graph.node(id));
    effect.node_delta +=
        (IsLiveOperator(fork.node(id)) ? 1 : 0) - (existed ? 1 : 0);
  }
  for (const ValueId id : fork.GetChangedValues()) {
    const int64_t old_bytes = id.index() < graph.value_capacity()
                                  ? GetStoredBytes(graph.value(id))
                                  : 0;
    const int64_t new_bytes = GetStoredBytes(fork.value(id));
    (new_bytes > old_bytes ? effect.bytes_added : effect.bytes_removed) +=
        std::abs(new_bytes - old_bytes);
  }
  return effect;
}

// The change in the number of nodes of `ops`.
int64_t CountAddedNodes(const Graph& graph, const Graph& fork,
                        const OpSet& ops) {
  const auto is_counted = [&](const Graph& version, NodeId id) {
    return id.index() < version.node_capacity() && !version.node(id).removed &&
           ops.Contains(version.node(id).op);
  };
  int64_t count = 0;
  for (const NodeId id : fork.GetChangedNodes())
    count += (is_counted(fork, id) ? 1 : 0) - (is_counted(graph, id) ? 1 : 0);
  return count;
}

// Whether the patch that made `fork` is predicted to slow down profile `p`.
bool IsSlower(const Graph& graph, const Graph& fork,
              const CostModel& cost_model, const CostDelta& delta, size_t p) {
  const Picoseconds increase = delta.after[p] - delta.before[p];
  if (cost_model.thread_count(p) == cost_model.thread_count(0))
    return increase > 0;
  // A many-thread time is uncertain by one fork-join round. It also counts the
  // Transposes that the runtime would have cancelled by itself.
  constexpr Picoseconds kThreadedTolerance = 1'000'000;
  return increase > kThreadedTolerance &&
         !(cost_model.runtime_model(p).GetCapabilities().cancels_transposes &&
           CountAddedNodes(graph, fork, {Op::kTranspose}) < 0);
}

// Returns the reason at the first typical shape, unless the gain suffices at
// one of those that the first `profile_count` profiles cover. At equal time,
// standard operators rank before fused layers, since rewrites can match them.
std::optional<Declined> CheckGain(const CostModel& cost_model,
                                  const CostDelta& delta, Effect effect,
                                  int64_t fused_layer_delta,
                                  const CostRule& cost_rule,
                                  size_t profile_count) {
  const size_t count = cost_model.objective_count();
  std::optional<Declined> first_reason;
  for (size_t p = 0; p < profile_count; ++p) {
    if (p > 0 && cost_model.sample_set(p) == cost_model.sample_set(p - 1))
      continue;
    const Picoseconds before = SumTimes(delta.before, count, p),
                      after = SumTimes(delta.after, count, p);
    effect.before_ns = GetMeanNanoseconds(before, count);
    effect.after_ns = GetMeanNanoseconds(after, count);
    std::optional<Declined> reason;
    if (std::tuple(after, fused_layer_delta, effect.node_delta,
                   effect.byte_delta()) >= std::tuple(before, 0, 0, 0)) {
      reason = Decline(Why::kNoGain,
                       "the patch saves neither time, nodes nor bytes");
    } else if (cost_rule) {
      reason = cost_rule(effect);
    }
    if (!reason) return std::nullopt;
    if (!first_reason) first_reason = std::move(reason);
  }
  return first_reason;
}

// Orders profitable candidates first, then by descending time saved.
auto GetSortKey(const Gate::Decision& decision) {
  const Effect effect = decision.effect.value_or(Effect{});
  return std::tuple(!decision.effect, decision.declined.has_value(),
                    effect.after_ns - effect.before_ns);
}

}  // namespace

Gate::Gate(Graph& graph, const Target& target, Options options)
    : graph_(graph),
      options_(options),
      operator_policy_(std::make_shared<OperatorPolicy>(graph, target)),
      cost_model_(CreateCostModel(graph, target)),
      runtime_bugs_(options.ignore_runtime_bugs
                        ? nullptr
                        : cost_model_.runtime_model(0).CreateBugTracker(graph)),
      numerics_(graph) {}

Gate::Gate(Patch::Result& edit, const Gate& outer)
    : graph_(edit.fork),
      is_inside_trial_(true),
      options_(outer.options_),
      operator_policy_(outer.operator_policy_),
      cost_model_(outer.cost_model_.ForkForEdit(edit.fork)),
      runtime_bugs_(outer.runtime_bugs_
                        ? outer.runtime_bugs_->ForkForEdit(edit.fork)
                        : nullptr),
      numerics_(edit.fork, &outer.numerics_) {
  for (const NodeId id : edit.stale_nodes) MarkStale(id);
}

void Gate::MarkStale(NodeId id) {
  const Node& node = graph_.node(id);
  if (node.removed) return;
  const NodeId owner = graph_.block(node.block).owner;
  if (node.op == Op::kOutput && owner) return MarkStale(owner);
  stale_nodes_.emplace(node.position, id);
}

void Gate::RefreshTypes(int64_t max_position) {
  std::vector<NodeId> refreshed;
  while (!stale_nodes_.empty() && stale_nodes_.begin()->first <= max_position) {
    const NodeId id = stale_nodes_.extract(stale_nodes_.begin()).value().second;
    const Node& node = graph_.node(id);
    if (node.removed) continue;
    std::vector<Type> old_types;
    old_types.reserve(node.outputs.size());
    for (const ValueId result : node.outputs)
      old_types.push_back(graph_.type(result));
    InferTypes(graph_, id).IgnoreError();
    // A loop's body is inferred along with it.
    std::vector<NodeId> changed = {id};
    for (size_t i = 0; i < changed.size(); ++i) {
      for (const BlockId body :
           graph_.node(changed[i]).attributes.GetBlocks()) {
        absl::c_copy(graph_.GetNodes(body), std::back_inserter(changed));
      }
    }
    absl::c_copy(changed, std::back_inserter(refreshed));
    for (size_t i = 0; i < old_types.size(); ++i) {
      const ValueId result = graph_.node(id).outputs[i];
      if (graph_.type(result) == old_types[i]) continue;
      for (const Use use : graph_.uses(result)) MarkStale(use.node);
    }
  }
  if (refreshed.empty()) return;
  cost_model_.UpdateCosts(graph_, refreshed);
  if (runtime_bugs_) runtime_bugs_->UpdateNodes(graph_, refreshed);
}

Gate::Candidate Gate::EvaluateTrial(const Rewrite& rewrite, Trial trial,
                                    FollowUpRunner run_follow_ups) const {
  absl::StatusOr<Patch::Result> edit =
      std::move(trial.patch).ApplyReplacements();
  if (!edit.ok())
    return {.declined =
                Decline(Why::kInvalid, std::string(edit.status().message()))};
  Candidate candidate{std::make_unique<Patch::Result>(*std::move(edit))};
  const Graph& fork = candidate.edit->fork;
  candidate.declined = numerics_.CheckRewrite(rewrite, fork);
  if (candidate.declined) return candidate;
  candidate.fork_gate.reset(new Gate(*candidate.edit, *this));
  Gate& inner = *candidate.fork_gate;
  CostDelta& delta = candidate.cost_delta;
  delta = inner.cost_model_.ComputeDelta(cost_model_);
  if (!trial.follow_ups.empty()) {
    const CostDelta patch_delta = delta;
    const bool has_committed = run_follow_ups(inner, trial.follow_ups);
    delta = inner.cost_model_.ComputeDelta(cost_model_);
    if (trial.applied_by_runtime) {
      if (!has_committed) {
        candidate.declined =
            Decline(Why::kNoGain, "the patch enables no follow-up rewrite");
        return candidate;
      }
      for (size_t p = 0; p < delta.before.size(); ++p) {
        delta.before[p] += patch_delta.after[p] - patch_delta.before[p];
      }
      delta.unknown = false;
    }
  } else if (cost_model_.RemovesOnlyLoadTimeWork(graph_, fork)) {
    // A runtime that folds constants executes the same graph in both cases;
    // only the precision of the estimate differs.
    for (size_t p = 0; p < delta.before.size(); ++p) {
      if (cost_model_.runtime_model(p).GetCapabilities().folds_constants)
        delta.after[p] = delta.before[p];
    }
  }
  // After the follow-ups, which may remove an operator that the patch added.
  const OperatorPolicy::Result operators =
      operator_policy_->CheckEdit(graph_, fork, cost_model_.runtime_model(0));
  candidate.declined = operators.declined;
  if (candidate.declined) return candidate;
  candidate.removes_violations = operators.removes_violations;
  // Even removing a dead node may trigger a bug of the runtime.
  if (const std::optional<std::string_view> bug =
          runtime_bugs_ ? inner.runtime_bugs_->FindNewBug(*runtime_bugs_)
                        : std::nullopt;
      bug && !options_.skip_profitability_check && !trial.applied_by_runtime) {
    candidate.declined = Decline(
        Why::kUnknownPrice,
        absl::StrFormat("ONNX Runtime's optimizer mishandles %s", *bug));
    return candidate;
  }
  candidate.effect =
      ComputeEffect(graph_, fork, delta, cost_model_.objective_count());
  return candidate;
}

std::optional<Declined> Gate::CheckProfitability(const Candidate& candidate,
                                                 const Policy& policy) const {
  if (!candidate.effect) return candidate.declined;
  const Effect& effect = *candidate.effect;
  const CostDelta& delta = candidate.cost_delta;
  if (options_.skip_profitability_check || candidate.removes_violations ||
      (!delta.unknown && IsRemovalOnly(graph_, candidate.edit->fork)))
    return std::nullopt;
  if (delta.unknown) {
    return Decline(Why::kUnknownPrice,
                   "the patch adds a node of unknown operator or shape");
  }
  const size_t objective_count = cost_model_.objective_count();
  // Constraints apply to a trial as a whole, not to each of its follow-ups.
  const size_t checked_count =
      is_inside_trial_ ? objective_count : delta.before.size();
  for (size_t p = 0; p < checked_count; ++p) {
    if (!IsSlower(graph_, candidate.edit->fork, cost_model_, delta, p))
      continue;
    return Decline(
        Why::kSlower,
        absl::StrFormat(
            "%.2f us more on %s%s%s",
            static_cast<double>(delta.after[p] - delta.before[p]) / 1e6,
            cost_model_.profile(p).name,
            cost_model_.thread_count(p) > 1
                ? absl::StrFormat(" with %d threads",
                                  cost_model_.thread_count(p))
                : "",
            cost_model_.sample_set(p) > 0
                ? absl::StrFormat(" at typical shape %d",
                                  cost_model_.sample_set(p) + 1)
                : ""));
  }
  if (std::optional<Declined> declined = CheckGain(
          cost_model_, delta, effect,
          CountAddedNodes(graph_, candidate.edit->fork, kFusedLayerOps),
          policy.cost_rule, checked_count))
    return declined;
  if (effect.byte_delta() > options_.growth_budget_bytes &&
      policy.uses_growth_budget) {
    return Decline(
        Why::kTooLarge,
        absl::StrFormat("the patch adds %d bytes, but the remaining growth "
                        "budget is %d bytes",
                        effect.byte_delta(), options_.growth_budget_bytes));
  }
  return std::nullopt;
}

void Gate::CommitCandidate(Candidate&& candidate, const Policy& policy) {
  Gate& inner = *candidate.fork_gate;
  std::vector<NodeId> changed_nodes = candidate.edit->fork.GetChangedNodes();
  graph_.CommitFork(std::move(candidate.edit->fork));
  numerics_.RecordCommit(std::move(changed_nodes));
  cost_model_.CommitFork(std::move(inner.cost_model_));
  if (runtime_bugs_) runtime_bugs_->CommitFork(std::move(*inner.runtime_bugs_));
  stale_nodes_.merge(inner.stale_nodes_);
  if (policy.uses_growth_budget && !candidate.removes_violations)
    options_.growth_budget_bytes -= candidate.effect->byte_delta();
}

Gate::Decision Gate::SelectAndCommit(const Pass& pass, const Rewrite& rewrite,
                                     Choice choice,
                                     FollowUpRunner run_follow_ups,
                                     bool forced) {
  Policy policy{.uses_growth_budget = !pass.target_specific};
  Candidate best;
  Decision best_decision;
  for (size_t i = 0; i < choice.size(); ++i) {
    policy.cost_rule =
        choice[i].cost_rule ? choice[i].cost_rule : pass.cost_rule;
    Candidate candidate =
        EvaluateTrial(rewrite, std::move(choice[i]), run_follow_ups);
    Decision decision{CheckProfitability(candidate, policy), candidate.effect};
    // Report a malformed patch even if another trial is valid.
    if (!candidate.edit) return decision;
    // Without costs, vary the selection so that the fuzzer covers each trial.
    const bool is_better =
        i == 0 || (options_.skip_profitability_check
                       ? graph_.value_capacity() % choice.size() == i
                       : GetSortKey(decision) < GetSortKey(best_decision));
    if (!is_better) continue;
    best = std::move(candidate);
    best_decision = std::move(decision);
  }
  if (forced && best.effect) best_decision.declined.reset();
  if (!best_decision.declined) CommitCandidate(std::move(best), policy);
  return best_decision;
}

}  // namespace lathe
