#ifndef IR_PROTO_TEXT_FORMAT_H_
#define IR_PROTO_TEXT_FORMAT_H_

#include <string_view>

#include "absl/status/status.h"
#include "google/protobuf/message.h"

namespace lathe {

// Parses protobuf's text format. An error names the line and the column.
absl::Status ParseProtobufText(std::string_view text,
                               google::protobuf::Message& message);

// Returns `text` without its leading whitespace and comment lines.
std::string_view SkipProtobufComments(std::string_view text);

}  // namespace lathe

#endif  // IR_PROTO_TEXT_FORMAT_H_
