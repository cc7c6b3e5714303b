#include "ir/io/onnx/printed_proto.h"

#include <string_view>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "google/protobuf/json/json.h"
#include "ir/io/file/mapped_file.h"
#include "ir/proto/text_format.h"

namespace lathe {
namespace {

bool StartsAsJson(std::string_view text) {
  return SkipProtobufComments(text).starts_with('{');
}

}  // namespace

bool LooksLikePrintedProto(std::string_view bytes) {
  const std::string_view text = StripByteOrderMark(bytes);
  if (!StartsAsJson(text))
    return SkipProtobufComments(text).starts_with("ir_version");
  return absl::StrContains(text, "\"ir_version\"") ||
         absl::StrContains(text, "\"irVersion\"");
}

absl::Status ParsePrintedProto(std::string_view bytes,
                               onnx::ModelProto& model) {
  const std::string_view text = StripByteOrderMark(bytes);
  const bool is_json = StartsAsJson(text);
  const absl::Status status =
      is_json ? google::protobuf::json::JsonStringToMessage(text, &model)
              : ParseProtobufText(text, model);
  if (status.ok() && model.has_graph()) return status;
  return absl::InvalidArgumentError(absl::StrCat(
      "cannot read the ONNX model in ", is_json ? "JSON" : "protobuf text",
      ": ", status.ok() ? "it has no graph" : status.message()));
}

}  // namespace lathe
