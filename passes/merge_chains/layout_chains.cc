// Composes any chain of Reshape, Squeeze, Unsqueeze, Flatten and Transpose.
//
// The source's element count is decomposed into factors. A reshape regroups the
// factors, and a transpose reorders them, splitting one where an axis ends
// inside it. So the whole chain is one permutation of factors, which needs at
// most a Reshape, a Transpose and a Reshape.

#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "ir/ops/op_info.h"
#include "ir/ops/params.h"
#include "ir/ops/views.h"
#include "passes/merge_chains/chains.h"
#include "passes/utils/reshapes.h"

namespace lathe {
namespace {

constexpr size_t kMaxChainLength = 6;

class FactorGrid {
 public:
  explicit FactorGrid(const Dim& element_count)
      : sizes_{element_count}, order_{0} {}

  // Reorders the factors as `permutation` does on a tensor of `shape`.
  bool ApplyTranspose(const Shape& shape, const Permutation& permutation) {
    const std::optional<std::vector<Ints>> axes = SplitFactorsByAxis(shape);
    if (!axes) return false;
    order_.clear();
    for (const Ints& axis : permutation.Apply(*axes))
      order_.insert(order_.end(), axis.begin(), axis.end());
    return true;
  }

  bool IsInOrder() const { return absl::c_is_sorted(order_); }
  FactorGrid Inverse() const {
    return {GetPermutation().Apply(sizes_), GetPermutation().Inverse().axes()};
  }
  const Shape& sizes() const { return sizes_; }
  Permutation GetPermutation() const { return Permutation(order_); }

  // The permutation of a single Transpose that yields shape `result` from a
  // suitably reshaped source. Empty if an axis would contain factors that are
  // not adjacent in the source.
  std::optional<Permutation> FindPermutationTo(const Shape& result) const {
    FactorGrid grid = *this;
    const std::optional<std::vector<Ints>> axes =
        grid.SplitFactorsByAxis(result);
    if (!axes) return std::nullopt;
    // An axis of size 1 stays after the preceding axis.
    std::vector<std::pair<int64_t, int64_t>> starts;
    for (const Ints& axis : *axes) {
      for (size_t i = 1; i < axis.size(); ++i) {
        if (axis[i] != axis[i - 1] + 1) return std::nullopt;
      }
      starts.emplace_back(!axis.empty()    ? axis[0]
                          : starts.empty() ? -1
                                           : starts.back().first,
                          starts.size());
    }
    // Unless that is the outermost axis: a Gather often removes it, and ONNX
    // Runtime then keeps a Transpose of just the unit axis, which is a copy.
    if (axes->size() > 2 && (*axes)[1].empty() && !(*axes)[0].empty() &&
        !(*axes)[2].empty()) {
      starts[1].first = starts[2].first;
    }
    absl::c_sort(starts);
    Ints source_order;
    for (const auto& [start, axis] : starts) source_order.push_back(axis);
    return Permutation(source_order).Inverse();
  }

 private:
  FactorGrid(Shape sizes, Ints order)
      : sizes_(std::move(sizes)), order_(std::move(order)) {}

  // The factors of each axis of `shape`, split as needed.
  std::optional<std::vector<Ints>> SplitFactorsByAxis(const Shape& shape) {
    std::vector<size_t> ends;
    size_t next = 0;
    for (Dim remaining_size : shape) {
      while (remaining_size != 1) {
        if (next == order_.size()) return std::nullopt;
        const int64_t factor = order_[next++];
        if (const std::optional<Dim> quotient =
                remaining_size.DivideExactly(sizes_[factor]);
            quotient && *quotient != 0) {
          remaining_size = *quotient;
          continue;
        }
        const std::optional<Dim> inner =
            sizes_[factor].DivideExactly(remaining_size);
        if (!inner || *inner == 0) return std::nullopt;
        sizes_[factor] = std::exchange(remaining_size, 1);
        sizes_.insert(sizes_.begin() + factor + 1, *inner);
        for (int64_t& other : order_) other += other > factor ? 1 : 0;
        order_.insert(order_.begin() + static_cast<ptrdiff_t>(next),
                      factor + 1);
      }
      ends.push_back(next);
    }
    if (next != order_.size()) return std::nullopt;
    std::vector<Ints> axes;
    size_t begin = 0;
    for (const size_t end : ends) {
      axes.emplace_back(order_.data() + std::exchange(begin, end),
                        order_.data() + end);
    }
    return axes;
  }

