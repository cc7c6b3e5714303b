#ifndef EXECUTION_SERVER_ENCODING_H_
#define EXECUTION_SERVER_ENCODING_H_

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

// An integer or an enum is 8 little-endian bytes. A string or a vector is its
// size and its elements. A struct is the fields that its TieFields() returns.

namespace lathe::server {

static_assert(std::endian::native == std::endian::little);

template <typename T>
concept Integer = std::is_integral_v<T> || std::is_enum_v<T>;

template <typename T>
void Encode(const T& value, std::string& output) {
  if constexpr (Integer<T>) {
    const auto number = static_cast<int64_t>(value);
    output.append(reinterpret_cast<const char*>(&number), sizeof(number));
  } else if constexpr (std::is_same_v<T, std::string>) {
    Encode(value.size(), output);
    output += value;
  } else if constexpr (requires { value.size(); }) {
    Encode(value.size(), output);
    for (const auto& element : value) Encode(element, output);
  } else {
    std::apply([&](const auto&... fields) { (Encode(fields, output), ...); },
               T::TieFields(value));
  }
}

// Consumes `value` from the front of `input`. Returns false if it is truncated.
template <typename T>
[[nodiscard]] bool Decode(std::string_view& input, T& value) {
  if constexpr (Integer<T>) {
    int64_t number = 0;
    if (input.size() < sizeof(number)) return false;
    std::memcpy(&number, input.data(), sizeof(number));
    input.remove_prefix(sizeof(number));
    value = static_cast<T>(number);
    return true;
  } else if constexpr (requires { value.size(); }) {
    size_t size = 0;
    if (!Decode(input, size) || size > input.size()) return false;
    if constexpr (std::is_same_v<T, std::string>) {
      value = input.substr(0, size);
      input.remove_prefix(size);
    } else {
      for (value.clear(); value.size() < size;) {
        if (!Decode(input, value.emplace_back())) return false;
      }
    }
    return true;
  } else {
    return std::apply(
        [&](auto&... fields) { return (Decode(input, fields) && ...); },
        T::TieFields(value));
  }
}

// A frame whose payload is `values`.
std::string EncodeFrame(std::string_view magic, const auto&... values) {
  std::string frame(magic);
  Encode(uint64_t{0}, frame);
  const size_t header_size = frame.size();
  (Encode(values, frame), ...);
  const uint64_t payload_size = frame.size() - header_size;
  std::memcpy(&frame[magic.size()], &payload_size, sizeof(payload_size));
  return frame;
}

}  // namespace lathe::server

#endif  // EXECUTION_SERVER_ENCODING_H_
