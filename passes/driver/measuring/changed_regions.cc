#include "passes/driver/measuring/changed_regions.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "cost/cost_model.h"
#include "execution/sample_inputs.h"
#include "ir/ops/control_flow.h"
#include "passes/driver/interface.h"
#include "support/hash.h"
#include "target/registry.h"

namespace lathe {
namespace {

using Names = std::set<std::string>;

// The tensor results of the main block's nodes, in order of execution.
std::vector<ValueId> ListTensorResults(const Graph& graph) {
  std::vector<ValueId> results;
  for (const NodeId id : graph.GetNodes(Graph::kMain)) {
    absl::c_copy_if(graph.node(id).outputs, std::back_inserter(results),
                    [&](ValueId result) {
                      return graph.type(result).dtype != DataType::kUndefined &&
                             !graph.value(result).name.empty();
                    });
  }
  return results;
}

// A hash of what determines the time of `node`, besides the shapes of its
// activations. The values of float weights do not.
size_t ComputeSignature(const Graph& graph, const Node& node) {
  size_t signature = ComputeHash(node.op_type());
  for (const Attribute& attribute : node.attributes.AsSpan()) {
    signature +=
        ComputeHash(attribute.name, node.attributes.GetInt(attribute.name, 0),
                    node.attributes.GetInts(attribute.name),
                    node.attributes.GetString(attribute.name, ""));
  }
  for (const ValueId operand : GetDependencies(graph, node)) {
    const Tensor* constant = graph.constant(operand);
    if (constant == nullptr) continue;
    const bool is_parameter =
        IsInteger(constant->dtype()) && constant->size() <= Type::kMaxContents;
    signature += is_parameter ? constant->ComputeFingerprint()
                              : ComputeHash(constant->dims());
  }
  return signature;
}

// The nodes that compute one value from other values that both graphs have.
struct Segment {
  Names operands;
  size_t signature = 0;  // The sum of its nodes' signatures.
  double nanoseconds = 0, weight_bytes = 0;
};

// Splits a graph into segments at `boundary`.
std::map<std::string, Segment> SplitIntoSegments(const Graph& graph,
                                                 const Names& boundary,
                                                 const ValueSamples& samples,
                                                 const Target& target) {
  absl::flat_hash_map<NodeId, double> node_times;
  for (const KernelCost& kernel :
       CreateCostModel(graph, target).ListKernels(graph, 0))
    node_times[kernel.node] += kernel.nanoseconds;
  std::map<std::string, Segment> segments;
  for (const ValueId result : ListTensorResults(graph)) {
    const std::string& name = graph.value(result).name;
    if (!boundary.contains(name)) continue;
    Segment& segment = segments[name];
    absl::flat_hash_set<NodeId> visited;
    for (std::vector worklist = {graph.producer(result)}; !worklist.empty();) {
      const NodeId id = worklist.back();
      worklist.pop_back();
      if (!visited.insert(id).second) continue;
      const Node& node = graph.node(id);
      segment.signature += ComputeSignature(graph, node);
      // A node that several segments share counts in the first.
      segment.nanoseconds += std::exchange(node_times[id], 0);
      for (const ValueId operand : GetDependencies(graph, node)) {
        if (const Tensor* weight = graph.constant(operand)) {
          segment.weight_bytes += static_cast<double>(weight->byte_size());
        } else if (!graph.producer(operand) ||
                   boundary.contains(graph.value(operand).name)) {
          segment.operands.insert(graph.value(operand).name);
        } else {
          worklist.push_back(graph.producer(operand));
        }
      }
    }
    // The cost model only guesses sizes that depend on data.
    segment.nanoseconds *=
        static_cast<double>(
            CountElements(samples.shapes.at(name)).value_or(0)) /
        std::max(graph.type(result).GetSampleElementCount().value_or(1), 1.0);
  }
  return segments;
}

class RegionSelector {
 public:
  RegionSelector(const Graph& first, const Graph& second,
                 const ValueSamples& samples, const Target& target) {
    absl::flat_hash_set<std::string> second_names;
    for (const ValueId id : ListTensorResults(second))
      second_names.insert(second.value(id).name);
    for (const ValueId id : ListTensorResults(first)) {
      const std::string& name = first.value(id).name;
      if (second_names.contains(name) && samples.shapes.contains(name))
        order_.push_back(name);
    }
    const Names boundary(order_.begin(), order_.end());
    first_ = SplitIntoSegments(first, boundary, samples, target);
    second_ = SplitIntoSegments(second, boundary, samples, target);
    for (const auto& [name, segment] : first_) {
      total_.nanoseconds += segment.nanoseconds;
      total_.weight_bytes += segment.weight_bytes;
    }
  }

  // The results of the segments that differ, in order of execution.
  std::vector<std::string> FindChangedSegments() const {
    std::vector<std::string> changed;
    absl::c_copy_if(
        order_, std::back_inserter(changed), [&](const std::string& name) {
          return first_.at(name).signature != second_.at(name).signature;
        });
    return changed;
  }

  // `segments` with those that produce their operands or use their results.
  Names AddNeighbors(const Names& segments) const {
    Names result = segments;
    for (const std::string& name : order_) {
      for (const std::string& operand : GetOperands(name)) {
        if (segments.contains(operand)) result.insert(name);
        if (segments.contains(name) && first_.contains(operand))
          result.insert(operand);
      }
    }
    return result;
  }

