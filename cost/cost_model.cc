#include "cost/cost_model.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <memory>
#include <optional>
#include <queue>
#include <ranges>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "cost/composite_lowering.h"
#include "ir/ops/control_flow.h"

namespace lathe {
namespace {

// Limits the users visited per value, which keeps wide fan-outs linear. No
// fusion depends on more users.
constexpr int kMaxUsersVisited = 16;

// About ten seconds, so that the sum over a million kernels cannot overflow.
constexpr double kMaxKernelPicoseconds = 9e12;

// Grows logarithmically near the limit, so that a rewrite which shrinks a huge
// kernel still lowers the cost.
Picoseconds ToPicoseconds(double nanoseconds) {
  const double time = nanoseconds * 1e3;
  if (time < kMaxKernelPicoseconds / 2) return std::llround(time);
  const double excess =
      std::log(std::min(time, 1e300) / (kMaxKernelPicoseconds / 2));
  return std::llround(kMaxKernelPicoseconds / 2 * (1 + excess / 1000));
}

std::vector<double> EstimateBodyRunCounts(
    const Graph& graph, const Node& node,
    const std::optional<Kernel>& node_kernel, double run_count) {
  const std::vector<BlockId> bodies = node.attributes.GetBlocks();
  std::vector<double> result(bodies.size(),
                             run_count * (node_kernel ? node_kernel->rows : 1));
  if (const std::optional<IfView> view = IfView::FromNode(graph, node)) {
    // A NaN is exceptional, so a test for one is predicted to fail.
    const BlockId taken =
        !view->taken && graph.Producer(node.input(0), Op::kIsNaN)
            ? view->else_branch
            : view->taken;
    for (size_t i = 0; i < bodies.size(); ++i) {
      result[i] = !taken ? run_count / 2 : taken == bodies[i] ? run_count : 0;
    }
  }
  return result;
}

// Sample set 0 stands for the caller's, so that a whole CostModel can be built
// within another one.
std::optional<ScopedSampleSet> EnterSampleSet(int index) {
  if (index == 0) return std::nullopt;
  return std::optional<ScopedSampleSet>(std::in_place, index);
}

}  // namespace

// The profiles, with their distinct fusion matchers.
class CostModel::ProfileSet {
 public:
  // The fusions rooted at one node, by matcher.
  using Fusions = absl::InlinedVector<std::optional<Fusion>, 1>;

  struct Entry {
    ProfileModel model;
    std::optional<size_t> matcher_index;
    bool has_blocked_layout;
    size_t lowering_index;  // The first entry with the same lowering.
  };

  explicit ProfileSet(std::vector<ProfileModel> models) {
    for (ProfileModel& model : models) {
      std::optional<size_t> matcher_index;
      if (const FusionMatcher* matcher =
              model.runtime_model->GetFusionMatcher()) {
        const std::pair key(matcher, model.sample_set);
        matcher_index = absl::c_find(matchers_, key) - matchers_.begin();
        if (matcher_index == matchers_.size()) matchers_.push_back(key);
        max_path_length_ =
            std::max(max_path_length_, matcher->GetMaxPathLength());
      }
      const bool has_blocked_layout =
          model.runtime_model->GetCapabilities().channel_block_size > 0;
      const size_t lowering_index =
          absl::c_find_if(entries_,
                          [&](const Entry& entry) {
                            return entry.model.runtime_model ==
                                       model.runtime_model &&
                                   entry.model.sample_set == model.sample_set;
                          }) -
          entries_.begin();
      if (!model.is_constraint) ++objective_count_;
      entries_.push_back({std::move(model), matcher_index, has_blocked_layout,
                          lowering_index});
    }
  }

  const std::vector<Entry>& entries() const { return entries_; }
  size_t objective_count() const { return objective_count_; }
  int max_path_length() const { return max_path_length_; }

  Fusions MatchFusions(const Graph& graph, NodeId root) const {
    Fusions fusions;
    for (const auto& [matcher, sample_set] : matchers_) {
      const auto scope = EnterSampleSet(sample_set);
      fusions.push_back(matcher->MatchFusion(graph, root));
    }
    return fusions;
  }

