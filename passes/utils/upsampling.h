#ifndef PASSES_UTILS_UPSAMPLING_H_
#define PASSES_UTILS_UPSAMPLING_H_

#include <optional>

#include "ir/edit/patch.h"
#include "ir/graph.h"

// Nearest-neighbor upsampling by integer factors.

namespace lathe {

inline constexpr int64_t kMaxRepeatFactor = 64;

// Whether `node` is a Tile, an Expand, or a Concat of one value with itself.
bool IsRepeat(const Node& node);

// The factor for each axis, if `node` is a Resize or Upsample that only repeats
// elements.
std::optional<Ints> GetRepeatFactors(const Graph& graph, const Node& node);

// Repeats the elements of `x`, in the form that stays in ONNX Runtime's blocked
// layout.
ValueId AddRepeat(Patch& patch, ValueId x, const Ints& factors);

// Whether the node is a nearest or linear Resize of a float32 image's height
// and width, by constants. It then treats all channels alike, with weights that
// sum to one.
bool IsSpatialResize(const Graph& graph, const Node& node);

// Clones `node`, a spatial Resize or a pool, for an `image` that may have
// another channel count.
ValueId CloneOnImage(Patch& patch, const Node& node, ValueId image);

}  // namespace lathe

#endif  // PASSES_UTILS_UPSAMPLING_H_
