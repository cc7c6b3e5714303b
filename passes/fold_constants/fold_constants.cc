// Replaces nodes whose results are the same for every input by constants.
//
// Shape arithmetic is read from the types. Operators that only move a weight's
// elements become lazy tensors, which allocate no memory. All other nodes go to
// the evaluator, together with any ancestors that were too large to store, so
// that a small result of a large intermediate still folds.

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "execution/evaluator.h"
#include "ir/lazy_tensor.h"
#include "ir/ops/control_flow.h"
#include "ir/ops/op_info.h"
#include "ir/ops/views.h"
#include "passes/passes.h"
#include "passes/utils/constant_evaluator.h"
#include "passes/utils/cost_rules.h"
#include "passes/utils/reshapes.h"

namespace lathe {
namespace {

std::vector<ValueId> GetUsedResults(const Graph& graph, const Node& node) {
  std::vector<ValueId> used = node.outputs;
  std::erase_if(used, [&](ValueId id) { return graph.use_count(id) == 0; });
  return used;
}

// Shape(x), and arithmetic on it => the sizes, where they are static.
Proposal FoldKnownContents(const Site& site) {
  const Type& type = site.graph.type(site.node.output());
  if (!type.contents || site.graph.use_count(site.node.output()) == 0)
    return NoMatch();
  const std::optional<Ints> contents = type.GetStaticContents();
  if (!contents) return NoMatch();
  Patch patch = site.NewPatch();
  patch.Replace(site.node.output(),
                patch.AddConstant(Tensor::FromInts(
                    type.dtype, *type.GetStaticShape(), *contents)));
  return patch;
}

bool IsSameTypeCast(const Graph& graph, const Node& node) {
  return (node.op == Op::kCast || node.op == Op::kCastLike) &&
         graph.type(node.input(0)).dtype == graph.type(node.output()).dtype;
}

// Reshape, Transpose or Concat of weights => a constant in the new layout.
Proposal FoldLayout(const Site& site) {
  const Graph& graph = site.graph;
  const Node& node = site.node;
  const Tensor* x = graph.constant(node.input(0));
  const std::optional<Ints> dims = graph.type(node.output()).GetStaticShape();
  if (x == nullptr || !dims || IsDead(graph, node)) return NoMatch();
  if (node.op == Op::kIdentity || IsSameTypeCast(graph, node)) {
    return site.ReplaceWith(node.input(0));
  }
  std::optional<Tensor> result;
  if (IsReshaping(node.op) && CountElements(*dims) == x->size()) {
    result = x->WithShape(*dims);
  } else if (!HasAddressableElements(x->dtype())) {
    return NoMatch();
  } else if (const std::optional<Permutation> order =
                 GetPermutation(graph, node)) {
    result = TransposeTensor(*x, *order);
  } else if (const auto axis = GetAxis(graph, node);
             axis && node.op == Op::kConcat) {
    std::vector<Tensor> parts;
    for (const ValueId input : node.inputs) {
      if (!graph.constant(input)) return NoMatch();
      parts.push_back(*graph.constant(input));
    }
    if (CountElements(*dims)) result = ConcatenateTensors(parts, *axis);
  }
  if (!result) return NoMatch();
  Patch patch = site.NewPatch();
  patch.Replace(node.output(), patch.AddConstant(*std::move(result)));
  return patch;
}

bool ExpandsQuantizedWeight(const Graph& graph, const Node& node) {
  if (node.op == Op::kDequantizeLinear) return true;
  // Some exporters dequantize by a Cast and a Mul.
  constexpr double kMaxNonWeightSize = 256;
  const Type& x = graph.type(node.input(0));
  return (node.op == Op::kCast || node.op == Op::kCastLike) &&
         x.dtype != DataType::kBool && GetBitWidth(x.dtype) <= 8 &&
         GetBitWidth(graph.type(node.output()).dtype) > 8 &&
         x.GetSampleElementCount() > kMaxNonWeightSize;
}

// f(constants) => its value.
class ConstantFolder {
 public:
  enum class Mode : uint8_t { kNotGrowing, kGrowing };

