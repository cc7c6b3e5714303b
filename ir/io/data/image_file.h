#ifndef IR_IO_DATA_IMAGE_FILE_H_
#define IR_IO_DATA_IMAGE_FILE_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "ir/tensor.h"

namespace lathe {

// Whether the bytes begin as a PNG or a JPEG does.
bool IsImage(std::string_view bytes);

// The stored pixels as uint8[height, width, 4], in RGBA order. Gamma, colour
// profiles and EXIF orientation are not applied; see exif.h.
absl::StatusOr<Tensor> DecodeImage(std::string_view bytes);

}  // namespace lathe

#endif  // IR_IO_DATA_IMAGE_FILE_H_
