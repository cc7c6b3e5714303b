#include "passes/driver/operator_list.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <set>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "ir/io/file/mapped_file.h"

namespace lathe {
namespace {

using TypeSet = std::set<std::string>;

bool IsNameCharacter(char c) {
  return absl::ascii_isalnum(c) || c == '_' || c == '.';
}

// "ai.onnx.ml" is another domain.
std::string StripDefaultDomain(const std::string& type) {
  const std::string_view name = absl::StripPrefix(type, "ai.onnx.");
  return absl::StrContains(name, '.') ? type : std::string(name);
}

// Whether `word` shows that a file also lists operators that are not allowed.
bool IsNegation(std::string_view word) {
  constexpr std::string_view kWords[] = {
      "denied", "disallowed",  "excluded",      "false",
      "no",     "not_allowed", "not_supported", "unsupported"};
  const std::string lower = absl::AsciiStrToLower(word);
  return absl::c_any_of(kWords, [&](std::string_view negation) {
    return lower == negation || lower.starts_with(absl::StrCat(negation, "_"));
  });
}

// Adds the names in `line`. Any punctuation separates them. A number is a count
// or an index, and a lower-case word before ':' or '=' is a key.
absl::Status AddTypes(std::string_view line, std::string_view domain,
                      TypeSet& types) {
  const std::string text = absl::StrReplaceAll(line, {{"::", "."}});
  std::string_view rest = text;
  while (!rest.empty()) {
    const std::string_view word = rest.substr(
        0, absl::c_find_if_not(rest, IsNameCharacter) - rest.begin());
    rest.remove_prefix(word.empty() ? 1 : word.size());
    if (word.empty() || absl::ascii_isdigit(word[0]) || word[0] == '.')
      continue;
    if (IsNegation(word)) {
      return absl::FailedPreconditionError(absl::StrCat(
          "'", word,
          "' marks operators as not allowed; list only allowed ones"));
    }
    if (word == kOriginalOperators || !absl::ascii_islower(word[0]) ||
        absl::StrContains(word, '.') || !domain.empty()) {
      types.insert(StripDefaultDomain(
          absl::StrCat(domain, domain.empty() ? "" : ".", word)));
      continue;
    }
    const size_t next = rest.find_first_not_of("\"' \t");
    if (next != std::string_view::npos &&
        (rest[next] == ':' || rest[next] == '='))
      continue;
    return absl::InvalidArgumentError(absl::StrCat(
        "'", word,
        "' is neither 'original' nor an operator type, which is capitalized "
        "like Conv or has a domain like com.microsoft.Gelu"));
  }
  return absl::OkStatus();
}

absl::Status AddTypesFromLine(std::string_view line, bool may_be_header,
                              TypeSet& types) {
  line = line.substr(0, std::min(line.find('#'), line.find("//")));
  // ONNX Runtime's required_operators.config: "domain;opsets;types", with
  // optional type constraints in braces and directives after '!'.
  if (line.starts_with('!')) return absl::OkStatus();
  const std::vector<std::string_view> fields = absl::StrSplit(line, ';');
  if (fields.size() == 3 && !fields[1].empty() &&
      absl::ascii_isdigit(fields[1][0])) {
    std::string names;
    int depth = 0;
    for (const char c : fields[2]) {
      depth += c == '{' ? 1 : 0;
      if (depth == 0) names += c;
      depth -= c == '}' ? 1 : 0;
    }
    return AddTypes(names, absl::StripAsciiWhitespace(fields[0]), types);
  }
  const absl::Status status = AddTypes(line, "", types);
  return may_be_header && absl::IsInvalidArgument(status) &&
                 absl::c_none_of(line, absl::ascii_isupper)
             ? absl::OkStatus()
             : status;
}

// Names are ASCII, so UTF-16 is decoded by dropping the zero bytes. Other
// non-ASCII bytes, such as a byte order mark, act as separators.
absl::StatusOr<std::string> ReadTextFile(const std::string& path) {
  ABSL_ASSIGN_OR_RETURN(const auto file, MappedFile::Open(path));
  std::string text(file->bytes());
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    text.erase(0, 2);
    std::erase(text, '\0');
  } else if (absl::c_any_of(text, [](char c) {
               return absl::ascii_iscntrl(c) && !absl::ascii_isspace(c);
             })) {
    return absl::InvalidArgumentError(path + ": not a text file");
  }
  return absl::StrReplaceAll(absl::StripPrefix(text, "\xEF\xBB\xBF"),
                             {{"\r\n", "\n"}, {"\r", "\n"}});
}

absl::Status AddTypesFromFile(std::string path, TypeSet& types) {
  // A shell does not expand a tilde after '@'.
  if (const char* home = std::getenv("HOME"); home && path.starts_with("~/"))
    path.replace(0, 1, home);
  ABSL_ASSIGN_OR_RETURN(const std::string text, ReadTextFile(path));
  TypeSet listed;
  int line_number = 0;
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    ++line_number;
    const absl::Status status =
        AddTypesFromLine(line, /*may_be_header=*/line_number == 1, listed);
    if (!status.ok()) {
      return absl::InvalidArgumentError(
          absl::StrCat(path, ":", line_number, ": ", status.message()));
    }
  }
  if (listed.empty())
    return absl::InvalidArgumentError(path + ": lists no operator type");
  types.merge(listed);
  return absl::OkStatus();
}

absl::Status AddTypesFromList(const std::string& list, TypeSet& types) {
  // A path may contain commas.
  std::error_code ignored;
  if (list.starts_with('@') && std::filesystem::exists(list.substr(1), ignored))
    return AddTypesFromFile(list.substr(1), types);
  for (std::string_view item : absl::StrSplit(list, ',')) {
    item = absl::StripAsciiWhitespace(item);
    if (absl::ConsumePrefix(&item, "@")) {
      ABSL_RETURN_IF_ERROR(AddTypesFromFile(std::string(item), types));
    } else if (std::filesystem::is_regular_file(item, ignored) &&
               item.find_first_of("./") != std::string_view::npos) {
      return absl::InvalidArgumentError(absl::StrCat(
          "'", item, "' is a file; write '@", item, "' to read it"));
    } else {
      ABSL_RETURN_IF_ERROR(AddTypes(item, "", types));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::set<std::string>> ParseOperatorLists(
    absl::Span<const std::string> lists) {
  TypeSet types;
  absl::Status status;
  for (const std::string& list : lists)
    status.Update(AddTypesFromList(list, types));
  if (types.empty())
    status.Update(absl::InvalidArgumentError("the list is empty"));
  if (status.ok()) return types;
  return absl::Status(status.code(),
                      absl::StrCat("--allowed-operators: ", status.message()));
}

}  // namespace lathe
