#ifndef PASSES_DRIVER_INTERFACE_H_
#define PASSES_DRIVER_INTERFACE_H_

#include <map>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ir/graph.h"
#include "ir/permutation.h"

// Edits that the user requests. They change what a model means, so they do not
// pass the gate. After a failure the graph may be half edited.

namespace lathe {

// Makes these values of the main graph its inputs and outputs; an empty list
// leaves that side unchanged. Removes what is then unused, including inputs
// that are not listed.
absl::Status CutGraph(Graph& graph, absl::Span<const std::string> inputs,
                      absl::Span<const std::string> outputs);

using ShapeMap = std::map<std::string, Ints>;

// Fixes the shapes of some inputs, and sets the sizes at which others are
// costed and verified. Axes elsewhere with the same label take the same sample
// size. Each of `additional_typical` becomes a further sample set.
absl::Status SetInputShapes(Graph& graph, const ShapeMap& fixed,
                            const ShapeMap& typical,
                            absl::Span<const ShapeMap> additional_typical = {});

// Two orders of the same axes, with a letter for each: "nchw" and "nhwc".
struct LayoutChange {
  // The Transpose that turns `from` into `to`.
  absl::StatusOr<Permutation> ComputePermutation() const;

  std::string from, to;
};
using LayoutChangeMap = std::map<std::string, LayoutChange>;

// Changes the layout of inputs and outputs by putting Transposes at them, for
// the passes to sink. Entries of `typical` follow their inputs.
absl::Status ChangeLayouts(Graph& graph, const LayoutChangeMap& inputs,
                           const LayoutChangeMap& outputs, ShapeMap& typical);

// Transposes `feeds` for a graph whose `inputs` have changed their layouts.
// Fails if a tensor does not have the element type of its input.
absl::Status ChangeFeedLayouts(const Graph& graph,
                               const LayoutChangeMap& inputs,
                               std::map<std::string, Tensor>& feeds);

// Some exporters list every weight as an input, which stops runtimes from
// fusing anything. If all initializers are listed, and one is the weight of a
// Conv, Gemm or MatMul, this makes them constants. Returns their count.
int FreezeListedWeights(Graph& graph);

}  // namespace lathe

#endif  // PASSES_DRIVER_INTERFACE_H_
