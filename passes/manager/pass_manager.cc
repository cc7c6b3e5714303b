#include "passes/manager/pass_manager.h"

#include <algorithm>
#include <iterator>
#include <limits>
#include <set>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/algorithm/container.h"
#include "passes/manager/gate.h"
#include "passes/manager/wide_nodes.h"

namespace lathe {
namespace {

// A safeguard: the gate's strict cost order terminates a run much earlier.
constexpr int kMaxRounds = 100;

// The nodes at which rewrites are invoked.
enum class Scope : uint8_t { kOrdinaryNodes, kWideNodes, kTrial };

// (target_specific, late). A stage also runs the rewrites of earlier stages.
using Stage = std::pair<bool, bool>;
Stage GetStage(const Pass& pass, const Rewrite& rewrite) {
  return {pass.target_specific, rewrite.late};
}

// Avoids a second buffer, since a large graph has many remarks.
void AppendRemarks(std::vector<Remark> new_remarks,
                   std::vector<Remark>& remarks) {
  if (remarks.empty()) return remarks.swap(new_remarks);
  absl::c_move(new_remarks, std::back_inserter(remarks));
}

// Sweeps passes over a gate's graph, or over the neighborhood of a trial's
// patch.
class PassRunner {
 public:
  PassRunner(Gate& gate, const PassOptions& options, Scope scope)
      : gate_(gate), options_(options), scope_(scope) {
    if (!IsInTrial()) forced_ = options.forced_rewrites;
  }

  void RunToFixedPoint(absl::Span<const Pass> passes) {
    std::set<Stage> stages;
    for (const Pass& pass : passes) {
      if (pass.target_specific && !options_.target.specific) continue;
      for (const Rewrite& rewrite : pass.rewrites)
        stages.insert(GetStage(pass, rewrite));
    }
    for (const Stage& stage : stages) RunRounds(passes, stage);
  }

  std::vector<Remark>& applied() { return applied_; }
  std::vector<Remark>& declined() { return declined_; }

 private:
  bool IsInTrial() const { return scope_ == Scope::kTrial; }

  // Returns once every pass has run on the final graph.
  void RunRounds(absl::Span<const Pass> passes, Stage stage) {
    std::vector<std::vector<Remark>> declined_by_pass(passes.size());
    size_t unchanged_pass_count = 0;
    for (size_t sweep_index = 0;
         unchanged_pass_count < passes.size() &&
         sweep_index < kMaxRounds * passes.size() && !HasReachedRewriteLimit();
         ++sweep_index) {
      const size_t previous_count = applied_.size();
      declined_.clear();
      SweepPass(passes[sweep_index % passes.size()], stage);
      declined_by_pass[sweep_index % passes.size()].swap(declined_);
      unchanged_pass_count =
          applied_.size() == previous_count ? unchanged_pass_count + 1 : 0;
    }
    declined_.clear();
    for (auto& remarks : declined_by_pass)
      AppendRemarks(std::move(remarks), declined_);
  }

  bool HasReachedRewriteLimit() const {
    // Without the profitability check, follow-ups could undo each other
    // forever.
    constexpr int kMaxUncheckedFollowUps = 8;
    if (IsInTrial())
      return options_.skip_profitability_check &&
             applied_.size() >= kMaxUncheckedFollowUps;
    return options_.max_rewrites &&
           std::ssize(applied_) >= *options_.max_rewrites;
  }

  // Caches `op`, so that a sweep loads only the nodes that match its roots.
  struct WorklistEntry {
    NodeId id;
    Op op;
  };

  const std::vector<WorklistEntry>& GetWorklist() {
    if (worklist_version_ == std::ssize(applied_)) return worklist_;
    worklist_version_ = std::ssize(applied_);
    worklist_.clear();
    for (const NodeId id : CollectNodesInScope()) {
      const Node& node = gate_.graph().node(id);
      if (!IsBarrier(node) &&
          (scope_ != Scope::kOrdinaryNodes || !IsWide(node)))
        worklist_.push_back({id, node.op});
    }
    return worklist_;
  }

