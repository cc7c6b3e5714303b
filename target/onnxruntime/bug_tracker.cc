#include "target/onnxruntime/bug_tracker.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/types/span.h"
#include "support/table.h"
#include "target/onnxruntime/blocked_layout_bugs.h"
#include "target/onnxruntime/fusion_bugs.h"

namespace lathe {
namespace {

constexpr int kBlockSizes[] = {8, 16};
constexpr ProducerFinder::Mode kModes[] = {ProducerFinder::Mode::kDirect,
                                           ProducerFinder::Mode::kSkipNoOps};

// The indices of the blocked layout's bugs. Those of the fusions follow.
enum LayoutBug : uint8_t { kEmptyBatch, kEmptyPool, kBlockedAverage };
constexpr std::string_view kLayoutBugDescriptions[] = {
    "a blocked sum of an empty batch", "a blocked pool with an empty result",
    "a blocked AveragePool with ceil_mode and count_include_pad"};
constexpr size_t kLayoutBugCount = std::size(kLayoutBugDescriptions);

// A pattern is not followed through a value with more uses, or into a node with
// more operands, which keeps wide fan-outs and joins linear.
constexpr int kMaxUseCount = 16;
constexpr size_t kMaxOperandCount = 64;

std::string_view GetDescription(size_t bug) {
  return bug < kLayoutBugCount
             ? kLayoutBugDescriptions[bug]
             : GetFusionBugs()[bug - kLayoutBugCount].description;
}

class OrtBugTracker final : public RuntimeBugTracker {
 public:
  OrtBugTracker() = default;
  explicit OrtBugTracker(const Graph& graph) {
    nodes_.GrowTo(graph.node_capacity());
    for (const NodeId id : graph.GetAllNodes()) UpdateState(graph, id);
  }

  std::unique_ptr<RuntimeBugTracker> ForkForEdit(
      const Graph& fork) const override;
  void CommitFork(RuntimeBugTracker&& fork) override;
  void UpdateNodes(const Graph& graph, absl::Span<const NodeId> nodes) override;
  std::optional<std::string_view> FindNewBug(
      const RuntimeBugTracker& base_tracker) const override;

 private:
  // Each bug is counted twice: a fusion's in both modes of ProducerFinder, and
  // the blocked layout's for both block sizes.
  static constexpr int kVariantCount = 2;

  struct NodeState {
    uint64_t bugs = 0;  // Bit `kVariantCount * bug index + variant`.
    std::array<BlockedState, kVariantCount> layouts;
    bool in_main_block = false;

    friend bool operator==(const NodeState&, const NodeState&) = default;
  };

  NodeState ComputeState(const Graph& graph, NodeId id) const;
  // Returns whether the node's layout has changed.
  bool UpdateState(const Graph& graph, NodeId id);

