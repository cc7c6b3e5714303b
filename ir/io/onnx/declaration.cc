#include "ir/io/onnx/declaration.h"

#include <optional>
#include <string>

#include "ir/proto/convert.h"

namespace lathe {

Type GetDeclaredType(const OpaqueProto& declaration) {
  return TypeFromProto(
      ParseOpaqueProto<onnx::ValueInfoProto>(declaration).type(),
      [](int, const std::string& label) {
        return Dim::CreateSymbol(Dim::kDefaultSample, label);
      });
}

std::optional<OpaqueProto> TransposeDeclaration(const OpaqueProto& declaration,
                                                const Permutation& order) {
  auto info = ParseOpaqueProto<onnx::ValueInfoProto>(declaration);
  if (!info.type().tensor_type().has_shape()) return declaration;
  onnx::TensorShapeProto& shape =
      *info.mutable_type()->mutable_tensor_type()->mutable_shape();
  if (shape.dim_size() != order.rank()) return std::nullopt;
  const onnx::TensorShapeProto old = shape;
  for (int axis = 0; axis < order.rank(); ++axis)
    *shape.mutable_dim(axis) = old.dim(static_cast<int>(order[axis]));
  return SerializeOpaqueProto(info);
}

}  // namespace lathe
