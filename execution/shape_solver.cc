#include "execution/shape_solver.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/time/clock.h"
#include "execution/size_constraints.h"
#include "ir/ops/control_flow.h"
#include "ir/ops/inference.h"

namespace lathe {
namespace {

constexpr int64_t kMaxAxisSize = int64_t{1} << 20;
constexpr int kAllNodes = std::numeric_limits<int>::max();

using InputShapes = std::map<std::string, Ints>;
// Axes that change together, each as an input's name and an axis index.
using Variable = std::vector<std::pair<std::string, int>>;

struct Violation {
  double GetResidual() const {
    return static_cast<double>(constraint.actual) -
           static_cast<double>(constraint.required);
  }

  int node_index;  // In order of execution.
  SizeConstraint constraint;
};

// Infers the types in `block`, and in the branches that it takes, up to the
// first violation or to the node at `last_index`.
std::optional<Violation> FindViolationInBlock(Graph& graph, BlockId block,
                                              int last_index, int& node_index) {
  for (const NodeId id : graph.GetNodes(block)) {
    if (++node_index > last_index) break;
    if (const auto constraint = FindViolatedConstraint(graph, graph.node(id)))
      return Violation{node_index, *constraint};
    const std::optional<IfView> branches =
        IfView::FromNode(graph, graph.node(id));
    if (branches && branches->taken) {
      if (auto violation = FindViolationInBlock(graph, branches->taken,
                                                last_index, node_index))
        return violation;
    }
    ResetAndInferTypes(graph, id).IgnoreError();
  }
  return std::nullopt;
}

// Repairs one violation at a time, in order of execution, by changing one
// variable. Shape inference at concrete sizes evaluates each candidate.
class ShapeSolver {
 public:
  ShapeSolver(const Graph& graph, const Feeds& feeds, absl::Time deadline)
      : graph_(graph), feeds_(feeds), deadline_(deadline) {
    for (const auto& [name, tensor] : feeds) shapes_[name] = tensor.dims();
  }

  InputShapes SolveConstraints(absl::Span<const Variable> variables) && {
    while (!variables.empty() && absl::Now() < deadline_) {
      const std::optional<Violation> violation =
          FindViolation(shapes_, kAllNodes);
      if (!violation ||
          absl::c_none_of(variables, [&](const Variable& variable) {
            return RepairViolation(*violation, variable);
          }))
        break;
    }
    return std::move(shapes_);
  }

 private:
  std::optional<Violation> FindViolation(const InputShapes& shapes,
                                         int last_index) const {
    Graph fork = graph_.Fork();
    for (const ValueId id : graph_.block(Graph::kMain).inputs) {
      const auto feed = feeds_.find(graph_.value(id).name);
      if (feed == feeds_.end()) continue;
      Type& type = fork.GetMutableValue(id).type;
      if (type.IsSingleElement()) type = Type::FromTensor(feed->second);
      type.shape = ToShape(shapes.at(feed->first));
    }
    int node_index = 0;
    return FindViolationInBlock(fork, Graph::kMain, last_index, node_index);
  }

  InputShapes AssignSize(const Variable& variable, int64_t size) const {
    InputShapes shapes = shapes_;
    for (const auto& [name, axis] : variable) shapes[name][axis] = size;
    return shapes;
  }

  // Searches for a size of `variable` that removes `violation`, and keeps it.
  bool RepairViolation(const Violation& violation, const Variable& variable) {
    if (absl::Now() >= deadline_) return false;
    const int64_t start = shapes_[variable[0].first][variable[0].second];
    const std::optional<int64_t> size =
        violation.constraint.relation == SizeConstraint::Relation::kMultipleOf
            ? FindMultiple(violation, variable, start)
            : FindRoot(violation, variable, start);
    if (size) shapes_ = AssignSize(variable, *size);
    return size.has_value();
  }

