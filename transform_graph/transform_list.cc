#include "transform_graph/transform_list.h"

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "support/suggest.h"

namespace lathe {
namespace {

// Returns the parameter names by transform. All also accept ignore_errors.
const std::map<std::string, std::vector<std::string>>& GetKnownParameters() {
  static const auto* const kKnown =
      new std::map<std::string, std::vector<std::string>>{
          {"add_default_attributes", {}},
          {"fold_batch_norms", {}},
          {"fold_constants",
           {"clear_output_shapes", "exclude_node", "exclude_op",
            "max_constant_size_in_bytes"}},
          {"fold_old_batch_norms", {}},
          {"fuse_pad_and_conv", {}},
          {"merge_duplicate_nodes", {}},
          {"remove_control_dependencies", {}},
          {"remove_device", {}},
          {"remove_nodes", {"max_inputs", "op"}},
          {"sort_by_execution_order", {}},
          {"strip_unused_nodes",
           {"name", "shape", "shape_for_name", "type", "type_for_name"}}};
  return *kKnown;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : remaining_(text) {}

  absl::StatusOr<std::vector<Transform>> ParseList() {
    std::vector<Transform> transforms;
    for (SkipSpace(); !remaining_.empty(); SkipSpace()) {
      Transform& transform =
          transforms.emplace_back(Transform{ConsumeWord("_")});
      if (transform.name.empty())
        return MakeSyntaxError("the name of a transform");
      if (ConsumeToken("(")) ABSL_RETURN_IF_ERROR(ParseParameters(transform));
    }
    return transforms;
  }

 private:
  // Inside single quotes, a shell leaves the backslash that ends a line.
  void SkipSpace() {
    do {
      remaining_ = absl::StripLeadingAsciiWhitespace(remaining_);
    } while (absl::ConsumePrefix(&remaining_, "\\\n") ||
             absl::ConsumePrefix(&remaining_, "\\\r\n"));
  }

  bool ConsumeToken(std::string_view token) {
    SkipSpace();
    return absl::ConsumePrefix(&remaining_, token);
  }

  // Consumes letters, digits and `extra_characters`.
  std::string ConsumeWord(std::string_view extra_characters) {
    SkipSpace();
    const std::string word(remaining_.begin(),
                           absl::c_find_if(remaining_, [&](char c) {
                             return !absl::ascii_isalnum(c) &&
                                    !absl::StrContains(extra_characters, c);
                           }));
    remaining_.remove_prefix(word.size());
    return word;
  }

  absl::Status MakeSyntaxError(std::string_view expected) const {
    constexpr size_t kMaxContextLength = 24;
    return absl::InvalidArgumentError(absl::StrCat(
        "expected ", expected,
        remaining_.empty()
            ? " at the end"
            : absl::StrCat(" at '", remaining_.substr(0, kMaxContextLength),
                           "'")));
  }

  absl::Status ParseParameters(Transform& transform) {
    while (!ConsumeToken(")")) {
      const std::string key = ConsumeWord("_");
      if (key.empty()) return MakeSyntaxError("a parameter or ')'");
      if (!ConsumeToken("="))
        return MakeSyntaxError("'=' (a value with commas needs double quotes)");
      std::string& value = transform.parameters[key].emplace_back();
      if (ConsumeToken("\"")) {
        const size_t end = remaining_.find('"');
        if (end == std::string_view::npos)
          return MakeSyntaxError("a closing '\"'");
        value = remaining_.substr(0, end);
        remaining_.remove_prefix(end + 1);
      } else if (value = ConsumeWord("-./_"); value.empty()) {
        return MakeSyntaxError("a value");
      }
      ConsumeToken(",");
    }
    return absl::OkStatus();
  }

  std::string_view remaining_;
};

absl::Status CheckNames(const Transform& transform) {
  const auto known = GetKnownParameters().find(transform.name);
  if (known == GetKnownParameters().end()) {
    const auto name = [](std::string* out, const auto& entry) {
      *out += entry.first;
    };
    return absl::InvalidArgumentError(absl::StrCat(
        "the transform '", transform.name, "' is not supported; these are: ",
        absl::StrJoin(GetKnownParameters(), ", ", name)));
  }
  std::vector<std::string> keys = known->second;
  keys.emplace_back("ignore_errors");
  for (const auto& [key, values] : transform.parameters) {
    if (!absl::c_linear_search(keys, key))
      return MakeUnknownNameError("parameter of " + transform.name + " called",
                                  key, keys);
  }
  return absl::OkStatus();
}

}  // namespace

std::vector<std::string> Transform::GetValues(const std::string& key) const {
  const auto it = parameters.find(key);
  return it == parameters.end() ? std::vector<std::string>() : it->second;
}

std::string Transform::GetLastValue(const std::string& key,
                                    const std::string& default_value) const {
  return parameters.contains(key) ? parameters.at(key).back() : default_value;
}

absl::StatusOr<std::vector<Transform>> ParseTransforms(std::string_view text) {
  ABSL_ASSIGN_OR_RETURN(std::vector<Transform> transforms,
                        Parser(text).ParseList());
  for (const Transform& transform : transforms)
    ABSL_RETURN_IF_ERROR(CheckNames(transform));
  return transforms;
}

}  // namespace lathe
