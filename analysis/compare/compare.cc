#include "analysis/compare/compare.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "analysis/compare/fitting.h"
#include "analysis/compare/output_interpretations.h"
#include "analysis/compare/runner.h"
#include "execution/sample_inputs.h"
#include "ir/eval/ort_evaluator.h"
#include "ir/lazy_tensor.h"
#include "ir/ops/op_info.h"
#include "passes/driver/input_search.h"
#include "passes/driver/report.h"
#include "support/exceptions.h"

namespace lathe {
namespace {

using Names = std::vector<std::string>;

// Returns the index in `rhs` of each name in `lhs`. Unmatched names are paired
// in order, if both lists have equally many.
std::vector<std::optional<size_t>> MatchNames(const Names& lhs,
                                              const Names& rhs) {
  std::vector<std::optional<size_t>> pairs(lhs.size());
  std::vector<size_t> unmatched_lhs, unmatched_rhs;
  for (size_t i = 0; i < lhs.size(); ++i) {
    const auto it = absl::c_find(rhs, lhs[i]);
    if (it == rhs.end()) {
      unmatched_lhs.push_back(i);
    } else {
      pairs[i] = it - rhs.begin();
    }
  }
  for (size_t i = 0; i < rhs.size(); ++i) {
    if (!absl::c_linear_search(lhs, rhs[i])) unmatched_rhs.push_back(i);
  }
  for (size_t i = 0;
       unmatched_lhs.size() == unmatched_rhs.size() && i < unmatched_lhs.size();
       ++i)
    pairs[unmatched_lhs[i]] = unmatched_rhs[i];
  return pairs;
}

Names GetRequiredInputNames(const Graph& graph) {
  Names names;
  for (const ValueId id : GetRequiredInputs(graph))
    names.push_back(graph.value(id).name);
  return names;
}

Names GetOutputNames(const Graph& graph) {
  Names names;
  for (const NodeId id : graph.block(Graph::kMain).outputs)
    names.push_back(graph.node(id).name);
  return names;
}

// The inputs of the second model, by the first one's names.
using InputPairs = std::map<std::string, ValueId>;

absl::StatusOr<InputPairs> PairInputs(const Graph& first, const Graph& second) {
  const Names first_names = GetRequiredInputNames(first),
              second_names = GetRequiredInputNames(second);
  const std::vector<ValueId> required = GetRequiredInputs(second);
  const auto indices = MatchNames(second_names, first_names);
  InputPairs pairs;
  for (size_t i = 0; i < second_names.size(); ++i) {
    if (!indices[i]) {
      return absl::InvalidArgumentError(absl::StrCat(
          "the second model needs the input '", second_names[i],
          "', which the first does not take; try them in the other order"));
    }
    pairs[first_names[*indices[i]]] = required[i];
  }
  for (const ValueId id : second.block(Graph::kMain).inputs)
    pairs.emplace(second.value(id).name, id);
  return pairs;
}

ShapeMap GetFeedShapes(const Feeds& feeds) {
  ShapeMap shapes;
  for (const auto& [name, tensor] : feeds) shapes[name] = tensor.dims();
  return shapes;
}

// The first model's dynamic axes take the sizes that the second fixes.
void AddFixedShapes(const Graph& first, const Graph& second,
                    const InputPairs& pairs, ShapeMap& shapes) {
  for (const ValueId id : GetRequiredInputs(first)) {
    const Value& input = first.value(id);
    const auto pair = pairs.find(input.name);
    if (pair == pairs.end()) continue;
    const Type& second_type = second.type(pair->second);
    if (!second_type.shape || input.type.rank() != second_type.rank()) {
      if (!input.type.shape && second_type.shape)
        shapes.emplace(input.name, GetSampleSizes(*second_type.shape));
      continue;
    }
    const Ints samples = GetSampleSizes(*second_type.shape);
    const auto order = FindMatchingPermutation(samples, input.type.shape);
    if (order && !MatchesShape(GetSampleSizes(*input.type.shape),
                               order->Apply(*second_type.shape)))
      shapes.emplace(input.name, order->Apply(samples));
  }
}

absl::Status MakeRunError(std::string_view model_label,
                          const absl::Status& status) {
  return {status.code(),
          absl::StrCat("the ", model_label,
                       " model cannot be run: ", status.message())};
}

// Adds seeded values to `feeds` where they lack any, and runs the model.
absl::StatusOr<Outputs> RunWithSeededInputs(const Graph& graph,
                                            const ShapeMap& shapes,
                                            Feeds& feeds) {
  if (absl::c_all_of(
          GetRequiredInputNames(graph),
          [&](const std::string& name) { return feeds.contains(name); }))
    return RunGraphOnce(graph, feeds);
  VerificationRunner runner(GetExecutionLimits());
  ABSL_ASSIGN_OR_RETURN(const Program program, CreateProgram(graph, {}));
  absl::StatusOr<std::vector<RecordedRun>> runs = FindAcceptedInputs(
      graph, program, {.user_inputs = feeds, .shapes = shapes}, runner);
  if (!runs.ok()) {
    return absl::Status(
        runs.status().code(),
        absl::StrCat(
            runs.status().message(),
            " (on seeded inputs; --typical-shape or --input may help)"));
  }
  feeds = std::move(runs->back().feeds);
  return std::move(runs->back().outputs);
}

absl::StatusOr<Feeds> ConvertFeedsForSecondModel(const Feeds& feeds,
                                                 const Graph& second,
                                                 const InputPairs& pairs,
                                                 Names& notes) {
  Feeds result;
  for (const auto& [name, tensor] : feeds) {
    const auto pair = pairs.find(name);
    if (pair == pairs.end()) continue;
    const Value& input = second.value(pair->second);
    const auto order = FindMatchingPermutation(tensor.dims(), input.type.shape);
    std::optional<Tensor> adapted = tensor;
    if (!order) {
      adapted = AdjustUnitAxes(tensor, *input.type.shape);
    } else if (!order->IsIdentity() && tensor.IsNumeric()) {
      adapted = TransposeTensor(tensor, *order);
    }
    const absl::StatusOr<Tensor> converted =
        ConvertTensor(adapted.value_or(tensor), input.type.dtype);
    if (!adapted || !converted.ok()) {
      return absl::InvalidArgumentError(absl::StrCat(
          "the first model takes '", name, "' as ",
          Type::FromTensor(tensor).ToString(),
          ", which does not fit the second's ", input.type.ToString()));
    }
    if (input.name != name || Type::FromTensor(*converted).ToString() !=
                                  Type::FromTensor(tensor).ToString()) {
      notes.push_back(absl::StrCat(
          "The second model gets '", name, "' as '", input.name, "', ",
          order && !order->IsIdentity() ? "transposed to " : "",
          Type::FromTensor(*converted).ToString(), "."));
    }
    result.emplace(input.name, *converted);
  }
  return result;
}

void AddSeededInputsNote(const Feeds& feeds, const Feeds& user_feeds,
                         Names& notes) {
  constexpr size_t kMaxListedInputs = 4;
  std::string seeded;
  size_t count = 0;
  for (const auto& [name, tensor] : feeds) {
    if (user_feeds.contains(name) || ++count > kMaxListedInputs) continue;
    absl::StrAppend(&seeded, count > 1 ? ", '" : "'", name, "' ",
                    Type::FromTensor(tensor).ToString());
  }
  if (count > kMaxListedInputs)
    absl::StrAppend(&seeded, " and ", count - kMaxListedInputs, " more");
  if (count > 0) notes.push_back("Seeded inputs: " + seeded + ".");
}

bool HasRandomOps(const Graph& graph) {
  return absl::c_any_of(graph.GetAllNodes(), [&](NodeId id) {
    return graph.node(id).op != Op::kBatchNormalization &&
           IsRandomOrTraining(graph, graph.node(id));
  });
}

// Returns the first model's values behind the outputs that differ.
absl::StatusOr<std::vector<ValueId>> CompareOutputs(
    const Graph& first, const Outputs& first_outputs, const Graph& second,
    const Outputs& second_outputs, std::optional<double> tolerance,
    Comparison& result) {
  const Names first_names = GetOutputNames(first),
              second_names = GetOutputNames(second);
  const auto pairs = MatchNames(first_names, second_names);
  if (first_outputs.size() != first_names.size() ||
      second_outputs.size() != second_names.size() ||
      absl::c_count(pairs, std::nullopt) == std::ssize(pairs))
    return absl::InvalidArgumentError(
        absl::StrCat("cannot pair the first model's ", first_names.size(),
                     " outputs with the second model's ", second_names.size(),
                     " by name or position"));
  std::vector<ValueId> differing;
  for (size_t i = 0; i < pairs.size(); ++i) {
    const ValueId value = first.GetBlockOutput(Graph::kMain, i);
    // Runtimes compute a Sigmoid with an absolute resolution of 1e-7, even for
    // small results.
    const double absolute_tolerance =
        !tolerance && FindUpstreamOperand(first, value, Op::kSigmoid) ? 1e-6
                                                                      : 0;
    const Discrepancy discrepancy =
        pairs[i]
            ? Discrepancy::FromOutputs(first_outputs[i],
                                       second_outputs[*pairs[i]], tolerance,
                                       absolute_tolerance)
            : Discrepancy{.mismatch = "the second model has no such output"};
    result.outputs.push_back(
        {first_names[i], pairs[i] ? second_names[*pairs[i]] : first_names[i],
         discrepancy});
    if (pairs[i] && discrepancy.HasDifference()) differing.push_back(value);
  }
  for (size_t i = 0; i < second_names.size(); ++i) {
    if (absl::c_linear_search(pairs, i) ||
        absl::c_linear_search(first_names, second_names[i]))
      continue;
    result.notes.push_back("Only the second model has the output '" +
                           second_names[i] + "'.");
  }
  return differing;
}

}  // namespace

absl::StatusOr<Comparison> Compare(Graph first, Graph second,
                                   const CompareOptions& options) try {
  // Started first, so that an invalid runtime or runner fails at once.
  std::optional<RunnerClient> client;
  if (options.time) {
    ABSL_ASSIGN_OR_RETURN(client, RunnerClient::Start(options.runtime));
  }
  constexpr double kTimingSeconds = 3;
  Comparison result;
  ABSL_ASSIGN_OR_RETURN(const Feeds user_feeds,
                        CreateFeeds(options.inputs, result.notes));
  ABSL_ASSIGN_OR_RETURN(const InputPairs pairs, PairInputs(first, second));
  ShapeMap shapes = GetFeedShapes(user_feeds);
  shapes.insert(options.typical_shapes.begin(), options.typical_shapes.end());
  AddFixedShapes(first, second, pairs, shapes);
  ABSL_RETURN_IF_ERROR(SetInputShapes(first, {}, shapes));

  ModelWithInputs first_model{first, user_feeds};
  const absl::StatusOr<Outputs> first_outputs =
      RunWithSeededInputs(first, shapes, first_model.feeds);
  if (!first_outputs.ok()) return MakeRunError("first", first_outputs.status());
  AddSeededInputsNote(first_model.feeds, user_feeds, result.notes);
  ModelWithInputs second_model{second};
  ABSL_ASSIGN_OR_RETURN(second_model.feeds,
                        ConvertFeedsForSecondModel(first_model.feeds, second,
                                                   pairs, result.notes));
  const absl::StatusOr<Outputs> second_outputs =
      RunGraphOnce(second, second_model.feeds);
  if (!second_outputs.ok())
    return MakeRunError("second", second_outputs.status());
  ABSL_ASSIGN_OR_RETURN(
      const std::vector<ValueId> differing,
      CompareOutputs(first, *first_outputs, second, *second_outputs,
                     options.tolerance, result));

  if (!differing.empty()) {
    if (HasRandomOps(first) || HasRandomOps(second))
      result.notes.emplace_back("The models draw random numbers.");
    // The actual shapes bound the memory that FindFirstDivergence() uses.
    SetInputShapes(second, {}, GetFeedShapes(second_model.feeds)).IgnoreError();
    const auto divergence = FindFirstDivergence(first_model, second_model,
                                                differing, options.tolerance);
    result.divergence = divergence.value_or(std::nullopt);
    if (!divergence.ok()) {
      result.notes.push_back(
          absl::StrCat("Intermediate values were not compared: ",
                       divergence.status().message()));
    }
  }
  if (options.time) {
    ABSL_ASSIGN_OR_RETURN(const Program before, CreateProgram(first));
    ABSL_ASSIGN_OR_RETURN(const Program after, CreateProgram(second));
    ABSL_ASSIGN_OR_RETURN(
        result.speedup,
        MeasureSpeedup(*client, {before, first_model.feeds},
                       {after, second_model.feeds}, kTimingSeconds));
    const RuntimeDescription& runtime = client->description();
    const int thread_count = options.runtime.thread_count;
    result.timed_runtime = absl::StrCat(
        runtime.name, " ", runtime.version, " on ", thread_count,
        thread_count == 1 ? " thread of " : " threads of ", runtime.cpu_name);
  }
  return result;
} catch (const std::exception& error) {
  return ConvertToStatus(error);
}

bool Comparison::HasDifference() const {
  return absl::c_any_of(outputs, [](const OutputPair& pair) {
    return pair.discrepancy.HasDifference();
  });
}

std::string Comparison::ToText() const {
  Names lines = notes;
  for (const auto& [name, second_name, discrepancy] : outputs) {
    lines.push_back(
        absl::StrCat("Output '", name,
                     name == second_name ? "" : "' against '" + second_name,
                     "': ", discrepancy.ToString()));
  }
  lines.emplace_back(HasDifference() ? "The models differ."
                                     : "The models agree.");
  if (divergence) lines.push_back(divergence->ToString());
  if (speedup) {
    lines.push_back(
        absl::StrCat("Time: ", FormatTime(speedup->before_ms), " against ",
                     FormatTime(speedup->after_ms), "; ",
                     speedup->IsMeasurable() ? "the second is " : "",
                     speedup->ToString(), "."));
    lines.push_back(absl::StrCat("Timed under ", timed_runtime, "."));
  }
  std::string text;
  for (const std::string& line : lines)
    absl::StrAppend(&text, SanitizeForTerminal(line), "\n");
  return text;
}

}  // namespace lathe
