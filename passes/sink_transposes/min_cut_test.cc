#include "passes/sink_transposes/min_cut.h"

#include <algorithm>
#include <random>
#include <vector>

#include "absl/algorithm/container.h"
#include "gtest/gtest.h"

namespace lathe {
namespace {

TEST(MinCutSolver, MatchesExhaustiveSearch) {
  constexpr int kVariableCount = 9;  // Includes the source and the sink.
  std::mt19937 random(1);
  const auto draw_integer = [&](int count) {
    return static_cast<int>(random() % count);
  };
  for (int round = 0; round < 200; ++round) {
    MinCutSolver solver;
    std::vector<int> variable_costs(kVariableCount), costs;
    std::vector<std::vector<int>> groups;
    for (int v = 2; v < kVariableCount; ++v)
      solver.AddVariable(variable_costs[v] = draw_integer(9) - 4);
    for (int i = 0; i < 10; ++i) {
      solver.AddDisagreementCost(
          groups.emplace_back(std::vector{draw_integer(kVariableCount),
                                          draw_integer(kVariableCount),
                                          draw_integer(kVariableCount)}),
          costs.emplace_back(draw_integer(10)));
    }
    const auto compute_total_cost = [&](const auto& is_true) {
      int sum = 0;
      for (int v = 0; v < kVariableCount; ++v)
        sum += is_true(v) ? variable_costs[v] : 0;
      for (size_t i = 0; i < groups.size(); ++i) {
        if (absl::c_any_of(groups[i], is_true) &&
            !absl::c_all_of(groups[i], is_true))
          sum += costs[i];
      }
      return sum;
    };
    const std::vector<bool> assignment = solver.Solve();
    int min_cost = INT32_MAX;
    for (int bits = 2; bits < 1 << kVariableCount; bits += 4) {
      min_cost = std::min(min_cost, compute_total_cost([&](int v) {
                            return (bits >> v & 1) != 0;
                          }));
    }
    ASSERT_EQ(compute_total_cost([&](int v) -> bool { return assignment[v]; }),
              min_cost);
  }
}

}  // namespace
}  // namespace lathe
