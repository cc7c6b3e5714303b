// Replaces arithmetic on the rows of a constant table with lookups.

#include <cmath>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "ir/lazy_tensor.h"
#include "ir/ops/op_info.h"
#include "ir/ops/pattern_matcher.h"
#include "ir/ops/views.h"
#include "passes/passes.h"
#include "passes/reduce_work/rewrites.h"
#include "passes/utils/clip.h"
#include "passes/utils/one_hot.h"
#include "passes/utils/reshapes.h"

namespace lathe {
namespace {

// MatMul(OneHot(i), w) => Gather(w, i), with a row of zeros for other indices.
Proposal ConvertOneHotProductToGather(const Site& site) {
  const Graph& graph = site.graph;
  const Tensor* weight = graph.constant(site.node.input(1));
  const std::optional<OneHot> one_hot =
      weight ? OneHot::FromOutput(graph, site.node.input(0)) : std::nullopt;
  if (!one_hot || weight->rank() != 2 || weight->dims()[0] != one_hot->depth ||
      one_hot->axis + 1 != graph.type(site.node.input(0)).rank())
    return NoMatch();
  if (!absl::c_all_of(ReadFloats(*weight),
                      [](float w) { return std::isfinite(w); }))
    return Decline(
        Why::kIllegal,
        "the MatMul has a non-finite weight, which affects all result rows");
  Patch patch = site.NewPatch();
  const auto add_scalar = [&](DataType dtype, int64_t value) {
    return patch.AddConstant(Tensor::FromInts(dtype, {}, {value}));
  };
  const auto add_cast = [&](ValueId x, DataType to) {
    return patch.Add(Op::kCast, {x}, {{"to", static_cast<int64_t>(to)}});
  };
  // Floats hold all indices in range exactly, and every opset can clip them.
  const int64_t low = one_hot->first -
                      (one_hot->wraps_negative_indices ? one_hot->depth : 0) -
                      1;
  const ValueId clipped =
      AddClip(patch, add_cast(one_hot->indices, DataType::kFloat32),
              static_cast<double>(low),
              static_cast<double>(one_hot->first + one_hot->depth));
  ValueId index = patch.Add(Op::kSub, {add_cast(clipped, DataType::kInt64),
                                       add_scalar(DataType::kInt64, low)});
  if (one_hot->has_axis)
    index = AddWithAxes(patch, Op::kSqueeze, index, {one_hot->axis});
  // The table starts with its row of zeros.
  Ints rows = MakeIndexRange(-1, one_hot->depth);
  if (one_hot->wraps_negative_indices) {
    Ints row_indices = MakeIndexRange(0, one_hot->depth + 1);
    absl::c_copy(MakeIndexRange(1, one_hot->depth + 1),
                 std::back_inserter(row_indices));
    row_indices.push_back(0);
    index = patch.Add(Op::kGather, {patch.AddIntList(row_indices), index});
  } else {
    rows.push_back(-1);
  }
  patch.Replace(
      site.node.output(),
      patch.Add(Op::kGather, {patch.AddConstant(GatherSlices(*weight, 0, rows),
                                                site.node.input(1)),
                              index}));
  return patch;
}

// Applies the elementwise nodes that follow a Gather to its table instead.
class TableRewriter {
 public:
  explicit TableRewriter(const Site& site)
      : site_(site), patch_(site.NewPatch()) {}

  Proposal ProposeRewrite() && {
    constexpr size_t kMaxNodeCount = 32;
    const Graph& graph = site_.graph;
    tables_[site_.node.output()] = site_.node.input(0);
    std::vector<ValueId> values = {site_.node.output()};
    for (size_t i = 0; i < values.size() && values.size() < kMaxNodeCount;
         ++i) {
      for (const Use use : graph.uses(values[i])) {
        const Node& user = graph.node(use.node);
        if (!tables_.contains(user.output()) && ApplyToTable(user))
          values.push_back(user.output());
      }
    }
    if (values.size() == 1) return NoMatch();
    for (size_t i = 1; i < values.size(); ++i)
      patch_.Replace(values[i],
                     patch_.CloneNode(site_.node, {tables_[values[i]],
                                                   site_.node.input(1)}));
    return Trial{std::move(patch_), {FoldConstants()}};
  }

 private:
  bool ApplyToTable(const Node& node) {
    const Graph& graph = site_.graph;
    const Type &row = graph.type(site_.node.output()),
               &y = graph.type(node.output());
    if ((!IsPointwise(node.op) && !IsBroadcasting(node.op)) ||
        node.op == Op::kCastLike || !IsFloat(y.dtype) || y.shape != row.shape ||
        node.block != site_.node.block) {
      return false;
    }
    const auto is_row_operand = [&](ValueId id) {
      const Tensor* tensor = graph.constant(id);
      return !id || tables_.contains(id) ||
             (tensor &&
              (tensor->rank() == 0 || tensor->size() == tensor->dims().back()));
    };
    if (!absl::c_all_of(node.inputs, is_row_operand)) return false;
    std::vector<ValueId> inputs = node.inputs;
    for (ValueId& id : inputs) {
      if (tables_.contains(id)) {
        id = tables_[id];
      } else if (id && graph.constant(id)->rank() > 1) {
        id = AddReshape(patch_, id, {graph.constant(id)->size()});
      }
    }
    tables_[node.output()] = patch_.CloneNode(node, std::move(inputs));
    return true;
  }

  const Site& site_;
  Patch patch_;
  absl::flat_hash_map<ValueId, ValueId> tables_;
};

// f(Gather(table, i)) => Gather(f(table), i).
Proposal MoveElementwiseIntoTable(const Site& site) {
  const Tensor* table = site.graph.constant(site.node.input(0));
  const Type& y = site.graph.type(site.node.output());
  // If the table is much larger than the gathered result, rewriting it costs
  // more than it saves.
  constexpr double kMaxTableToResultRatio = 4;
  if (!table || table->rank() != 2 || !IsFloat(table->dtype()) ||
      GetAxis(site.graph, site.node) != 0 ||
      site.graph.constant(site.node.input(1)) ||
      static_cast<double>(table->size()) >
          kMaxTableToResultRatio * y.GetSampleElementCount().value_or(0)) {
    return NoMatch();
  }
  return TableRewriter(site).ProposeRewrite();
}

}  // namespace

std::vector<Rewrite> GetLookupRewrites() {
  return {{"one-hot-product", {Op::kMatMul}, ConvertOneHotProductToGather},
          {"on-table", {Op::kGather}, MoveElementwiseIntoTable}};
}

}  // namespace lathe