  Table<NodeId, NodeState> nodes_;
  // The nodes of the main block that fail on an empty batch, by block size.
  std::array<int, kVariantCount> empty_batch_failure_counts_ = {};
};

OrtBugTracker::NodeState OrtBugTracker::ComputeState(const Graph& graph,
                                                     NodeId id) const {
  const Node& node = graph.node(id);
  static_assert(kVariantCount * (kLayoutBugCount + kMaxFusionBugCount) <=
                std::numeric_limits<decltype(NodeState::bugs)>::digits);
  NodeState state;
  if (node.removed) return state;
  for (int variant = 0; variant < kVariantCount; ++variant) {
    const auto record = [&](size_t bug, bool triggered) {
      if (triggered)
        state.bugs |= uint64_t{1} << (kVariantCount * bug + variant);
    };
    const int block = kBlockSizes[variant];
    state.layouts[variant] = ComputeBlockedState(
        graph, id, block, [&](ValueId input) -> const BlockedState& {
          static constexpr BlockedState kPlain;
          const NodeId producer = graph.producer(input);
          if (!producer) return kPlain;
          // A subgraph captures values in the plain layout.
          const BlockedState& layout = nodes_[producer].layouts[variant];
          return graph.node(producer).block == node.block ||
                         layout.placement.folded_at_load
                     ? layout
                     : kPlain;
        });
    record(kEmptyBatch, state.layouts[variant].fails_on_empty_batch);
    record(kEmptyPool, TriggersEmptyPoolBug(graph, node, block));
    record(kBlockedAverage, TriggersBlockedAverageBug(graph, node, block));
    const ProducerFinder finder(graph, kModes[variant]);
    size_t index = kLayoutBugCount;
    for (const FusionBug& bug : GetFusionBugs())
      record(index++, bug.matches(finder, node));
  }
  state.in_main_block = state.bugs != 0 && node.block == Graph::kMain;
  return state;
}

bool OrtBugTracker::UpdateState(const Graph& graph, NodeId id) {
  const NodeState state = ComputeState(graph, id);
  if (state == nodes_[id]) return false;
  const NodeState old = std::exchange(nodes_.GetMutable(id), state);
  for (int variant = 0; variant < kVariantCount; ++variant) {
    const auto count_failures = [&](const NodeState& node) {
      return node.in_main_block && node.layouts[variant].fails_on_empty_batch
                 ? 1
                 : 0;
    };
    empty_batch_failure_counts_[variant] +=
        count_failures(state) - count_failures(old);
  }
  return state.layouts != old.layouts;
}

void OrtBugTracker::UpdateNodes(const Graph& graph,
                                absl::Span<const NodeId> nodes) {
  nodes_.GrowTo(graph.node_capacity());
  // By position: how many more steps downstream a pattern could still end.
  std::map<std::pair<int64_t, NodeId>, int> worklist;
  const auto enqueue = [&](NodeId id, int depth) {
    int& queued_depth = worklist[{graph.node(id).position, id}];
    queued_depth = std::max(queued_depth, depth);
  };
  for (const NodeId id : nodes) enqueue(id, kMaxFusionBugDepth);
  while (!worklist.empty()) {
    const NodeId id = worklist.begin()->first.second;
    const int depth = worklist.extract(worklist.begin()).mapped();
    const bool layout_changed = UpdateState(graph, id);
    if (graph.node(id).removed) continue;
    for (const ValueId result : graph.node(id).outputs) {
      if (!result || (!layout_changed &&
                      (depth <= 0 || graph.use_count(result) > kMaxUseCount)))
        continue;
      for (const Use use : graph.uses(result)) {
        if (layout_changed ||
            graph.node(use.node).inputs.size() <= kMaxOperandCount)
          enqueue(use.node, depth - 1);
      }
    }
  }
}

std::unique_ptr<RuntimeBugTracker> OrtBugTracker::ForkForEdit(
    const Graph& fork) const {
  auto tracker = std::make_unique<OrtBugTracker>();
  tracker->nodes_ = nodes_.Fork();
  tracker->empty_batch_failure_counts_ = empty_batch_failure_counts_;
  std::vector<NodeId> nodes = fork.GetChangedNodes();
  // Fusions depend on the number of uses.
  for (const ValueId id : fork.GetValuesWithChangedUses()) {
    if (const NodeId producer = fork.producer(id)) nodes.push_back(producer);
  }
  tracker->UpdateNodes(fork, nodes);
  return tracker;
}

void OrtBugTracker::CommitFork(RuntimeBugTracker&& fork) {
  auto& source = static_cast<OrtBugTracker&>(fork);
  nodes_.CommitFork(std::move(source.nodes_));
  empty_batch_failure_counts_ = source.empty_batch_failure_counts_;
}

std::optional<std::string_view> OrtBugTracker::FindNewBug(
    const RuntimeBugTracker& base_tracker) const {
  const auto& base = static_cast<const OrtBugTracker&>(base_tracker);
  // By bit, in all blocks and in the main block alone: some fusions skip
  // subgraphs, so moving a pattern out of one can trigger its bug.
  std::map<std::pair<int, bool>, int> increases;
  const auto count_bugs = [&](const NodeState& node, int sign) {
    for (uint64_t bugs = node.bugs; bugs != 0; bugs &= bugs - 1) {
      increases[{std::countr_zero(bugs), false}] += sign;
      if (node.in_main_block) increases[{std::countr_zero(bugs), true}] += sign;
    }
  };
  for (const NodeId id : nodes_.GetChangedKeys()) {
    count_bugs(nodes_[id], 1);
    if (id.index() < base.nodes_.size()) count_bugs(base.nodes_[id], -1);
  }
  for (const auto& [key, increase] : increases) {
    const int bit = key.first;
    const int bug = bit / kVariantCount, variant = bit % kVariantCount;
    // Another failure on an empty batch is harmless if `base` has one already.
    const bool exempt =
        bug == kEmptyBatch && base.empty_batch_failure_counts_[variant] > 0;
    if (increase > 0 && !exempt) return GetDescription(bug);
  }
  return std::nullopt;
}

}  // namespace

std::unique_ptr<RuntimeBugTracker> CreateOrtBugTracker(const Graph& graph) {
  return std::make_unique<OrtBugTracker>(graph);
}

}  // namespace lathe
