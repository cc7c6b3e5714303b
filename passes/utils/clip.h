#ifndef PASSES_UTILS_CLIP_H_
#define PASSES_UTILS_CLIP_H_

#include <utility>

#include "ir/edit/patch.h"

namespace lathe {

// Clip(x, low, high). Both bounds are written, since a missing one would turn
// an infinity into the largest finite number.
inline ValueId AddClip(Patch& patch, ValueId x, double low, double high) {
  const DataType dtype = patch.graph().type(x).dtype;
  Node clip{.op = Op::kClip, .inputs = {x}};
  patch.SetParam(clip, Param::kMin, Tensor::FromScalar(dtype, low));
  patch.SetParam(clip, Param::kMax, Tensor::FromScalar(dtype, high));
  return patch.Add(std::move(clip));
}

}  // namespace lathe

#endif  // PASSES_UTILS_CLIP_H_