  const std::optional<Fusion>& SelectFusion(const Fusions& fusions,
                                            size_t profile) const {
    const std::optional<size_t> index = entries_[profile].matcher_index;
    return index ? fusions[*index] : no_fusion_;
  }

  static bool HasFusion(const Fusions& fusions) {
    return absl::c_any_of(fusions, [](const std::optional<Fusion>& fusion) {
      return fusion.has_value();
    });
  }

  bool MayBeInFusion(Op op) const {
    return absl::c_any_of(matchers_, [&](const auto& matcher) {
      return matcher.first->MayBeInFusion(op);
    });
  }

 private:
  std::vector<Entry> entries_;
  // Each with the sample set in which it counts the work of a fusion.
  std::vector<std::pair<const FusionMatcher*, int>> matchers_;
  size_t objective_count_ = 0;
  int max_path_length_ = 0;
  std::optional<Fusion> no_fusion_;
};

// Lowers nodes in execution order, and propagates to their users until the
// placements stop changing.
class CostModel::Updater {
 public:
  Updater(CostModel& cost_model, const Graph& graph)
      : cost_model_(cost_model),
        profiles_(*cost_model.profiles_),
        graph_(graph) {
    cost_model.nodes_.GrowTo(graph.node_capacity());
    cost_model.conversions_.GrowTo(graph.value_capacity());
  }

  void InvalidateNode(NodeId id) {
    EnqueueNode(
        id, {.changed = true, .remaining_depth = profiles_.max_path_length()});
  }

  // Fusions and conversions depend on the users of value `id`.
  void InvalidateUses(ValueId id) {
    values_.push_back(id);
    if (const NodeId producer = graph_.producer(id)) InvalidateNode(producer);
    // They also decide whether the node before a Q/DQ pair runs on integers.
    for (ValueId upstream = id;
         const Op op : {Op::kDequantizeLinear, Op::kQuantizeLinear}) {
      const Node* node = graph_.Producer(upstream, op);
      if (node == nullptr) continue;
      upstream = node->input(0);
      if (graph_.producer(upstream)) InvalidateNode(graph_.producer(upstream));
    }
    if (graph_.use_count(id) > kMaxUsersVisited) return;
    for (const Use use : graph_.uses(id)) {
      // A weight's users decide whether it is stored within a subgraph.
      if (graph_.producer(id) ||
          (graph_.constant(id) && graph_.node(use.node).block != Graph::kMain))
        InvalidateNode(use.node);
    }
  }

  void ProcessWorklist() {
    while (!worklist_.empty()) {
      const auto position = worklist_.top().position;
      VisitReason reason;
      for (; !worklist_.empty() && worklist_.top().position == position;
           worklist_.pop()) {
        reason = {reason.changed || worklist_.top().reason.changed,
                  std::max(reason.remaining_depth,
                           worklist_.top().reason.remaining_depth)};
      }
      VisitNode(position.second, reason);
    }
    absl::c_sort(values_);
    values_.erase(std::unique(values_.begin(), values_.end()), values_.end());
    for (const ValueId id : values_) UpdateConversionCost(id);
  }

