// Inlines Ifs with a known condition, short Loops and function calls, and
// hoists loop invariants.

#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_format.h"
#include "ir/edit/copier.h"
#include "ir/edit/inliner.h"
#include "ir/io/onnx/function_body.h"
#include "ir/ops/control_flow.h"
#include "ir/ops/inference.h"
#include "ir/ops/op_info.h"
#include "passes/passes.h"
#include "passes/utils/cost_rules.h"
#include "passes/utils/follow_ups.h"
#include "passes/utils/reshapes.h"

namespace lathe {
namespace {

// The limits of unrolling.
constexpr int kMaxIterations = 32;
constexpr size_t kMaxUnrolledNodes = 2000;

std::vector<Pass> CreateCleanupPasses() {
  return {FoldConstants(), RemoveRedundancy(), SimplifyShapes(),
          FuseOperators(), MergeChains(),      FoldBatchNorms(),
          SinkTransposes()};
}

// Whether taking `branch` always fails later in the same block, because a node
// then receives an operand of the wrong rank. PyTorch's squeeze() exports such
// Ifs.
bool CausesRankMismatch(const Site& site, BlockId branch) {
  using enum Op;
  static constexpr OpSet kRecurrentOps = {kGRU, kLSTM, kRNN};
  constexpr int kMaxVisitedNodes = 256;
  Graph fork = site.graph.Fork();
  for (size_t i = 0; i < site.node.outputs.size(); ++i) {
    if (site.node.outputs[i])
      fork.GetMutableValue(site.node.outputs[i]).type =
          fork.type(fork.GetBlockOutput(branch, i));
  }
  std::set<std::pair<int64_t, NodeId>> worklist = {
      {site.node.position, site.id}};
  for (int visited_count = 0;
       !worklist.empty() && visited_count < kMaxVisitedNodes; ++visited_count) {
    const NodeId id = worklist.extract(worklist.begin()).value().second;
    const Node& node = site.graph.node(id);
    const std::optional<int> rank = fork.type(node.input(0)).rank();
    std::optional<int> required_rank;
    if (kRecurrentOps.Contains(node.op)) required_rank = 3;
    if (node.op == kConv) required_rank = fork.type(node.input(1)).rank();
    if (const auto* perm = node.attributes.Get<Ints>("perm");
        perm && node.op == kTranspose) {
      required_rank = static_cast<int>(perm->size());
    }
    if (rank && required_rank && rank != required_rank &&
        !IsDead(site.graph, node))
      return true;
    if (id != site.id) ResetAndInferTypes(fork, id).IgnoreError();
    for (const ValueId result : node.outputs) {
      if (fork.type(result) == site.graph.type(result)) continue;
      for (Use use : site.graph.uses(result)) {
        while (fork.node(use.node).block != site.node.block)
          use.node = fork.block(fork.node(use.node).block).owner;
        worklist.emplace(fork.node(use.node).position, use.node);
      }
    }
  }
  return false;
}

// The branch that runs for every input that the model accepts, if there is one.
BlockId FindTakenBranch(const Site& site, const IfView& view) {
  const auto is_ranked = [&](ValueId id) {
    return site.graph.type(id).shape.has_value();
  };
  if (view.taken || absl::c_all_of(site.node.outputs, is_ranked))
    return view.taken;
  if (CausesRankMismatch(site, view.else_branch)) return view.then_branch;
  return CausesRankMismatch(site, view.then_branch) ? view.else_branch
                                                    : BlockId();
}

// If(known condition) => the nodes of the taken branch.
Proposal InlineIf(const Site& site) {
  const std::optional<IfView> view = IfView::FromNode(site.graph, site.node);
  const BlockId taken = view ? FindTakenBranch(site, *view) : BlockId();
  if (!taken) return NoMatch();
  Patch patch = site.NewPatch();
  GraphCopier copier =
      GraphCopier::CreateWithinGraph(site.graph, patch.mutable_graph());
  copier.CopyContents(taken, site.node.block, site.node.position);
  for (size_t i = 0; i < site.node.outputs.size(); ++i) {
    patch.Replace(site.node.outputs[i],
                  copier.GetMappedValue(site.graph.GetBlockOutput(taken, i)));
  }
  return patch;
}

// Copies `body` with the outputs that the mask `outputs` selects, and the
// inputs that `copier` has not mapped.
BlockId CopyBody(GraphCopier& copier, const Site& site, BlockId body,
                 const std::vector<bool>& outputs) {
  const BlockId copy = copier.OpenBlock(body);
  copier.CopyContents(body, copy, site.node.position);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i]) copier.CopyOutput(site.graph.block(body).outputs[i], copy);
  }
  return copy;
}

