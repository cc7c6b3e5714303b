#include "ir/io/onnx/message_encoder.h"

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/unknown_field_set.h"
#include "google/protobuf/wire_format_lite.h"

namespace lathe {
namespace {

using google::protobuf::internal::WireFormatLite;

// The length of the prefix of `fields` whose numbers are at most `max_number`.
size_t GetPrefixLength(std::string_view fields, int max_number) {
  google::protobuf::io::CodedInputStream stream(
      reinterpret_cast<const uint8_t*>(fields.data()),
      static_cast<int>(fields.size()));
  size_t length = 0;
  for (uint32_t tag = stream.ReadTag();
       tag != 0 && WireFormatLite::GetTagFieldNumber(tag) <= max_number &&
       WireFormatLite::SkipField(&stream, tag);
       tag = stream.ReadTag()) {
    length = stream.CurrentPosition();
  }
  return length;
}

}  // namespace

Rope MessageEncoder::Encode(const google::protobuf::Message& base) && {
  const std::string serialized = base.SerializeAsString();
  std::string unknown_fields;
  static_cast<void>(
      base.GetReflection()->GetUnknownFields(base).SerializeToString(
          &unknown_fields));
  std::string_view known_fields = serialized;
  known_fields.remove_suffix(unknown_fields.size());
  Rope message;
  for (auto& [number, values] : fields_) {
    const size_t length = GetPrefixLength(known_fields, number);
    message.Append(known_fields.substr(0, length));
    known_fields.remove_prefix(length);
    for (const Rope& value : std::exchange(values, {}))
      message.AppendField(number, value);
  }
  message.Append(known_fields);
  message.Append(unknown_fields);
  return message;
}

}  // namespace lathe
