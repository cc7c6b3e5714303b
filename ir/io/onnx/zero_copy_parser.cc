#include "ir/io/onnx/zero_copy_parser.h"

#include <cstdint>
#include <cstring>
#include <limits>
#include <optional>
#include <string_view>

#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/wire_format_lite.h"
#include "ir/io/file/mapped_file.h"

namespace lathe {
namespace {

using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedInputStream;
using onnx::TensorProto;

CodedInputStream CreateInputStream(std::string_view bytes) {
  return CodedInputStream(reinterpret_cast<const uint8_t*>(bytes.data()),
                          static_cast<int>(bytes.size()));
}

template <typename T>
void AppendPacked(std::string_view bytes,
                  google::protobuf::RepeatedField<T>& to) {
  for (size_t offset = 0; offset < bytes.size(); offset += sizeof(T)) {
    std::memcpy(to.Add(), &bytes[offset], sizeof(T));
  }
}

// Walks the few fields that lead to tensors, and passes every byte range
// between them to protobuf. Merging in file order keeps protobuf's own
// semantics.
class ZeroCopyParser {
 public:
  ZeroCopyParser(const MappedFile& source, Payloads& payloads, size_t min_bytes)
      : source_(source), payloads_(payloads), min_bytes_(min_bytes) {}

  template <typename Message>
  bool ParseMessage(std::string_view bytes, Message& message, int depth) {
    if (depth > CodedInputStream::GetDefaultRecursionLimit()) return false;
    CodedInputStream in = CreateInputStream(bytes);
    size_t merged = 0;
    while (std::cmp_less(in.CurrentPosition(), bytes.size())) {
      const size_t start = in.CurrentPosition();
      const uint32_t tag = in.ReadTag();
      const int field = WireFormatLite::GetTagFieldNumber(tag);
      if (WireFormatLite::GetTagWireType(tag) !=
          WireFormatLite::WIRETYPE_LENGTH_DELIMITED) {
        if (!WireFormatLite::SkipField(&in, tag)) return false;
        continue;
      }
      int size = 0;
      if (!in.ReadVarintSizeAsInt(&size)) return false;
      const size_t body_start = in.CurrentPosition();
      if (!in.Skip(size)) return false;
      const std::string_view body = bytes.substr(body_start, size);
      // A padded tag or length is left for protobuf to validate.
      const bool canonical =
          body_start - start <= 6 && (bytes[start] & 0x80) == 0;
      if (!canonical || !ShouldParseField(message, field, body)) continue;
      if (!MergeBytes(bytes.substr(merged, start - merged), message, depth) ||
          !ParseField(message, field, body, depth + 1)) {
        return false;
      }
      merged = in.CurrentPosition();
    }
    return MergeBytes(bytes.substr(merged), message, depth);
  }

 private:
  bool MergeBytes(std::string_view bytes,
                  google::protobuf::MessageLite& message, int depth) {
    if (bytes.empty()) return true;
    CodedInputStream in = CreateInputStream(bytes);
    in.SetRecursionLimit(CodedInputStream::GetDefaultRecursionLimit() - depth);
    const bool ok =
        message.MergeFromCodedStream(&in) && in.ConsumedEntireMessage();
    // Pages are released in batches, since each call costs a later fault.
    const char* const end = bytes.data() + bytes.size();
    if (std::cmp_greater(end - released_, Tensor::kChunkBytes)) {
      source_.ReleasePages({released_, end});
      released_ = end;
    }
    return ok;
  }

  // A field that occurs twice is merged into the first, whose payload must then
  // be in place for protobuf to overwrite or extend.
  void RestorePendingPayload(TensorProto& tensor) {
    if (const auto payload = payloads_.extract(&tensor)) {
      RestorePayload(payload.mapped(), tensor);
    }
  }
  bool MergeBytes(std::string_view bytes, onnx::AttributeProto& attribute,
                  int depth) {
    if (!bytes.empty() && attribute.has_t() &&
        HasField(bytes, onnx::AttributeProto::kTFieldNumber)) {
      RestorePendingPayload(*attribute.mutable_t());
    }
    return MergeBytes(
        bytes, static_cast<google::protobuf::MessageLite&>(attribute), depth);
  }
  bool MergeBytes(std::string_view bytes, TensorProto& tensor, int depth) {
    const auto it = payloads_.find(&tensor);
    if (it != payloads_.end() && HasField(bytes, it->second.field))
      RestorePendingPayload(tensor);
    return MergeBytes(
        bytes, static_cast<google::protobuf::MessageLite&>(tensor), depth);
  }
  static bool HasField(std::string_view bytes, int field) {
    CodedInputStream in = CreateInputStream(bytes);
    for (uint32_t tag = in.ReadTag(); tag != 0; tag = in.ReadTag()) {
      if (WireFormatLite::GetTagFieldNumber(tag) == field) return true;
      if (!WireFormatLite::SkipField(&in, tag)) break;
    }
    return false;
  }

