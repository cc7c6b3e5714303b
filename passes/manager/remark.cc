#include "passes/manager/remark.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace lathe {

std::string_view GetWhyName(Why why) {
  switch (why) {
    case Why::kIllegal:
      return "illegal";
    case Why::kNotConstant:
      return "not-constant";
    case Why::kImprecise:
      return "imprecise";
    case Why::kQuantized:
      return "quantized";
    case Why::kUnsupported:
      return "unsupported";
    case Why::kNotEvaluated:
      return "not-evaluated";
    case Why::kSlower:
      return "slower";
    case Why::kNoGain:
      return "no-gain";
    case Why::kUnknownPrice:
      return "unknown-price";
    case Why::kTooLarge:
      return "too-large";
    case Why::kInvalid:
      return "invalid";
    case Why::kMismatch:
      return "mismatch";
    case Why::kNotAllowed:
      return "not-allowed";
  }
  return "";
}

std::string Remark::GetKey() const {
  return absl::StrCat(pass, "/", rewrite, "@", location);
}

std::string Remark::ToString() const {
  std::string text =
      absl::StrCat(applied ? "applied  " : "declined ", pass, "/", rewrite);
  if (!op.empty()) absl::StrAppend(&text, " at ", op, " '", location, "'");
  if (!applied)
    absl::StrAppend(&text, ": ", GetWhyName(declined.why), ": ",
                    declined.detail);
  if (cost_estimated) {
    absl::StrAppendFormat(&text, " (%.1f -> %.1f us, %+d nodes, %+d bytes)",
                          effect.before_ns / 1e3, effect.after_ns / 1e3,
                          effect.node_delta, effect.byte_delta());
  }
  return text;
}

}  // namespace lathe
