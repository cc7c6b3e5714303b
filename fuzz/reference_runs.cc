#include "fuzz/reference_runs.h"

#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/strings/cord.h"
#include "execution/comparison.h"
#include "execution/sample_inputs.h"
#include "fuzz/input_kinds.h"
#include "fuzz/onnx_checks.h"
#include "ir/io/model_io.h"
#include "ir/op_set.h"
#include "ir/ops/views.h"
#include "passes/manager/numerics/operator_classes.h"
#include "passes/manager/numerics/value_range.h"

namespace lathe::fuzz {
namespace {

constexpr OpSet kExtremumOps = {Op::kGlobalMaxPool, Op::kMaxPool,
                                Op::kReduceMax, Op::kReduceMin};

// Removes the runs in which a maximum or minimum over elements, in the main
// graph, receives a NaN. ONNX leaves the result open, and ONNX Runtime's
// depends on the kernel and on the order of the elements. The same holds of a
// MaxPool window with only negative infinities, which some kernels turn into
// the lowest float.
void RemoveRunsWithUndefinedExtrema(const Graph& graph, Evaluator& evaluator,
                                    std::vector<ReferenceRun>& runs) {
  Graph probe = graph.Fork();
  std::vector<bool> is_pool_result;  // By probe.
  const auto add_probe = [&](ValueId value, bool is_result) {
    const NodeId copy = probe.AddNode(
        {.op = Op::kIdentity, .inputs = {value}, .block = Graph::kMain}, 1);
    probe.GetMutableValue(probe.node(copy).output()).type = graph.type(value);
    probe.AddOutput(Graph::kMain, probe.node(copy).output(),
                    absl::StrCat("pooled/", is_pool_result.size()));
    is_pool_result.push_back(is_result);
  };
  for (const NodeId id : graph.GetNodes(Graph::kMain)) {
    const Node& node = graph.node(id);
    if (!kExtremumOps.Contains(node.op) ||
        !IsFloat(graph.type(node.input(0)).dtype))
      continue;
    add_probe(node.input(0), false);
    if (node.op == Op::kMaxPool) add_probe(node.output(), true);
  }
  if (is_pool_result.empty()) return;
  const absl::StatusOr<std::string> bytes = SerializeModel(probe);
  if (!bytes.ok()) return;
  const Program program{.bytes = StripValueInfo(*bytes)};
  std::erase_if(runs, [&](const ReferenceRun& run) {
    const absl::StatusOr<Outputs> outputs =
        evaluator.Run(program, run.feeds, kExecutionLimits);
    for (size_t i = 0; outputs.ok() && i < is_pool_result.size(); ++i) {
      const Tensor& tensor =
          (*outputs)[outputs->size() - is_pool_result.size() + i].front();
      if (absl::c_any_of(tensor.ToDoubles(), [&](double value) {
            return is_pool_result[i]
                       ? value == std::numeric_limits<float>::lowest()
                       : std::isnan(value);
          }))
        return true;
    }
    return false;
  });
}

bool HasNonFiniteInput(const ReferenceRun& run) {
  return absl::c_any_of(run.feeds, [](const auto& feed) {
    return IsFloat(feed.second.dtype()) &&
           !ValueRange::FromTensor(feed.second).IsFinite();
  });
}

// The operand of an extremum in a subgraph cannot be probed, so this removes
// each run in which it may be NaN.
void RemoveRunsWithUnprobedExtrema(const Graph& graph,
                                   std::vector<ReferenceRun>& runs) {
  static constexpr OpSet kSingularOps = {Op::kDiv, Op::kLog, Op::kReciprocal,
                                         Op::kSqrt};
  bool has_unprobed_extremum = false, has_singularity = false;
  for (const NodeId id : graph.GetAllNodes()) {
    const Node& node = graph.node(id);
    has_unprobed_extremum |=
        node.block != Graph::kMain && kExtremumOps.Contains(node.op);
    has_singularity |= kSingularOps.Contains(node.op);
  }
  std::erase_if(runs, [&](const ReferenceRun& run) {
    return has_unprobed_extremum && (has_singularity || HasNonFiniteInput(run));
  });
}

}  // namespace

absl::Status PrefixCheckName(std::string_view check,
                             const absl::Status& status) {
  if (status.ok()) return status;
  absl::Status prefixed = MakeFailure(check, ": ", status.message());
  status.ForEachPayload([&](std::string_view url, const absl::Cord& payload) {
    prefixed.SetPayload(url, payload);
  });
  return prefixed;
}

std::vector<ReferenceRun> RecordReferenceRuns(
    const Graph& graph, const std::string& model,
    const OracleOptions& oracle_options, bool empty_batch) {
  std::vector<InputGenerationOptions> input_configurations = {
      {.batch_size = 3, .dynamic_axis_size = 5},
      {.seed = 2,
       .scalar_integer = 0,
       .batch_size = 1,
       .dynamic_axis_size = 2}};
  if (empty_batch)
    input_configurations.push_back({.batch_size = 0, .dynamic_axis_size = 4});
  const Program program{.bytes = StripValueInfo(model)};
  std::vector<ReferenceRun> runs;
  for (InputGenerationOptions& input_options : input_configurations) {
    absl::StatusOr<Feeds> feeds = GenerateInputs(graph, input_options);
    if (!feeds.ok()) break;
    absl::StatusOr<Outputs> outputs = oracle_options.options.evaluator->Run(
        program, *feeds, kExecutionLimits);
    if (!outputs.ok() && runs.empty() && input_options.batch_size == 1) {
      // A real model may need larger sizes.
      feeds = GenerateInputs(graph, {});
      if (feeds.ok())
        outputs = oracle_options.options.evaluator->Run(program, *feeds,
                                                        kExecutionLimits);
    }
    if (outputs.ok()) runs.push_back({*std::move(feeds), *std::move(outputs)});
  }
  if (oracle_options.input_kind != InputKind::kUniform && !runs.empty()) {
    Feeds feeds = ConvertFeeds(runs.front().feeds, oracle_options.input_kind);
    absl::StatusOr<Outputs> outputs =
        oracle_options.options.evaluator->Run(program, feeds, kExecutionLimits);
    if (outputs.ok()) runs.push_back({std::move(feeds), *std::move(outputs)});
  }
  RemoveRunsWithUndefinedExtrema(graph, *oracle_options.options.evaluator,
                                 runs);
  RemoveRunsWithUnprobedExtrema(graph, runs);
  // Transposing such a Resize assumes that the model's inputs are finite.
  if (absl::c_any_of(graph.GetAllNodes(), [&](NodeId id) {
        return InterpolatesOneAxis(graph, graph.node(id));
      }))
    std::erase_if(runs, HasNonFiniteInput);
  return runs;
}

void RemoveRunsThatPadInfinities(const Graph& graph,
                                 std::vector<ReferenceRun>& runs) {
  constexpr int64_t kMaxBlockSize = 16;
  const auto pads_channels = [&](NodeId id) {
    const Node& node = graph.node(id);
    const std::optional<ConvView> conv =
        node.op == Op::kConv ? ConvView::FromNode(graph, node) : std::nullopt;
    return conv && conv->out_channels % kMaxBlockSize != 0;
  };
  if (absl::c_any_of(graph.GetAllNodes(), pads_channels))
    std::erase_if(runs, HasNonFiniteInput);
}

absl::Status CheckOutputs(const std::string& model,
                          const std::vector<ReferenceRun>& runs,
                          const OracleOptions& oracle_options,
                          bool has_subgraphs) {
  for (const ReferenceRun& run : runs) {
    const absl::StatusOr<Outputs> outputs =
        oracle_options.options.evaluator->Run({.bytes = model}, run.feeds,
                                              kExecutionLimits);
    ABSL_RETURN_IF_ERROR(PrefixCheckName("running", outputs.status()));
    for (size_t i = 0; i < run.outputs.size(); ++i) {
      // For a Loop with no iterations, the runtime chooses arbitrary sizes for
      // the other axes of a scan output.
      const auto is_empty_scan_output = [](const Output& output) {
        return output.size() == 1 && output[0].rank() > 0 &&
               output[0].dims()[0] == 0;
      };
      if (has_subgraphs && is_empty_scan_output((*outputs)[i]) &&
          is_empty_scan_output(run.outputs[i]))
        continue;
      if (const auto difference = FindDifference((*outputs)[i], run.outputs[i],
                                                 oracle_options.tolerance)) {
        return MakeFailure("outputs: in output ", i, " of run ",
                           &run - runs.data(), ", ", *difference);
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace lathe::fuzz
