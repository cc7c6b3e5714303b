#include "support/suggest.h"

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace lathe {
namespace {

// Ignores case. Swapping two adjacent characters is one edit.
size_t ComputeEditDistance(std::string_view a, std::string_view b) {
  const auto is_same = [&](size_t i, size_t j) {
    return absl::ascii_tolower(a[i - 1]) == absl::ascii_tolower(b[j - 1]);
  };
  std::vector<size_t> row(b.size() + 1), previous = row, second_previous = row;
  absl::c_iota(row, 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    second_previous.swap(previous);
    previous.swap(row);
    row[0] = i;
    for (size_t j = 1; j < row.size(); ++j) {
      row[j] = std::min({previous[j] + 1, row[j - 1] + 1,
                         previous[j - 1] + (is_same(i, j) ? 0 : 1)});
      if (i > 1 && j > 1 && is_same(i, j - 1) && is_same(i - 1, j))
        row[j] = std::min(row[j], second_previous[j - 2] + 1);
    }
  }
  return row.back();
}

// Whether about a third of the characters differ at most, or `name` is the
// beginning of `candidate`. The dashes of a flag do not count.
bool IsNearMiss(std::string_view name, std::string_view candidate,
                size_t distance) {
  constexpr size_t kMinPrefixLength = 4, kMaxDistance = 4;
  const size_t dash_count = candidate.starts_with("--") ? 2 : 0;
  const size_t length = std::max(name.size(), candidate.size()) - dash_count;
  return distance <= std::min((length + 1) / 3, kMaxDistance) ||
         (name.size() >= dash_count + kMinPrefixLength &&
          absl::StartsWithIgnoreCase(candidate, name));
}

}  // namespace

std::string_view FindClosestName(std::string_view name,
                                 absl::Span<const std::string> candidates) {
  constexpr size_t kMaxComparedLength = 256;
  name = name.substr(0, kMaxComparedLength);
  std::string_view best;
  size_t min_distance = SIZE_MAX;
  for (const std::string_view candidate : candidates) {
    const std::string_view prefix = candidate.substr(0, kMaxComparedLength);
    const size_t distance = ComputeEditDistance(name, prefix);
    if (distance < min_distance && IsNearMiss(name, prefix, distance)) {
      min_distance = distance;
      best = candidate;
    }
  }
  return best;
}

absl::Status MakeUnknownNameError(std::string_view kind, std::string_view name,
                                  absl::Span<const std::string> known) {
  constexpr size_t kMaxListedCount = 12;
  std::string message = absl::StrCat("there is no ", kind, " '", name, "'");
  if (const std::string_view closest = FindClosestName(name, known);
      !closest.empty()) {
    absl::StrAppend(&message, "; did you mean '", closest, "'?");
  } else if (!known.empty() && known.size() <= kMaxListedCount) {
    absl::StrAppend(&message, "; expected ", known.size() > 1 ? "one of " : "",
                    "'", absl::StrJoin(known, "', '"), "'");
  }
  return absl::NotFoundError(message);
}

}  // namespace lathe