template <typename T>
std::vector<T> FilterByMask(const std::vector<T>& items,
                            const std::vector<bool>& mask, size_t offset = 0) {
  std::vector<T> kept;
  for (size_t i = 0; i < items.size(); ++i) {
    if (offset + i >= mask.size() || mask[offset + i]) kept.push_back(items[i]);
  }
  return kept;
}

// Adds `node`, and replaces each of `node.outputs` with the new result.
void AddReplacementNode(Patch& patch, const Node& node) {
  patch.ReplaceNode(node, patch.AddNode(node));
}

// If(c) with unused results => If(c) without them.
Proposal RemoveUnusedIfResults(const Site& site) {
  const std::optional<IfView> view = IfView::FromNode(site.graph, site.node);
  std::vector<bool> used;
  for (const ValueId result : site.node.outputs)
    used.push_back(site.graph.use_count(result) > 0);
  if (!view || !absl::c_linear_search(used, false) ||
      !absl::c_linear_search(used, true))
    return NoMatch();
  Patch patch = site.NewPatch();
  GraphCopier copier =
      GraphCopier::CreateWithinGraph(site.graph, patch.mutable_graph());
  Node node = site.node;
  node.outputs = FilterByMask(node.outputs, used);
  node.attributes = node.attributes.CopyWith(
      "then_branch", CopyBody(copier, site, view->then_branch, used));
  node.attributes = node.attributes.CopyWith(
      "else_branch", CopyBody(copier, site, view->else_branch, used));
  AddReplacementNode(patch, node);
  return patch;
}

bool IsLoopInvariant(const Graph& graph, const Node& node, const LoopView& loop,
                     int i) {
  const ValueId initial = node.inputs[loop.first_carried + i];
  const ValueId next = SkipIdentities(
      graph, graph.GetBlockOutput(loop.body, loop.first_carried_output + i));
  return next == graph.block(loop.body).inputs[loop.first_carried + i] ||
         next == initial ||
         (graph.constant(next) && graph.constant(initial) &&
          *graph.constant(next) == *graph.constant(initial));
}

// Invariant loop-carried values => captures. Also removes unused scan outputs.
Proposal RemoveInvariantLoopValues(const Site& site) {
  const Graph& graph = site.graph;
  const std::optional<LoopView> loop = LoopView::FromNode(graph, site.node);
  if (!loop || IsDead(graph, site.node)) return NoMatch();
  Patch patch = site.NewPatch();
  GraphCopier copier =
      GraphCopier::CreateWithinGraph(graph, patch.mutable_graph());
  std::vector<bool> operands(site.node.inputs.size(), true), results;
  for (int i = 0; i < std::ssize(site.node.outputs); ++i) {
    const bool is_invariant =
        i < loop->carried && IsLoopInvariant(graph, site.node, *loop, i);
    results.push_back(i < loop->carried
                          ? !is_invariant
                          : graph.use_count(site.node.outputs[i]) > 0);
    if (!is_invariant) continue;
    const int operand = loop->first_carried + i;
    operands[operand] = false;
    copier.MapValue(graph.block(loop->body).inputs[operand],
                    site.node.inputs[operand]);
    patch.Replace(site.node.outputs[i], site.node.inputs[operand]);
  }
  if (!absl::c_linear_search(results, false)) return NoMatch();
  Node node = site.node;
  node.inputs = FilterByMask(node.inputs, operands);
  node.outputs = FilterByMask(node.outputs, results);
  if (node.outputs.empty()) return patch;
  for (const char* name : {"scan_output_axes", "scan_output_directions"}) {
    const auto* list = node.attributes.Get<Ints>(name);
    if (list == nullptr) continue;
    const Ints kept = FilterByMask(*list, results, loop->carried);
    node.attributes = kept.empty() ? node.attributes.CopyWithout(name)
                                   : node.attributes.CopyWith(name, kept);
  }
  results.insert(results.begin(), loop->first_carried_output, true);
  node.attributes = node.attributes.CopyWith(
      "body", CopyBody(copier, site, loop->body, results));
  AddReplacementNode(patch, node);
  // Captured weights can be slower, but let invariant work leave the loop.
  return Trial{std::move(patch),
               {SelectRewrites(SimplifyControlFlow(), {"hoist-invariant"})}};
}

