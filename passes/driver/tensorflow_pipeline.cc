#include "passes/driver/tensorflow_pipeline.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "ir/io/tensorflow/channels_last.h"
#include "ir/io/tensorflow/export_graph_def.h"
#include "ir/io/tensorflow/source.h"
#include "passes/driver/allowed_operators.h"
#include "passes/driver/reference.h"
#include "passes/driver/stages.h"
#include "target/target.h"
#include "target/tensorflow/tensorflow.h"

namespace lathe {
namespace {

// Whether `pass` only moves elements, and changes no arithmetic.
bool IsDataMovementPass(const Pass& pass) {
  return pass.name == "sink-transposes" || pass.name == "merge-chains";
}

struct LayoutResult {
  bool AddsTransposes() const {
    return report.after.CountOperator("Transpose") >
           report.before.CountOperator("Transpose");
  }
  bool IsSlower() const {
    return report.after.unknown_cost_node_count >=
               report.before.unknown_cost_node_count &&
           report.after.predicted_ms > report.before.predicted_ms;
  }

  Graph channels_first, laid_out;
  Report report;
};

// `first` are the passes that run with channels first.
absl::StatusOr<LayoutResult> OptimizeAndAssignLayout(
    Graph graph, const OptimizeOptions& options, std::vector<Pass> first,
    VerificationRunner& runner) {
  OptimizeOptions changed = options;
  changed.passes = std::move(first);
  // It would take axis 1 for the channels, and so cost two Transposes.
  for (Pass& pass : changed.passes)
    std::erase_if(pass.rewrites, [](const Rewrite& rewrite) {
      return rewrite.name == "as-batch-norm";
    });
  ABSL_ASSIGN_OR_RETURN(Report report,
                        RunOptimizationStages(graph, changed, runner));
  Graph laid_out = graph;
  PassOptions pass_options{.target = options.target,
                           .progress = options.progress};
  if (options.max_rewrites)
    pass_options.max_rewrites = *options.max_rewrites - report.applied();
  ABSL_ASSIGN_OR_RETURN(
      const PassResult result,
      AssignTensorFlowLayout(laid_out, options.passes, pass_options));
  // Layout rewrites declined with channels first no longer apply.
  if (!result.remarks.empty())
    std::erase_if(report.remarks, [](const Remark& remark) {
      return !remark.applied && IsDataMovementPass({remark.pass});
    });
  absl::c_copy(result.remarks, std::back_inserter(report.remarks));
  absl::c_stable_partition(report.remarks,
                           [](const Remark& remark) { return remark.applied; });
  report.after = Snapshot::FromGraph(laid_out, options.target);
  report.changed |= result.applied_count > 0;
  return LayoutResult{std::move(graph), std::move(laid_out), std::move(report)};
}

// The channels-first step ignores the cost of layouts, so the result may be
// slower than the input GraphDef. That step is then repeated with fewer passes,
// unless the input has operators outside the allowed set.
absl::StatusOr<LayoutResult> OptimizeWithFallback(
    const Graph& graph, const OptimizeOptions& options,
    VerificationRunner& runner) {
  ABSL_ASSIGN_OR_RETURN(
      LayoutResult best,
      OptimizeAndAssignLayout(graph, options, options.passes, runner));
  if (!tf::IsFromGraphDef(graph) || HasLayoutChanges(options) ||
      (!best.IsSlower() && !best.AddsTransposes()) ||
      !FindInputViolations(graph, options.target).empty())
    return best;
  std::vector<Pass> computation_passes = options.passes;
  std::erase_if(computation_passes, IsDataMovementPass);
  ABSL_ASSIGN_OR_RETURN(
      LayoutResult second,
      OptimizeAndAssignLayout(graph, options, computation_passes, runner));
  if (second.report.after.predicted_ms < best.report.after.predicted_ms)
    best = std::move(second);
  if (!best.IsSlower()) return best;
  ABSL_ASSIGN_OR_RETURN(best,
                        OptimizeAndAssignLayout(graph, options, {}, runner));
  best.report.notes.emplace_back(
      "Most rewrites were left out: with channels last, the result was "
      "predicted to be slower.");
  return best;
}

// Verifies the layout and the exporter, by running the reimported GraphDef.
absl::Status VerifyRoundTrip(const LayoutResult& layout_result,
                             const OptimizeOptions& options,
                             VerificationRunner& runner,
                             Verification& verification) {
  ABSL_ASSIGN_OR_RETURN(const Graph written,
                        tf::RoundTripThroughGraphDef(layout_result.laid_out));
  const bool readable = tf::CheckHasOnnxForm(written).ok();
  Feeds inputs = options.verification_inputs;
  ABSL_RETURN_IF_ERROR(ChangeFeedLayouts(layout_result.channels_first,
                                         options.input_layouts, inputs));
  absl::StatusOr<Reference> reference = Reference::RecordRuns(
      layout_result.channels_first, {.user_inputs = std::move(inputs)}, runner);
  const absl::StatusOr<CheckResult> result =
      reference.ok() ? reference->CheckCandidate(
                           readable ? written : layout_result.laid_out,
                           OptimizationLevel::kNone)
                     : reference.status();
  constexpr std::string_view kModel = "the GraphDef's ONNX form";
  if (!result.ok()) {
    verification = {Verification::Status::kNotChecked,
                    FormatRunError(kModel, result.status())};
  } else if (result->kind == CheckResult::Kind::kFailedToRun) {
    // ONNX Runtime lacks kernels for some types of the operators that stand for
    // TensorFlow's.
    verification = {Verification::Status::kNotChecked,
                    absl::StrCat("in ", kModel, ", ", result->difference)};
  } else if (!result->IsEqual()) {
    return absl::InternalError("the GraphDef would have other outputs: " +
                               result->difference);
  } else if (result->verification.status != Verification::Status::kPassed) {
    verification = result->verification;
  } else {
    verification.detail +=
        readable ? ", with the GraphDef read back"
                 : "; the GraphDef itself has no ONNX form to run";
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<PassResult> AssignTensorFlowLayout(Graph& graph,
                                                  absl::Span<const Pass> passes,
                                                  const PassOptions& options) {
  std::vector<Pass> movement_passes;
  absl::c_copy_if(passes, std::back_inserter(movement_passes),
                  IsDataMovementPass);
  if (absl::c_none_of(movement_passes, [](const Pass& pass) {
        return pass.name == "sink-transposes";
      }))
    return PassResult();
  ModelInfo info = graph.info();
  info.source_path.clear();
  graph.SetInfo(std::move(info));
  ABSL_RETURN_IF_ERROR(tf::PinChannelsLast(graph));
  PassResult result = RunPasses(graph, movement_passes, options);
  ABSL_RETURN_IF_ERROR(tf::UnpinChannelsLast(graph));
  return result;
}

std::optional<Graph> TensorFlowPipeline::PredictExecutedGraph(
    const Graph& graph, const Target&) const {
  return PredictTensorFlowGraph(graph);
}

absl::StatusOr<Report> TensorFlowPipeline::OptimizeGraph(
    Graph& graph, OptimizeOptions options, VerificationRunner& runner) const {
  if (options.measure)
    return absl::InvalidArgumentError(
        "--measure times in ONNX Runtime, which says nothing of TensorFlow");
  if (options.opset && tf::IsFromGraphDef(graph))
    return absl::InvalidArgumentError("a GraphDef has no opset");
  ABSL_ASSIGN_OR_RETURN(LayoutResult layout_result,
                        OptimizeWithFallback(graph, options, runner));
  Verification& verification = layout_result.report.verification;
  if (const absl::Status runnable =
          tf::CheckHasOnnxForm(layout_result.channels_first);
      options.verify && !runnable.ok()) {
    verification.detail = runnable.message();
  } else if (verification.status == Verification::Status::kPassed) {
    if (options.progress) options.progress("Running the GraphDef", 0);
    ABSL_RETURN_IF_ERROR(
        VerifyRoundTrip(layout_result, options, runner, verification));
  }
  graph = std::move(layout_result.laid_out);
  return std::move(layout_result.report);
}

}  // namespace lathe
