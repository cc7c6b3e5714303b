#ifndef PASSES_DRIVER_OPERATOR_LIST_H_
#define PASSES_DRIVER_OPERATOR_LIST_H_

#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"

namespace lathe {

// Stands for the operator types of the input model.
inline constexpr char kOriginalOperators[] = "original";

// Parses the values of --allowed-operators, and reads each `@FILE`. The result
// keeps kOriginalOperators, and has no prefix for ONNX's default domain.
// docs/command-line.md describes the syntax.
absl::StatusOr<std::set<std::string>> ParseOperatorLists(
    absl::Span<const std::string> lists);

}  // namespace lathe

#endif  // PASSES_DRIVER_OPERATOR_LIST_H_
