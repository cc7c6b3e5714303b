#ifndef SUPPORT_TOPOLOGICAL_ORDER_H_
#define SUPPORT_TOPOLOGICAL_ORDER_H_

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace lathe {

// An order in which each node follows its `sources`, as close to 0, 1, 2... as
// possible. On a cycle it fails, naming one node of it.
absl::StatusOr<std::vector<int>> SortTopologically(
    const std::vector<std::vector<int>>& sources,
    absl::FunctionRef<std::string(int)> get_name);

}  // namespace lathe

#endif  // SUPPORT_TOPOLOGICAL_ORDER_H_
