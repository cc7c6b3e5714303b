#include "ir/io/data/printed_numbers.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "ir/io/data/printed_labels.h"
#include "ir/io/file/mapped_file.h"

namespace lathe {
namespace {

constexpr size_t kNotFound = std::string_view::npos;
constexpr std::string_view kSeparators = " \t\r\n[](){}<>;|\"'`:=";
constexpr std::string_view kEllipsis = "...";

using Tokens = std::vector<std::string>;

// Replaces typographic and full-width characters with their ASCII equivalents.
std::string NormalizeToAscii(std::string_view text) {
  std::vector<std::pair<std::string, std::string>> replacements = {
      {"\u2212", "-"},     {"\u2013", "-"}, {"\u00a0", " "}, {"\u202f", " "},
      {"\u2009", " "},     {"\u3000", " "}, {"\u200b", ""},  {"\u201c", " "},
      {"\u201d", " "},     {"\u2018", " "}, {"\u2019", " "}, {"\u221e", "inf"},
      {"\u2026", " ... "}, {"...", " ... "}};
  // The full-width forms, from U+FF01 on.
  for (char c = '!'; c < '`'; ++c)
    replacements.emplace_back(
        std::string("\xEF\xBC") + static_cast<char>(c + 0x60),
        std::string(1, c));
  return absl::StrReplaceAll(StripByteOrderMark(text), replacements);
}

// Splits `text` into tokens, without labels (`0:`, `out[3] =`) and tensor
// metadata (`shape=(1, 4)`, `torch.Size([1, 4])`, `device='cuda:0'`). If square
// brackets contain numbers, returns only the bracketed tokens.
Tokens SplitTokens(std::string_view text) {
  Tokens all, bracketed;
  int depth = 0;
  for (size_t position = 0; position < text.size();) {
    const size_t end =
        std::min(text.find_first_of(kSeparators, position), text.size());
    if (end == position) {
      depth += text[position] == '[' ? 1 : text[position] == ']' ? -1 : 0;
      ++position;
      continue;
    }
    const std::string token =
        absl::AsciiStrToLower(text.substr(position, end - position));
    const size_t next = text.find_first_not_of(" \t]\"'", end);
    position = end;
    const bool is_label =
        next != kNotFound && (text[next] == ':' || text[next] == '=');
    const bool is_metadata = token.ends_with("shape") ||
                             token.ends_with("size") ||
                             token.ends_with("device");
    if (is_metadata && (is_label || text.substr(end).starts_with('('))) {
      position = std::min(text.find_first_of(")]\n", next), text.size());
      if (position < text.size() && text[position] == ']') ++position;
    } else if (!is_label) {
      all.push_back(token);
      if (depth > 0) bracketed.push_back(token);
    }
  }
  const auto has_digit = [](const std::string& token) {
    return absl::c_any_of(token, absl::ascii_isdigit);
  };
  return absl::c_any_of(bracketed, has_digit) ? bracketed : all;
}

bool HasNumericPrefix(std::string_view token) {
  token.remove_prefix(std::min(token.find_first_not_of("+-."), token.size()));
  return token == "nan" || token == "inf" || token == "infinity" ||
         (!token.empty() && absl::ascii_isdigit(token[0]));
}

// Whether the parts of "6,128,-0,525" pair up as integer part and fraction.
bool IsDecimalCommaList(const Tokens& parts) {
  constexpr size_t kMinFractionDigitsInList = 3;
  if (parts.size() % 2 != 0) return false;
  for (size_t i = 0; i < parts.size(); i += 2) {
    const std::string& fraction = parts[i + 1];
    if (!HasNumericPrefix(parts[i]) || !absl::ascii_isdigit(fraction[0]) ||
        (parts.size() > 2 && fraction.size() < kMinFractionDigitsInList))
      return false;
  }
  return true;
}

// Splits at the commas that separate, and turns the others into points.
Tokens ResolveCommas(const Tokens& tokens, bool integers) {
  const auto has_point = [](const std::string& token) {
    return token != kEllipsis && absl::StrContains(token, '.') &&
           HasNumericPrefix(token);
  };
  const bool decimal = !integers && absl::c_none_of(tokens, has_point);
  Tokens result;
  for (const std::string& token : tokens) {
    const Tokens parts = absl::StrSplit(token, ',', absl::SkipEmpty());
    const size_t step = decimal && IsDecimalCommaList(parts) ? 2 : 1;
    for (size_t i = 0; i < parts.size(); i += step)
      result.push_back(step == 1 ? parts[i] : parts[i] + "." + parts[i + 1]);
  }
  return result;
}

struct Number {
  double value = 0;
  double unit = 0;  // Of the last digit.
  int digits = 0;   // The significant ones.
};

absl::StatusOr<Number> ParseNumber(const std::string& token) {
  std::string_view text = token;
  const double scale = absl::ConsumeSuffix(&text, "%") ? 0.01 : 1;
  if (!text.ends_with("inf")) absl::ConsumeSuffix(&text, "f");
  Number number;
  // A point may also end the sentence.
  if (!absl::SimpleAtod(text, &number.value) &&
      !(absl::ConsumeSuffix(&text, ".") &&
        absl::SimpleAtod(text, &number.value))) {
    return absl::InvalidArgumentError(
        absl::StrCat("'", token.substr(0, 40), "' is not a number"));
  }
  const std::pair<std::string_view, std::string_view> parts =
      absl::StrSplit(text, 'e');
  const auto [mantissa, power] = parts;
  double exponent = 0;
  if (!absl::SimpleAtod(power, &exponent)) exponent = 0;
  if (const size_t point = mantissa.find('.'); point != kNotFound)
    exponent -= static_cast<double>(mantissa.size() - point - 1);
  number.value *= scale;
  number.unit = scale * std::pow(10.0, exponent);
  number.digits = static_cast<int>(absl::c_count_if(
      mantissa.substr(
          std::min(mantissa.find_first_of("123456789"), mantissa.size())),
      absl::ascii_isdigit));
  return number;
}

// Printers drop trailing zeros, so the precision of "0.5" is inferred from the
// other numbers: from their decimal places or their significant digits.
std::vector<double> ComputeRoundingErrors(const std::vector<Number>& numbers) {
  double min_unit = 1;
  int max_digits = 1;
  for (const Number& number : numbers) {
    min_unit = std::min(min_unit, number.unit);
    max_digits = std::max(max_digits, number.digits);
  }
  std::vector<double> rounding;
  rounding.reserve(numbers.size());
  for (const Number& number : numbers) {
    const double significant_digit_unit =
        number.digits == 0
            ? 0
            : number.unit * std::pow(10.0, number.digits - max_digits);
    // A full unit, since the digits may be truncated instead of rounded.
    rounding.push_back(min_unit < 1 ? std::max(min_unit, significant_digit_unit)
                                    : 0.5);
  }
  return rounding;
}

}  // namespace

absl::StatusOr<PrintedNumbers> PrintedNumbers::Parse(std::string_view text,
                                                     bool integers) {
  if (absl::StrContains(text, '\0')) {
    return absl::InvalidArgumentError(
        "the text is binary or UTF-16; save it as UTF-8 text, or as .npy");
  }
  PrintedNumbers printed;
  std::vector<Number> numbers;
  for (const std::string& token :
       ResolveCommas(SplitTokens(RemoveTimestampsAndIndices(
                         RemoveTableLabels(NormalizeToAscii(text)))),
                     integers)) {
    if (token == kEllipsis) {
      if (printed.ellipsis_index) {
        return absl::InvalidArgumentError(
            "the text has more than one ellipsis; print the output "
            "flattened, or save it as .npy");
      }
      printed.ellipsis_index = numbers.size();
    } else if (HasNumericPrefix(token)) {
      ABSL_ASSIGN_OR_RETURN(numbers.emplace_back(), ParseNumber(token));
      printed.values.push_back(numbers.back().value);
    }
  }
  if (numbers.empty())
    return absl::InvalidArgumentError("the text has no numbers");
  const std::string_view start = StripByteOrderMark(text);
  printed.may_have_header =
      start.starts_with("0\n") || start.starts_with("0\r");
  printed.rounding_errors = ComputeRoundingErrors(numbers);
  return printed;
}

}  // namespace lathe