  std::vector<NodeId> CollectNodesInScope() {
    const Graph& graph = gate_.graph();
    if (!IsInTrial()) {
      gate_.RefreshTypes();
      return scope_ == Scope::kWideNodes ? FindWideNodes(graph)
                                         : graph.GetAllNodes();
    }
    std::vector<NodeId> nodes = graph.GetChangedNodes();
    for (const ValueId value : graph.GetValuesWithChangedUses()) {
      if (graph.producer(value)) nodes.push_back(graph.producer(value));
    }
    graph.SortByPosition(nodes);
    nodes.erase(std::unique(nodes.begin(), nodes.end()), nodes.end());
    // A trial is limited to the nodes of its patch and their neighbors.
    if (!nodes.empty() && max_position_ == kNoPositionLimit)
      max_position_ = graph.node(nodes.back()).position;
    std::erase_if(nodes, [&](NodeId id) {
      return graph.node(id).position > max_position_;
    });
    return nodes;
  }

  void SweepPass(const Pass& pass, Stage stage) {
    std::vector<Rewrite> rewrites;
    OpSet roots = {};
    for (const Rewrite& rewrite : pass.rewrites) {
      if (GetStage(pass, rewrite) > stage) continue;
      rewrites.push_back(rewrite);
      roots = roots | rewrite.roots;
    }
    const Graph& graph = gate_.graph();
    if (rewrites.empty()) return;
    if (!IsInTrial()) gate_.numerics().DiscardIfOutdated();
    for (const WorklistEntry& entry : GetWorklist()) {
      if (!roots.Contains(entry.op)) continue;
      const NodeId id = entry.id;
      if (options_.progress && !IsInTrial()) {
        options_.progress(pass.name,
                          static_cast<double>(&entry - worklist_.data()) /
                              static_cast<double>(worklist_.size()));
      }
      gate_.RefreshTypes(graph.node(id).position);
      for (const Rewrite& rewrite : rewrites) {
        if (HasReachedRewriteLimit()) return;
        const Node& node = graph.node(id);
        if (!node.removed && rewrite.roots.Contains(node.op))
          InvokeRewrite(pass, rewrite, id);
      }
    }
    for (const Rewrite& rewrite : rewrites) {
      if (rewrite.roots.empty() && scope_ == Scope::kOrdinaryNodes &&
          !HasReachedRewriteLimit())
        InvokeRewrite(pass, rewrite, NodeId());
    }
  }

  void InvokeRewrite(const Pass& pass, const Rewrite& rewrite, NodeId id) {
    static const auto* const kNoNode = new Node;
    const Graph& graph = gate_.graph();
    Proposal proposal = rewrite.propose(
        {graph, id, id ? graph.node(id) : *kNoNode, options_.target,
         gate_.cost_model(), options_.evaluator, gate_.growth_budget_bytes(),
         gate_.numerics()});
    const auto* choice = std::get_if<Choice>(&proposal);
    if (std::holds_alternative<NoMatch>(proposal) ||
        (choice && choice->empty()))
      return;
    Remark remark{.pass = pass.name, .rewrite = rewrite.name};
    if (id) {
      remark.op = graph.node(id).op_type();
      remark.location = GetNodeLabel(graph, id);
    }
    const Gate::Decision decision =
        SubmitProposal(pass, rewrite, std::move(proposal), remark);
    remark.applied = !decision.declined;
    remark.declined = decision.declined.value_or(Declined{});
    remark.cost_estimated = decision.effect.has_value();
    remark.effect = decision.effect.value_or(Effect{});
    (remark.applied ? applied_ : declined_).push_back(std::move(remark));
  }

