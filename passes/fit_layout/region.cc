#include "passes/fit_layout/region.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_set.h"
#include "ir/elements.h"
#include "passes/utils/convolution.h"

namespace lathe {
namespace {

using Kind = ChannelStep::Kind;

// Bounds the depth of recursion in planning, and the size of a patch.
constexpr size_t kMaxImageCount = 600;

// By input channel: whether any weight is a normal number. A subnormal one adds
// less than rounding does to every sum that is not itself nearly subnormal.
std::vector<bool> FindUsedInputChannels(const Tensor& weight) {
  const int64_t channels = weight.dims()[1],
                row = weight.size() / weight.dims()[0], taps = row / channels;
  std::vector<bool> is_used(channels);
  int64_t remaining_count = channels;
  // The first row nearly always uses every channel, so read it separately.
  for (int64_t first = 0; first < weight.size() && remaining_count > 0;) {
    const int64_t count = first == 0 ? row : weight.size() - row;
    const Bytes bytes =
        weight.Read(first * sizeof(float), count * sizeof(float));
    for (int64_t channel = 0; channel < channels; ++channel) {
      for (int64_t i = channel * taps; i < count && !is_used[channel];
           i += row) {
        for (int64_t tap = 0; tap < taps && !is_used[channel]; ++tap) {
          is_used[channel] = !(std::abs(LoadElement<float>(bytes.view.data(),
                                                           i + tap)) < FLT_MIN);
        }
        remaining_count -= is_used[channel] ? 1 : 0;
      }
    }
    first += count;
  }
  return is_used;
}

void SortByPosition(const Graph& graph, std::vector<ValueId>& values) {
  const auto get_sort_key = [&](ValueId id) {
    return std::pair(
        graph.producer(id) ? graph.node(graph.producer(id)).position : -1, id);
  };
  absl::c_sort(values, [&](ValueId a, ValueId b) {
    return get_sort_key(a) < get_sort_key(b);
  });
  values.erase(std::unique(values.begin(), values.end()), values.end());
}

// Records that the consumers identified by `route` receive `channel`.
void RecordChannelUse(ChannelRegion::Image& image, int64_t channel,
                      uint64_t route, bool live) {
  constexpr uint64_t kHashMultiplier = 0x9E3779B97F4A7C15;
  if (route == 0) return;
  image.route[channel] =
      (image.route[channel] * kHashMultiplier + 2 * route) | 1;
  if (live) image.live[channel] = true;
}

ChannelRegion CollectRegion(const Graph& graph, ValueId x, BlockId block) {
  ChannelRegion region;
  const auto find_step = [&](ValueId y) {
    return graph.value(y).block == block ? ChannelStep::FromOutput(graph, y)
                                         : std::nullopt;
  };
  const auto add_image = [&](ValueId id) {
    const int64_t channels = *GetChannelCount(graph, id);
    const auto [it, inserted] = region.images.try_emplace(id);
    if (!inserted) return;
    it->second = {.live = std::vector<bool>(channels),
                  .route = std::vector<uint64_t>(channels)};
    region.order.push_back(id);
  };
  add_image(x);
  for (size_t i = 0; i < std::min(region.order.size(), kMaxImageCount); ++i) {
    const ValueId image = region.order[i];
    const std::optional<ChannelStep> step = region.images[image].step =
        find_step(image);
    if (step && step->kind != Kind::kDense)
      absl::c_for_each(step->operands, add_image);
    for (const ValueId y : GetConsumerImages(graph, image)) {
      const bool is_conv = graph.Producer(y, Op::kConv) != nullptr;
      const std::optional<ChannelStep> next =
          is_conv || !region.images.contains(y) ? find_step(y) : std::nullopt;
      if (!next || !absl::c_linear_search(next->operands, image)) continue;
      next->kind == Kind::kDense ? region.consumers.push_back(y) : add_image(y);
    }
  }
  SortByPosition(graph, region.order);
  SortByPosition(graph, region.consumers);
  return region;
}

// Computes `live` and `route` backwards from the consumers. Removes the images
// that reach no consumer.
void PropagateLiveness(const Graph& graph, ChannelRegion& region) {
  absl::flat_hash_set<NodeId> region_nodes;
  absl::flat_hash_set<ValueId> used_images;
  for (const ValueId y : region.consumers) {
    const Node& conv = graph.node(graph.producer(y));
    region_nodes.insert(graph.producer(y));
    used_images.insert(conv.input(0));
    const std::vector<bool> is_used =
        FindUsedInputChannels(*graph.constant(conv.input(1)));
    for (int64_t c = 0; c < std::ssize(is_used); ++c)
      RecordChannelUse(region.images[conv.input(0)], c, y.index() + 1,
                       is_used[c]);
  }
  for (size_t i = region.order.size(); i-- > 0;) {
    const ValueId id = region.order[i];
    ChannelRegion::Image& image = region.images[id];
    if (!used_images.contains(id) || !image.step) continue;
    for (const Use use : graph.uses(id))
      image.has_external_use |= !region_nodes.contains(use.node);
    for (int64_t c = 0; image.has_external_use && c < std::ssize(image.live);
         ++c)
      RecordChannelUse(image, c, 1, true);
    const ChannelStep& step = *image.step;
    if (step.kind == Kind::kDense) continue;
    region_nodes.insert(step.nodes.begin(), step.nodes.end());
    used_images.insert(step.operands.begin(), step.operands.end());
    // An image of one channel may be broadcast over all.
    for (const ValueId x : graph.node(step.nodes[0]).inputs) {
      const auto broadcast_image = step.kind == Kind::kChannelwise
                                       ? region.images.find(x)
                                       : region.images.end();
      if (broadcast_image != region.images.end() &&
          !absl::c_linear_search(step.operands, x))
        RecordChannelUse(broadcast_image->second, 0, 1, true);
    }
    for (int64_t c = 0; c < std::ssize(image.live); ++c) {
      if (step.kind == Kind::kChannelwise) {
        for (const ValueId x : step.operands)
          RecordChannelUse(region.images[x], c, image.route[c], image.live[c]);
      } else if (const ChannelStep::Source& source = step.sources[c];
                 source.value) {
        RecordChannelUse(region.images[source.value], source.channel,
                         image.route[c], image.live[c]);
      }
    }
  }
  std::erase_if(region.order, [&](ValueId id) {
    return !used_images.contains(id) && region.images.erase(id) > 0;
  });
}

}  // namespace

ChannelRegion ChannelRegion::FromConsumer(
    const Graph& graph, NodeId consumer,
    absl::flat_hash_set<ValueId>& visited) {
  ChannelRegion region = CollectRegion(graph, graph.node(consumer).input(0),
                                       graph.node(consumer).block);
  visited.insert(region.order.begin(), region.order.end());
  PropagateLiveness(graph, region);
  return region;
}

bool ChannelRegion::HasDeadChannels() const {
  return absl::c_any_of(order, [&](ValueId id) {
    return absl::c_linear_search(images.at(id).live, false);
  });
}

}  // namespace lathe