  std::optional<int64_t> FindMultiple(const Violation& violation,
                                      const Variable& variable,
                                      int64_t start) const {
    const auto [actual, relation, required] = violation.constraint;
    if (required > kMaxAxisSize) return std::nullopt;
    const int64_t factor = required / std::gcd(actual % required, required);
    for (const int64_t size :
         {CeilDiv(start, required).sample() * required, start * factor}) {
      if (size <= kMaxAxisSize &&
          !FindViolation(AssignSize(variable, size), violation.node_index))
        return size;
    }
    return std::nullopt;
  }

  // The size nearest to `start` that satisfies the constraint, if the residual
  // is monotonic: steps by factors of 2 until its sign changes, then bisects.
  std::optional<int64_t> FindRoot(const Violation& violation,
                                  const Variable& variable,
                                  int64_t start) const {
    std::optional<int64_t> best;
    // The residual as a share of that at `start`; 0 or less is past the root.
    const auto evaluate = [&](int64_t size) {
      const std::optional<Violation> next =
          FindViolation(AssignSize(variable, size), violation.node_index);
      if (!next) best = size;
      return next && next->node_index == violation.node_index
                 ? next->GetResidual() / violation.GetResidual()
                 : 0.0;
    };
    for (const bool grows : {true, false}) {
      int64_t near = start, far = start;
      double residual = 1;
      while (residual > 0 && residual <= 1 &&
             (grows ? far < kMaxAxisSize : far > 1) &&
             absl::Now() < deadline_) {
        near = far;
        far = grows ? 2 * far : far / 2;
        residual = evaluate(far);
      }
      while (residual <= 0 && std::abs(far - near) > 1) {
        const int64_t middle = std::midpoint(near, far);
        (evaluate(middle) > 0 ? near : far) = middle;
      }
      // Against a larger size, a size of 1 only evades a broadcast.
      const auto [actual, relation, required] = violation.constraint;
      if (best && (*best > 1 || actual == 1 || required == 1)) return best;
    }
    return std::nullopt;
  }

  const Graph& graph_;
  const Feeds& feeds_;
  absl::Time deadline_;
  InputShapes shapes_;
};

// In order of preference: the axes of one label, the axes of one size in one
// input, all axes of one size, and single axes.
std::vector<Variable> CollectVariables(const Graph& graph, const Feeds& feeds,
                                       const InputShapes& fixed_shapes) {
  // By preference, then by a name and a number that the axes share.
  std::map<std::tuple<int, std::string, int64_t>, Variable> groups;
  for (const ValueId id : graph.block(Graph::kMain).inputs) {
    const Value& input = graph.value(id);
    if (!feeds.contains(input.name) || fixed_shapes.contains(input.name))
      continue;
    for (int axis = 0; axis < input.type.rank().value_or(0); ++axis) {
      const Dim& dim = (*input.type.shape)[axis];
      const int64_t size = feeds.at(input.name).dims()[axis];
      if (dim.is_constant() || size == 0) continue;
      // Batch axes come last, since they multiply all work.
      const int base = size == 1 ? 4 : 0;
      const std::pair entry(input.name, axis);
      if (!dim.name().empty()) groups[{base, dim.name(), 0}].push_back(entry);
      groups[{base + 1, input.name, size}].push_back(entry);
      groups[{base + 2, "", size}].push_back(entry);
      groups[{base + 3, input.name, axis}].push_back(entry);
    }
  }
  std::vector<Variable> variables;
  std::set<Variable> seen;
  for (auto& [key, variable] : groups) {
    if (seen.insert(variable).second) variables.push_back(std::move(variable));
  }
  return variables;
}

}  // namespace

InputShapes SolveInputShapes(const Graph& graph, const Feeds& feeds,
                             const InputShapes& fixed_shapes,
                             absl::Time deadline) {
  return ShapeSolver(graph, feeds, deadline)
      .SolveConstraints(CollectVariables(graph, feeds, fixed_shapes));
}

}  // namespace lathe
