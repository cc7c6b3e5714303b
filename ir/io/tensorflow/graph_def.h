#ifndef IR_IO_TENSORFLOW_GRAPH_DEF_H_
#define IR_IO_TENSORFLOW_GRAPH_DEF_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/io/file/mapped_file.h"
#include "ir/io/file/rope.h"
#include "ir/type.h"

namespace lathe::tf {

// A GraphDef as plain structures, so that only one file includes protobuf.

struct PartialShape {
  std::optional<Ints>
      dims;  // Empty for an unknown rank; -1 for a dynamic axis.
};

struct Attr {
  // std::monostate is a kind, or an element type, that only `serialized`
  // describes.
  using Value = std::variant<std::monostate, bool, int64_t, float, std::string,
                             DataType, PartialShape, Tensor, Ints,
                             std::vector<std::string>, std::vector<DataType>>;

  Value value;
  // The original bytes. If set, they are written instead of `value`.
  OpaqueProto serialized = nullptr;
};

using Attrs = std::map<std::string, Attr>;

struct NodeDef {
  // Null if absent or of another kind.
  template <typename T>
  const T* Get(const std::string& key) const {
    const auto it = attrs.find(key);
    return it == attrs.end() ? nullptr : std::get_if<T>(&it->second.value);
  }

  std::string name, op;
  std::vector<std::string> inputs;
  Attrs attrs;
  std::string device;
  OpaqueProto full_type;     // Of its results.
  OpaqueProto other_fields;  // Debugging information and unknown fields.
};

struct GraphDef {
  std::vector<NodeDef> nodes;
  int producer = 0;  // The version of TensorFlow's graph format.
  // Versions, functions and unknown fields. If null, `producer` is written.
  OpaqueProto other_fields;
};

// A node's result: "name", "name:1", or "^name" for a control edge.
struct TensorName {
  static constexpr int kControl = -1;
  static TensorName Parse(std::string_view text);
  // Without ":0".
  std::string ToString() const;

  std::string_view node;
  int port = 0;
};

// Whether TensorFlow has the element type.
bool HasDataType(DataType dtype);

// Whether a file starts as a GraphDef does, binary or text. No ONNX model does.
bool LooksLikeGraphDef(std::string_view bytes);
bool LooksLikeSavedModel(std::string_view bytes);

// Large weights stay in `source`.
absl::StatusOr<GraphDef> ParseGraphDef(const MappedFile& source);
Rope EncodeGraphDef(const GraphDef& graph);
// Fails rather than lose fields that have no name in schema.proto.
absl::StatusOr<std::string> PrintGraphDef(const std::string& encoded);

}  // namespace lathe::tf

#endif  // IR_IO_TENSORFLOW_GRAPH_DEF_H_
