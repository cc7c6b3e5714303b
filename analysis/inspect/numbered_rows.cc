#include "analysis/inspect/numbered_rows.h"

#include <algorithm>
#include <cstddef>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace lathe {
namespace {

constexpr size_t kMinGroupSize = 4;

// A row with one number of its name left out.
struct RowPattern {
  std::string prefix, suffix;
  Row other_cells;

  friend auto operator<=>(const RowPattern&, const RowPattern&) = default;
};

// One pattern for each number in the row's name, with that number's digits.
std::map<RowPattern, std::string> ListPatterns(const Row& row) {
  constexpr char kDigits[] = "0123456789";
  const std::string& name = row[0];
  std::map<RowPattern, std::string> patterns;
  for (size_t begin = name.find_first_of(kDigits);
       begin != std::string::npos;) {
    const size_t end =
        std::min(name.find_first_not_of(kDigits, begin), name.size());
    patterns[{name.substr(0, begin), name.substr(end),
              Row(row.begin() + 1, row.end())}] =
        name.substr(begin, end - begin);
    begin = name.find_first_of(kDigits, end);
  }
  return patterns;
}

std::string FormatNumbers(std::vector<std::string> numbers) {
  std::ranges::sort(numbers, {}, [](const std::string& digits) {
    return std::pair(digits.size(), digits);
  });
  bool is_range = true;
  for (size_t i = 0, first = 0, value = 0; i < numbers.size(); ++i) {
    is_range &= absl::SimpleAtoi(numbers[0], &first) &&
                absl::SimpleAtoi(numbers[i], &value) && value == first + i;
  }
  return absl::StrCat("{",
                      is_range ? numbers.front() + ".." + numbers.back()
                               : absl::StrJoin(numbers, ","),
                      "}");
}

}  // namespace

std::vector<Row> MergeNumberedRows(const std::vector<Row>& rows) {
  // By pattern: the indices of its rows, and their numbers.
  std::map<RowPattern, std::map<size_t, std::string>> groups;
  for (size_t i = 0; i < rows.size(); ++i) {
    for (const auto& [pattern, number] : ListPatterns(rows[i]))
      groups[pattern][i] = number;
  }
  std::vector<Row> merged;
  std::vector<bool> is_merged(rows.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    if (is_merged[i]) continue;
    Row& row = merged.emplace_back(rows[i]);
    for (const auto& [pattern, own_number] : ListPatterns(rows[i])) {
      std::map<size_t, std::string>& group = groups[pattern];
      std::erase_if(group, [&](const auto& entry) {
        return entry.first < i || is_merged[entry.first];
      });
      if (group.size() < kMinGroupSize) continue;
      std::vector<std::string> numbers;
      for (const auto& [index, number] : group) {
        is_merged[index] = true;
        numbers.push_back(number);
      }
      row[0] =
          pattern.prefix + FormatNumbers(std::move(numbers)) + pattern.suffix;
      break;
    }
  }
  return merged;
}

}  // namespace lathe