  Shape sizes_;  // In the source's order.
  Ints order_;   // The factors, in the result's order.
};

// Adjusts `order` to move the axes of size 1 to their indices in `to`, if the
// shapes differ in nothing else.
Permutation AlignUnitAxes(const Permutation& order, const Shape& from,
                          const Shape& to) {
  Ints units = FindUnitAxes(from), axes = order.axes(), aligned;
  std::erase_if(axes, [&](int64_t axis) { return from[axis] == 1; });
  if (from.size() != to.size() || units.size() != FindUnitAxes(to).size())
    return order;
  auto unit = units.begin(), other = axes.begin();
  for (const Dim& size : to) aligned.push_back(size == 1 ? *unit++ : *other++);
  return Permutation(aligned).Apply(from) == to ? Permutation(aligned) : order;
}

// Adds the fewest nodes that permute `x` by `grid` into shape `to`. Returns no
// value on failure.
ValueId AddLayoutOps(Patch& patch, ValueId x, const FactorGrid& grid,
                     const Shape& to, const std::optional<Dim>& inferred) {
  const Shape from = *patch.graph().type(x).shape;
  if (grid.IsInOrder()) return AddReshape(patch, x, to, inferred);
  Permutation order = grid.GetPermutation();
  if (const std::optional<Permutation> backward =
          grid.Inverse().FindPermutationTo(from)) {
    order = AlignUnitAxes(backward->Inverse(), from, to);
  } else if (const std::optional<Permutation> forward =
                 grid.FindPermutationTo(to)) {
    order = *forward;
    x = AddReshape(patch, x, order.Inverse().Apply(to), inferred);
  } else {
    x = AddReshape(patch, x, grid.sizes(), inferred);
  }
  return x ? AddReshape(patch, AddTranspose(patch, x, order), to, inferred) : x;
}

// Whether a Reshape's target means the same whatever its operand's shape.
bool IgnoresOperandShape(const Graph& graph, const Node& node) {
  if (node.op != Op::kReshape) return false;
  if (node.attributes.GetInt("allowzero", 0) != 0) return true;
  const auto target = GetDimsParam(graph, node, Param::kShape);
  return target && absl::c_all_of(*target, [](const Dim& size) {
           return size == -1 || size.IsAtLeast(1);
         });
}

// Adds nodes equivalent to `chain`, which lists its last node first. Returns no
// value on failure.
ValueId ComposeChain(Patch& patch, absl::Span<const Node* const> chain) {
  const Graph& graph = patch.graph();
  const Node& last = *chain.front();
  const ValueId x = chain.back()->input(0);
  const std::optional<Shape>& from = graph.type(x).shape;
  const std::optional<Shape>& to = graph.type(last.output()).shape;
  const auto is_reshape = [](const Node* node) {
    return IsReshaping(node->op);
  };
  if (from && to) {
    FactorGrid grid(MultiplyDims(*from));
    std::optional<Dim> inferred;
    for (const Node* node : std::views::reverse(chain)) {
      if (const auto size = GetInferredSize(graph, *node);
          size && !size->is_constant())
        inferred = size;
      if (is_reshape(node)) continue;
      const std::optional<Permutation> order = GetPermutation(graph, *node);
      const std::optional<Shape>& shape = graph.type(node->input(0)).shape;
      if (!order || !shape || !grid.ApplyTranspose(*shape, *order)) return {};
    }
    if (const ValueId y = AddLayoutOps(patch, x, grid, *to, inferred)) return y;
  }
  if (!absl::c_all_of(chain, is_reshape) || !IgnoresOperandShape(graph, last))
    return {};
  return patch.CloneNode(last, {x, last.input(1)});
}

// Reshape(Reshape(x)) => Reshape(x), or x. One patch rewrites all reshapes of
// the inner reshape, so that it becomes dead.
Proposal MergeReshapes(const Site& site) {
  Patch patch = site.NewPatch();
  bool found = false;
  for (const Use use : site.graph.uses(site.node.output())) {
    const Node& user = site.graph.node(use.node);
    if (use.index != 0 || !IsReshaping(user.op)) continue;
    patch.SetInsertionPoint(use.node);
    const ValueId y = ComposeChain(patch, {&user, &site.node});
    if (y) patch.Replace(user.output(), y);
    found |= static_cast<bool>(y);
  }
  if (!found) return NoMatch();
  return patch;
}

// Rewrites the longest chain that ends at `site`, contains a Transpose and has
// an equivalent with fewer nodes.
Proposal MergeLayoutChain(const Site& site) {
  const Graph& graph = site.graph;
  std::vector<const Node*> chain = {&site.node};
  while (chain.size() < kMaxChainLength) {
    const NodeId id = graph.producer(chain.back()->input(0));
    if (!id || graph.use_count(chain.back()->input(0)) > 1 ||
        (!IsReshaping(graph.node(id).op) &&
         graph.node(id).op != Op::kTranspose)) {
      break;
    }
    chain.push_back(&graph.node(id));
  }
  const auto is_transpose = [](const Node* node) {
    return node->op == Op::kTranspose;
  };
  for (; chain.size() > 1 && absl::c_any_of(chain, is_transpose);
       chain.pop_back()) {
    Patch patch = site.NewPatch();
    const ValueId y = ComposeChain(patch, chain);
    if (!y ||
        patch.graph().node_capacity() - graph.node_capacity() >= chain.size())
      continue;
    patch.Replace(site.node.output(), y);
    return patch;
  }
  return NoMatch();
}

}  // namespace

std::vector<Rewrite> GetLayoutChainRewrites() {
  const OpSet reshaping = OpSet::FromPredicate(IsReshaping);
  return {{"reshapes", reshaping, MergeReshapes},
          // A Transpose that is merged with reshapes could no longer be sunk.
          {"reshapes-and-transposes", reshaping | OpSet{Op::kTranspose},
           MergeLayoutChain, /*late=*/true}};
}

}  // namespace lathe
