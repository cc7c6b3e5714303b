#include "ir/io/tensorflow/graph_def.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <limits>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/text_format.h"
#include "google/protobuf/wire_format_lite.h"
#include "ir/elements.h"
#include "ir/io/file/mapped_file.h"
#include "ir/io/tensorflow/schema.pb.h"
#include "ir/limits.h"
#include "ir/proto/convert.h"
#include "ir/proto/text_format.h"

namespace lathe::tf {
namespace {

constexpr int64_t kMaxFileBytes = std::numeric_limits<int32_t>::max();
// A constant may list its repeated last element once, so a small file can hold
// a huge one. Past this size it is not expanded.
constexpr int64_t kMaxRepeatedBytes = 32 << 20;
constexpr int64_t kSmallTensorBytes = 1024;

constexpr std::pair<schema::DataType, DataType> kDataTypes[] = {
    {schema::DT_FLOAT, DataType::kFloat32},
    {schema::DT_DOUBLE, DataType::kFloat64},
    {schema::DT_HALF, DataType::kFloat16},
    {schema::DT_INT8, DataType::kInt8},
    {schema::DT_INT16, DataType::kInt16},
    {schema::DT_INT32, DataType::kInt32},
    {schema::DT_INT64, DataType::kInt64},
    {schema::DT_UINT8, DataType::kUint8},
    {schema::DT_UINT16, DataType::kUint16},
    {schema::DT_UINT32, DataType::kUint32},
    {schema::DT_UINT64, DataType::kUint64},
    {schema::DT_BOOL, DataType::kBool},
    {schema::DT_STRING, DataType::kString}};

DataType ConvertToIrType(schema::DataType dtype) {
  for (const auto& [tf_type, ir_type] : kDataTypes) {
    if (tf_type == dtype) return ir_type;
  }
  return DataType::kUndefined;
}

schema::DataType ConvertToTfType(DataType dtype) {
  for (const auto& [tf_type, ir_type] : kDataTypes) {
    if (ir_type == dtype) return tf_type;
  }
  return schema::DT_INVALID;
}

// A prefix of elements, whose last element repeats indefinitely.
class RepeatingStorage final : public Storage {
 public:
  RepeatingStorage(std::string head, size_t width)
      : head_(std::move(head)), width_(width) {
    if (head_.empty()) head_.resize(width);
  }

  Bytes Read(size_t offset, size_t size) const override {
    std::string bytes = head_.substr(std::min(offset, head_.size()), size);
    bytes.reserve(size);
    while (bytes.size() < size) bytes.append(head_, head_.size() - width_);
    return Bytes::Own(std::move(bytes));
  }

