#ifndef PASSES_FIT_LAYOUT_LAYOUTS_H_
#define PASSES_FIT_LAYOUT_LAYOUTS_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ir/lazy_tensor.h"
#include "passes/fit_layout/plan.h"
#include "passes/fit_layout/region.h"

namespace lathe {

// For each channel of a new tensor, the channel of the original image that it
// holds. An unused lane holds an arbitrary finite value.
using Lanes = Ints;
inline constexpr int64_t kUnusedLane = -1;

struct LayoutPiece {
  // Some lanes of an image; the others are multiplied by zero.
  struct Term {
    ValueId image;
    Lanes lanes;
    Floats mask;
  };

  Lanes lanes;
  // For a routing step: the operand and lanes that hold the same tensor.
  ValueId source;
  Lanes source_lanes;
  // For an overlay (a masked sum of two images): its terms.
  std::vector<Term> terms;
};

// The tensors that hold an image's live channels at no extra cost.
struct ChannelLayout {
  Lanes ConcatenateLanes() const;

  std::vector<LayoutPiece> pieces;
  // The number of steps since a dense Conv, which can write any layout at the
  // same cost.
  std::optional<int> distance;
};

// Assigns a layout to each image of a region, in execution order.
class ChannelLayouts {
 public:
  ChannelLayouts(const Graph& graph, const ChannelRegion& region,
                 const ChannelPlan& plan);

  const ChannelLayout& operator[](ValueId id) const { return layouts_.at(id); }

 private:
  using Image = ChannelRegion::Image;

  Lanes PadLanes(Lanes lanes) const;
  ChannelLayout ComputeConvLayout(const Image& image) const;
  ChannelLayout ComputeChannelwiseLayout(const ChannelStep& step) const;
  ChannelLayout ComputeRoutedLayout(const Image& image) const;
  ChannelStep::Source TraceSource(ChannelStep::Source source) const;
  std::optional<ChannelLayout> ComputeOverlayLayout(const Image& image);

  const Graph& graph_;
  const ChannelRegion& region_;
  const ChannelPlan& plan_;
  absl::flat_hash_map<ValueId, ChannelLayout> layouts_;
  // The lanes in which overlays read an image.
  absl::flat_hash_map<ValueId, Lanes> overlay_lanes_;
};

}  // namespace lathe

#endif  // PASSES_FIT_LAYOUT_LAYOUTS_H_
