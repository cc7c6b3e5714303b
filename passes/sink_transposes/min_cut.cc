#include "passes/sink_transposes/min_cut.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "absl/algorithm/container.h"

namespace lathe {
namespace {

constexpr int64_t kInfiniteCapacity = std::numeric_limits<int64_t>::max() / 2;

int64_t ConvertToCapacity(double cost) {
  constexpr double kResolution = 16, kMaxCapacity = 1e12;
  return std::llround(std::min(std::abs(cost) * kResolution, kMaxCapacity));
}

}  // namespace

int MinCutSolver::AddVertex() {
  first_arc_.push_back(-1);
  return static_cast<int>(first_arc_.size()) - 1;
}

void MinCutSolver::AddArc(int from, int to, int64_t capacity) {
  const int index = static_cast<int>(arcs_.size());
  arcs_.push_back({to, std::exchange(first_arc_[from], index), capacity});
  arcs_.push_back({from, std::exchange(first_arc_[to], index + 1), 0});
}

int MinCutSolver::AddVariable(double cost) {
  const int variable = AddVertex();
  if (cost > 0) AddArc(kSourceVertex, variable, ConvertToCapacity(cost));
  if (cost < 0) AddArc(variable, kSinkVertex, ConvertToCapacity(cost));
  return variable;
}

void MinCutSolver::AddDisagreementCost(const std::vector<int>& variables,
                                       double cost) {
  if (variables.size() < 2 ||
      (absl::c_linear_search(variables, kSourceVertex) &&
       absl::c_linear_search(variables, kSinkVertex))) {
    return;
  }
  // Every path from a false to a true variable uses one arc, which the cut must
  // then include.
  const int entry = AddVertex(), exit = AddVertex();
  AddArc(entry, exit, ConvertToCapacity(cost));
  for (const int variable : variables) {
    if (variable != kSinkVertex) AddArc(variable, entry, kInfiniteCapacity);
    if (variable != kSourceVertex) AddArc(exit, variable, kInfiniteCapacity);
  }
}

std::vector<int> MinCutSolver::ComputeDistances() const {
  std::vector<int> distances(first_arc_.size(), -1);
  std::vector<int> queue = {kSinkVertex};
  distances[kSinkVertex] = 0;
  for (size_t i = 0; i < queue.size(); ++i) {
    for (int arc = first_arc_[queue[i]]; arc >= 0; arc = arcs_[arc].next) {
      const int from = arcs_[arc].to;
      if (arcs_[arc ^ 1].residual_capacity == 0 || distances[from] >= 0)
        continue;
      distances[from] = distances[queue[i]] + 1;
      queue.push_back(from);
    }
  }
  return distances;
}

// Pushes flow along paths of decreasing distance to the sink until none
// remains. Using paths of all lengths, not only the shortest, avoids one phase
// per node on a long chain.
void MinCutSolver::PushBlockingFlow(const std::vector<int>& distances) {
  std::vector<int> current_arc = first_arc_;
  std::vector<int> path;
  while (true) {
    const int vertex = path.empty() ? kSourceVertex : arcs_[path.back()].to;
    if (vertex == kSinkVertex) {
      const auto bottleneck = absl::c_min_element(path, [&](int a, int b) {
        return arcs_[a].residual_capacity < arcs_[b].residual_capacity;
      });
      const int64_t flow = arcs_[*bottleneck].residual_capacity;
      for (const int arc : path) {
        arcs_[arc].residual_capacity -= flow;
        arcs_[arc ^ 1].residual_capacity += flow;
      }
      path.erase(bottleneck, path.end());
      continue;
    }
    const auto is_admissible = [&](const Arc& arc) {
      return arc.residual_capacity > 0 && arc.to != kSourceVertex &&
             distances[arc.to] >= 0 &&
             (vertex == kSourceVertex || distances[arc.to] < distances[vertex]);
    };
    int& arc = current_arc[vertex];
    while (arc >= 0 && !is_admissible(arcs_[arc])) arc = arcs_[arc].next;
    if (arc >= 0) {
      path.push_back(arc);
    } else if (path.empty()) {
      return;
    } else {
      current_arc[arcs_[path.back() ^ 1].to] = arcs_[path.back()].next;
      path.pop_back();
    }
  }
}

std::vector<bool> MinCutSolver::Solve() {
  std::vector<int> distances = ComputeDistances();
  while (distances[kSourceVertex] >= 0) {
    PushBlockingFlow(distances);
    distances = ComputeDistances();
  }
  std::vector<bool> assignment(distances.size());
  for (size_t i = 0; i < assignment.size(); ++i)
    assignment[i] = distances[i] >= 0;
  return assignment;
}

}  // namespace lathe
