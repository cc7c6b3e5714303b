#ifndef PASSES_UTILS_CONVOLUTION_H_
#define PASSES_UTILS_CONVOLUTION_H_

#include <cstdint>
#include <optional>
#include <string>

#include "ir/edit/patch.h"
#include "ir/lazy_tensor.h"
#include "ir/ops/op_info.h"
#include "ir/ops/views.h"

namespace lathe {

// An editable copy of a float32 Conv with constant weights. float16 is
// excluded, because sums and products of its weights lose too much precision.
struct Convolution {
  // "Same" padding becomes explicit wherever it does not depend on the input.
  static std::optional<Convolution> FromNode(const Graph& graph,
                                             const Node& node);
  static std::optional<Convolution> FromOutput(const Graph& graph, ValueId y);
  // Converts a ConvTranspose whose windows tile its result without overlap to a
  // 1x1 Conv with one output channel per original channel and tile position.
  static std::optional<Convolution> FromTiledConvTranspose(const Graph& graph,
                                                           const Node& node);
  // A Conv with stride 1 and no padding.
  static Convolution FromWeight(Tensor weight, int64_t group = 1);
  // Multiplies each channel of an image by its factor.
  static Convolution FromChannelScales(const Floats& factors);

  int64_t input_channels() const { return weight.dims()[1] * group; }
  int64_t output_channels() const { return weight.dims()[0]; }
  bool IsDepthwise() const {
    return group > 1 && group == input_channels() && group == output_channels();
  }
  // Whether this is an ungrouped 1x1 Conv with stride 1 and no padding.
  bool IsPointwise() const;

  // Return a copy restricted to `channels`. A negative index gives zero
  // weights.
  Convolution SelectInputChannels(const Ints& channels) const;
  Convolution SelectOutputChannels(const Ints& channels) const;

  // Returns a 1-D Conv as one on images of height 1, and any other unchanged.
  Convolution LiftTo2d() const;

  ValueId EmitNode(Patch& patch, ValueId operand) const;

  ValueId x;
  Tensor weight;
  Floats bias;  // Zeros if there is none.
  int64_t group = 1;
  WindowView window;
  std::string auto_pad, name;
};

// Converts `image` to the blocked layout with an identity Conv, since only a
// Conv or a pool enters that layout.
ValueId AddBlockedLayoutEntry(Patch& patch, ValueId image, int64_t channels);

// The channel count of `image`, if it is float32 of rank 4 and the count is
// static and in [1, 2^14].
std::optional<int64_t> GetChannelCount(const Graph& graph, ValueId image);

// Returns one element per channel of `image`, if `operand` is a constant, or an
// Expand of one, that varies only along the channel axis when broadcast.
std::optional<Floats> GetPerChannelValues(const Graph& graph, ValueId operand,
                                          ValueId image);

// An optional activation after a Conv, which runtimes fuse into the Conv.
struct Activation {
  // The sole user of `x` if it is a fusable activation, or else the identity.
  static Activation FromSoleUser(const Graph& graph, ValueId x);

  ValueId EmitNode(Patch& patch, ValueId operand) const;

  const Node* node = nullptr;
  ValueId y;
};

}  // namespace lathe

#endif  // PASSES_UTILS_CONVOLUTION_H_
