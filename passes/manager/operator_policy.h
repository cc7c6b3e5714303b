#ifndef PASSES_MANAGER_OPERATOR_POLICY_H_
#define PASSES_MANAGER_OPERATOR_POLICY_H_

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "cost/runtime_model.h"
#include "ir/graph.h"
#include "passes/manager/remark.h"
#include "target/target.h"

namespace lathe {

// Decides which operators a patch may add: the domains that the target allows
// or the model already uses, and the types in ModelInfo::allowed_operators.
class OperatorPolicy {
 public:
  struct Result {
    std::optional<Declined> declined;
    // The patch leaves fewer operators outside the allowed set.
    bool removes_violations = false;
  };

  OperatorPolicy(const Graph& graph, const Target& target);

  // Checks the edit from `graph` to `fork`. It may move an operator that is
  // outside the set, but may not increase the count of any such type.
  Result CheckEdit(const Graph& graph, const Graph& fork,
                   const RuntimeModel& runtime) const;

 private:
  std::set<std::string, std::less<>> permitted_domains_;
};

// The types outside the graph's allowed set that `node` is written as.
std::vector<std::string> FindDisallowedTypes(const Graph& graph,
                                             const Node& node,
                                             const RuntimeModel& runtime);

// Sets ModelInfo::allowed_operators. `types` must be sorted.
void SetAllowedOperators(Graph& graph,
                         std::optional<std::vector<std::string>> types);

}  // namespace lathe

#endif  // PASSES_MANAGER_OPERATOR_POLICY_H_
