#include "passes/fit_layout/plan.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_set.h"
#include "ir/lazy_tensor.h"
#include "passes/fit_layout/layouts.h"
#include "passes/utils/convolution.h"
#include "passes/utils/slices.h"
#include "target/onnxruntime/kernel_constraints.h"

namespace lathe {
namespace {

using Kind = ChannelStep::Kind;

struct MaterializedValue {
  ValueId value;
  std::vector<bool> is_zero;  // By lane: known to be zero.
};

bool CoversLanes(const Lanes& available, const Lanes& expected) {
  return absl::c_equal(
      available, expected, [](int64_t available_lane, int64_t expected_lane) {
        return expected_lane < 0 || available_lane == expected_lane;
      });
}

// Emits only the nodes that the region's consumers and external users need.
class RegionBuilder {
 public:
  RegionBuilder(const Site& site, const ChannelRegion& region,
                const ChannelPlan& plan)
      : graph_(site.graph),
        region_(region),
        layouts_(site.graph, region, plan),
        patch_(site.NewPatch()),
        consumers_(region.consumers.begin(), region.consumers.end()) {}

  Patch BuildPatch() && {
    for (const ValueId id : region_.consumers) {
      if (!region_.images.contains(id))
        patch_.Replace(id, GetInOriginalOrder(id));
    }
    for (const ValueId id : region_.order) {
      if (region_.images.at(id).has_external_use)
        patch_.Replace(id, GetInOriginalOrder(id));
    }
    return std::move(patch_);
  }

 private:
  const ChannelStep* FindStep(ValueId id) const {
    const auto image = region_.images.find(id);
    return image != region_.images.end() && image->second.step
               ? &*image->second.step
               : nullptr;
  }
  Lanes GetIdentityLanes(ValueId id) const {
    return MakeIndexRange(0, *GetChannelCount(graph_, id));
  }
  void SetInsertionPoint(ValueId id) {
    if (FindStep(id) || consumers_.contains(id))
      patch_.SetInsertionPoint(graph_.producer(id));
  }

  // The replacement for value `id` of the original graph, in its original
  // channel order.
  ValueId GetInOriginalOrder(ValueId id) {
    if (!FindStep(id) && !consumers_.contains(id)) return id;
    const auto [it, inserted] = original_order_cache_.try_emplace(id);
    if (inserted)
      it->second = FindStep(id) ? RestoreChannelOrder(id)
                                : EmitDenseConv(id, GetIdentityLanes(id)).value;
    return it->second;
  }

  ValueId RestoreChannelOrder(ValueId id) {
    const Lanes lanes = layouts_[id].ConcatenateLanes();
    Ints indices = GetIdentityLanes(id);
    const ValueId concatenated = GetInLanes(id, lanes).value;
    if (lanes == indices) return concatenated;
    // A dead channel may hold anything.
    absl::c_fill(indices, 0);
    for (int64_t i = 0; i < std::ssize(lanes); ++i) {
      if (lanes[i] >= 0) indices[lanes[i]] = i;
    }
    SetInsertionPoint(id);
    return patch_.Add(Op::kGather, {concatenated, patch_.AddIntList(indices)},
                      {{"axis", int64_t{1}}});
  }

  // A tensor that holds the channels `lanes` of image `id`.
  const MaterializedValue& GetInLanes(ValueId id, const Lanes& lanes) {
    const auto [it, inserted] = lanes_cache_.try_emplace({id, lanes});
    if (inserted) it->second = MaterializeLanes(id, lanes);
    return it->second;
  }

  MaterializedValue MaterializeLanes(ValueId id, const Lanes& lanes) {
    const ChannelLayout& layout = layouts_[id];
    const ChannelStep* step = FindStep(id);
    if (step == nullptr) return EmitExternalImage(id, lanes);
    for (const LayoutPiece& piece : layout.pieces) {
      if (piece.lanes != lanes) continue;
      if (!piece.terms.empty()) return EmitOverlay(id, piece);
      return step->kind == Kind::kRouting ? EmitRoutingStep(id, piece)
                                          : EmitComputeStep(id, lanes);
    }
    for (const LayoutPiece& piece : layout.pieces) {
      if (CoversLanes(piece.lanes, lanes)) return GetInLanes(id, piece.lanes);
    }
    const Lanes concatenated = layout.ConcatenateLanes();
    if (concatenated == lanes) return ConcatenatePieces(id);
    if (CoversLanes(concatenated, lanes)) return GetInLanes(id, concatenated);
    return layout.distance
               ? EmitComputeStep(id, lanes)
               : EmitLaneSelection(id, GetInLanes(id, concatenated).value,
                                   concatenated, lanes);
  }

  MaterializedValue ConcatenatePieces(ValueId id) {
    std::vector<ValueId> parts;
    std::vector<bool> is_zero;
    for (const LayoutPiece& piece : layouts_[id].pieces) {
      const MaterializedValue& part = GetInLanes(id, piece.lanes);
      parts.push_back(part.value);
      absl::c_copy(part.is_zero, std::back_inserter(is_zero));
    }
    SetInsertionPoint(id);
    return {AddConcat(patch_, std::move(parts), 1), std::move(is_zero)};
  }

  static MaterializedValue MarkUnusedLanesZero(ValueId value,
                                               const Lanes& lanes) {
    MaterializedValue materialized{value};
    for (const int64_t lane : lanes) materialized.is_zero.push_back(lane < 0);
    return materialized;
  }

