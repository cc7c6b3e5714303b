#include "support/topological_order.h"

#include <cstdint>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

namespace lathe {

absl::StatusOr<std::vector<int>> SortTopologically(
    const std::vector<std::vector<int>>& sources,
    absl::FunctionRef<std::string(int)> get_name) {
  enum class State : uint8_t { kUnvisited, kInProgress, kDone };
  std::vector<State> states(sources.size(), State::kUnvisited);
  std::vector<int> order, stack;
  for (int i = static_cast<int>(sources.size()) - 1; i >= 0; --i)
    stack.push_back(i);
  while (!stack.empty()) {
    const int index = stack.back();
    if (states[index] != State::kUnvisited) {
      if (states[index] == State::kInProgress) order.push_back(index);
      states[index] = State::kDone;
      stack.pop_back();
      continue;
    }
    states[index] = State::kInProgress;
    for (const int source : sources[index]) {
      if (states[source] == State::kInProgress) {
        return absl::InvalidArgumentError(
            absl::StrCat("the graph has a cycle: '", get_name(source),
                         "' depends on itself"));
      }
      if (states[source] == State::kUnvisited) stack.push_back(source);
    }
  }
  return order;
}

}  // namespace lathe
