#include "passes/fit_layout/layouts.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "passes/utils/convolution.h"

namespace lathe {
namespace {

using Kind = ChannelStep::Kind;

// Maps each used lane through `channel_map`, from operand to result channels.
Lanes MapLanes(Lanes lanes, const Lanes& channel_map) {
  for (int64_t& lane : lanes) lane = lane < 0 ? kUnusedLane : channel_map[lane];
  return lanes;
}

// Reorders `source_lanes` so that the channels that `channel_map` selects
// occupy the lanes for which `other` has no destination. The remaining channels
// occupy the other lanes, which suits a second result.
Lanes ArrangeComplementaryLanes(Lanes source_lanes, const Lanes& channel_map,
                                const Lanes& other,
                                const Lanes& other_destinations) {
  const auto get_sort_key = [](int64_t lane, bool is_selected) {
    return lane < 0 ? 1 : is_selected ? 0 : 2;
  };
  absl::c_stable_sort(source_lanes, [&](int64_t a, int64_t b) {
    return get_sort_key(a, a >= 0 && channel_map[a] >= 0) <
           get_sort_key(b, b >= 0 && channel_map[b] >= 0);
  });
  Ints indices = MakeIndexRange(0, std::ssize(source_lanes));
  absl::c_stable_sort(indices, [&](int64_t a, int64_t b) {
    return get_sort_key(other[a], other_destinations[a] < 0) <
           get_sort_key(other[b], other_destinations[b] < 0);
  });
  Lanes lanes(source_lanes.size());
  for (size_t i = 0; i < source_lanes.size(); ++i)
    lanes[indices[i]] = source_lanes[i];
  return lanes;
}

}  // namespace

Lanes ChannelLayout::ConcatenateLanes() const {
  Lanes lanes;
  for (const LayoutPiece& piece : pieces)
    absl::c_copy(piece.lanes, std::back_inserter(lanes));
  return lanes;
}

ChannelLayouts::ChannelLayouts(const Graph& graph, const ChannelRegion& region,
                               const ChannelPlan& plan)
    : graph_(graph), region_(region), plan_(plan) {
  for (const ValueId id : region.order) {
    const Image& image = region.images.at(id);
    std::optional<ChannelLayout> layout;
    if (!image.step) {
      layout = {{{PadLanes(MakeIndexRange(0, std::ssize(image.live)))}}};
    } else if (image.step->kind == Kind::kDense) {
      layout = ComputeConvLayout(image);
    } else if (image.step->kind == Kind::kChannelwise) {
      layout = ComputeChannelwiseLayout(*image.step);
    } else if (plan.use_overlays) {
      layout = ComputeOverlayLayout(image);
    }
    layouts_[id] = layout ? *std::move(layout) : ComputeRoutedLayout(image);
  }
}

Lanes ChannelLayouts::PadLanes(Lanes lanes) const {
  lanes.resize((std::ssize(lanes) + plan_.alignment - 1) / plan_.alignment *
                   plan_.alignment,
               kUnusedLane);
  return lanes;
}

ChannelLayout ChannelLayouts::ComputeConvLayout(const Image& image) const {
  std::vector<Lanes> groups;
  absl::flat_hash_map<uint64_t, size_t> group_indices;
  for (int64_t c = 0; c < std::ssize(image.live); ++c) {
    if (!image.live[c]) continue;
    const auto [it, inserted] = group_indices.try_emplace(
        plan_.split_convs ? image.route[c] : 0, groups.size());
    (inserted ? groups.emplace_back() : groups[it->second]).push_back(c);
  }
  if (groups.empty()) groups.push_back({0});
  // The smallest groups share a block. Each consumer ignores the other groups'
  // lanes.
  absl::c_stable_sort(groups, [](const Lanes& a, const Lanes& b) {
    return a.size() > b.size();
  });
  while (groups.size() > 1 &&
         std::ssize(groups.back()) + std::ssize(groups.end()[-2]) <=
             plan_.alignment) {
    absl::c_copy(groups.back(), std::back_inserter(groups.end()[-2]));
    groups.pop_back();
  }
  ChannelLayout layout{.distance = 0};
  for (Lanes& group : groups) {
    absl::c_sort(group);
    layout.pieces.push_back({PadLanes(std::move(group))});
  }
  return layout;
}

// Uses the layout of the operand that is most expensive to convert.
ChannelLayout ChannelLayouts::ComputeChannelwiseLayout(
    const ChannelStep& step) const {
  constexpr int kMaxConvDistance = 4;
  const auto get_layout_priority = [&](ValueId id) {
    return std::pair(!(*this)[id].distance, graph_.use_count(id) > 1);
  };
  const ChannelLayout& dominant =
      (*this)[*absl::c_max_element(step.operands, [&](ValueId a, ValueId b) {
        return get_layout_priority(a) < get_layout_priority(b);
      })];
  ChannelLayout layout{.distance = 0};
  for (const ValueId id : step.operands) {
    const int distance = (*this)[id].distance.value_or(kMaxConvDistance) + 1;
    layout.distance = layout.distance && distance <= kMaxConvDistance
                          ? std::optional(std::max(*layout.distance, distance))
                          : std::nullopt;
  }
  // Activations fuse with each Conv. Other pieces are cheaper to concatenate
  // first.
  if (!dominant.distance) return {{{dominant.ConcatenateLanes()}}};
  for (const LayoutPiece& piece : dominant.pieces)
    layout.pieces.push_back({piece.lanes});
  return layout;
}

ChannelLayout ChannelLayouts::ComputeRoutedLayout(const Image& image) const {
  // Maps from operand to result channels: one per operand, and one more for
  // each repetition of its channels.
  std::vector<std::pair<ValueId, Lanes>> maps;
  Lanes zeros;
  for (int64_t c = 0; c < std::ssize(image.live); ++c) {
    const ChannelStep::Source& source = image.step->sources[c];
    if (!image.live[c]) continue;
    if (!source.value) {
      zeros.push_back(c);
      continue;
    }
    auto map = absl::c_find_if(maps, [&](const auto& entry) {
      return entry.first == source.value &&
             entry.second[source.channel] == kUnusedLane;
    });
    if (map == maps.end())
      map = maps.insert(
          map, {source.value,
                Lanes(*GetChannelCount(graph_, source.value), kUnusedLane)});
    map->second[source.channel] = c;
  }
  ChannelLayout layout;
  for (const auto& [source, map] : maps) {
    for (const LayoutPiece& piece : (*this)[source].pieces) {
      const Lanes lanes = MapLanes(piece.lanes, map);
      if (*absl::c_max_element(lanes) >= 0)
        layout.pieces.push_back({lanes, source, piece.lanes});
    }
  }
  if (layout.pieces.empty())
    return {{{PadLanes(zeros.empty() ? Lanes{0} : zeros)}}};
  // Padding lanes are usually zero already.
  Lanes& last = layout.pieces.back().lanes;
  const size_t size = last.size();
  while (!zeros.empty() && last.back() == kUnusedLane) last.pop_back();
  absl::c_copy(zeros, std::back_inserter(last));
  last.resize(std::max(size, last.size()), kUnusedLane);
  last = PadLanes(last);
  return layout;
}

// Follows `source` through routing steps to the image that computed it.
ChannelStep::Source ChannelLayouts::TraceSource(
    ChannelStep::Source source) const {
  while (source.value) {
    const std::optional<ChannelStep>& step =
        region_.images.at(source.value).step;
    if (!step || step->kind != Kind::kRouting ||
        !(*this)[source.value].pieces[0].terms.empty())
      break;
    source = step->sources[source.channel];
  }
  return source;
}

// After a shuffle, each half has channels from two images. If a Conv can write
// one image in any order, its channels fill the lanes that the other leaves
// unused.
std::optional<ChannelLayout> ChannelLayouts::ComputeOverlayLayout(
    const Image& image) {
  std::map<ValueId, Lanes> channel_map;
  // Ordered by channel, so that the result does not depend on value ids.
  std::vector<LayoutPiece::Term> terms;
  for (int64_t c = 0; c < std::ssize(image.live); ++c) {
    if (!image.live[c]) continue;
    const auto [origin, channel] = TraceSource(image.step->sources[c]);
    if (!origin || (*this)[origin].pieces.size() > 1) return std::nullopt;
    if (!channel_map.contains(origin)) terms.push_back({origin});
    Lanes& map = channel_map[origin];
    map.resize(*GetChannelCount(graph_, origin), kUnusedLane);
    if (std::exchange(map[channel], c) != kUnusedLane || channel_map.size() > 2)
      return std::nullopt;
  }
  if (channel_map.size() != 2) return std::nullopt;
  const auto is_reorderable = [&](ValueId id) {
    return (*this)[id].distance && !overlay_lanes_.contains(id);
  };
  const auto get_lanes = [&](ValueId id) {
    return overlay_lanes_.contains(id) ? overlay_lanes_[id]
                                       : (*this)[id].ConcatenateLanes();
  };
  for (LayoutPiece::Term& term : terms) term.lanes = get_lanes(term.image);
  if (terms[0].lanes.size() != terms[1].lanes.size()) return std::nullopt;
  if (!is_reorderable(terms[1].image)) std::swap(terms[0], terms[1]);
  if (is_reorderable(terms[1].image))
    terms[1].lanes = ArrangeComplementaryLanes(
        terms[1].lanes, channel_map[terms[1].image], terms[0].lanes,
        MapLanes(terms[0].lanes, channel_map[terms[0].image]));
  Lanes lanes(terms[0].lanes.size(), kUnusedLane);
  for (LayoutPiece::Term& term : terms) {
    const Lanes destinations = MapLanes(term.lanes, channel_map[term.image]);
    for (size_t i = 0; i < lanes.size(); ++i) {
      term.mask.push_back(destinations[i] >= 0 ? 1 : 0);
      if (destinations[i] >= 0 &&
          std::exchange(lanes[i], destinations[i]) != kUnusedLane)
        return std::nullopt;
    }
  }
  for (const LayoutPiece::Term& term : terms)
    overlay_lanes_[term.image] = term.lanes;
  return ChannelLayout{
      {{.lanes = std::move(lanes), .terms = std::move(terms)}}};
}

}  // namespace lathe