 private:
  std::string head_;
  size_t width_;
};

// The low `width` bytes of each value.
template <typename List>
std::string PackLowBytes(const List& values, size_t width) {
  std::string bytes;
  for (const auto value : values)
    bytes.append(reinterpret_cast<const char*>(&value), width);
  return bytes;
}

// Calls `visit` with the field that lists elements of that type.
template <typename Visitor>
void VisitValues(schema::TensorProto& proto, DataType dtype,
                 const Visitor& visit) {
  switch (dtype) {
    case DataType::kFloat16:
      return visit(*proto.mutable_half_val());
    case DataType::kFloat32:
      return visit(*proto.mutable_float_val());
    case DataType::kFloat64:
      return visit(*proto.mutable_double_val());
    case DataType::kInt64:
      return visit(*proto.mutable_int64_val());
    case DataType::kUint32:
      return visit(*proto.mutable_uint32_val());
    case DataType::kUint64:
      return visit(*proto.mutable_uint64_val());
    case DataType::kBool:
      return visit(*proto.mutable_bool_val());
    default:
      return visit(*proto.mutable_int_val());
  }
}

PartialShape ShapeFromProto(const schema::TensorShapeProto& proto) {
  if (proto.unknown_rank()) return {};
  Ints dims;
  for (const auto& dim : proto.dim()) dims.push_back(dim.size());
  return {dims};
}

void ShapeToProto(const PartialShape& shape, schema::TensorShapeProto& proto) {
  if (!shape.dims) return proto.set_unknown_rank(true);
  for (const int64_t size : *shape.dims) proto.add_dim()->set_size(size);
}

// The bytes that a node was parsed from. Empty for text.
struct NodeSource {
  const MappedFile& source;
  std::string_view bytes;
};

// Leaves a large tensor in the file. Returns std::monostate for one that can
// only pass through.
absl::StatusOr<Attr::Value> ConsumeTensor(schema::TensorProto& proto,
                                          const NodeSource& origin) {
  const DataType dtype = ConvertToIrType(proto.dtype());
  if (dtype == DataType::kUndefined) return std::monostate();
  const Ints dims =
      ShapeFromProto(proto.tensor_shape()).dims.value_or(Ints{-1});
  const int64_t count = CountElements(dims).value_or(-1);
  if (count < 0 || dims.size() > kMaxRank)
    return absl::InvalidArgumentError(absl::StrCat(
        "has an impossible shape [", absl::StrJoin(dims, ","), "]"));
  const int64_t size = GetByteSize(dtype, count), width = GetByteSize(dtype, 1);
  if (dtype == DataType::kString) {
    if (proto.string_val_size() != count) return std::monostate();
    return Tensor::FromStrings(
        dims, {proto.string_val().begin(), proto.string_val().end()});
  }
  if (proto.tensor_content().empty()) {
    std::string head;
    VisitValues(proto, dtype, [&](const auto& values) {
      head = PackLowBytes(values, width);
    });
    if (size - std::ssize(head) > kMaxRepeatedBytes) return std::monostate();
    return Tensor(dtype, dims,
                  std::make_shared<RepeatingStorage>(std::move(head), width));
  }
  if (std::ssize(proto.tensor_content()) != size) {
    return absl::InvalidArgumentError(
        absl::StrCat("has ", proto.tensor_content().size(),
                     " bytes, but its shape requires ", size));
  }
  if (size <= kSmallTensorBytes)
    return Tensor::FromBytes(dtype, dims, proto.tensor_content());
  if (origin.bytes.empty())
    return Tensor::FromBytes(dtype, dims,
                             std::move(*proto.mutable_tensor_content()));
  const void* start = memmem(origin.bytes.data(), origin.bytes.size(),
                             proto.tensor_content().data(), size);
  return Tensor(dtype, dims,
                origin.source.CreateStorage({static_cast<const char*>(start),
                                             static_cast<size_t>(size)}));
}

Attr::Value ListFromProto(const schema::AttrValue::ListValue& list) {
  if (list.s_size() > 0)
    return std::vector<std::string>(list.s().begin(), list.s().end());
  if (list.type_size() > 0) {
    std::vector<DataType> types;
    for (const int type : list.type())
      types.push_back(ConvertToIrType(static_cast<schema::DataType>(type)));
    return types;
  }
  if (list.i_size() == 0 && list.ByteSizeLong() > 0) return std::monostate();
  return Ints(list.i().begin(), list.i().end());
}

absl::StatusOr<Attr> ConsumeAttr(schema::AttrValue& proto,
                                 const NodeSource& origin) {
  Attr attr;
  if (proto.has_b()) attr.value = proto.b();
  if (proto.has_i()) attr.value = int64_t{proto.i()};
  if (proto.has_f()) attr.value = proto.f();
  if (proto.has_s()) attr.value = proto.s();
  if (proto.has_type()) attr.value = ConvertToIrType(proto.type());
  if (proto.has_shape()) attr.value = ShapeFromProto(proto.shape());
  if (proto.has_list()) attr.value = ListFromProto(proto.list());
  const bool large =
      std::ssize(proto.tensor().tensor_content()) > kSmallTensorBytes;
  if (proto.has_tensor()) {
    ABSL_ASSIGN_OR_RETURN(attr.value,
                          ConsumeTensor(*proto.mutable_tensor(), origin));
  }
  const auto* tensor = std::get_if<Tensor>(&attr.value);
  if (!large || !tensor || tensor->dtype() == DataType::kString) {
    attr.serialized = std::make_shared<std::string>(proto.SerializeAsString());
  }
  return attr;
}

absl::StatusOr<NodeDef> ConsumeNode(schema::NodeDef& proto,
                                    const NodeSource& origin) {
  NodeDef node{.name = proto.name(),
               .op = proto.op(),
               .inputs = {proto.input().begin(), proto.input().end()},
               .device = proto.device()};
  if (node.name.empty() || node.op.empty()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "a node has no name or no operator (name '", node.name, "', op '",
        node.op, "'); the input may not be a GraphDef"));
  }
  for (schema::NamedAttr& entry : *proto.mutable_attr()) {
    absl::StatusOr<Attr> attr = ConsumeAttr(*entry.mutable_value(), origin);
    if (!attr.ok()) {
      return absl::InvalidArgumentError(absl::StrCat(
          "the tensor of node '", node.name, "' ", attr.status().message()));
    }
    node.attrs[entry.key()] = *std::move(attr);
  }
  if (proto.has_experimental_type())
    node.full_type = SerializeOpaqueProto(proto.experimental_type());
  proto.clear_name();
  proto.clear_op();
  proto.clear_input();
  proto.clear_device();
  proto.clear_attr();
  proto.clear_experimental_type();
  node.other_fields = SerializeOpaqueProto(proto);
  return node;
}

// Scalars, as TensorFlow has them, and large stored floats that are all equal.
bool IsWrittenAsOneValue(const Tensor& tensor) {
  return tensor.rank() == 0 ||
         (tensor.byte_size() > kSmallTensorBytes && IsFloat(tensor.dtype()) &&
          tensor.depth() == 0 && tensor.GetSplatValue());
}