// Whether `node` cannot fail. A hoisted node runs even if the trip count is 0.
bool IsSafeToSpeculate(const Graph& graph, const Node& node) {
  using enum Op;
  static constexpr OpSet kSafeOnAnyShape = {kShape, kSize, kTranspose};
  static constexpr OpSet kSafeOnStaticShapes = {kConcat, kConv, kGemm, kMatMul};
  if (graph.type(node.input(0)).dtype == DataType::kString ||
      !graph.type(node.output()).shape)
    return false;
  const auto is_valid_bound = [&](ValueId id) {
    return !id || graph.type(id).IsSingleElement();
  };
  if (node.op == kClip)
    return is_valid_bound(node.input(1)) && is_valid_bound(node.input(2));
  if (IsPointwise(node.op) || kSafeOnAnyShape.Contains(node.op)) return true;
  const bool divides_integers = (node.op == kDiv || node.op == kMod) &&
                                !IsFloat(graph.type(node.output()).dtype);
  const auto is_static = [&](ValueId id) {
    return !id || graph.type(id).GetStaticShape();
  };
  const auto matches_result_shape = [&](ValueId id) {
    return graph.type(id).IsSingleElement() ||
           graph.type(id).shape == graph.type(node.output()).shape;
  };
  // These broadcast only from opset 8.
  static constexpr OpSet kVariadicOps = {kMax, kMean, kMin, kSum};
  if (graph.opset() < 8 && kVariadicOps.Contains(node.op)) {
    return absl::c_all_of(node.inputs, [&](ValueId id) {
      return graph.type(id).shape == graph.type(node.output()).shape;
    });
  }
  if (IsBroadcasting(node.op)) {
    return !divides_integers &&
           (absl::c_all_of(node.inputs, is_static) ||
            absl::c_all_of(node.inputs, matches_result_shape));
  }
  const Type &lhs = graph.type(node.input(0)), &rhs = graph.type(node.input(1));
  if (node.op == kMatMul && lhs.rank() >= 1 && rhs.rank() == 2)
    return lhs.shape->back() == rhs.shape->front();
  return kSafeOnStaticShapes.Contains(node.op) &&
         absl::c_all_of(node.inputs, is_static);
}

// Loop { f(outer) } => f(outer); Loop { }.
Proposal HoistInvariant(const Site& site) {
  const Graph& graph = site.graph;
  const NodeId owner = graph.block(site.node.block).owner;
  const auto is_inner = [&](ValueId id) {
    return id && graph.value(id).block == site.node.block;
  };
  if (!owner || absl::c_any_of(site.node.inputs, is_inner) ||
      site.node.op == Op::kIdentity || IsDead(graph, site.node)) {
    return NoMatch();
  }
  const std::optional<LoopView> loop =
      LoopView::FromNode(graph, graph.node(owner));
  if (!loop || absl::c_any_of(GetCaptures(graph, site.node), is_inner) ||
      !IsPure(graph, site.node)) {
    return NoMatch();
  }
  if (!loop->RunsAtLeastOnce(graph, graph.node(owner)) &&
      !IsSafeToSpeculate(graph, site.node)) {
    return Decline(
        Why::kIllegal,
        "the trip count may be 0, and the hoisted node might then fail");
  }
  Patch patch(graph, owner);
  const Node& loop_node = graph.node(owner);
  patch.ReplaceNode(
      site.node, GraphCopier::CreateWithinGraph(graph, patch.mutable_graph())
                     .CopyNode(site.id, loop_node.block, loop_node.position));
  return patch;
}

// Unrolling that adds nodes must save a minimum fraction of the time.
std::optional<Declined> CheckNodeGrowth(const Effect& effect) {
  constexpr double kMinSavedFraction = 0.1;
  if (effect.node_delta <= 0 ||
      effect.after_ns <= effect.before_ns * (1 - kMinSavedFraction))
    return std::nullopt;
  return Decline(Why::kTooLarge,
                 absl::StrFormat(
                     "unrolling adds %d nodes and saves under 10%% of the time",
                     effect.node_delta));
}

