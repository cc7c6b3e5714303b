#ifndef IR_IO_DATA_EXIF_H_
#define IR_IO_DATA_EXIF_H_

#include <string_view>

#include "ir/tensor.h"

namespace lathe {

// How the stored pixels of a photo derive from the upright ones: by the flips,
// and then the transposition.
struct ImageOrientation {
  // From the EXIF data of a JPEG or PNG file. Upright if that is absent or
  // malformed, as in image viewers.
  static ImageOrientation FromFileBytes(std::string_view bytes);

  bool IsUpright() const { return *this == ImageOrientation(); }
  // Both tensors are [height, width, channels].
  Tensor MakeUpright(const Tensor& stored) const;

  friend bool operator==(const ImageOrientation&,
                         const ImageOrientation&) = default;

  bool flip_vertically = false, flip_horizontally = false, transposed = false;
};

}  // namespace lathe

#endif  // IR_IO_DATA_EXIF_H_