  Gate::Decision SubmitProposal(const Pass& pass, const Rewrite& rewrite,
                                Proposal proposal, const Remark& remark) {
    if (auto* declined = std::get_if<Declined>(&proposal))
      return {std::move(*declined)};
    if (!options_.disabled_rewrites.empty()) {
      for (const std::string& key :
           {remark.GetKey(), pass.name + "/" + rewrite.name}) {
        if (const auto it = options_.disabled_rewrites.find(key);
            it != options_.disabled_rewrites.end())
          return {it->second};
      }
    }
    Choice choice;
    if (auto* patch = std::get_if<Patch>(&proposal)) {
      choice.push_back({std::move(*patch)});
    } else if (auto* trial = std::get_if<Trial>(&proposal)) {
      choice.push_back(std::move(*trial));
    } else {
      choice = std::get<Choice>(std::move(proposal));
    }
    const auto run_follow_ups = [&](Gate& inner,
                                    absl::Span<const Pass> passes) {
      PassRunner runner(inner, options_, Scope::kTrial);
      runner.RunToFixedPoint(passes);
      return !runner.applied().empty();
    };
    return gate_.SelectAndCommit(
        pass, rewrite, std::move(choice), run_follow_ups,
        !forced_.empty() && forced_.erase(remark.GetKey()) > 0);
  }

  static constexpr int64_t kNoPositionLimit =
      std::numeric_limits<int64_t>::max();

  Gate& gate_;
  const PassOptions& options_;
  Scope scope_;
  std::set<std::string> forced_;  // Those not yet committed.
  std::vector<WorklistEntry> worklist_;
  int64_t worklist_version_ = -1;
  int64_t max_position_ = kNoPositionLimit;
  std::vector<Remark> applied_, declined_;
};

// Runs `passes` on the nodes in `scope`. Adds the applied rewrites to `result`,
// deducts them from the limits in `remaining`, and returns the remarks of the
// rewrites that are declined on the final graph.
std::vector<Remark> RunPassesInScope(Scope scope, Graph& graph,
                                     absl::Span<const Pass> passes,
                                     PassOptions& remaining,
                                     PassResult& result) {
  Gate gate(graph, remaining.target,
            {result.growth_budget_bytes, remaining.skip_profitability_check,
             remaining.ignore_runtime_bugs});
  PassRunner runner(gate, remaining, scope);
  if (!graph.info().has_training_info) runner.RunToFixedPoint(passes);
  gate.RefreshTypes();
  result.growth_budget_bytes = gate.growth_budget_bytes();
  result.nanoseconds = gate.cost_model().GetTotalNanoseconds();
  for (const Remark& remark : runner.applied()) {
    if (remaining.max_rewrites) --*remaining.max_rewrites;
    if (!remaining.forced_rewrites.empty())
      remaining.forced_rewrites.erase(remark.GetKey());
    ++result.applied_count;
  }
  AppendRemarks(std::move(runner.applied()), result.remarks);
  return std::move(runner.declined());
}

}  // namespace

PassResult RunPasses(Graph& graph, absl::Span<const Pass> passes,
                     const PassOptions& options) {
  constexpr int64_t kBaseGrowthBudgetBytes = 32 << 10;
  if (options.target.profiles.empty()) return {};
  PassResult result{
      .growth_budget_bytes = options.growth_budget_bytes.value_or(
          graph.info().stored_bytes / 10 + kBaseGrowthBudgetBytes)};
  PassOptions remaining = options;
  for (const Pass& pass : passes) {
    for (const std::string& name : pass.skipped_rewrites) {
      remaining.disabled_rewrites.emplace(
          pass.name + "/" + name,
          Decline(Why::kNotAllowed, "the rewrite is skipped"));
    }
  }
  std::vector<Remark> declined;
  for (int round = 0; round < kMaxRounds; ++round) {
    const std::vector<NodeId> wide_nodes = FindWideNodes(graph);
    for (const NodeId id : wide_nodes) InsertBarriers(graph, id);
    declined = RunPassesInScope(Scope::kOrdinaryNodes, graph, passes, remaining,
                                result);
    if (wide_nodes.empty() && FindWideNodes(graph).empty()) break;
    RemoveBarriers(graph);
    const int previous_count = result.applied_count;
    AppendRemarks(
        RunPassesInScope(Scope::kWideNodes, graph, passes, remaining, result),
        declined);
    if (result.applied_count == previous_count) break;
  }
  if (result.applied_count > 0) {
    ModelInfo info = graph.info();
    info.source_path.clear();
    graph.SetInfo(std::move(info));
  }
  AppendRemarks(std::move(declined), result.remarks);
  return result;
}

}  // namespace lathe
