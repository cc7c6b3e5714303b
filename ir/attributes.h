#ifndef IR_ATTRIBUTES_H_
#define IR_ATTRIBUTES_H_

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/types/span.h"
#include "ir/tensor.h"
#include "ir/type.h"
#include "support/id.h"

namespace lathe {

struct Attribute {
  // std::monostate is a kind that only `opaque_proto` describes.
  using Value = std::variant<std::monostate, int64_t, float, std::string,
                             Tensor, BlockId, Ints, std::vector<float>,
                             std::vector<std::string>, std::vector<BlockId>>;

  std::string name;
  Value value;
  OpaqueProto opaque_proto = nullptr;
};

// A node's attributes. Immutable, and cheap to copy.
class Attributes {
 public:
  Attributes() = default;
  Attributes(std::initializer_list<Attribute> list)
      : Attributes(std::vector(list)) {}
  explicit Attributes(std::vector<Attribute> list);

  absl::Span<const Attribute> AsSpan() const {
    return list_ ? absl::MakeConstSpan(*list_) : absl::Span<const Attribute>();
  }
  const Attribute* Find(std::string_view name) const;
  // Null if absent or of another type.
  template <typename T>
  const T* Get(std::string_view name) const {
    const Attribute* attribute = Find(name);
    return attribute ? std::get_if<T>(&attribute->value) : nullptr;
  }
  int64_t GetInt(std::string_view name, int64_t default_value) const;
  float GetFloat(std::string_view name, float default_value) const;
  std::string_view GetString(std::string_view name,
                             std::string_view default_value) const;
  Ints GetInts(std::string_view name, Ints default_value = {}) const;
  // The subgraphs, in the order of the attributes.
  std::vector<BlockId> GetBlocks() const;

  Attributes CopyWith(std::string_view name, Attribute::Value value) const;
  Attributes CopyWithout(std::string_view name) const;

  // Whether both mean the same, in whatever order. Floats compare by bits.
  friend bool operator==(const Attributes& a, const Attributes& b);

 private:
  std::shared_ptr<const std::vector<Attribute>> list_;
};

}  // namespace lathe

#endif  // IR_ATTRIBUTES_H_
