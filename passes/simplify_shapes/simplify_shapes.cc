// Removes arithmetic on sizes while dynamic axes stay dynamic.
//
// Inference tracks the elements of shape tensors as symbolic expressions. A
// computed target shape is replaced where they prove a constant equivalent.
// Sizes that must still be computed at run time are read from the first tensors
// that contain them.

#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "ir/ops/params.h"
#include "ir/ops/views.h"
#include "passes/passes.h"
#include "passes/utils/reshapes.h"

namespace lathe {
namespace {

// The result shape of `reshape`, refined by what holds in any successful run.
std::optional<Shape> RefineReshapeShape(const Graph& graph,
                                        const Node& reshape) {
  std::optional<Shape> to = graph.type(reshape.output()).shape;
  const std::optional<Shape>& from = graph.type(reshape.input(0)).shape;
  if (!to || !from || to->empty()) return to;
  // A dense layer that follows accepts only one size of the last axis.
  if (const NodeId user = graph.GetSoleUser(reshape.output())) {
    const std::optional<LinearView> dense =
        LinearView::FromNode(graph, graph.node(user));
    if (dense && dense->x == reshape.output() && !dense->x_transposed &&
        graph.node(user).block == reshape.block) {
      to->back() = dense->inputs;
    }
  }
  // Broadcasting only enlarges an axis, so equal element counts prove that the
  // axis was not broadcast.
  Shape unbroadcast = *to;
  for (size_t axis = 0; axis < std::min(unbroadcast.size(), from->size());
       ++axis) {
    if (!unbroadcast[axis].is_constant() && !(*from)[axis].is_constant() &&
        (*from)[axis].IsBroadcastOf(unbroadcast[axis])) {
      unbroadcast[axis] = (*from)[axis];
    }
  }
  return MultiplyDims(unbroadcast) == MultiplyDims(*from) ? unbroadcast : to;
}

// A constant target for `expand`. A target size of 1 preserves the axis.
std::optional<Ints> ComputeExpandTarget(const Graph& graph,
                                        const Node& expand) {
  const std::optional<Shape>& from = graph.type(expand.input(0)).shape;
  std::optional<Shape> to = graph.type(expand.output()).shape;
  if (!from || !to || from->size() > to->size()) return std::nullopt;
  for (size_t i = 1; i <= from->size(); ++i) {
    Dim& dim = (*to)[to->size() - i];
    if (!dim.is_constant() && dim == (*from)[from->size() - i]) dim = 1;
  }
  return GetConstantSizes(*to);
}

// Adds a copy of `user` with a constant target shape, or returns no value.
ValueId CloneWithConstantTarget(Patch& patch, const Graph& graph,
                                const Node& user) {
  if (user.op == Op::kReshape) {
    const std::optional<Shape> shape = RefineReshapeShape(graph, user);
    return shape ? AddReshape(patch, user.input(0), *shape,
                              GetInferredSize(graph, user))
                 : ValueId();
  }
  const std::optional<Ints> target =
      user.op == Op::kExpand ? ComputeExpandTarget(graph, user) : std::nullopt;
  return target
             ? patch.CloneNode(user, {user.input(0), patch.AddIntList(*target)})
             : ValueId();
}

// Reshape(x, computed) => Reshape(x, [0, -1, 64]), and likewise Expand. One
// patch rewrites all users of the target, so that its computation becomes dead.
Proposal UseConstantTarget(const Site& site) {
  const Graph& graph = site.graph;
  const ValueId target = site.node.input(1);
  if (graph.constant(target)) return NoMatch();
  Patch patch = site.NewPatch();
  if (!CloneWithConstantTarget(patch, graph, site.node)) return NoMatch();
  for (const Use use : graph.uses(target)) {
    if (use.index != 1) continue;
    const Node& user = graph.node(use.node);
    patch.SetInsertionPoint(use.node);
    if (const ValueId replacement = CloneWithConstantTarget(patch, graph, user))
      patch.Replace(user.output(), replacement);
  }
  return patch;
}

// Resize(x, sizes that are integer multiples of x's) => Resize(x, scales).
Proposal UseConstantScales(const Site& site) {
  const Graph& graph = site.graph;
  const ValueId sizes = GetParamOperand(graph, site.node, Param::kSizes);
  const std::optional<Shape>& from = graph.type(site.node.input(0)).shape;
  const auto& to = graph.type(sizes).contents;
  if (graph.constant(sizes) || !from || !to || from->size() != to->size() ||
      HasParam(graph, site.node, Param::kAxes) ||
      site.node.attributes.GetString("keep_aspect_ratio_policy", "stretch") !=
          "stretch") {
    return NoMatch();
  }
  std::vector<double> scales;
  for (size_t axis = 0; axis < to->size(); ++axis) {
    const std::optional<int64_t> scale =
        (*to)[axis].DivideExactly((*from)[axis]).value_or(0).constant();
    if (scale.value_or(0) < 1 || *scale > 1024) return NoMatch();
    scales.push_back(static_cast<double>(*scale));
  }
  Patch patch = site.NewPatch();
  Node resize = site.node;
  resize.inputs.resize(3);
  patch.SetParam(
      resize, Param::kScales,
      Tensor::FromDoubles(DataType::kFloat32, {std::ssize(scales)}, scales));
  patch.Replace(site.node.output(), patch.Add(std::move(resize)));
  return patch;
}

bool IsAvailable(const Graph& graph, ValueId id, const Node& user) {
  const Value& value = graph.value(id);
  return value.kind == Value::Kind::kResult &&
         graph.EnclosesBlock(value.block, user.block);
}

bool HasDynamicSizeResult(const Site& site) {
  const Type& type = site.graph.type(site.node.output());
  return type.contents && !type.GetStaticContents() &&
         site.graph.use_count(site.node.output()) > 0;
}

// Two tensors proved to hold the same sizes => the first.
class SizeDeduplicator {
 public:
  Proposal operator()(const Site& site) {
    if (!HasDynamicSizeResult(site)) return NoMatch();
    const Type& type = site.graph.type(site.node.output());
    ValueId& first =
        first_by_contents_[std::tuple(type.dtype, *type.shape, *type.contents)];
    if (first && IsAvailable(site.graph, first, site.node))
      return site.ReplaceWith(first);
    first = site.node.output();
    return NoMatch();
  }

