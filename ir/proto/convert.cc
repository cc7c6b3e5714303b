#include "ir/proto/convert.h"

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/functional/overload.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "ir/limits.h"

namespace lathe {
namespace {

using onnx::AttributeProto;
using onnx::TensorProto;

void ClearShapes(onnx::TypeProto& type) {
  if (type.has_tensor_type()) type.mutable_tensor_type()->clear_shape();
  if (type.has_sequence_type()) {
    ClearShapes(*type.mutable_sequence_type()->mutable_elem_type());
  }
  if (type.has_optional_type()) {
    ClearShapes(*type.mutable_optional_type()->mutable_elem_type());
  }
  if (type.has_map_type()) {
    ClearShapes(*type.mutable_map_type()->mutable_value_type());
  }
}

// The low `width` bytes of each number.
template <typename T>
std::string PackNumbers(const google::protobuf::RepeatedField<T>& numbers,
                        size_t width = sizeof(T)) {
  std::string bytes;
  bytes.reserve(numbers.size() * width);
  for (const T& number : numbers) {
    bytes.append(reinterpret_cast<const char*>(&number), width);
  }
  return bytes;
}

// The low 6 bits of each number, as a bit stream that starts at the lowest bit.
std::string PackSixBits(
    const google::protobuf::RepeatedField<int32_t>& numbers) {
  std::string bytes;
  uint32_t pending = 0;
  int pending_bit_count = 0;
  for (const int32_t number : numbers) {
    pending |= (number & 0x3FU) << pending_bit_count;
    pending_bit_count += 6;
    if (pending_bit_count < 8) continue;
    bytes.push_back(static_cast<char>(pending));
    pending >>= 8;
    pending_bit_count -= 8;
  }
  if (pending_bit_count > 0) bytes.push_back(static_cast<char>(pending));
  return bytes;
}

std::string GetInlineBytes(const TensorProto& proto) {
  if (proto.has_raw_data()) return proto.raw_data();
  const auto dtype = static_cast<DataType>(proto.data_type());
  if (GetBitWidth(dtype) == 6) return PackSixBits(proto.int32_data());
  switch (dtype) {
    case DataType::kFloat32:
    case DataType::kComplex64:
      return PackNumbers(proto.float_data());
    case DataType::kFloat64:
    case DataType::kComplex128:
      return PackNumbers(proto.double_data());
    case DataType::kInt64:
      return PackNumbers(proto.int64_data());
    case DataType::kUint32:
    case DataType::kUint64:
      return PackNumbers(proto.uint64_data(), GetByteSize(dtype, 1));
    // Types of 2 and 4 bits come packed, a byte to a number.
    default:
      return PackNumbers(proto.int32_data(), GetByteSize(dtype, 1));
  }
}

Ints GetDims(const TensorProto& proto) {
  return {proto.dims().begin(), proto.dims().end()};
}

// `actual_size` counts strings for a string tensor, and bytes otherwise.
absl::Status CheckSize(const TensorProto& proto, size_t actual_size) {
  const auto make_error = [&](const auto&... parts) {
    return absl::InvalidArgumentError(
        absl::StrCat("tensor '", proto.name(), "' ", parts...));
  };
  if (proto.dims_size() > kMaxRank) {
    return make_error("has rank ", proto.dims_size(), "; the limit is ",
                      kMaxRank);
  }
  const auto dtype = static_cast<DataType>(proto.data_type());
  const bool strings = dtype == DataType::kString;
  if (!strings && GetBitWidth(dtype) == 0) {
    return make_error("has the unknown element type ", proto.data_type());
  }
  const std::optional<int64_t> count = CountElements(proto.dims());
  const int64_t expected_size =
      strings ? count.value_or(0) : GetByteSize(dtype, count.value_or(0));
  if (count && std::cmp_equal(expected_size, actual_size))
    return absl::OkStatus();
  const std::string shape = absl::StrCat(GetDataTypeName(dtype), "[",
                                         absl::StrJoin(proto.dims(), ","), "]");
  if (!count) return make_error("has the impossible shape ", shape);
  return make_error("holds ", actual_size, strings ? " strings" : " bytes",
                    ", but its shape ", shape, " needs ", expected_size);
}

}  // namespace

OpaqueProto SerializeOpaqueProto(const google::protobuf::MessageLite& message) {
  std::string bytes = message.SerializeAsString();
  if (bytes.empty()) return nullptr;
  return std::make_shared<std::string>(std::move(bytes));
}

Type UnshapedTypeFromProto(const onnx::TypeProto& proto) {
  if (proto.has_tensor_type()) {
    return {.dtype = static_cast<DataType>(proto.tensor_type().elem_type())};
  }
  if (proto.value_case() == onnx::TypeProto::VALUE_NOT_SET) return {};
  onnx::TypeProto container = proto;
  ClearShapes(container);
  return {.container = SerializeOpaqueProto(container)};
}

Type TypeFromProto(const onnx::TypeProto& proto,
                   absl::FunctionRef<Dim(int axis, const std::string& label)>
                       create_dynamic_dim) {
  Type type = UnshapedTypeFromProto(proto);
  const auto& dims = proto.tensor_type().shape().dim();
  if (!proto.tensor_type().has_shape() || dims.size() > kMaxRank) return type;
  Shape& shape = type.shape.emplace();
  shape.reserve(dims.size());
  for (int axis = 0; axis < dims.size(); ++axis) {
    const bool is_static =
        dims[axis].has_dim_value() && dims[axis].dim_value() >= 0;
    shape.push_back(is_static
                        ? dims[axis].dim_value()
                        : create_dynamic_dim(axis, dims[axis].dim_param()));
  }
  return type;
}

void TypeToProto(
    const Type& type,
    absl::FunctionRef<void(const Dim&, onnx::TensorShapeProto::Dimension&)>
        export_dynamic_dim,
    onnx::TypeProto& proto) {
  if (type.container) proto = ParseOpaqueProto<onnx::TypeProto>(type.container);
  if (type.dtype == DataType::kUndefined) return;
  proto.mutable_tensor_type()->set_elem_type(static_cast<int>(type.dtype));
  if (!type.shape) return;
  onnx::TensorShapeProto& shape = *proto.mutable_tensor_type()->mutable_shape();
  for (const Dim& dim : *type.shape) {
    if (const std::optional<int64_t> size = dim.constant()) {
      shape.add_dim()->set_dim_value(*size);
    } else {
      export_dynamic_dim(dim, *shape.add_dim());
    }
  }
}

absl::StatusOr<Tensor> TensorFromProto(const TensorProto& proto) {
  const auto dtype = static_cast<DataType>(proto.data_type());
  if (dtype == DataType::kString) {
    ABSL_RETURN_IF_ERROR(CheckSize(proto, proto.string_data_size()));
    return Tensor::FromStrings(GetDims(proto), {proto.string_data().begin(),
                                                proto.string_data().end()});
  }
  std::string bytes = GetInlineBytes(proto);
  ABSL_RETURN_IF_ERROR(CheckSize(proto, bytes.size()));
  return Tensor::FromBytes(dtype, GetDims(proto), std::move(bytes));
}

absl::StatusOr<Tensor> TensorFromPayload(
    const TensorProto& proto, size_t payload_bytes,
    std::shared_ptr<const Storage> payload) {
  const auto dtype = static_cast<DataType>(proto.data_type());
  if (dtype == DataType::kString) return TensorFromProto(proto);
  ABSL_RETURN_IF_ERROR(CheckSize(proto, payload_bytes));
  return Tensor(dtype, GetDims(proto), std::move(payload));
}

void TensorHeaderToProto(const Tensor& tensor, TensorProto& proto) {
  proto.set_data_type(static_cast<int>(tensor.dtype()));
  proto.mutable_dims()->Assign(tensor.dims().begin(), tensor.dims().end());
}

void TensorToProto(const Tensor& tensor, TensorProto& proto) {
  TensorHeaderToProto(tensor, proto);
  if (tensor.dtype() == DataType::kString) {
    proto.mutable_string_data()->Assign(tensor.strings().begin(),
                                        tensor.strings().end());
  } else {
    proto.set_raw_data(tensor.Read().view);
  }
}

absl::StatusOr<Attribute> AttributeFromProto(const AttributeProto& proto) {
  Attribute attribute{.name = proto.name()};
  // A reference has no value of its own, whatever its type says.
  switch (proto.has_ref_attr_name() ? AttributeProto::UNDEFINED
                                    : proto.type()) {
    case AttributeProto::INT:
      attribute.value = proto.i();
      break;
    case AttributeProto::FLOAT:
      attribute.value = proto.f();
      break;
    case AttributeProto::STRING:
      attribute.value = proto.s();
      break;
    case AttributeProto::INTS:
      attribute.value = Ints(proto.ints().begin(), proto.ints().end());
      break;
    case AttributeProto::FLOATS:
      attribute.value =
          std::vector(proto.floats().begin(), proto.floats().end());
      break;
    case AttributeProto::STRINGS:
      attribute.value =
          std::vector(proto.strings().begin(), proto.strings().end());
      break;
    case AttributeProto::TENSOR: {
      ABSL_ASSIGN_OR_RETURN(attribute.value, TensorFromProto(proto.t()));
      break;
    }
    case AttributeProto::GRAPH:
      attribute.value = BlockId();
      break;
    case AttributeProto::GRAPHS:
      attribute.value = std::vector<BlockId>();
      break;
    default:
      attribute.opaque_proto = SerializeOpaqueProto(proto);
      return attribute;
  }
  if (proto.has_doc_string() || !proto.unknown_fields().empty()) {
    AttributeProto extra_fields;
    if (proto.has_doc_string()) extra_fields.set_doc_string(proto.doc_string());
    extra_fields.mutable_unknown_fields()->MergeFrom(proto.unknown_fields());
    attribute.opaque_proto = SerializeOpaqueProto(extra_fields);
  }
  return attribute;
}

void AttributeToProto(const Attribute& attribute, AttributeProto& proto) {
  if (attribute.opaque_proto)
    proto = ParseOpaqueProto<AttributeProto>(attribute.opaque_proto);
  proto.set_name(attribute.name);
  std::visit(absl::Overload{
                 [](std::monostate) {},
                 [&](int64_t value) {
                   proto.set_type(AttributeProto::INT);
                   proto.set_i(value);
                 },
                 [&](float value) {
                   proto.set_type(AttributeProto::FLOAT);
                   proto.set_f(value);
                 },
                 [&](const std::string& value) {
                   proto.set_type(AttributeProto::STRING);
                   proto.set_s(value);
                 },
                 [&](const Tensor& value) {
                   proto.set_type(AttributeProto::TENSOR);
                   TensorToProto(value, *proto.mutable_t());
                 },
                 [&](const Ints& list) {
                   proto.set_type(AttributeProto::INTS);
                   proto.mutable_ints()->Assign(list.begin(), list.end());
                 },
                 [&](const std::vector<float>& list) {
                   proto.set_type(AttributeProto::FLOATS);
                   proto.mutable_floats()->Assign(list.begin(), list.end());
                 },
                 [&](const std::vector<std::string>& list) {
                   proto.set_type(AttributeProto::STRINGS);
                   proto.mutable_strings()->Assign(list.begin(), list.end());
                 },
                 [&](BlockId) { proto.set_type(AttributeProto::GRAPH); },
                 [&](const std::vector<BlockId>&) {
                   proto.set_type(AttributeProto::GRAPHS);
                 },
             },
             attribute.value);
}

onnx::ModelProto CreateModelHeader(const ModelInfo& info) {
  onnx::ModelProto header;
  header.set_ir_version(info.ir_version);
  for (const auto& [domain, version] : info.opsets) {
    onnx::OperatorSetIdProto& opset = *header.add_opset_import();
    opset.set_domain(domain);
    opset.set_version(version);
  }
  return header;
}

std::string CanonicalizeDomain(const std::string& domain) {
  return domain == "ai.onnx" ? "" : domain;
}

OpId GetOpId(const onnx::NodeProto& node) {
  return {CanonicalizeDomain(node.domain()), node.op_type(), node.overload()};
}

}  // namespace lathe
