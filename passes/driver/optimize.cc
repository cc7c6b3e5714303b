#include "passes/driver/optimize.h"

#include <exception>
#include <future>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "ir/io/tensorflow/graph_def.h"
#include "ir/io/tensorflow/source.h"
#include "passes/driver/allowed_operators.h"
#include "passes/driver/default_names.h"
#include "passes/driver/hints.h"
#include "passes/driver/loaded_model.h"
#include "passes/driver/target_pipeline.h"
#include "support/exceptions.h"

namespace lathe {
namespace {

template <typename Map>
void DropPortZero(Map& by_name) {
  Map renamed;
  for (auto& [name, value] : by_name)
    renamed.emplace(tf::TensorName::Parse(name).ToString(), std::move(value));
  by_name = std::move(renamed);
}

void DropPortZero(std::vector<std::string>& names) {
  for (std::string& name : names) name = tf::TensorName::Parse(name).ToString();
}

// A tensor of a GraphDef may be named with or without ":0".
void NormalizeTensorNames(OptimizeOptions& options) {
  DropPortZero(options.inputs);
  DropPortZero(options.outputs);
  DropPortZero(options.input_shapes);
  DropPortZero(options.typical_shapes);
  for (ShapeMap& shapes : options.additional_typical_shapes)
    DropPortZero(shapes);
  DropPortZero(options.verification_inputs);
  DropPortZero(options.input_layouts);
  DropPortZero(options.output_layouts);
}

// Resolves the names and the target in `options`. After a failure, `graph` may
// be partly edited. A user's pass may throw.
absl::StatusOr<Report> OptimizeInPlace(Graph& graph, OptimizeOptions& options) {
  if (options.target.profiles.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat("the target '", options.target.name, "' has no profile"));
  }
  ABSL_ASSIGN_OR_RETURN(options.target, options.target.WithAllowedDomains(
                                            options.allowed_domains));
  if (options.thread_count) {
    if (*options.thread_count < 1) {
      return absl::InvalidArgumentError(
          absl::StrCat("the thread count must be at least 1, but is ",
                       *options.thread_count));
    }
    options.target = options.target.WithThreadCount(*options.thread_count);
  }
  if (tf::IsFromGraphDef(graph)) NormalizeTensorNames(options);
  ABSL_RETURN_IF_ERROR(ResolveDefaultNames(graph, options));
  VerificationRunner runner(
      ExecutionLimits::FromAvailableMemory(options.verify_timeout_seconds));
  const TargetPipeline& pipeline = GetTargetPipeline(options.target);
  ABSL_RETURN_IF_ERROR(ResolveAllowedOperators(graph, options.target,
                                               options.allowed_operators));
  if (options.allowed_operators.empty())
    return pipeline.OptimizeGraph(graph, options, runner);
  Graph source = graph;
  ABSL_RETURN_IF_ERROR(CutGraph(source, options.inputs, options.outputs));
  ABSL_ASSIGN_OR_RETURN(Report report,
                        pipeline.OptimizeGraph(graph, options, runner));
  ABSL_RETURN_IF_ERROR(
      CheckAllowedOperators(source, graph, options, report.remarks));
  return report;
}

// An allowed NodeDef, such as a Pack, may be written back as other operators.
// Reads the GraphDef `input` again, with all such NodeDefs passing through.
absl::StatusOr<LoadedModel> ReloadWithAllowedNodeDefs(
    const std::string& input, const std::string& output,
    const OptimizeOptions& options) {
  // The results of a passthrough node have less precise types, which may change
  // how later nodes are imported.
  constexpr int kMaxRoundCount = 8;
  tf::ImportOptions import;
  for (int round = 1;; ++round) {
    ABSL_ASSIGN_OR_RETURN(
        LoadedModel model,
        LoadedModel::FromFile(input, output, options, import));
    const Target& target = model.options.target;
    ABSL_RETURN_IF_ERROR(ResolveAllowedOperators(model.graph, target,
                                                 options.allowed_operators));
    const std::vector<std::string> names =
        FindNodeDefsToPassThrough(model.graph, target);
    if (names.empty() || round == kMaxRoundCount) return model;
    import.passthrough_nodes.insert(import.passthrough_nodes.end(),
                                    names.begin(), names.end());
  }
}

}  // namespace

absl::StatusOr<Report> Optimize(Graph& graph,
                                const OptimizeOptions& options) try {
  OptimizeOptions resolved_options = options;
  Graph copy = graph;
  ABSL_ASSIGN_OR_RETURN(Report report, OptimizeInPlace(copy, resolved_options));
  graph = std::move(copy);
  Hints::FromResult(graph, resolved_options, report.remarks)
      .AddToReport(report);
  return report;
} catch (const std::exception& error) {
  return ConvertToStatus(error);
}

absl::StatusOr<Report> OptimizeFile(const std::string& input,
                                    const std::string& output,
                                    const OptimizeOptions& options) try {
  if (options.progress) options.progress("Reading", 0);
  ABSL_ASSIGN_OR_RETURN(LoadedModel model,
                        LoadedModel::FromFile(input, output, options));
  Graph& graph = model.graph;
  absl::StatusOr<Report> report = OptimizeInPlace(graph, model.options);
  if (absl::IsFailedPrecondition(report.status()) &&
      !options.allowed_operators.empty() && model.source_operators &&
      IsGraphDef(model.format)) {
    ABSL_ASSIGN_OR_RETURN(model,
                          ReloadWithAllowedNodeDefs(input, output, options));
    report = OptimizeInPlace(graph, model.options);
  }
  if (report.ok()) report = model.CompleteReport(*std::move(report));
  if (!report.ok()) {
    return absl::Status(report.status().code(),
                        absl::StrCat(input, ": ", report.status().message()));
  }
  auto hints = std::async(std::launch::async | std::launch::deferred, [&] {
    return Hints::FromResult(graph, model.options, report->remarks);
  });
  ABSL_ASSIGN_OR_RETURN(
      report->after.bytes,
      WriteModelAs(model.format, graph, output, options.progress));
  hints.get().AddToReport(*report);
  return report;
} catch (const std::exception& error) {
  return ConvertToStatus(error);
}

}  // namespace lathe
