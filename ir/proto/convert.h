#ifndef IR_PROTO_CONVERT_H_
#define IR_PROTO_CONVERT_H_

#include <cstdint>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "ir/attributes.h"
#include "ir/graph.h"
#include "ir/tensor.h"
#include "ir/type.h"
#include "onnx/onnx_pb.h"

// Types, tensors and attributes to and from ONNX's messages. ONNX's headers are
// slow to compile: include this file only where messages are handled.

namespace lathe {

OpaqueProto SerializeOpaqueProto(const google::protobuf::MessageLite& message);

template <typename Message>
Message ParseOpaqueProto(const OpaqueProto& opaque_proto) {
  Message message;
  // Opaque protos were serialized by SerializeOpaqueProto, so they parse.
  if (opaque_proto) static_cast<void>(message.ParseFromString(*opaque_proto));
  return message;
}

// `create_dynamic_dim` supplies each axis that has no size of zero or more.
Type TypeFromProto(const onnx::TypeProto& proto,
                   absl::FunctionRef<Dim(int axis, const std::string& label)>
                       create_dynamic_dim);
// The element type or container alone, without any shape.
Type UnshapedTypeFromProto(const onnx::TypeProto& proto);
// `export_dynamic_dim` fills in each axis that is not a constant.
void TypeToProto(
    const Type& type,
    absl::FunctionRef<void(const Dim&, onnx::TensorShapeProto::Dimension&)>
        export_dynamic_dim,
    onnx::TypeProto& proto);

// Reads a tensor whose data is in the message, or else in `payload`.
absl::StatusOr<Tensor> TensorFromProto(const onnx::TensorProto& proto);
absl::StatusOr<Tensor> TensorFromPayload(
    const onnx::TensorProto& proto, size_t payload_bytes,
    std::shared_ptr<const Storage> payload);
void TensorHeaderToProto(const Tensor& tensor, onnx::TensorProto& proto);
void TensorToProto(const Tensor& tensor, onnx::TensorProto& proto);

// Subgraphs are left to the caller: both handle only the attribute's name and
// type.
absl::StatusOr<Attribute> AttributeFromProto(const onnx::AttributeProto& proto);
void AttributeToProto(const Attribute& attribute, onnx::AttributeProto& proto);

// A model with nothing but these versions.
onnx::ModelProto CreateModelHeader(const ModelInfo& info);

// "ai.onnx" is another name of the default domain.
std::string CanonicalizeDomain(const std::string& domain);
OpId GetOpId(const onnx::NodeProto& node);

}  // namespace lathe

#endif  // IR_PROTO_CONVERT_H_