  // Returns whether the lowering of the node's users may delta as a result.
  bool UpdateNodeCost(NodeId id, const ProfileSet::Fusions& fusions) {
    const Node& node = graph_.node(id);
    const std::optional<Kernel> node_kernel = EstimateKernel(graph_, node);
    const double run_count = cost_model_.GetRunCount(graph_, node.block);
    NodeCost cost{.op = node.op,
                  .is_fusion_root = ProfileSet::HasFusion(fusions),
                  .produces_weight = IsWeight(graph_, node.output())};
    lowerings_.resize(cost_model_.profile_count());
    for (size_t p = 0; p < cost_model_.profile_count(); ++p) {
      const std::optional<Fusion>& fusion = profiles_.SelectFusion(fusions, p);
      const size_t lowering_index = profiles_.entries()[p].lowering_index;
      LoweredNode& lowered = lowerings_[lowering_index];
      if (lowering_index == p) {
        const auto scope = EnterSampleSet(cost_model_.sample_set(p));
        const std::optional<Kernel> kernel =
            scope ? EstimateKernel(graph_, node) : node_kernel;
        lowered = LowerWithComposites(cost_model_.runtime_model(p),
                                      {graph_, kernel, fusion,
                                       [&](ValueId input) {
                                         return cost_model_.GetPlacement(
                                             graph_, input, p);
                                       }},
                                      node);
      }
      ProfileCost& profile_cost =
          cost.profile_costs.emplace_back(lowered.placement);
      for (const Kernel& kernel : lowered.kernels) {
        profile_cost.time += ToPicoseconds(
            run_count * cost_model_.EstimateKernelNanoseconds(
                            p, kernel, graph_.info().stored_bytes));
      }
      if (fusion) {
        for (const NodeId absorbed : fusion->absorbed_nodes) {
          profile_cost.time -=
              cost_model_.nodes_[absorbed].profile_costs[p].time;
        }
      }
      cost.unknown_cost |= lowered.unknown_cost;
    }
    cost.body_run_counts =
        EstimateBodyRunCounts(graph_, node, node_kernel, run_count);
    const NodeCost old_cost =
        std::exchange(cost_model_.nodes_.GetMutable(id), cost);
    if (cost.body_run_counts != old_cost.body_run_counts) {
      for (const BlockId body : node.attributes.GetBlocks()) {
        for (const NodeId inner : graph_.GetNodes(body)) InvalidateNode(inner);
      }
    }
    values_.insert(values_.end(), node.inputs.begin(), node.inputs.end());
    values_.insert(values_.end(), node.outputs.begin(), node.outputs.end());
    return cost.produces_weight != old_cost.produces_weight ||
           !absl::c_equal(cost.profile_costs, old_cost.profile_costs,
                          [](const ProfileCost& a, const ProfileCost& b) {
                            return a.placement == b.placement;
                          });
  }

 private:
  struct VisitReason {
    bool changed = false;
    // The number of further edges within which a fusion root can be affected.
    int remaining_depth = 0;
  };

  struct WorklistEntry {
    bool operator<(const WorklistEntry& other) const {
      return position > other.position;
    }

    std::pair<int64_t, NodeId> position;
    VisitReason reason;
  };

  void EnqueueNode(NodeId id, VisitReason reason) {
    worklist_.push({{graph_.node(id).position, id}, reason});
  }

  // IsWeight looks several nodes upstream, so it may change for a descendant of
  // `node` while it stays true for `node`.
  void InvalidateDerivedWeights(const Node& node) {
    const ValueId result = node.output();
    if (!result || !IsWeight(graph_, result) ||
        graph_.use_count(result) > kMaxUsersVisited)
      return;
    for (const Use use : graph_.uses(result)) {
      const ValueId derived = graph_.node(use.node).output();
      if (derived && (cost_model_.nodes_[use.node].produces_weight ||
                      IsWeight(graph_, derived)))
        InvalidateNode(use.node);
    }
  }

  void VisitNode(NodeId id, VisitReason reason) {
    const Node& node = graph_.node(id);
    if (node.removed) {
      cost_model_.nodes_.GetMutable(id) = {};
      return;
    }
    const ProfileSet::Fusions fusions = profiles_.MatchFusions(graph_, id);
    const bool affects_users =
        (reason.changed || ProfileSet::HasFusion(fusions) ||
         cost_model_.nodes_[id].is_fusion_root) &&
        UpdateNodeCost(id, fusions);
    const bool affects_fusions =
        reason.remaining_depth > 0 && profiles_.MayBeInFusion(node.op);
    if (reason.changed && !affects_users) InvalidateDerivedWeights(node);
    if (!affects_users && !affects_fusions) return;
    for (const ValueId result : node.outputs) {
      if (!affects_users && graph_.use_count(result) > 4 * kMaxUsersVisited)
        continue;
      for (const Use use : graph_.uses(result)) {
        if (affects_users) {
          InvalidateNode(use.node);
        } else if (profiles_.MayBeInFusion(graph_.node(use.node).op)) {
          EnqueueNode(use.node,
                      {.remaining_depth = reason.remaining_depth - 1});
        }
      }
    }
  }

