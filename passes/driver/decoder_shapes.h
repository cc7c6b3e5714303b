#ifndef PASSES_DRIVER_DECODER_SHAPES_H_
#define PASSES_DRIVER_DECODER_SHAPES_H_

#include <string>
#include <vector>

#include "ir/graph.h"
#include "passes/driver/interface.h"

namespace lathe {

// A decoder appends the keys and values of its new tokens to a cache, which is
// both an input of dynamic length and an output. Returns the shapes of its
// inputs for one decoding step and, unless it takes only single tokens, for a
// prompt. Empty for any other model.
std::vector<ShapeMap> InferDecoderShapes(const Graph& graph);

// A sentence that states the result of InferDecoderShapes().
std::string FormatDecoderNote(const std::vector<ShapeMap>& shapes);

}  // namespace lathe

#endif  // PASSES_DRIVER_DECODER_SHAPES_H_
