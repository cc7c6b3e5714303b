#include "ir/io/data/exif.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/strip.h"

namespace lathe {
namespace {

// Indexed by the value of the Orientation tag, less 1.
constexpr ImageOrientation kOrientations[] = {
    {false, false, false}, {false, true, false}, {true, true, false},
    {true, false, false},  {false, false, true}, {false, true, true},
    {true, true, true},    {true, false, true}};

// As substr(), but empty if `offset` is past the end.
std::string_view GetSlice(std::string_view bytes, size_t offset, size_t size) {
  return bytes.substr(std::min(offset, bytes.size()), size);
}

// Returns 0 past the end of `bytes`.
size_t ReadUnsigned(std::string_view bytes, size_t offset, size_t size,
                    bool big_endian = true) {
  const std::string_view field = GetSlice(bytes, offset, size);
  size_t value = 0;
  for (size_t i = 0; i < size && field.size() == size; ++i)
    value =
        value << 8 | static_cast<uint8_t>(field[big_endian ? i : size - 1 - i]);
  return value;
}

// A segment is a marker of two bytes, and a length that counts itself.
std::string_view FindExifInJpeg(std::string_view bytes) {
  constexpr size_t kFill = 0xffff, kApp1 = 0xffe1, kStartOfScan = 0xffda;
  for (size_t offset = 2; GetSlice(bytes, offset, 1) == "\xff";) {
    const size_t marker = ReadUnsigned(bytes, offset, 2);
    if (marker == kStartOfScan) break;
    const size_t length = ReadUnsigned(bytes, offset + 2, 2);
    std::string_view data =
        GetSlice(GetSlice(bytes, offset + 2, length), 2, length);
    if (marker == kApp1 && absl::ConsumePrefix(&data, {"Exif\0\0", 6}))
      return data;
    offset += marker == kFill ? 1 : 2 + length;
  }
  return {};
}

// A chunk is a length, a type, the data and a checksum.
std::string_view FindExifInPng(std::string_view bytes) {
  for (size_t offset = 8; offset < bytes.size();) {
    const size_t length = ReadUnsigned(bytes, offset, 4);
    if (GetSlice(bytes, offset + 4, 4) == "eXIf")
      return GetSlice(bytes, offset + 8, length);
    offset += 12 + length;
  }
  return {};
}

}  // namespace

ImageOrientation ImageOrientation::FromFileBytes(std::string_view bytes) {
  constexpr size_t kOrientationTag = 0x112, kEntrySize = 12;
  // EXIF data is a TIFF file, whose first directory has the tag.
  const std::string_view tiff =
      bytes.starts_with('\xff') ? FindExifInJpeg(bytes) : FindExifInPng(bytes);
  const auto read_field = [&](size_t offset, size_t size) {
    return ReadUnsigned(tiff, offset, size, tiff.starts_with("MM"));
  };
  const size_t directory = read_field(4, 4);
  for (size_t i = 0; i < read_field(directory, 2); ++i) {
    const size_t entry = directory + 2 + i * kEntrySize;
    const size_t value = read_field(entry + 8, 2);
    if (read_field(entry, 2) == kOrientationTag && value >= 1 &&
        value <= std::size(kOrientations))
      return kOrientations[value - 1];
  }
  return {};
}

Tensor ImageOrientation::MakeUpright(const Tensor& stored) const {
  if (IsUpright()) return stored;
  const Ints& dims = stored.dims();
  const int64_t height = dims[transposed ? 1 : 0],
                width = dims[transposed ? 0 : 1];
  const int64_t pixel_bytes = GetByteSize(stored.dtype(), dims[2]);
  const Bytes source = stored.Read();
  std::string pixels;
  pixels.reserve(source.view.size());
  for (int64_t y = 0; y < height; ++y) {
    const int64_t row = flip_vertically ? height - 1 - y : y;
    for (int64_t x = 0; x < width; ++x) {
      const int64_t column = flip_horizontally ? width - 1 - x : x;
      const int64_t index =
          transposed ? column * height + row : row * width + column;
      pixels += source.view.substr(index * pixel_bytes, pixel_bytes);
    }
  }
  return Tensor::FromBytes(stored.dtype(), {height, width, dims[2]},
                           std::move(pixels));
}

}  // namespace lathe
