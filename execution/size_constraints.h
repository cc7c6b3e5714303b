#ifndef EXECUTION_SIZE_CONSTRAINTS_H_
#define EXECUTION_SIZE_CONSTRAINTS_H_

#include <cstdint>
#include <optional>

#include "ir/graph.h"

namespace lathe {

// A requirement of an operator on the size of an operand.
struct SizeConstraint {
  enum class Relation : uint8_t { kEqual, kAtLeast, kMultipleOf };

  bool IsSatisfied() const;

  int64_t actual;
  Relation relation;
  int64_t required;
};

// The first constraint of `node` that the static sizes of its operands violate.
// Dynamic sizes and unknown operators violate none.
std::optional<SizeConstraint> FindViolatedConstraint(const Graph& graph,
                                                     const Node& node);

}  // namespace lathe

#endif  // EXECUTION_SIZE_CONSTRAINTS_H_
