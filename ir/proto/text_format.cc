#include "ir/proto/text_format.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "google/protobuf/io/tokenizer.h"
#include "google/protobuf/text_format.h"

namespace lathe {
namespace {

class FirstErrorCollector final : public google::protobuf::io::ErrorCollector {
 public:
  void RecordError(int line, int column, std::string_view message) override {
    status.Update(absl::InvalidArgumentError(absl::StrCat(
        "line ", line + 1, ", column ", column + 1, ": ", message)));
  }

  absl::Status status;
};

}  // namespace

absl::Status ParseProtobufText(std::string_view text,
                               google::protobuf::Message& message) {
  constexpr int kMaxDepth = 100;
  FirstErrorCollector error;
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.SetRecursionLimit(kMaxDepth);
  if (!parser.ParseFromString(text, &message)) {
    error.status.Update(absl::InvalidArgumentError(absl::StrCat(
        "the input is not a ", message.GetTypeName(), " in text format")));
  }
  return error.status;
}

std::string_view SkipProtobufComments(std::string_view text) {
  text = absl::StripLeadingAsciiWhitespace(text);
  while (text.starts_with('#')) {
    text = absl::StripLeadingAsciiWhitespace(
        text.substr(std::min(text.find('\n'), text.size())));
  }
  return text;
}

}  // namespace lathe
