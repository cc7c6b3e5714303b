#ifndef ANALYSIS_COMPARE_OUTPUT_LISTING_H_
#define ANALYSIS_COMPARE_OUTPUT_LISTING_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "analysis/compare/user_inputs.h"
#include "ir/graph.h"

namespace lathe {

// Runs `graph` on `inputs`, and returns its outputs as text. Long outputs are
// abridged. If `output_name` is not empty, lists all values of only that one.
absl::StatusOr<std::string> ListOutputs(const Graph& graph,
                                        absl::Span<const UserInput> inputs,
                                        const std::string& output_name);

}  // namespace lathe

#endif  // ANALYSIS_COMPARE_OUTPUT_LISTING_H_
