#include "passes/driver/stages.h"

#include <cstdint>
#include <iterator>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "ir/io/convert_opset.h"
#include "ir/limits.h"
#include "ir/ops/schema.h"
#include "passes/decompose/decompose.h"
#include "passes/driver/allowed_operators.h"
#include "passes/driver/data_dependent_shapes.h"
#include "passes/driver/decoder_shapes.h"
#include "passes/driver/interface.h"
#include "passes/driver/measuring/measure.h"
#include "passes/driver/quantizing/stage.h"
#include "passes/driver/reference.h"
#include "passes/driver/sample_files.h"
#include "passes/driver/typical_runs.h"
#include "passes/driver/verified_run.h"
#include "passes/manager/pass_manager.h"

namespace lathe {
namespace {

// Runs the passes on `graph`. If `options` say so and the graph runs, times the
// result against `original`, and verifies it.
absl::StatusOr<PassResult> RunAndVerifyPasses(
    Graph& graph, const Graph& original, const OptimizeOptions& options,
    PassOptions pass_options, TypicalRuns& runs, Report& report) {
  if (IsMeasuring(options)) {
    ABSL_ASSIGN_OR_RETURN(pass_options,
                          ApplyMeasuredDecisions(original, graph, options,
                                                 pass_options, runs, report));
  }
  if (options.verify && !runs.GetReference().ok()) {
    report.verification = {
        Verification::Status::kNotChecked,
        FormatRunError("the original", runs.GetReference().status())};
  }
  if (!options.verify || !runs.GetReference().ok())
    return RunPasses(graph, options.passes, pass_options);
  ABSL_ASSIGN_OR_RETURN(PipelineRun pipeline_run,
                        RunVerified(graph, options.passes, pass_options,
                                    *runs.GetReference(), report));
  absl::c_move(runs.FormatUncheckedShapes(), std::back_inserter(report.notes));
  graph = std::move(pipeline_run.graph);
  return std::move(pipeline_run.result);
}

// Measuring may fall back to the graph that it starts from, so that must have
// only allowed operators. This runs the passes that are not target-specific.
absl::Status CreateMeasuringBaseline(Graph& graph, OptimizeOptions options,
                                     PassOptions pass_options,
                                     VerificationRunner& runner,
                                     Report& report) {
  options.measure = options.measure_host = false;
  pass_options.target.specific = false;
  TypicalRuns runs(graph, options, runner);
  ABSL_ASSIGN_OR_RETURN(
      PassResult result,
      RunAndVerifyPasses(graph, graph, options, pass_options, runs, report));
  result.remarks.resize(result.applied_count);
  report.remarks = std::move(result.remarks);
  report.changed = true;
  report.notes.emplace_back(
      "The input has operators outside --allowed-operators, so the measured "
      "baseline is the model after they were replaced and the general passes "
      "ran.");
  return absl::OkStatus();
}

void AddLimitNotes(const Graph& graph, const OptimizeOptions& options,
                   Report& report) {
  if (graph.info().has_training_info) {
    report.notes.emplace_back(
        "The model has training graphs, so it is not rewritten.");
  }
  if (graph.opset() > 0 &&
      (graph.opset() < kMinOpset || graph.opset() > GetNewestOpset())) {
    report.notes.push_back(
        absl::StrCat("Operators of opset ", graph.opset(),
                     " are not rewritten; the supported opsets are ", kMinOpset,
                     " to ", GetNewestOpset(), "."));
  }
  if (!options.target.specific && !options.passes.empty() &&
      absl::c_all_of(options.passes,
                     [](const Pass& pass) { return pass.target_specific; })) {
    report.notes.emplace_back(
        "These passes run only for a specific target, such as --target=host.");
  }
}

absl::Status ApplyShapes(Graph& graph, OptimizeOptions& options,
                         Report& report) {
  for (const auto& [name, tensor] : options.verification_inputs)
    options.typical_shapes.emplace(name, tensor.dims());
  ABSL_RETURN_IF_ERROR(SetInputShapes(graph, options.input_shapes,
                                      options.typical_shapes,
                                      options.additional_typical_shapes));
  const std::vector<ShapeMap> inferred = InferTypicalShapes(graph, options);
  if (inferred.empty()) return absl::OkStatus();
  report.notes.push_back(FormatDecoderNote(inferred));
  // A shape that does not fit fails the run at that shape instead.
  SetInputShapes(graph, {}, inferred.front(),
                 absl::MakeSpan(inferred).subspan(1))
      .IgnoreError();
  return absl::OkStatus();
}

// Takes the sizes that depend on data from `runs`, for `graph` and for
// `original`, and states them in `report`.
void ResolveDataDependentSizes(Graph& graph, Graph& original,
                               const OptimizeOptions& options,
                               TypicalRuns& runs, VerificationRunner& runner,
                               Report& report) {
  const std::vector<ValueId> values =
      FindDataDependentValues(graph, &runner.evaluator());
  if (!values.empty() && (options.verify || IsMeasuring(options))) {
    const absl::StatusOr<std::vector<RecordedRun>> recorded = runs.GetRuns();
    const absl::StatusOr<ObservedSizes> sizes =
        recorded.ok() ? ObservedSizes::FromRuns(graph, *recorded, runner)
                      : recorded.status();
    if (sizes.ok()) {
      sizes->ApplyToGraph(graph);
      sizes->ApplyToGraph(original, options.input_layouts);
      const int64_t bytes = report.before.bytes;
      report.before = Snapshot::FromGraph(original, options.target);
      report.before.bytes = bytes;
    }
  }
  report.data_dependent_shapes = GetDataDependentShapes(graph, values);
}

void FreezeWeights(Graph& graph, Report& report) {
  const int frozen_count = FreezeListedWeights(graph);
  if (frozen_count == 0) return;
  report.changed = true;
  report.notes.push_back(
      absl::StrCat(frozen_count,
                   " weights were listed as inputs, and are now constants; "
                   "--keep-initializer-inputs prevents that."));
}

absl::Status ApplyLayouts(Graph& graph, OptimizeOptions& options) {
  ABSL_RETURN_IF_ERROR(ChangeLayouts(graph, options.input_layouts,
                                     options.output_layouts,
                                     options.typical_shapes));
  return ChangeFeedLayouts(graph, options.input_layouts,
                           options.verification_inputs);
}

}  // namespace

absl::StatusOr<Report> RunOptimizationStages(Graph& graph,
                                             OptimizeOptions& options,
                                             VerificationRunner& runner) {
  Report report{
      .target = options.target.name,
      .verification = {.detail = "verification is off"},
      .changed = !options.inputs.empty() || !options.outputs.empty() ||
                 !options.input_shapes.empty() || HasLayoutChanges(options)};
  ABSL_RETURN_IF_ERROR(CheckQuantizationOptions(options));
  ABSL_RETURN_IF_ERROR(CutGraph(graph, options.inputs, options.outputs));
  ABSL_ASSIGN_OR_RETURN(const SampleSet samples, LoadSamples(graph, options));
  ABSL_RETURN_IF_ERROR(ApplyShapes(graph, options, report));
  report.before = Snapshot::FromGraph(graph, options.target);
  report.before.bytes = graph.info().stored_bytes;
  const bool has_assumed_shapes = !FindAssumedShapes(graph).empty();
  std::optional<Graph> original = IsMeasuring(options) || has_assumed_shapes
                                      ? std::optional(graph)
                                      : std::nullopt;
  if (!options.keep_initializer_inputs) FreezeWeights(graph, report);
  if (options.opset) {
    const int old_opset = graph.opset();
    ABSL_ASSIGN_OR_RETURN(graph, ConvertOpset(graph, *options.opset));
    report.changed |= graph.opset() != old_opset;
  }
  ABSL_RETURN_IF_ERROR(ApplyLayouts(graph, options));
  AddLimitNotes(graph, options, report);
  TypicalRuns runs(graph, options, runner);
  if (has_assumed_shapes)
    ResolveDataDependentSizes(graph, *original, options, runs, runner, report);
  absl::c_move(FormatSizeNotes(graph, report.data_dependent_shapes),
               std::back_inserter(report.notes));
  // The measured speed-up includes that of freezing weights, but not that of
  // another layout.
  if (HasLayoutChanges(options)) original.reset();

  const std::optional<Graph> start =
      options.max_error ? std::optional(graph) : std::nullopt;
  const PassOptions pass_options{.target = options.target,
                                 .evaluator = &runner.evaluator(),
                                 .max_rewrites = options.max_rewrites,
                                 .progress = options.progress};
  if (graph.info().allowed_operators) {
    options.passes.push_back(DecomposeOperators());
    if (IsMeasuring(options) &&
        !FindOutputViolations(graph, options.target).empty()) {
      ABSL_RETURN_IF_ERROR(CreateMeasuringBaseline(graph, options, pass_options,
                                                   runner, report));
      original.reset();
    }
  }
  ABSL_ASSIGN_OR_RETURN(
      PassResult result,
      RunAndVerifyPasses(graph, original ? *original : graph, options,
                         pass_options, runs, report));
  result.remarks.insert(result.remarks.begin(), report.remarks.begin(),
                        report.remarks.end());
  report.remarks = std::move(result.remarks);
  report.after = Snapshot::FromGraph(graph, options.target);
  report.changed |= result.applied_count > 0;
  if (start) {
    ABSL_RETURN_IF_ERROR(RunQuantizationStage(*start, samples, options,
                                              pass_options, graph, report));
  }
  return report;
}

}  // namespace lathe