Rope EncodeTensor(const Tensor& tensor) {
  schema::TensorProto proto;
  proto.set_dtype(ConvertToTfType(tensor.dtype()));
  ShapeToProto({tensor.dims()}, *proto.mutable_tensor_shape());
  Rope content;
  if (tensor.dtype() == DataType::kString) {
    proto.mutable_string_val()->Assign(tensor.strings().begin(),
                                       tensor.strings().end());
  } else if (IsWrittenAsOneValue(tensor)) {
    const Tensor first = Tensor::FromBytes(
        tensor.dtype(), {},
        std::string(tensor.Read(0, GetByteSize(tensor.dtype(), 1)).view));
    VisitValues(proto, tensor.dtype(), [&](auto& values) {
      using Element = typename std::decay_t<decltype(values)>::value_type;
      if (tensor.dtype() == DataType::kFloat16)
        return values.Add(static_cast<Element>(
            LoadElement<uint16_t>(first.Read().view.data(), 0)));
      if (IsFloat(tensor.dtype()))
        return values.Add(static_cast<Element>(first.ToDoubles()[0]));
      values.Add(static_cast<Element>(first.ToInts()[0]));
    });
  } else {
    content.Append(tensor);
  }
  Rope message(proto.SerializeAsString());
  if (content.size() > 0)
    message.AppendField(schema::TensorProto::kTensorContentFieldNumber,
                        content);
  return message;
}

Rope EncodeAttr(const Attr& attr) {
  if (attr.serialized) return Rope(*attr.serialized);
  const Attr::Value* value = &attr.value;
  schema::AttrValue proto;
  if (const auto* b = std::get_if<bool>(value)) proto.set_b(*b);
  if (const auto* i = std::get_if<int64_t>(value)) proto.set_i(*i);
  if (const auto* f = std::get_if<float>(value)) proto.set_f(*f);
  if (const auto* s = std::get_if<std::string>(value)) proto.set_s(*s);
  if (const auto* type = std::get_if<DataType>(value))
    proto.set_type(ConvertToTfType(*type));
  if (const auto* shape = std::get_if<PartialShape>(value))
    ShapeToProto(*shape, *proto.mutable_shape());
  if (const auto* list = std::get_if<Ints>(value))
    proto.mutable_list()->mutable_i()->Assign(list->begin(), list->end());
  if (const auto* list = std::get_if<std::vector<std::string>>(value))
    proto.mutable_list()->mutable_s()->Assign(list->begin(), list->end());
  if (const auto* list = std::get_if<std::vector<DataType>>(value)) {
    for (const DataType type : *list)
      proto.mutable_list()->add_type(ConvertToTfType(type));
  }
  Rope message(proto.SerializeAsString());
  if (const auto* tensor = std::get_if<Tensor>(value))
    message.AppendField(schema::AttrValue::kTensorFieldNumber,
                        EncodeTensor(*tensor));
  return message;
}

Rope EncodeNode(const NodeDef& node) {
  using Fields = schema::NodeDef;
  Rope message;
  message.AppendField(Fields::kNameFieldNumber, node.name);
  message.AppendField(Fields::kOpFieldNumber, node.op);
  for (const std::string& input : node.inputs)
    message.AppendField(Fields::kInputFieldNumber, input);
  if (!node.device.empty())
    message.AppendField(Fields::kDeviceFieldNumber, node.device);
  for (const auto& [key, attr] : node.attrs) {
    Rope entry;
    entry.AppendField(schema::NamedAttr::kKeyFieldNumber, key);
    entry.AppendField(schema::NamedAttr::kValueFieldNumber, EncodeAttr(attr));
    message.AppendField(Fields::kAttrFieldNumber, entry);
  }
  if (node.full_type)
    message.AppendField(Fields::kExperimentalTypeFieldNumber, *node.full_type);
  if (node.other_fields) message.Append(*node.other_fields);
  return message;
}

bool LooksLikeText(std::string_view bytes) {
  bytes = SkipProtobufComments(StripByteOrderMark(bytes));
  for (const std::string_view field : {"node", "versions", "library"}) {
    if (!bytes.starts_with(field)) continue;
    const std::string_view rest =
        absl::StripLeadingAsciiWhitespace(bytes.substr(field.size()));
    return rest.find_first_of("{:<") == 0;
  }
  return false;
}

