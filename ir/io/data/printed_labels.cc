#include "ir/io/data/printed_labels.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/types/span.h"

namespace lathe {
namespace {

constexpr size_t kNotFound = std::string_view::npos;

using Row = std::vector<std::string>;

std::string_view SkipCharacters(std::string_view text, std::string_view set) {
  return text.substr(std::min(text.find_first_not_of(set), text.size()));
}

// In `pattern`, 'd' stands for any digit.
bool StartsWithPattern(std::string_view text, std::string_view pattern) {
  return absl::c_equal(
      text.substr(0, pattern.size()), pattern, [](char c, char expected) {
        return expected == 'd' ? absl::ascii_isdigit(c) : c == expected;
      });
}

// The length of the date or time at the start of `text`, or 0.
size_t MeasureTimestamp(std::string_view text) {
  for (const std::string_view pattern :
       {"dddd-dd-dd", "dddd/dd/dd", "dd/dd/dddd", "dd.dd.dddd", "dd:dd:dd",
        "d:dd:dd"}) {
    if (!StartsWithPattern(text, pattern)) continue;
    std::string_view rest = SkipCharacters(text, "0123456789-/:.+TZ");
    // Python's logging puts milliseconds after a comma.
    if (StartsWithPattern(rest, ",ddd ")) rest.remove_prefix(4);
    return text.size() - rest.size();
  }
  return 0;
}

// The length of a group such as `[1, 2]` at the start of `text` whose content
// consists of `characters`, or 0.
size_t MeasureBrackets(std::string_view text, std::string_view characters) {
  if (!text.starts_with('[')) return 0;
  const std::string_view rest = SkipCharacters(text.substr(1), characters);
  return rest.starts_with(']') ? text.size() - rest.size() + 1 : 0;
}

bool StartsWithNumber(std::string_view text) {
  text = SkipCharacters(text, "+-.");
  return StartsWithPattern(text, "d") ||
         absl::StartsWithIgnoreCase(text, "nan") ||
         absl::StartsWithIgnoreCase(text, "inf ") || text == "inf";
}

// The length of the indices at the start of `text`, if a value follows them.
size_t MeasureIndices(std::string_view text) {
  std::string_view rest = text;
  while (const size_t length = MeasureBrackets(rest, "0123456789, "))
    rest.remove_prefix(length);
  const size_t length = text.size() - rest.size();
  rest = SkipCharacters(rest, " \t:=");
  if (rest.starts_with("->")) rest = SkipCharacters(rest.substr(2), " \t");
  return StartsWithNumber(rest) ? length : 0;
}

// The length of a prefix such as `[3]`, `[3/10]` or `[  12.5031]`, unless
// `line` has no other numbers or is a list of such groups.
size_t MeasureLinePrefix(std::string_view line) {
  constexpr std::string_view kCharacters = "0123456789./: ";
  const size_t length = MeasureBrackets(line, kCharacters);
  if (length == 0) return 0;
  const std::string_view content =
      absl::StripAsciiWhitespace(line.substr(1, length - 2));
  const std::string_view rest = SkipCharacters(line.substr(length), " \t,");
  const size_t next_length = MeasureBrackets(rest, "0123456789.-e");
  const bool is_list = next_length > 0 &&
                       absl::StrContains(content, '.') ==
                           absl::StrContains(rest.substr(0, next_length), '.');
  return !absl::StrContains(content, ' ') && !is_list &&
                 absl::c_any_of(rest, absl::ascii_isdigit)
             ? length
             : 0;
}

// Whether `text` ends in the name of an element type, such as "float32".
bool EndsWithTypeName(std::string_view text) {
  text = text.substr(0, text.find_last_not_of("0123456789") + 1);
  return absl::c_any_of(std::array{"float", "double", "int", "bool"},
                        [&](const char* name) { return text.ends_with(name); });
}

std::string RemoveTimestamps(std::string_view line) {
  std::string result;
  for (size_t i = 0; i < line.size();) {
    const bool starts_word = i == 0 || !absl::ascii_isdigit(line[i - 1]);
    const size_t length = starts_word ? MeasureTimestamp(line.substr(i)) : 0;
    if (length == 0) {
      result += line[i++];
      continue;
    }
    i += length;
    // The rest of its brackets, such as a thread id, goes too.
    constexpr size_t kMaxGroupLength = 64;
    const size_t end = line.substr(i, kMaxGroupLength).find_first_of("[]");
    if (result.ends_with('[') && end != kNotFound && line[i + end] == ']') {
      result.pop_back();
      i += end + 1;
    }
  }
  return result;
}

// Splits at `separator` outside double quotes. Spaces may repeat.
Row SplitCells(std::string_view line, char separator) {
  if (separator == ' ')
    return absl::StrSplit(line, ' ', absl::SkipWhitespace());
  Row cells(1);
  bool quoted = false;
  for (const char c : line) {
    if (c == '"') {
      quoted = !quoted;
    } else if (c == separator && !quoted) {
      cells.emplace_back();
    } else {
      cells.back() += c;
    }
  }
  for (std::string& cell : cells) absl::StripAsciiWhitespace(&cell);
  return cells;
}

bool IsNumber(const std::string& cell) {
  double value = 0;
  return absl::SimpleAtod(absl::StrReplaceAll(cell, {{",", "."}, {"%", ""}}),
                          &value);
}

bool IsFraction(const std::string& cell) {
  return IsNumber(cell) && cell.find_first_of(".,eE") != kNotFound;
}

// Whether `cells` count up from `first`.
bool IsSequence(absl::Span<const std::string> cells, size_t first) {
  return absl::c_all_of(cells, [&](const std::string& cell) {
    return cell == absl::StrCat(first++);
  });
}

// Removes the labels from `rows`, which have equally many cells. Returns
// whether there were any.
bool RemoveLabels(std::vector<Row>& rows) {
  const Row header = rows.front();
  const bool has_corner = header.size() > 1 && header[0].empty();
  const bool has_fractions = absl::c_any_of(
      rows, [](const Row& row) { return absl::c_any_of(row, IsFraction); });
  const bool has_header =
      has_corner || absl::c_none_of(header, IsNumber) ||
      (has_fractions && header.size() > 1 && IsSequence(header, 0));
  if (has_header) rows.erase(rows.begin());
  Row first_column;
  for (const Row& row : rows) first_column.push_back(row[0]);
  const bool has_index =
      has_corner ||
      (has_fractions && header.size() > 1 && rows.size() > 1 &&
       (IsSequence(first_column, 0) || IsSequence(first_column, 1)));
  for (Row& row : rows)
    row.erase(row.begin(), row.begin() + (has_index ? 1 : 0));
  return has_index || (has_header && header.size() > 1);
}

}  // namespace

std::string RemoveTimestampsAndIndices(std::string_view text) {
  std::string result;
  int depth = 0;
  for (const std::string_view original : absl::StrSplit(text, '\n')) {
    const std::string line = RemoveTimestamps(original);
    std::string_view rest = absl::StripAsciiWhitespace(line);
    if (depth == 0) rest.remove_prefix(MeasureLinePrefix(rest));
    while (!rest.empty()) {
      if (const size_t length = MeasureBrackets(rest, "0123456789, ");
          length > 0 && EndsWithTypeName(result)) {
        rest.remove_prefix(length);
        continue;
      }
      // A run of groups is measured once, at its first.
      if (depth == 0 && !result.ends_with(']'))
        rest.remove_prefix(MeasureIndices(rest));
      depth += rest[0] == '[' ? 1 : rest[0] == ']' ? -1 : 0;
      result += rest[0];
      rest.remove_prefix(1);
    }
    result += '\n';
  }
  return result;
}

std::string RemoveTableLabels(std::string_view text) {
  std::vector<std::string_view> lines =
      absl::StrSplit(text, absl::ByAnyChar("\r\n"));
  std::erase_if(lines, [](std::string_view line) {
    return SkipCharacters(line, " \t,;").empty() || line.starts_with("```");
  });
  if (lines.size() < 2 || lines.back().find_first_of("[(") != kNotFound)
    return std::string(text);
  for (const char separator : {';', '\t', ',', ' '}) {
    const size_t column_count = SplitCells(lines.back(), separator).size();
    if (column_count < 2) continue;
    std::vector<Row> rows;
    for (size_t i = lines.size(); i-- > 0;) {
      Row row = SplitCells(lines[i], separator);
      // Aligned columns have no cell for the corner.
      if (separator == ' ' && row.size() + 1 == column_count &&
          lines[i].starts_with(' '))
        row.insert(row.begin(), "");
      if (row.size() != column_count) break;
      rows.push_back(std::move(row));
      if (rows.size() > 1 &&
          (rows.back()[0].empty() || absl::c_none_of(rows.back(), IsNumber)))
        break;
    }
    absl::c_reverse(rows);
    // Text before a table with labels is its title.
    if (rows.size() < 2 || !RemoveLabels(rows)) continue;
    std::string result;
    for (const Row& row : rows)
      absl::StrAppend(&result, absl::StrJoin(row, " "), "\n");
    return result;
  }
  return std::string(text);
}

}  // namespace lathe
