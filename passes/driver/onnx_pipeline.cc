#include "passes/driver/onnx_pipeline.h"

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "ir/eval/ort_evaluator.h"
#include "ir/io/tensorflow/source.h"
#include "passes/driver/reference.h"
#include "passes/driver/stages.h"
#include "passes/manager/operator_policy.h"
#include "passes/manager/pass_manager.h"
#include "passes/passes.h"
#include "passes/utils/follow_ups.h"
#include "target/registry.h"
#include "target/target.h"

namespace lathe {
namespace {

constexpr double kMaxSlowdown = 1.02;

bool HasSameOutputs(const Graph& graph, const Graph& candidate,
                    const OptimizeOptions& options,
                    VerificationRunner& runner) {
  absl::StatusOr<Reference> reference =
      Reference::RecordRuns(graph,
                            {.user_inputs = options.verification_inputs,
                             .shapes = options.typical_shapes},
                            runner);
  if (!reference.ok()) return false;
  const absl::StatusOr<CheckResult> result =
      reference->CheckCandidate(candidate);
  return result.ok() && result->IsEqual();
}

// Turns repetitions into Resizes where that lets Transposes cancel.
Pass CreateUpsamplingPass() {
  Pass pass = SelectRewrites(FuseOperators(), {"upsampling"});
  pass.cost_rule = [](const Effect& effect) -> std::optional<Declined> {
    if (effect.after_ns < effect.before_ns) return std::nullopt;
    return Decline(Why::kNoGain, "the Resize removes no Transpose");
  };
  return pass;
}

// After a change of layout or a conversion from a GraphDef, users expect no
// Transposes, even where the gate keeps some for a small gain. This removes
// them if the whole model is predicted to slow down by at most kMaxSlowdown.
void RemoveRemainingTransposes(Graph& graph, const OptimizeOptions& options,
                               VerificationRunner& runner, Report& report) {
  const Pass sink = SinkTransposes();
  if ((!HasLayoutChanges(options) && !tf::IsFromGraphDef(graph)) ||
      options.measure || options.max_rewrites ||
      absl::c_none_of(options.passes,
                      [&](const Pass& pass) { return pass.name == sink.name; }))
    return;
  std::vector<Pass> passes = {CreateUpsamplingPass(), sink};
  for (Pass& pass : passes) {
    for (const Pass& selected : options.passes) {
      if (selected.name == pass.name)
        pass.skipped_rewrites = selected.skipped_rewrites;
    }
  }
  Graph candidate = graph;
  RunPasses(candidate, passes,
            {.target = options.target.WithTransposeCostsOnly()});
  const Snapshot& before = report.after;
  Snapshot after = Snapshot::FromGraph(candidate, options.target);
  // A snapshot's time depends on this CPU, and the result must not.
  const double before_ns =
      CreateCostModel(graph, options.target).GetTotalNanoseconds();
  const double after_ns =
      CreateCostModel(candidate, options.target).GetTotalNanoseconds();
  // A GraphDef had none of these Transposes: they came with its conversion.
  const bool too_slow =
      !tf::IsFromGraphDef(graph) && after_ns > kMaxSlowdown * before_ns;
  if (after.CountOperator("Transpose") >= before.CountOperator("Transpose") ||
      too_slow ||
      (report.verification.status == Verification::Status::kPassed &&
       !HasSameOutputs(graph, candidate, options, runner)))
    return;
  graph = std::move(candidate);
  std::erase_if(report.remarks, [&](const Remark& remark) {
    return !remark.applied && remark.pass == sink.name;
  });
  report.remarks.insert(
      report.remarks.begin() + report.applied(),
      {.pass = sink.name,
       .rewrite = "for-layout",
       .applied = true,
       .cost_estimated = true,
       .effect = {.before_ns = before_ns,
                  .after_ns = after_ns,
                  .node_delta = after.nodes() - before.nodes()}});
  report.after = std::move(after);
}

}  // namespace

// An optimizing runtime folds constants, and sinks the Transposes around Convs.
std::optional<Graph> OnnxPipeline::PredictExecutedGraph(
    const Graph& graph, const Target& target) const {
  if (!target.specific) return std::nullopt;
  const RuntimeCapabilities capabilities =
      GetRuntimeCapabilities(target.profiles[0]);
  if (!capabilities.folds_constants || !capabilities.cancels_transposes)
    return std::nullopt;
  int transposed_conv_count = 0;
  bool has_unfolded_shape = false;
  for (const NodeId id : graph.GetAllNodes()) {
    const Node& node = graph.node(id);
    transposed_conv_count +=
        node.op == Op::kConv && graph.Producer(node.input(0), Op::kTranspose)
            ? 1
            : 0;
    const Type& y = graph.type(node.output());
    has_unfolded_shape |= y.dtype == DataType::kInt64 && !y.contents &&
                          y.GetSampleElementCount() <= Type::kMaxContents &&
                          absl::c_all_of(node.inputs, [&](ValueId x) {
                            return graph.constant(x) != nullptr;
                          });
  }
  if (transposed_conv_count < 2 && !has_unfolded_shape) return std::nullopt;
  Graph fork = graph.Fork();
  SetAllowedOperators(fork, std::nullopt);
  const std::unique_ptr<Evaluator> evaluator = NewOrtEvaluator();
  RunPasses(fork, {FoldConstants(), SinkTransposes()},
            {.target = target, .evaluator = evaluator.get()});
  return fork;
}

absl::StatusOr<Report> OnnxPipeline::OptimizeGraph(
    Graph& graph, OptimizeOptions options, VerificationRunner& runner) const {
  ABSL_ASSIGN_OR_RETURN(Report report,
                        RunOptimizationStages(graph, options, runner));
  RemoveRemainingTransposes(graph, options, runner, report);
  return report;
}

}  // namespace lathe