// One node at a time, so that no more than one weight is in memory.
absl::Status ParseBinary(const MappedFile& source, std::vector<NodeDef>& nodes,
                         schema::GraphDef& rest) {
  using Wire = google::protobuf::internal::WireFormatLite;
  const absl::Status corrupt_error =
      absl::InvalidArgumentError("the GraphDef is truncated or damaged");
  const std::string_view bytes = source.bytes();
  google::protobuf::io::CodedInputStream in(
      reinterpret_cast<const uint8_t*>(bytes.data()),
      static_cast<int>(bytes.size()));
  for (int start = 0; start < std::ssize(bytes); start = in.CurrentPosition()) {
    const uint32_t tag = in.ReadTag();
    if (!Wire::SkipField(&in, tag)) return corrupt_error;
    const std::string_view field =
        bytes.substr(start, in.CurrentPosition() - start);
    if (!rest.MergeFromString(field)) return corrupt_error;
    if (rest.node().empty()) continue;
    ABSL_ASSIGN_OR_RETURN(nodes.emplace_back(),
                          ConsumeNode(*rest.mutable_node(0), {source, field}));
    rest.clear_node();
    if (std::ssize(field) > kSmallTensorBytes) source.ReleasePages(field);
  }
  return absl::OkStatus();
}

// Whether `prefix`, which ends in a tag, is followed by a length and then by a
// first field that has a length too.
bool StartsWithMessage(std::string_view bytes, std::string_view prefix) {
  if (!absl::ConsumePrefix(&bytes, prefix)) return false;
  const auto* last = std::ranges::find_if(
      bytes, [](char c) { return static_cast<uint8_t>(c) < 0x80; });
  return bytes.end() - last > 1 && last[1] == '\x0a';
}

}  // namespace

TensorName TensorName::Parse(std::string_view text) {
  if (text.starts_with('^')) return {text.substr(1), kControl};
  const size_t colon = text.rfind(':');
  int port = 0;
  const bool numbered = colon != std::string_view::npos &&
                        absl::SimpleAtoi(text.substr(colon + 1), &port) &&
                        absl::ascii_isdigit(text[colon + 1]);
  return numbered ? TensorName{text.substr(0, colon), port} : TensorName{text};
}

std::string TensorName::ToString() const {
  if (port == kControl) return absl::StrCat("^", node);
  return port == 0 ? std::string(node) : absl::StrCat(node, ":", port);
}

bool HasDataType(DataType dtype) {
  return ConvertToTfType(dtype) != schema::DT_INVALID;
}

bool LooksLikeGraphDef(std::string_view bytes) {
  // The tag of the first node, its length, and then the tag of its name.
  return StartsWithMessage(bytes, "\x0a") || LooksLikeText(bytes);
}

bool LooksLikeSavedModel(std::string_view bytes) {
  // Version 1, and then a MetaGraph. In ONNX that second field is a name.
  return bytes.starts_with("saved_model_schema_version") ||
         StartsWithMessage(bytes, "\x08\x01\x12");
}

absl::StatusOr<GraphDef> ParseGraphDef(const MappedFile& source) {
  if (std::ssize(source.bytes()) > kMaxFileBytes)
    return absl::InvalidArgumentError(
        absl::StrCat("the GraphDef has ", source.bytes().size(),
                     " bytes, which exceeds protobuf's 2 GB"));
  GraphDef graph;
  schema::GraphDef rest;
  if (LooksLikeText(source.bytes())) {
    ABSL_RETURN_IF_ERROR(
        ParseProtobufText(StripByteOrderMark(source.bytes()), rest));
    for (schema::NodeDef& node : *rest.mutable_node()) {
      ABSL_ASSIGN_OR_RETURN(graph.nodes.emplace_back(),
                            ConsumeNode(node, {source}));
    }
    rest.clear_node();
  } else {
    ABSL_RETURN_IF_ERROR(ParseBinary(source, graph.nodes, rest));
  }
  graph.producer = rest.versions().producer();
  graph.other_fields = SerializeOpaqueProto(rest);
  return graph;
}

Rope EncodeGraphDef(const GraphDef& graph) {
  Rope message;
  for (const NodeDef& node : graph.nodes)
    message.AppendField(schema::GraphDef::kNodeFieldNumber, EncodeNode(node));
  schema::GraphDef header;
  if (graph.producer > 0)
    header.mutable_versions()->set_producer(graph.producer);
  message.Append(graph.other_fields ? *graph.other_fields
                                    : header.SerializeAsString());
  return message;
}

absl::StatusOr<std::string> PrintGraphDef(const std::string& encoded) {
  schema::GraphDef proto;
  if (!proto.ParseFromString(encoded))
    return absl::InternalError("the graph does not parse as written");
  const size_t size = proto.ByteSizeLong();
  proto.DiscardUnknownFields();
  std::string text;
  if (proto.ByteSizeLong() != size ||
      !google::protobuf::TextFormat::PrintToString(proto, &text)) {
    return absl::InvalidArgumentError(
        "the GraphDef has unknown fields, which only the binary format can "
        "keep");
  }
  return text;
}

}  // namespace lathe::tf