  MaterializedValue EmitExternalImage(ValueId id, const Lanes& lanes) {
    Lanes padded = GetIdentityLanes(id);
    const int64_t extra = std::ssize(lanes) - std::ssize(padded);
    padded.resize(std::max(lanes.size(), padded.size()), kUnusedLane);
    if (!CoversLanes(padded, lanes))
      return EmitLaneSelection(id, GetInOriginalOrder(id), GetIdentityLanes(id),
                               lanes);
    Node pad{.op = Op::kPad, .inputs = {GetInOriginalOrder(id)}};
    if (extra == 0) return MarkUnusedLanesZero(pad.input(0), padded);
    patch_.SetParam(pad, Param::kPads, Ints{0, 0, 0, 0, 0, extra, 0, 0});
    return MarkUnusedLanesZero(patch_.Add(std::move(pad)), padded);
  }

  // Copies lanes by a Conv, which stays in the blocked layout.
  MaterializedValue EmitLaneSelection(ValueId id, ValueId x,
                                      const Lanes& available,
                                      const Lanes& expected) {
    const Tensor weight = CreateLazyTensor(
        {std::ssize(expected), std::ssize(available), 1, 1}, 0, [=] {
          Floats ones(expected.size() * available.size());
          for (size_t i = 0; i < expected.size(); ++i) {
            const size_t from =
                absl::c_find(available, expected[i]) - available.begin();
            if (expected[i] >= 0 && from < available.size())
              ones[i * available.size() + from] = 1;
          }
          return ones;
        });
    SetInsertionPoint(id);
    return MarkUnusedLanesZero(
        Convolution::FromWeight(weight).EmitNode(patch_, x), expected);
  }

  MaterializedValue EmitOverlay(ValueId id, const LayoutPiece& piece) {
    std::vector<ValueId> terms;
    for (const LayoutPiece::Term& term : piece.terms) {
      const ValueId x = GetInLanes(term.image, term.lanes).value;
      SetInsertionPoint(id);
      terms.push_back(
          Convolution::FromChannelScales(term.mask).EmitNode(patch_, x));
    }
    return MarkUnusedLanesZero(patch_.Add(Op::kAdd, terms), piece.lanes);
  }

  MaterializedValue EmitRoutingStep(ValueId id, const LayoutPiece& piece) {
    const ChannelStep& step = *FindStep(id);
    const ValueId source = piece.source ? piece.source : step.operands[0];
    const Lanes available =
        piece.source ? piece.source_lanes : layouts_[source].ConcatenateLanes();
    const MaterializedValue& materialized = GetInLanes(source, available);
    Lanes expected = piece.lanes;
    bool prefix_matches = expected.size() >= available.size();
    for (size_t i = 0; i < expected.size(); ++i) {
      if (expected[i] < 0) continue;
      const ChannelStep::Source& from = step.sources[expected[i]];
      expected[i] = from.value ? from.channel : kUnusedLane;
      if (i < available.size())
        prefix_matches &=
            from.value ? available[i] == expected[i] : materialized.is_zero[i];
    }
    if (!prefix_matches)
      return EmitLaneSelection(id, materialized.value, available, expected);
    if (expected.size() == available.size()) return materialized;
    const MaterializedValue rest = EmitLaneSelection(
        id, materialized.value, available,
        Lanes(expected.begin() + std::ssize(available), expected.end()));
    MaterializedValue extended{
        AddConcat(patch_, {materialized.value, rest.value}, 1),
        materialized.is_zero};
    absl::c_copy(rest.is_zero, std::back_inserter(extended.is_zero));
    return extended;
  }

  MaterializedValue EmitDenseConv(ValueId id, const Lanes& lanes) {
    Convolution conv =
        Convolution::FromOutput(graph_, id)->SelectOutputChannels(lanes);
    ValueId x;
    // Runtimes pad an external operand themselves if its channel count is
    // aligned.
    if (consumers_.contains(id) &&
        (FindStep(conv.x) || conv.input_channels() % kChannelAlignment != 0)) {
      const Lanes inputs = layouts_[conv.x].ConcatenateLanes();
      x = GetInLanes(conv.x, inputs).value;
      conv = conv.SelectInputChannels(inputs);
    } else {
      x = GetInOriginalOrder(conv.x);
    }
    SetInsertionPoint(id);
    return MarkUnusedLanesZero(conv.EmitNode(patch_, x), lanes);
  }

  MaterializedValue EmitComputeStep(ValueId id, const Lanes& lanes) {
    const ChannelStep& step = *FindStep(id);
    if (step.kind == Kind::kDense) return EmitDenseConv(id, lanes);
    const Node& node = graph_.node(step.nodes[0]);
    std::vector<bool> is_zero(lanes.size(), PreservesZeros(graph_, node));
    const ValueId y =
        CloneForLanes(patch_, graph_, node, lanes, [&](ValueId x) {
          if (!absl::c_linear_search(step.operands, x))
            return GetInOriginalOrder(x);
          const MaterializedValue& materialized = GetInLanes(x, lanes);
          for (size_t i = 0; i < is_zero.size(); ++i)
            is_zero[i] = is_zero[i] && materialized.is_zero[i];
          return materialized.value;
        });
    return node.op == Op::kConv ? MarkUnusedLanesZero(y, lanes)
                                : MaterializedValue{y, std::move(is_zero)};
  }

  const Graph& graph_;
  const ChannelRegion& region_;
  ChannelLayouts layouts_;
  Patch patch_;
  absl::flat_hash_set<ValueId> consumers_;
  // std::map keeps references valid across the insertions of recursive calls.
  std::map<std::pair<ValueId, Lanes>, MaterializedValue> lanes_cache_;
  std::map<ValueId, ValueId> original_order_cache_;
};

}  // namespace

Patch RebuildRegion(const Site& site, const ChannelRegion& region,
                    const ChannelPlan& plan) {
  return RegionBuilder(site, region, plan).BuildPatch();
}

}  // namespace lathe
