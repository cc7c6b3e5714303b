#include "passes/quantize/statistics.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "ir/edit/patch.h"
#include "ir/lazy_tensor.h"
#include "passes/quantize/session.h"
#include "passes/quantize/weights.h"

namespace lathe::quantize {
namespace {

using Key = Statistics::key_type;

constexpr Op kReductions[] = {Op::kReduceMin, Op::kReduceMax, Op::kReduceMean};

std::set<Key> ListObservedValues(const Graph& graph,
                                 const std::vector<Layer>& layers) {
  std::set<Key> keys;
  for (const Layer& layer : layers) {
    if (!layer.skip_reason.empty()) continue;
    for (const ValueId input : layer.inputs)
      keys.emplace(input, layer.GetChannelAxis(graph, input));
    if (layer.kind != Layer::Kind::kMatrix) keys.emplace(layer.output, 1);
  }
  return keys;
}

// The runtime reduces each value, so that no activation leaves it.
void AddReductionOutputs(Patch& patch, const Key& key) {
  const auto [value, channel_axis] = key;
  Ints axes = MakeIndexRange(0, *patch.graph().type(value).rank());
  axes.erase(axes.begin() + channel_axis);
  for (const Op op : kReductions) {
    Node node{.op = op, .inputs = {value}};
    patch.SetParam(node, Param::kAxes, axes);
    const ValueId result = patch.Add(std::move(node));
    patch.mutable_graph().AddOutput(
        Graph::kMain, result,
        absl::StrCat("graphlathe/statistics/", result.index()));
  }
}

void CollapseChannels(ChannelStatistics& statistics) {
  statistics = {{*absl::c_min_element(statistics.min)},
                {*absl::c_max_element(statistics.max)},
                {0},
                {*absl::c_max_element(statistics.peak)}};
}

// `total` describes `sample_count` samples, and `next` one more.
void MergeSample(ChannelStatistics& total, ChannelStatistics next,
                 size_t sample_count) {
  for (size_t c = 0; c < next.min.size(); ++c)
    next.peak.push_back(std::max(-next.min[c], next.max[c]));
  if (sample_count == 0) total = next;
  const float weight = 1 / static_cast<float>(sample_count + 1);
  if (total.min.size() != next.min.size()) {
    CollapseChannels(total);
    CollapseChannels(next);
  }
  for (size_t c = 0; c < total.min.size(); ++c) {
    total.min[c] = std::min(total.min[c], next.min[c]);
    total.max[c] = std::max(total.max[c], next.max[c]);
    total.mean[c] = std::lerp(total.mean[c], next.mean[c], weight);
    total.peak[c] = std::lerp(total.peak[c], next.peak[c], weight);
  }
}

}  // namespace

absl::StatusOr<Statistics> CollectStatistics(const Graph& graph,
                                             const std::vector<Layer>& layers,
                                             const SampleSet& samples,
                                             const ExecutionLimits& limits) {
  const std::set<Key> keys = ListObservedValues(graph, layers);
  Statistics statistics;
  if (keys.empty()) return statistics;
  Patch patch(graph);
  for (const Key& key : keys) {
    AddReductionOutputs(patch, key);
    statistics[key] = {};
  }
  ABSL_ASSIGN_OR_RETURN(Session session,
                        Session::FromGraph(patch.graph(), limits));
  for (size_t i = 0; i < samples.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(const Outputs outputs, session.RunSample(samples[i]));
    size_t output_index = graph.block(Graph::kMain).outputs.size();
    const auto read_next = [&] {
      return ReadFloats(outputs[output_index++].front());
    };
    for (const Key& key : keys) {
      ChannelStatistics next{read_next(), read_next(), read_next()};
      if (next.min.empty() || !AreFinite(next.min) || !AreFinite(next.max) ||
          !AreFinite(next.mean))
        statistics.erase(key);
      if (statistics.contains(key))
        MergeSample(statistics[key], std::move(next), i);
    }
  }
  return statistics;
}

}  // namespace lathe::quantize
