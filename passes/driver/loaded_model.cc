#include "passes/driver/loaded_model.h"

#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "ir/io/output_path.h"
#include "ir/io/tensorflow/export_graph_def.h"
#include "ir/io/tensorflow/source.h"
#include "passes/driver/default_names.h"
#include "passes/driver/target_pipeline.h"
#include "target/target.h"

namespace lathe {

absl::StatusOr<LoadedModel> LoadedModel::FromFile(
    const std::string& input, const std::string& output,
    const OptimizeOptions& options, tf::ImportOptions import) {
  ABSL_RETURN_IF_ERROR(CheckOutputExtension(output));
  import.inputs = options.inputs;
  import.outputs = options.outputs;
  import.output_is_graph_def = !HasOnnxExtension(output);
  import.shapes.insert(options.input_shapes.begin(),
                       options.input_shapes.end());
  ABSL_ASSIGN_OR_RETURN(Graph graph, ReadModel(input, import));
  // The importer needs the shape, under the name that is known only now.
  if (tf::IsFromGraphDef(graph) && options.input_shapes.contains("")) {
    OptimizeOptions named = options;
    ABSL_RETURN_IF_ERROR(ResolveDefaultName(graph, named.input_shapes));
    return FromFile(input, output, named, import);
  }
  const Format format = GetOutputFormat(graph, output);
  LoadedModel model{std::move(graph), options, format};
  Target& target = model.options.target;
  if (IsGraphDef(format) && target.name == Target::Portable().name)
    target = CreateTensorFlowTarget();
  if (!GetTargetPipeline(target).SupportsFormat(format)) {
    return absl::InvalidArgumentError(
        absl::StrCat(output, ": the target '", target.name, "' does not run ",
                     IsGraphDef(format) ? "GraphDefs" : "ONNX models"));
  }
  if (!tf::IsFromGraphDef(model.graph)) return model;
  if (const absl::Status status = tf::CheckHasOnnxForm(model.graph);
      !status.ok() && !IsGraphDef(format)) {
    return absl::InvalidArgumentError(
        absl::StrCat(input, ": ", status.message()));
  }
  model.source_operators =
      tf::CountOperators(tf::GetSourceGraphDef(model.graph));
  for (const NodeId id : model.graph.block(Graph::kMain).outputs) {
    if (options.outputs.empty())
      model.assumed_outputs.push_back(model.graph.node(id).name);
  }
  model.options.inputs.clear();
  model.options.outputs.clear();
  return model;
}

absl::StatusOr<Report> LoadedModel::CompleteReport(Report report) const {
  constexpr size_t kMaxListedNames = 8;
  if (source_operators) report.before.operators = *source_operators;
  if (!assumed_outputs.empty()) {
    const auto shown =
        absl::MakeSpan(assumed_outputs).subspan(0, kMaxListedNames);
    report.notes.push_back(
        absl::StrCat("Kept as outputs, since no node uses them: ",
                     absl::StrJoin(shown, ", "),
                     shown.size() < assumed_outputs.size() ? " and more" : "",
                     ". To fetch other tensors, name them with --outputs."));
  }
  if (IsGraphDef(format)) {
    ABSL_ASSIGN_OR_RETURN(const tf::GraphDef written,
                          tf::ExportGraphDef(graph));
    report.after.operators = tf::CountOperators(written);
    for (const auto& [name, tensor] : tf::GetInterfaceNames(graph)) {
      if (absl::StripSuffix(name, ":0") != tensor)
        report.notes.push_back(
            absl::StrCat("TensorFlow does not allow the name '", name,
                         "'; it is now '", tensor, "'."));
    }
  }
  report.changed |= source_operators.has_value() != IsGraphDef(format) ||
                    report.before.operators != report.after.operators;
  return report;
}

}  // namespace lathe