 private:
  absl::flat_hash_map<std::tuple<DataType, Shape, Shape>, ValueId>
      first_by_contents_;
};

// A list of sizes and constants => Gather(Concat(shapes, constants)).
class SizeListGatherer {
 public:
  Proposal operator()(const Site& site) {
    const Graph& graph = site.graph;
    const Type& type = graph.type(site.node.output());
    if (!HasDynamicSizeResult(site) || type.dtype != DataType::kInt64 ||
        type.rank() > 1)
      return NoMatch();
    Proposal proposal = ProposeGather(site, type);
    for (size_t i = 0; type.rank() == 1 && i < type.contents->size(); ++i) {
      ValueId& list = lists_[(*type.contents)[i]];
      if (!list || !IsAvailable(graph, list, site.node))
        list = site.node.output();
    }
    return proposal;
  }

 private:
  Proposal ProposeGather(const Site& site, const Type& type) const {
    const Graph& graph = site.graph;
    std::vector<ValueId> parts;
    std::vector<Dim> concatenated;
    Ints constants;
    for (const Dim& size : *type.contents) {
      if (size.is_constant()) constants.push_back(size.sample());
      if (size.is_constant() || absl::c_linear_search(concatenated, size))
        continue;
      const auto it = lists_.find(size);
      if (it == lists_.end() || !IsAvailable(graph, it->second, site.node))
        return NoMatch();
      const auto& contents = graph.type(it->second).contents;
      if (!contents || !absl::c_linear_search(*contents, size))
        return NoMatch();
      parts.push_back(it->second);
      concatenated.insert(concatenated.end(), contents->begin(),
                          contents->end());
    }
    Patch patch = site.NewPatch();
    const auto is_concatenated = [&](int64_t constant) {
      return absl::c_linear_search(concatenated, Dim(constant));
    };
    if (!absl::c_all_of(constants, is_concatenated)) {
      parts.push_back(patch.AddIntList(constants));
      concatenated.insert(concatenated.end(), constants.begin(),
                          constants.end());
    }
    ValueId list = parts.size() == 1
                       ? parts[0]
                       : patch.Add(Op::kConcat, parts, {{"axis", int64_t{0}}});
    if (type.rank() == 0 || concatenated != *type.contents) {
      Ints indices;
      for (const Dim& size : *type.contents)
        indices.push_back(absl::c_find(concatenated, size) -
                          concatenated.begin());
      list = patch.Add(
          Op::kGather,
          {list, patch.AddConstant(Tensor::FromIntList(indices).WithShape(
                     *type.GetStaticShape()))});
    }
    // The list may already have this form.
    if (CountExclusiveNodes(graph, site.node.output(), parts) <=
        patch.graph().node_capacity() - graph.node_capacity()) {
      return NoMatch();
    }
    patch.Replace(site.node.output(), list);
    return patch;
  }

  // Estimates how many nodes of size arithmetic are used only by `value`. The
  // search stops at `boundary`.
  static size_t CountExclusiveNodes(const Graph& graph, ValueId value,
                                    const std::vector<ValueId>& boundary,
                                    int depth = 0) {
    constexpr int kMaxDepth = 3;
    const NodeId id = graph.producer(value);
    if (!id || depth == kMaxDepth || absl::c_linear_search(boundary, value) ||
        !graph.type(value).contents)
      return 0;
    size_t count = 1;
    for (const ValueId input : graph.node(id).inputs) {
      if (graph.use_count(input) == 1)
        count += CountExclusiveNodes(graph, input, boundary, depth + 1);
    }
    return count;
  }

  absl::flat_hash_map<Dim, ValueId> lists_;  // The first list with each size.
};

}  // namespace

Pass SimplifyShapes() {
  return {"simplify-shapes",
          "Removes arithmetic on dynamic sizes where constants do the same",
          {{"constant-target", {Op::kExpand, Op::kReshape}, UseConstantTarget},
           {"constant-scales", {Op::kResize}, UseConstantScales},
           {"equal-sizes", OpSet::All(), SizeDeduplicator()},
           // Late, since other rewrites eliminate most such lists.
           {"gather-sizes", OpSet::All(), SizeListGatherer(), /*late=*/true}}};
}

}  // namespace lathe
