#include "ir/attributes.h"

#include <bit>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"

namespace lathe {
namespace {

bool HasSameBits(float a, float b) {
  return std::bit_cast<uint32_t>(a) == std::bit_cast<uint32_t>(b);
}

bool HasSameValue(const Attribute& a, const Attribute& b) {
  if (a.value.index() != b.value.index()) return false;
  if (std::holds_alternative<std::monostate>(a.value)) {
    return a.opaque_proto && b.opaque_proto &&
           *a.opaque_proto == *b.opaque_proto;
  }
  if (const auto* number = std::get_if<float>(&a.value)) {
    return HasSameBits(*number, std::get<float>(b.value));
  }
  if (const auto* list = std::get_if<std::vector<float>>(&a.value)) {
    return absl::c_equal(*list, std::get<std::vector<float>>(b.value),
                         HasSameBits);
  }
  return a.value == b.value;
}

}  // namespace

Attributes::Attributes(std::vector<Attribute> list) {
  if (list.empty()) return;
  list_ = std::make_shared<std::vector<Attribute>>(std::move(list));
}

const Attribute* Attributes::Find(std::string_view name) const {
  for (const Attribute& attribute : AsSpan()) {
    if (attribute.name == name) return &attribute;
  }
  return nullptr;
}

int64_t Attributes::GetInt(std::string_view name, int64_t default_value) const {
  const auto* value = Get<int64_t>(name);
  return value ? *value : default_value;
}

float Attributes::GetFloat(std::string_view name, float default_value) const {
  const auto* value = Get<float>(name);
  return value ? *value : default_value;
}

std::string_view Attributes::GetString(std::string_view name,
                                       std::string_view default_value) const {
  const auto* value = Get<std::string>(name);
  return value ? *value : default_value;
}

Ints Attributes::GetInts(std::string_view name, Ints default_value) const {
  if (const auto* value = Get<Ints>(name)) return *value;
  return default_value;
}

std::vector<BlockId> Attributes::GetBlocks() const {
  std::vector<BlockId> blocks;
  for (const Attribute& attribute : AsSpan()) {
    if (const auto* block = std::get_if<BlockId>(&attribute.value)) {
      blocks.push_back(*block);
    }
    if (const auto* list =
            std::get_if<std::vector<BlockId>>(&attribute.value)) {
      blocks.insert(blocks.end(), list->begin(), list->end());
    }
  }
  return blocks;
}

Attributes Attributes::CopyWith(std::string_view name,
                                Attribute::Value value) const {
  std::vector<Attribute> list(AsSpan().begin(), AsSpan().end());
  Attribute attribute{std::string(name), std::move(value)};
  if (const Attribute* old = Find(name)) {
    list[old - AsSpan().data()] = std::move(attribute);
  } else {
    list.push_back(std::move(attribute));
  }
  return Attributes(std::move(list));
}

Attributes Attributes::CopyWithout(std::string_view name) const {
  std::vector<Attribute> list(AsSpan().begin(), AsSpan().end());
  std::erase_if(list, [&](const Attribute& a) { return a.name == name; });
  return Attributes(std::move(list));
}

bool operator==(const Attributes& a, const Attributes& b) {
  return a.AsSpan().size() == b.AsSpan().size() &&
         absl::c_all_of(a.AsSpan(), [&](const Attribute& lhs) {
           const Attribute* rhs = b.Find(lhs.name);
           return rhs != nullptr && HasSameValue(lhs, *rhs);
         });
}

}  // namespace lathe
