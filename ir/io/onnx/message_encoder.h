#ifndef IR_IO_ONNX_MESSAGE_ENCODER_H_
#define IR_IO_ONNX_MESSAGE_ENCODER_H_

#include <cstdint>
#include <limits>
#include <map>
#include <string_view>
#include <utility>
#include <vector>

#include "google/protobuf/message.h"
#include "ir/io/file/rope.h"

namespace lathe {

inline constexpr int64_t kMaxProtobufBytes =
    std::numeric_limits<int>::max() - 1024;

// Encodes a message whose large fields are held outside of it. The bytes equal
// protobuf's serialization of the whole: fields in the order of their numbers,
// then the unknown ones. Some readers recognize a format by that order.
class MessageEncoder {
 public:
  // These add a length-delimited field, after earlier ones of that `number`.
  void AppendField(int number, std::string_view bytes) {
    fields_[number].emplace_back(bytes);
  }
  void AppendField(int number, Rope message) {
    fields_[number].push_back(std::move(message));
  }

  // Merges the appended fields with those of `base`.
  Rope Encode(const google::protobuf::Message& base) &&;

 private:
  std::map<int, std::vector<Rope>> fields_;
};

}  // namespace lathe

#endif  // IR_IO_ONNX_MESSAGE_ENCODER_H_
