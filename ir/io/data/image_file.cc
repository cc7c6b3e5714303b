#include "ir/io/data/image_file.h"

#include <csetjmp>
#include <cstring>
#include <memory>
#include <string>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "png.h"
#include "turbojpeg.h"

namespace lathe {
namespace {

constexpr int kChannels = 4;
constexpr int64_t kMaxPixels = int64_t{1} << 27;
constexpr char kTooLarge[] = "the image has more than 134 million pixels";

struct Raster {
  unsigned char* GetRow(int64_t y) {
    return reinterpret_cast<unsigned char*>(&pixels[y * width * kChannels]);
  }
  bool AllocatePixels(int64_t rows, int64_t columns) {
    if (rows * columns > kMaxPixels) return false;
    height = rows;
    width = columns;
    pixels.resize(rows * columns * kChannels);
    return true;
  }

  int64_t height = 0, width = 0;
  std::string pixels, error;
};

bool IsPng(std::string_view bytes) { return bytes.starts_with("\x89PNG"); }

// libpng reports errors by longjmp, so no local here may have a destructor.
void ReadPngRows(png_structp png, png_infop info, Raster& raster) {
  if (setjmp(png_jmpbuf(png))) return;
  png_read_info(png, info);
  if (!raster.AllocatePixels(png_get_image_height(png, info),
                             png_get_image_width(png, info)))
    png_error(png, kTooLarge);
  png_set_expand(png);
  png_set_strip_16(png);
  png_set_gray_to_rgb(png);
  png_set_add_alpha(png, 0xff, PNG_FILLER_AFTER);
  const int passes = png_set_interlace_handling(png);
  png_read_update_info(png, info);
  for (int64_t row = 0; row < passes * raster.height; ++row)
    png_read_row(png, raster.GetRow(row % raster.height), nullptr);
}

// Avoids libpng's simplified API, which would apply gamma correction.
void DecodePng(std::string_view bytes, Raster& raster) {
  png_structp png = png_create_read_struct(
      PNG_LIBPNG_VER_STRING, &raster,
      [](png_structp png, const char* message) {
        static_cast<Raster*>(png_get_error_ptr(png))->error = message;
        png_longjmp(png, 1);
      },
      [](png_structp, const char* /*warning*/) {});
  png_infop info = png_create_info_struct(png);
  const absl::Cleanup destroy = [&] {
    png_destroy_read_struct(&png, &info, nullptr);
  };
  if (info == nullptr) {
    raster.error = "out of memory";
    return;
  }
  png_set_read_fn(
      png, &bytes, [](png_structp png, png_bytep destination, size_t size) {
        auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
        if (size > rest.size()) png_error(png, "the PNG file is truncated");
        std::memcpy(destination, rest.data(), size);
        rest.remove_prefix(size);
      });
  ReadPngRows(png, info, raster);
}

void DecodeJpeg(std::string_view bytes, Raster& raster) {
  const std::unique_ptr<void, decltype(&tj3Destroy)> decoder(
      tj3Init(TJINIT_DECOMPRESS), tj3Destroy);
  void* const jpeg = decoder.get();
  const auto* data = reinterpret_cast<const unsigned char*>(bytes.data());
  const bool has_header = tj3DecompressHeader(jpeg, data, bytes.size()) == 0;
  if (has_header && !raster.AllocatePixels(tj3Get(jpeg, TJPARAM_JPEGHEIGHT),
                                           tj3Get(jpeg, TJPARAM_JPEGWIDTH))) {
    raster.error = kTooLarge;
  } else if (!has_header ||
             tj3Decompress8(jpeg, data, bytes.size(), raster.GetRow(0),
                            /*pitch=*/0, TJPF_RGBA) != 0) {
    raster.error = tj3GetErrorStr(jpeg);
  }
}

}  // namespace

bool IsImage(std::string_view bytes) {
  return IsPng(bytes) || bytes.starts_with("\xff\xd8\xff");
}

absl::StatusOr<Tensor> DecodeImage(std::string_view bytes) {
  Raster raster;
  (IsPng(bytes) ? DecodePng : DecodeJpeg)(bytes, raster);
  if (!raster.error.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot decode the image: ", raster.error));
  }
  return Tensor::FromBytes(DataType::kUint8,
                           {raster.height, raster.width, kChannels},
                           std::move(raster.pixels));
}

}  // namespace lathe