  double GetTimeShare(const Names& segments) const {
    return GetShare(segments, &Segment::nanoseconds);
  }

  // Runs of consecutive segments of `changed`, at equal distances, that have
  // about `max_share` of the time and weights together.
  Names SampleSegments(const std::vector<std::string>& changed,
                       double max_share) const {
    constexpr double kWindowCount = 4;
    const Names all(changed.begin(), changed.end());
    const double total = GetWorkShare(all);
    const double kept_fraction =
        max_share / std::max(GetWorkShare(AddNeighbors(all)), max_share);
    if (kept_fraction == 1 || total == 0) return all;
    Names sample;
    double position = 0;  // In windows.
    for (const std::string& name : changed) {
      const double begin = position;
      position += kWindowCount * GetWorkShare({name}) / total;
      if (begin - std::floor(begin) <= kept_fraction ||
          std::floor(position) > std::floor(begin))
        sample.insert(name);
    }
    return sample;
  }

  // The values at which to cut `segments` out of either graph.
  std::pair<Names, Names> FindInputsAndOutputs(const Names& segments) const {
    Names inputs, outputs = segments, used_outside;
    for (const std::string& name : order_) {
      for (const std::string& operand : GetOperands(name)) {
        if (segments.contains(name)) outputs.erase(operand);
        if (segments.contains(name) == segments.contains(operand)) continue;
        (segments.contains(name) ? inputs : used_outside).insert(operand);
      }
    }
    outputs.merge(used_outside);
    return {std::move(inputs), std::move(outputs)};
  }

 private:
  Names GetOperands(const std::string& name) const {
    Names operands = first_.at(name).operands;
    operands.insert(second_.at(name).operands.begin(),
                    second_.at(name).operands.end());
    return operands;
  }

  double GetShare(const Names& segments, double Segment::* amount) const {
    double sum = 0;
    for (const std::string& name : segments) sum += first_.at(name).*amount;
    return sum / std::max(total_.*amount, 1.0);
  }

  // Timing a model takes runs and loads.
  double GetWorkShare(const Names& segments) const {
    return (GetTimeShare(segments) +
            GetShare(segments, &Segment::weight_bytes)) /
           2;
  }

  std::vector<std::string> order_;
  std::map<std::string, Segment> first_, second_;
  Segment total_;  // Of the first graph.
};

absl::StatusOr<Feeds> CutRegions(Graph& graph, const Names& inputs,
                                 const Names& outputs,
                                 const ValueSamples& samples) {
  ABSL_RETURN_IF_ERROR(CutGraph(graph,
                                std::vector(inputs.begin(), inputs.end()),
                                std::vector(outputs.begin(), outputs.end())));
  // Positive values keep Log, Sqrt and Div finite.
  return GenerateInputs(graph, {.min_float = 0.01,
                                .shapes = samples.shapes,
                                .user_inputs = samples.tensors});
}

}  // namespace

absl::StatusOr<ValueSamples> ValueSamples::FromRun(const Graph& graph,
                                                   const Feeds& feeds,
                                                   VerificationRunner& runner) {
  const auto needs_contents = [&](ValueId id) {
    return !IsFloat(graph.type(id).dtype) ||
           (graph.type(id).GetStaticShape() &&
            graph.type(id).GetSampleElementCount() <= Type::kMaxContents);
  };
  const std::vector<ValueId> values = ListTensorResults(graph);
  Graph probed = graph.Fork();
  for (ValueId probe : values) {
    const std::string name = absl::StrCat("graphlathe/probe", probe.index());
    if (!needs_contents(probe)) {
      probe =
          probed
              .node(probed.AddNode(
                  {.op = Op::kShape, .inputs = {probe}, .block = Graph::kMain},
                  1))
              .output();
      probed.GetMutableValue(probe).type.dtype = DataType::kInt64;
    }
    probed.AddOutput(Graph::kMain, probe, name);
  }
  ABSL_ASSIGN_OR_RETURN(
      const Outputs outputs,
      runner.RunGraph(probed, feeds, OptimizationLevel::kNone));
  ValueSamples samples{.tensors = feeds};
  for (size_t i = 0; i < values.size(); ++i) {
    const std::string& name = graph.value(values[i]).name;
    const Tensor& probe = outputs[outputs.size() - values.size() + i].front();
    samples.shapes[name] =
        needs_contents(values[i]) ? probe.dims() : probe.ToInts();
    if (needs_contents(values[i])) samples.tensors.emplace(name, probe);
  }
  return samples;
}

absl::StatusOr<std::optional<RegionPair>> ExtractChangedRegions(
    const Graph& first, const Graph& second, const ValueSamples& samples,
    const Target& target, double max_share) {
  const RegionSelector selector(first, second, samples, target);
  const std::vector<std::string> changed = selector.FindChangedSegments();
  if (changed.empty()) return std::nullopt;
  const auto [inputs, outputs] = selector.FindInputsAndOutputs(
      selector.AddNeighbors(selector.SampleSegments(changed, max_share)));
  RegionPair pair{.first = first,
                  .second = second,
                  .time_share = selector.GetTimeShare(
                      selector.AddNeighbors({changed.begin(), changed.end()}))};
  ABSL_ASSIGN_OR_RETURN(pair.first_feeds,
                        CutRegions(pair.first, inputs, outputs, samples));
  ABSL_ASSIGN_OR_RETURN(pair.second_feeds,
                        CutRegions(pair.second, inputs, outputs, samples));
  return pair;
}

}  // namespace lathe
