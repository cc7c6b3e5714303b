#include "execution/runtime_errors.h"

#include <regex>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/types/span.h"
#include "execution/execution_error.h"

namespace lathe {
namespace {

// Also bounds the recursion depth of std::regex.
constexpr size_t kMaxMessageLength = 2000;

ExecutionError ClassifyMessage(std::string_view message) {
  static constexpr std::pair<std::string_view, ExecutionError> kMarkers[] = {
      {"bad_alloc", ExecutionError::kOutOfMemory},
      {"Failed to allocate", ExecutionError::kOutOfMemory},
      {"Cannot allocate memory", ExecutionError::kOutOfMemory},
      {"Could not find an implementation", ExecutionError::kMissingKernel},
      {"Failed to find kernel", ExecutionError::kMissingKernel},
      {"while running", ExecutionError::kRunFailed},
      {"for input: ", ExecutionError::kRunFailed}};
  for (const auto& [marker, error] : kMarkers) {
    if (absl::StrContains(message, marker)) return error;
  }
  return ExecutionError::kLoadFailed;
}

// A regular expression, and the text that replaces its matches.
using Replacement = std::pair<const char*, const char*>;

absl::Status ConvertMessage(std::string_view message,
                            absl::Span<const Replacement> replacements) {
  const ExecutionError error = ClassifyMessage(message);
  if (error == ExecutionError::kOutOfMemory)
    return MakeExecutionError(error, "the runtime ran out of memory");
  std::string text(message.substr(0, kMaxMessageLength));
  for (const auto& [pattern, replacement] : replacements)
    text = std::regex_replace(text, std::regex(pattern), replacement);
  absl::StripAsciiWhitespace(&text);
  if (text.ends_with('.')) text.pop_back();
  return MakeExecutionError(error, text);
}

}  // namespace

absl::Status ConvertOrtError(std::string_view message) {
  static constexpr Replacement kReplacements[] = {
      {R"(\s+)", " "},
      {R"(Load model from .*? failed: ?)", ""},
      {R"(Non-zero status code returned while running (\S+) node\. Name:'(.*?)' Status Message:)",
       "$1 node '$2':"},
      // An assertion, if an explanation follows it.
      {R"(\S+\.(cc|cpp|h):\d+ .*? was false\. (?=\S))", ""},
      // A location with a signature, then a location with a function's name.
      {R"(\S+\.(cc|cpp|h):\d+ ([\w:<>&*,]+ ){0,4}\S*::[^(]*(\((\([^()]*\)|[^()])*\)( const)?(::<lambda)?>?)+( \[with [^\]]*\])? ?)",
       ""},
      {R"(\S+\.(cc|cpp|h):\d+ \S+ ?)", ""}};
  return ConvertMessage(message, kReplacements);
}

absl::Status ConvertOpenVinoError(std::string_view message) {
  static constexpr Replacement kReplacements[] = {
      {R"((Exception from|Check '.*' failed at) \S+:\d+:?)", ""},
      {R"(\s+)", " "}};
  return ConvertMessage(message, kReplacements);
}

}  // namespace lathe
