#ifndef IR_STRIDED_COPY_H_
#define IR_STRIDED_COPY_H_

#include <cstdint>

#include "ir/tensor.h"

namespace lathe {

// Copies a box of elements between two strided arrays. Strides count elements.
struct StridedCopy {
  // `width` is the bytes of an element: 1, 2, 4, 8 or 16.
  void Run(int64_t width, const char* from, char* to) const;

  Ints extents, from_strides, to_strides;
};

}  // namespace lathe

#endif  // IR_STRIDED_COPY_H_
