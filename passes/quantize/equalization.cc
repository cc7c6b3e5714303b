#include "passes/quantize/equalization.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "ir/edit/patch.h"
#include "ir/lazy_tensor.h"
#include "ir/op_set.h"

namespace lathe::quantize {
namespace {

using enum Op;

// f(s * x) = s * f(x), for a positive s in each channel.
constexpr OpSet kHomogeneousOps = {kAdd,       kAveragePool, kGlobalAveragePool,
                                   kLeakyRelu, kMaxPool,     kRelu};

// Divides by the mean. No result is below `floor`.
void NormalizeMagnitudes(std::vector<double>& magnitudes, double floor) {
  const double mean = absl::c_accumulate(magnitudes, 0.0) /
                      static_cast<double>(magnitudes.size());
  for (double& magnitude : magnitudes) {
    magnitude =
        mean > 0 && std::isfinite(mean) ? std::max(magnitude / mean, floor) : 1;
  }
}

// Raises `magnitudes` to the largest weight that reads each input channel.
void AccumulateWeightMagnitudes(const Tensor& weight,
                                std::vector<double>& magnitudes) {
  const Floats values = ReadFloats(weight);
  const int64_t output_count = weight.dims()[0], group_size = weight.dims()[1],
                tap_count = weight.size() / output_count / group_size,
                group_count = std::ssize(magnitudes) / group_size;
  const float* value = values.data();
  for (int64_t output = 0; output < output_count; ++output) {
    double* group =
        &magnitudes[output / (output_count / group_count) * group_size];
    for (int64_t c = 0; c < group_size; ++c) {
      for (int64_t tap = 0; tap < tap_count; ++tap)
        group[c] = std::max<double>(group[c], std::abs(*value++));
    }
  }
}

// Values whose channels must be scaled together, and the Convs around them.
struct ScaleGroup {
  std::set<ValueId> values;
  std::set<NodeId> producers, consumers;
  bool is_closed = true;  // Nothing else produces or consumes the values.
};

ScaleGroup FindScaleGroup(const Graph& graph, ValueId start,
                          const std::set<NodeId>& convs) {
  ScaleGroup group;
  std::vector<ValueId> worklist = {start};
  const auto visit_node = [&](NodeId id, std::set<NodeId>& adjacent_convs) {
    if (convs.contains(id)) {
      adjacent_convs.insert(id);
    } else if (id && kHomogeneousOps.Contains(graph.node(id).op)) {
      const Node& node = graph.node(id);
      worklist.insert(worklist.end(), node.inputs.begin(), node.inputs.end());
      worklist.push_back(node.output());
    } else {
      group.is_closed = false;
    }
  };
  while (!worklist.empty()) {
    const ValueId value = worklist.back();
    worklist.pop_back();
    if (!group.values.insert(value).second) continue;
    const Type &type = graph.type(value), &start_type = graph.type(start);
    group.is_closed &= type.rank() == start_type.rank() &&
                       (*type.shape)[1] == (*start_type.shape)[1] &&
                       !graph.value(value).externally_referenced;
    visit_node(graph.producer(value), group.producers);
    for (const Use use : graph.uses(value))
      visit_node(use.node, group.consumers);
  }
  return group;
}

void ReplaceConstantOperand(Graph& graph, Use use, Tensor tensor) {
  const ValueId old = graph.node(use.node).input(use.index);
  // A constant has no producer, so this closes no cycle.
  static_cast<void>(graph.SetOperand(
      use, graph.AddConstant(std::move(tensor), graph.value(old).name)));
  if (IsUnusedWeight(graph, old)) graph.RemoveValue(old);
}

void EqualizeGroup(Graph& graph, const ScaleGroup& group,
                   Statistics& statistics) {
  std::vector<ChannelStatistics*> activations;
  for (const ValueId value : group.values) {
    if (const auto it = statistics.find({value, 1}); it != statistics.end())
      activations.push_back(&it->second);
  }
  if (activations.empty() || group.consumers.empty()) return;
  const std::vector<double> divisors = ComputeEqualizingDivisors(
      graph, activations,
      std::vector(group.consumers.begin(), group.consumers.end()));
  std::vector<double> factors = divisors;
  for (double& factor : factors) factor = 1 / factor;
  for (const NodeId id : group.producers) {
    for (const int index : {1, 2}) {
      const Tensor* tensor = graph.constant(graph.node(id).input(index));
      if (tensor == nullptr) continue;
      ReplaceConstantOperand(
          graph, {id, index},
          ScaleChannels(*tensor, ChannelScale::FromAxis(*tensor, 0, factors)));
    }
  }
  for (const NodeId id : group.consumers) {
    ReplaceConstantOperand(
        graph, {id, 1},
        ScaleInputChannels(GetWeightByOutput(graph, graph.node(id)), divisors));
  }
  for (ChannelStatistics* activation : activations) {
    for (Floats* values : {&activation->min, &activation->max,
                           &activation->mean, &activation->peak}) {
      for (size_t c = 0; c < factors.size(); ++c)
        (*values)[c] *= static_cast<float>(factors[c]);
    }
  }
}

}  // namespace

std::vector<double> ComputeEqualizingDivisors(
    const Graph& graph, absl::Span<const ChannelStatistics* const> activations,
    absl::Span<const NodeId> consumers) {
  // The share of the imbalance that moves into the weights.
  constexpr double kMigrationStrength = 0.75;
  // A channel that is small on the samples may not be so on other inputs, so
  // only those that are large on average stand out.
  constexpr double kMinRange = 1, kMinWeight = 1.0 / 16;
  const size_t channel_count = activations.front()->min.size();
  std::vector<double> ranges(channel_count), weights(channel_count);
  for (const ChannelStatistics* activation : activations) {
    for (size_t c = 0; c < channel_count; ++c)
      ranges[c] = std::max<double>(ranges[c], activation->peak[c]);
  }
  for (const NodeId id : consumers)
    AccumulateWeightMagnitudes(GetWeightByOutput(graph, graph.node(id)),
                               weights);
  NormalizeMagnitudes(ranges, kMinRange);
  NormalizeMagnitudes(weights, kMinWeight);
  std::vector<double> divisors(channel_count);
  for (size_t c = 0; c < channel_count; ++c) {
    divisors[c] = std::pow(ranges[c], kMigrationStrength) /
                  std::pow(weights[c], 1 - kMigrationStrength);
  }
  return divisors;
}

Tensor ScaleInputChannels(const Tensor& weight, std::vector<double> factors) {
  const Ints& dims = weight.dims();
  const int64_t group_count = std::ssize(factors) / dims[1];
  return ScaleChannels(weight, {.factors = std::move(factors),
                                .groups = group_count,
                                .middle = dims[0] / group_count,
                                .inner = weight.size() / dims[0] / dims[1]});
}

void EqualizeConvs(Graph& graph, const std::vector<Layer>& layers,
                   Statistics& statistics) {
  std::set<NodeId> convs;
  for (const Layer& layer : layers) {
    if (layer.kind == Layer::Kind::kConv && layer.skip_reason.empty())
      convs.insert(layer.node);
  }
  std::set<ValueId> visited;
  for (const Layer& layer : layers) {
    const ValueId result = graph.node(layer.node).output();
    if (!convs.contains(layer.node) || visited.contains(result)) continue;
    const ScaleGroup group = FindScaleGroup(graph, result, convs);
    visited.insert(group.values.begin(), group.values.end());
    if (group.is_closed) EqualizeGroup(graph, group, statistics);
  }
}

}  // namespace lathe::quantize