  void UpdateConversionCost(ValueId id) {
    if (!id) return;
    ProfileTimes times;
    conversions_.resize(cost_model_.profile_count());
    for (size_t p = 0; p < cost_model_.profile_count(); ++p) {
      const size_t lowering_index = profiles_.entries()[p].lowering_index;
      std::optional<Kernel>& conversion = conversions_[lowering_index];
      if (lowering_index == p) {
        const auto scope = EnterSampleSet(cost_model_.sample_set(p));
        conversion = cost_model_.GetLayoutConversion(graph_, id, p);
      }
      if (!conversion) continue;
      times.resize(cost_model_.profile_count());
      times[p] = ToPicoseconds(
          cost_model_.GetRunCount(graph_, graph_.value(id).block) *
          cost_model_.EstimateKernelNanoseconds(p, *conversion));
    }
    if (times != cost_model_.conversions_[id])
      cost_model_.conversions_.GetMutable(id) = times;
  }

  CostModel& cost_model_;
  const ProfileSet& profiles_;
  const Graph& graph_;
  // The earliest node is on top.
  std::priority_queue<WorklistEntry> worklist_;
  std::vector<ValueId> values_;
  // Of the current node and value, by `lowering_index`.
  std::vector<LoweredNode> lowerings_;
  std::vector<std::optional<Kernel>> conversions_;
};

CostModel::CostModel(const Graph& graph, std::vector<ProfileModel> profiles)
    : profiles_(std::make_shared<const ProfileSet>(std::move(profiles))) {
  Updater updater(*this, graph);
  for (const NodeId id : graph.GetAllNodes())
    updater.UpdateNodeCost(id, profiles_->MatchFusions(graph, id));
  updater.ProcessWorklist();
}

size_t CostModel::profile_count() const { return profiles_->entries().size(); }

size_t CostModel::objective_count() const {
  return profiles_->objective_count();
}

int CostModel::thread_count(size_t index) const {
  return profiles_->entries()[index].model.thread_count;
}

int CostModel::sample_set(size_t index) const {
  return profiles_->entries()[index].model.sample_set;
}

const Profile& CostModel::profile(size_t index) const {
  return *profiles_->entries()[index].model.profile;
}

const RuntimeModel& CostModel::runtime_model(size_t index) const {
  return *profiles_->entries()[index].model.runtime_model;
}

Placement CostModel::GetPlacement(const Graph& graph, ValueId value,
                                  size_t profile) const {
  const NodeId producer = graph.producer(value);
  if (!producer || nodes_[producer].profile_costs.empty()) return {};
  return nodes_[producer].profile_costs[profile].placement;
}

double CostModel::EstimateKernelNanoseconds(size_t profile,
                                            const Kernel& kernel,
                                            int64_t model_bytes) const {
  const ProfileModel& model = profiles_->entries()[profile].model;
  return model.profile->EstimateNanoseconds(
      kernel, model_bytes,
      model.thread_count > 1
          ? model.runtime_model->SplitKernel(kernel, model.thread_count)
          : KernelSplit());
}

double CostModel::GetRunCount(const Graph& graph, BlockId block) const {
  const NodeId owner = block ? graph.block(block).owner : NodeId();
  if (!owner) return 1;
  const std::vector<BlockId> bodies = graph.node(owner).attributes.GetBlocks();
  const size_t index = absl::c_find(bodies, block) - bodies.begin();
  const std::vector<double>& run_counts = nodes_[owner].body_run_counts;
  return index < run_counts.size() ? run_counts[index] : 1;
}

std::optional<Kernel> CostModel::GetLayoutConversion(const Graph& graph,
                                                     ValueId value,
                                                     size_t profile) const {
  if (!profiles_->entries()[profile].has_blocked_layout) return std::nullopt;
  const Placement source = GetPlacement(graph, value, profile);
  if (graph.constant(value) || source.folded_at_load) return std::nullopt;
  int visited_count = 0;
  for (const Use use : graph.uses(value)) {
    const auto& user_costs = nodes_[use.node].profile_costs;
    if (!user_costs.empty() && !user_costs[profile].placement.folded_at_load &&
        user_costs[profile].placement.reads_blocked != source.blocked) {
      return runtime_model(profile).EstimateLayoutConversion(
          graph.type(value), /*to_blocked=*/!source.blocked);
    }
    if (++visited_count == kMaxUsersVisited) break;
  }
  return std::nullopt;
}

CostModel CostModel::ForkForEdit(const Graph& fork) const {
  CostModel cost_model;
  cost_model.profiles_ = profiles_;
  cost_model.nodes_ = nodes_.Fork();
  cost_model.conversions_ = conversions_.Fork();
  Updater updater(cost_model, fork);
  for (const NodeId id : fork.GetChangedNodes()) updater.InvalidateNode(id);
  for (const ValueId id : fork.GetValuesWithChangedUses())
    updater.InvalidateUses(id);
  updater.ProcessWorklist();
  return cost_model;
}

void CostModel::UpdateCosts(const Graph& graph,
                            absl::Span<const NodeId> nodes) {
  Updater updater(*this, graph);
  for (const NodeId id : nodes) updater.InvalidateNode(id);
  updater.ProcessWorklist();
}

CostDelta CostModel::ComputeDelta(const CostModel& base) const {
  const size_t count = profile_count();
  CostDelta delta{ProfileTimes(count), ProfileTimes(count)};
  const auto record_change = [&](size_t p, Picoseconds before,
                                 Picoseconds after) {
    if (before == after) return;
    // The root of a fusion can have a negative time. Shift it to the other
    // side,
    // so that both sums stay non-negative.
    const Picoseconds offset = std::min<Picoseconds>({before, after, 0});
    delta.before[p] += before - offset;
    delta.after[p] += after - offset;
  };
  const NodeCost no_cost;
  std::map<Op, int> unknown_increases;
  for (const NodeId id : nodes_.GetChangedKeys()) {
    const NodeCost& old_cost =
        id.index() < base.nodes_.size() ? base.nodes_[id] : no_cost;
    const NodeCost& new_cost = nodes_[id];
    if (old_cost.unknown_cost) --unknown_increases[old_cost.op];
    if (new_cost.unknown_cost) ++unknown_increases[new_cost.op];
    for (size_t p = 0; p < count; ++p) {
      record_change(
          p,
          old_cost.profile_costs.empty() ? 0 : old_cost.profile_costs[p].time,
          new_cost.profile_costs.empty() ? 0 : new_cost.profile_costs[p].time);
    }
  }
  for (const auto& [op, increase] : unknown_increases)
    delta.unknown |= increase > 0;
  for (const ValueId id : conversions_.GetChangedKeys()) {
    ProfileTimes old_cost = id.index() < base.conversions_.size()
                                ? base.conversions_[id]
                                : ProfileTimes();
    ProfileTimes new_cost = conversions_[id];
    old_cost.resize(count);
    new_cost.resize(count);
    for (size_t p = 0; p < count; ++p)
      record_change(p, old_cost[p], new_cost[p]);
  }
  return delta;
}

bool CostModel::RemovesOnlyLoadTimeWork(const Graph& graph,
                                        const Graph& fork) const {
  const auto is_folded_at_load = [](const ProfileCost& profile_cost) {
    return profile_cost.placement.folded_at_load;
  };
  return fork.node_capacity() == graph.node_capacity() &&
         absl::c_all_of(fork.GetChangedNodes(), [&](NodeId id) {
           return !fork.node(id).removed ||
                  absl::c_any_of(nodes_[id].profile_costs, is_folded_at_load);
         });
}

void CostModel::CommitFork(CostModel&& fork) {
  nodes_.CommitFork(std::move(fork.nodes_));
  conversions_.CommitFork(std::move(fork.conversions_));
}

double CostModel::GetTotalNanoseconds() const {
  const auto objectives = std::views::take(objective_count());
  double total = 0;
  for (size_t i = 0; i < nodes_.size(); ++i) {
    for (const ProfileCost& profile_cost :
         nodes_[NodeId(i)].profile_costs | objectives)
      total += static_cast<double>(profile_cost.time);
  }
  for (size_t i = 0; i < conversions_.size(); ++i) {
    for (const Picoseconds time : conversions_[ValueId(i)] | objectives)
      total += static_cast<double>(time);
  }
  return total / 1e3 / static_cast<double>(objective_count());
}

int CostModel::CountUnknownCostNodes() const {
  int count = 0;
  for (size_t i = 0; i < nodes_.size(); ++i)
    count += nodes_[NodeId(i)].unknown_cost ? 1 : 0;
  return count;
}

void CostModel::ForEachKernel(
    const Graph& graph,
    absl::FunctionRef<void(size_t profile, const KernelCost&)> visit) const {
  // Both are indexed by id * profile_count() + profile.
  std::vector<bool> absorbed(graph.node_capacity() * profile_count());
  std::vector<bool> converted(graph.value_capacity() * profile_count());
  for (const NodeId id : std::views::reverse(graph.GetAllNodes())) {
    const Node& node = graph.node(id);
    const std::optional<Kernel> node_kernel = EstimateKernel(graph, node);
    const ProfileSet::Fusions fusions = profiles_->MatchFusions(graph, id);
    const double run_count = GetRunCount(graph, node.block);
    for (size_t p = 0; p < objective_count(); ++p) {
      const auto get_index = [&](auto key) {
        return key.index() * profile_count() + p;
      };
      const auto visit_kernel = [&](const Kernel& kernel,
                                    std::string_view name) {
        if (name.empty())
          name = kKernelKindNames[static_cast<size_t>(kernel.kind)];
        visit(p, {id, std::string(name),
                  run_count * EstimateKernelNanoseconds(
                                  p, kernel, graph.info().stored_bytes),
                  kernel, run_count});
      };
      const std::optional<Fusion>& fusion = profiles_->SelectFusion(fusions, p);
      if (fusion) {
        for (const NodeId member : fusion->absorbed_nodes)
          absorbed[get_index(member)] = true;
      }
      if (!absorbed[get_index(id)]) {
        const LoweredNode lowered = LowerWithComposites(
            runtime_model(p),
            {graph, node_kernel, fusion,
             [&](ValueId input) { return GetPlacement(graph, input, p); }},
            node);
        for (const Kernel& kernel : lowered.kernels)
          visit_kernel(kernel, fusion ? fusion->name : "");
      }
      for (const ValueId input : node.inputs) {
        if (!input || converted[get_index(input)]) continue;
        // A conversion is attributed to a node that requires it.
        const std::optional<Kernel> conversion =
            GetLayoutConversion(graph, input, p);
        if (!conversion ||
            nodes_[id].profile_costs[p].placement.reads_blocked ==
                GetPlacement(graph, input, p).blocked)
          continue;
        converted[get_index(input)] = true;
        visit_kernel(*conversion, "");
      }
    }
  }
}

std::vector<KernelCost> CostModel::ListKernels(const Graph& graph,
                                               size_t profile) const {
  std::vector<KernelCost> kernels;
  ForEachKernel(graph, [&](size_t p, const KernelCost& kernel) {
    if (p == profile) kernels.push_back(kernel);
  });
  absl::c_reverse(kernels);
  return kernels;
}

double CostModel::EstimateNanoseconds(const Kernel& kernel) const {
  double total = 0;
  for (size_t p = 0; p < objective_count(); ++p)
    total += EstimateKernelNanoseconds(p, kernel);
  return total / static_cast<double>(objective_count());
}

}  // namespace lathe