  explicit ConstantFolder(Mode mode) : mode_(mode) {}

  Proposal operator()(const Site& site) {
    const Graph& graph = site.graph;
    const auto is_computable = [&](ValueId id) {
      return !id || graph.constant(id) ||
             computable_.contains(graph.producer(id));
    };
    if (!absl::c_all_of(site.node.inputs, is_computable) ||
        !absl::c_all_of(GetCaptures(graph, site.node), is_computable) ||
        !IsPure(graph, site.node)) {
      return NoMatch();
    }
    if (ExpandsQuantizedWeight(graph, site.node)) {
      if (mode_ == Mode::kGrowing) return NoMatch();
      return Decline(Why::kQuantized, "quantized weights stay quantized");
    }
    const std::vector<NodeId> nodes = CollectAncestors(graph, site.id);
    if (nodes.size() > kMaxEvaluatedNodes) return NoMatch();
    computable_.insert(site.id);
    const std::vector<ValueId> results = GetUsedResults(graph, site.node);
    const auto is_container = [&](ValueId id) {
      return graph.type(id).container != nullptr;
    };
    if (results.empty() || absl::c_any_of(results, is_container))
      return NoMatch();

    const double growth_bytes = EstimateGrowthBytes(graph, nodes, results);
    if ((growth_bytes > kFreeGrowthBytes) != (mode_ == Mode::kGrowing))
      return NoMatch();
    if (growth_bytes > static_cast<double>(site.growth_budget_bytes)) {
      return Decline(
          Why::kTooLarge,
          absl::StrCat("the result adds ", static_cast<int64_t>(growth_bytes),
                       " bytes, but the remaining growth budget is ",
                       site.growth_budget_bytes, " bytes"));
    }
    const absl::StatusOr<Outputs> outputs =
        evaluator_.Evaluate(site, nodes, results);
    if (!outputs.ok()) {
      computable_.erase(site.id);
      return Decline(Why::kNotEvaluated,
                     std::string(outputs.status().message()));
    }
    Patch patch = site.NewPatch();
    for (size_t i = 0; i < results.size(); ++i) {
      if ((*outputs)[i].size() != 1) return NoMatch();
      patch.Replace(results[i], patch.AddConstant((*outputs)[i][0]));
    }
    return patch;
  }

 private:
  // A lower bound on the bytes that folding `results` adds to the weights.
  static double EstimateGrowthBytes(const Graph& graph,
                                    const std::vector<NodeId>& nodes,
                                    const std::vector<ValueId>& results) {
    double bytes = 0;
    for (const ValueId id : results) {
      if (graph.type(id).GetStaticShape() &&
          graph.type(id).dtype != DataType::kString) {
        bytes += *graph.type(id).GetSampleByteSize();
      }
    }
    absl::flat_hash_map<ValueId, int> uses;
    for (const NodeId id : nodes) {
      for (const ValueId value : GetDependencies(graph, graph.node(id))) {
        if (graph.constant(value) && ++uses[value] == graph.use_count(value)) {
          bytes -= static_cast<double>(graph.constant(value)->byte_size());
        }
      }
    }
    return bytes;
  }

  Mode mode_;
  ConstantEvaluator evaluator_;
  // The nodes of this sweep that are constant, but may not have been folded.
  absl::flat_hash_set<NodeId> computable_;
};

}  // namespace

Pass FoldConstants() {
  using enum Op;
  const OpSet layout_ops =
      OpSet::FromPredicate(IsReshaping) |
      OpSet{kCast, kCastLike, kConcat, kIdentity, kTranspose};
  return {"fold-constants",
          "Computes whatever does not depend on the inputs",
          {{"known-sizes", OpSet::All(), FoldKnownContents},
           {"weight-layout", layout_ops, FoldLayout},
           {"evaluate", OpSet::All(),
            ConstantFolder(ConstantFolder::Mode::kNotGrowing)},
           // Late, since another rewrite may eliminate the larger tensor.
           {"materialize", OpSet::All(),
            ConstantFolder(ConstantFolder::Mode::kGrowing),
            /*late=*/true}},
          CheckWeightGrowth};
}

}  // namespace lathe
