#ifndef SUPPORT_SUGGEST_H_
#define SUPPORT_SUGGEST_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/types/span.h"

namespace lathe {

// "there is no <kind> 'name'; did you mean '<the nearest of known>'?"
// Without a near miss, the message lists `known` if those are few.
absl::Status MakeUnknownNameError(std::string_view kind, std::string_view name,
                                  absl::Span<const std::string> known);

// The candidate with the smallest edit distance to `name`, or "" if none is a
// near miss.
std::string_view FindClosestName(std::string_view name,
                                 absl::Span<const std::string> candidates);

}  // namespace lathe

#endif  // SUPPORT_SUGGEST_H_
