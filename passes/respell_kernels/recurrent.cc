// Merges two small independent recurrent layers into one with block-diagonal
// weights, since per-step overhead dominates their time.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "ir/lazy_tensor.h"
#include "ir/ops/control_flow.h"
#include "passes/passes.h"
#include "passes/respell_kernels/rewrites.h"
#include "passes/utils/follow_ups.h"
#include "passes/utils/slices.h"

namespace lathe {
namespace {

// A float32 GRU, LSTM or RNN with constant weights, and neither lengths nor
// peepholes.
struct RecurrentLayer {
  static std::optional<RecurrentLayer> FromNode(const Graph& graph,
                                                const Node& node) {
    const Tensor *w = graph.constant(node.input(1)),
                 *r = graph.constant(node.input(2)),
                 *b = graph.constant(node.input(3));
    if (node.removed || !w || !r || !b || node.input(4) || node.input(7) ||
        w->dtype() != DataType::kFloat32 || w->rank() != 3 || r->rank() != 3 ||
        b->rank() != 2 || r->size() == 0 || w->size() == 0 ||
        node.attributes.GetInt("layout", 0) != 0 ||
        graph.type(node.input(0)).rank() != 3)
      return std::nullopt;
    const int64_t rows = r->dims()[1];
    if (rows % r->dims()[2] != 0 ||
        w->dims() != Ints{r->dims()[0], rows, w->dims()[2]} ||
        b->dims() != Ints{r->dims()[0], 2 * rows})
      return std::nullopt;
    return RecurrentLayer{&node, *w, *r, *b};
  }

  int64_t hidden_size() const { return r.dims()[2]; }
  int64_t gate_count() const { return r.dims()[1] / hidden_size(); }

  const Node* node;
  Tensor w, r, b;
};

bool AreLayersCompatible(const Graph& graph, const Node& a, const Node& b) {
  const Shape &x = *graph.type(a.input(0)).shape,
              &other = *graph.type(b.input(0)).shape;
  return a.op == b.op && a.block == b.block && x[0] == other[0] &&
         x[1] == other[1] &&
         a.attributes.CopyWithout("hidden_size") ==
             b.attributes.CopyWithout("hidden_size") &&
         !a.input(5) == !b.input(5) && !a.input(6) == !b.input(6);
}

// Conservatively true if the search exceeds kMaxVisitedNodes.
bool MayDependOn(const Graph& graph, NodeId later, NodeId earlier) {
  constexpr size_t kMaxVisitedNodes = 64;
  std::vector<NodeId> nodes = {later};
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (nodes[i] == earlier || nodes.size() > kMaxVisitedNodes) return true;
    for (const ValueId value : GetDependencies(graph, graph.node(nodes[i]))) {
      const NodeId from = graph.producer(value);
      if (from && graph.node(from).position >= graph.node(earlier).position &&
          !absl::c_linear_search(nodes, from))
        nodes.push_back(from);
    }
  }
  return false;
}

// For each gate row of the merged layer, its row in `a` (in `b` if `second`),
// or -1 if it belongs to the other layer.
Ints MapMergedRows(const RecurrentLayer& a, const RecurrentLayer& b,
                   bool second, int64_t gate_count) {
  const int64_t layer_size = second ? b.hidden_size() : a.hidden_size(),
                first = second ? a.hidden_size() : 0;
  Ints rows;
  for (int64_t gate = 0; gate < gate_count; ++gate) {
    for (int64_t unit = -first;
         unit < a.hidden_size() + b.hidden_size() - first; ++unit)
      rows.push_back(unit >= 0 && unit < layer_size ? gate * layer_size + unit
                                                    : -1);
  }
  return rows;
}

Patch MergeLayers(const Site& site, const RecurrentLayer& a,
                  const RecurrentLayer& b) {
  Patch patch = site.NewPatch();
  const int64_t gate_count = a.gate_count();
  const auto add_block_diagonal = [&](const Tensor& first,
                                      const Tensor& second) {
    return patch.AddConstant(ConcatenateTensors(
        {GatherSlices(first, 1, MapMergedRows(a, b, false, gate_count)),
         GatherSlices(second, 1, MapMergedRows(a, b, true, gate_count))},
        2));
  };
  const auto split_bias_by_gate = [&](const RecurrentLayer& layer) {
    return layer.b.WithShape(
        {layer.b.dims()[0], 2 * gate_count, layer.hidden_size()});
  };
  const int64_t hidden_size = a.hidden_size() + b.hidden_size();
  Node merged = *b.node;
  merged.attributes = merged.attributes.CopyWith("hidden_size", hidden_size);
  for (const size_t i : {0, 5, 6}) {
    if (merged.input(i))
      merged.inputs[i] =
          AddConcat(patch, {a.node->input(i), b.node->input(i)}, 2);
  }
  merged.inputs[1] = add_block_diagonal(a.w, b.w);
  merged.inputs[2] = add_block_diagonal(a.r, b.r);
  merged.inputs[3] = patch.AddConstant(
      ConcatenateTensors({split_bias_by_gate(a), split_bias_by_gate(b)}, 2)
          .WithShape({a.b.dims()[0], 2 * gate_count * hidden_size}));
  merged.outputs.assign(
      std::max(a.node->outputs.size(), b.node->outputs.size()),
      merged.input(0));
  const std::vector<ValueId> results =
      patch.graph().node(patch.AddNode(std::move(merged))).outputs;
  for (size_t i = 0; i < results.size(); ++i) {
    const std::vector<ValueId> parts = AddSplit(
        patch, results[i], i == 0 ? 3 : 2, {a.hidden_size(), b.hidden_size()});
    patch.Replace(a.node->output(i), parts[0]);
    patch.Replace(b.node->output(i), parts[1]);
  }
  return patch;
}

}  // namespace

Rewrite CreateMergeRecurrentLayersRewrite() {
  auto propose =
      [earlier = std::vector<NodeId>()](const Site& site) mutable -> Proposal {
    constexpr size_t kMaxCandidateCount = 4;
    const Graph& graph = site.graph;
    const std::optional<RecurrentLayer> second =
        RecurrentLayer::FromNode(graph, site.node);
    if (!second) return NoMatch();
    Choice choice;
    for (const NodeId id : earlier) {
      const std::optional<RecurrentLayer> first =
          RecurrentLayer::FromNode(graph, graph.node(id));
      if (first && first->r.dims()[0] == second->r.dims()[0] &&
          first->gate_count() == second->gate_count() &&
          AreLayersCompatible(graph, *first->node, site.node) &&
          !MayDependOn(graph, site.id, id) && !MayDependOn(graph, id, site.id))
        choice.push_back({MergeLayers(site, *first, *second),
                          {SelectRewrites(MergeChains(), {"concats"})}});
    }
    if (earlier.size() == kMaxCandidateCount) earlier.erase(earlier.begin());
    earlier.push_back(site.id);
    return choice;
  };
  return MarkAssumesFinite({"parallel-recurrent",
                            {Op::kGRU, Op::kLSTM, Op::kRNN},
                            std::move(propose)});
}

}  // namespace lathe