// Loop(n) => n copies of its body, if each iteration's condition is constant.
Proposal UnrollLoop(const Site& site) {
  const Graph& graph = site.graph;
  const Node& node = site.node;
  const std::optional<LoopView> loop = LoopView::FromNode(graph, node);
  // Copies of a seeded random operator would all draw the same numbers.
  if (!loop || IsDead(graph, node) || !IsPure(graph, node) ||
      (node.input(0) && !graph.constant(node.input(0))))
    return NoMatch();
  const Ints max_trip_count = graph.type(node.input(0))
                                  .GetStaticContents()
                                  .value_or(Ints{kMaxIterations + 1});
  const Block& body = graph.block(loop->body);
  const auto is_scalar = [&](ValueId id) {
    return graph.value(id).declared_scalar || graph.use_count(id) == 0;
  };
  if (max_trip_count.size() != 1 || !is_scalar(body.inputs[0]) ||
      !is_scalar(body.inputs[1]) ||
      (node.input(1) && graph.type(node.input(1)).rank() != 0) ||
      (loop->trip_count && loop->trip_count->sample() > kMaxIterations))
    return NoMatch();

  Patch patch = site.NewPatch();
  // The condition, the carried values, then the latest scan outputs.
  std::vector<ValueId> state(node.inputs.begin() + 1, node.inputs.end());
  if (!state[0])
    state[0] = patch.AddConstant(Tensor::FromScalar(DataType::kBool, 1));
  state.resize(body.outputs.size());
  std::vector<std::vector<ValueId>> stacks(state.size());
  int iterations = 0;
  for (; iterations < max_trip_count[0]; ++iterations) {
    const std::optional<Ints> condition =
        patch.graph().type(state[0]).GetStaticContents();
    // Runtimes disagree on whether the body can stop a loop that has no
    // condition.
    if (condition == Ints{0} && node.input(1)) break;
    if (condition != Ints{1} || iterations == kMaxIterations ||
        patch.graph().node_capacity() >
            graph.node_capacity() + kMaxUnrolledNodes) {
      return NoMatch();
    }
    GraphCopier copier =
        GraphCopier::CreateWithinGraph(graph, patch.mutable_graph());
    copier.MapValue(
        body.inputs[0],
        patch.AddConstant(Tensor::FromIntList({iterations}).WithShape({})));
    for (size_t i = 1; i < body.inputs.size(); ++i)
      copier.MapValue(body.inputs[i], state[i - 1]);
    copier.CopyContents(loop->body, node.block, node.position);
    for (size_t i = 0; i < state.size(); ++i) {
      state[i] = copier.GetMappedValue(graph.GetBlockOutput(loop->body, i));
      if (std::cmp_greater(i, loop->carried))
        stacks[i].push_back(AddWithAxes(patch, Op::kUnsqueeze, state[i], {0}));
    }
  }
  for (int i = 0; i < std::ssize(node.outputs); ++i) {
    if (i >= loop->carried && iterations == 0) return NoMatch();
    patch.Replace(node.outputs[i], i < loop->carried
                                       ? state[i + 1]
                                       : patch.Add(Op::kConcat, stacks[i + 1],
                                                   {{"axis", int64_t{0}}}));
  }
  return Trial{.patch = std::move(patch),
               .follow_ups = CreateCleanupPasses(),
               .cost_rule = CheckNodeGrowth};
}

// A call => the function's nodes, if that enables a profitable rewrite.
Proposal InlineFunction(const Site& site) {
  if (!site.node.other || !site.graph.info().FindFunction(*site.node.other) ||
      IsDead(site.graph, site.node)) {
    return NoMatch();
  }
  const absl::StatusOr<Graph> body = ExpandCall(site.graph, site.node);
  if (!body.ok())
    return Decline(Why::kUnsupported, std::string(body.status().message()));
  Patch patch = site.NewPatch();
  InlineCall(*body, site.node, patch);
  return Trial{std::move(patch), CreateCleanupPasses(),
               /*applied_by_runtime=*/true};
}

}  // namespace

Pass SimplifyControlFlow() {
  return {
      "simplify-control-flow",
      "Inlines decided Ifs, short Loops and functions, and hoists loop "
      "invariants",
      {{"inline-if", {Op::kIf}, InlineIf},
       {"unused-branch-results", {Op::kIf}, RemoveUnusedIfResults},
       {"fixed-loop-values", {Op::kLoop, Op::kScan}, RemoveInvariantLoopValues},
       {"hoist-invariant", OpSet::All(), HoistInvariant},
       {"inline-function", {Op::kOther}, InlineFunction},
       // Late, so that the body is simplified before it is copied.
       {"unroll", {Op::kLoop}, UnrollLoop, /*late=*/true}},
      CheckWeightGrowth};
}

}  // namespace lathe