  bool IsLarge(std::string_view body) const {
    return body.size() >= min_bytes_;
  }

  bool ShouldParseField(const onnx::ModelProto&, int field,
                        std::string_view) const {
    return field == onnx::ModelProto::kGraphFieldNumber;
  }
  bool ParseField(onnx::ModelProto& model, int, std::string_view body,
                  int depth) {
    return ParseMessage(body, *model.mutable_graph(), depth);
  }

  bool ShouldParseField(const onnx::GraphProto&, int field,
                        std::string_view body) const {
    return IsLarge(body) &&
           (field == onnx::GraphProto::kNodeFieldNumber ||
            field == onnx::GraphProto::kInitializerFieldNumber);
  }
  bool ParseField(onnx::GraphProto& graph, int field, std::string_view body,
                  int depth) {
    return field == onnx::GraphProto::kNodeFieldNumber
               ? ParseMessage(body, *graph.add_node(), depth)
               : ParseMessage(body, *graph.add_initializer(), depth);
  }

  bool ShouldParseField(const onnx::NodeProto&, int field,
                        std::string_view body) const {
    return IsLarge(body) && field == onnx::NodeProto::kAttributeFieldNumber;
  }
  bool ParseField(onnx::NodeProto& node, int, std::string_view body,
                  int depth) {
    return ParseMessage(body, *node.add_attribute(), depth);
  }

  bool ShouldParseField(const onnx::AttributeProto&, int field,
                        std::string_view body) const {
    return IsLarge(body) && (field == onnx::AttributeProto::kTFieldNumber ||
                             field == onnx::AttributeProto::kGFieldNumber);
  }
  bool ParseField(onnx::AttributeProto& attribute, int field,
                  std::string_view body, int depth) {
    return field == onnx::AttributeProto::kTFieldNumber
               ? ParseMessage(body, *attribute.mutable_t(), depth)
               : ParseMessage(body, *attribute.mutable_g(), depth);
  }

  bool ShouldParseField(const TensorProto&, int field,
                        std::string_view body) const {
    return IsLarge(body) && (field == TensorProto::kRawDataFieldNumber ||
                             (field == TensorProto::kFloatDataFieldNumber &&
                              body.size() % sizeof(float) == 0) ||
                             (field == TensorProto::kDoubleDataFieldNumber &&
                              body.size() % sizeof(double) == 0));
  }
  bool ParseField(TensorProto& tensor, int field, std::string_view body, int) {
    RestorePendingPayload(tensor);
    const Payload payload{field, body};
    if (tensor.has_raw_data() || tensor.float_data_size() > 0 ||
        tensor.double_data_size() > 0) {
      RestorePayload(payload, tensor);
    } else {
      payloads_[&tensor] = payload;
    }
    return true;
  }

  const MappedFile& source_;
  Payloads& payloads_;
  size_t min_bytes_;
  const char* released_ = source_.bytes().data();
};

}  // namespace

bool ParseModelZeroCopy(const MappedFile& source, onnx::ModelProto& model,
                        Payloads& payloads, size_t min_bytes) {
  const std::string_view bytes = source.bytes();
  if (bytes.size() > std::numeric_limits<int>::max()) return false;
  const bool ok =
      ZeroCopyParser(source, payloads, min_bytes).ParseMessage(bytes, model, 0);
  source.ReleasePages(bytes);
  return ok;
}

void RestorePayload(const Payload& payload, TensorProto& tensor) {
  if (payload.field == TensorProto::kRawDataFieldNumber) {
    tensor.set_raw_data(payload.bytes);
  } else if (payload.field == TensorProto::kFloatDataFieldNumber) {
    AppendPacked(payload.bytes, *tensor.mutable_float_data());
  } else {
    AppendPacked(payload.bytes, *tensor.mutable_double_data());
  }
}

}  // namespace lathe
