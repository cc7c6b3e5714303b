#include "passes/driver/optimize.h"

#include <filesystem>
#include <functional>
#include <iostream>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "analysis/compare/user_inputs.h"
#include "ir/io/file/atomic_file.h"
#include "passes/driver/loaded_model.h"
#include "tools/progress_bar.h"
#include "tools/subcommands.h"

namespace lathe {
namespace {

struct Arguments {
  std::string input, output, target = "portable";
  std::vector<std::string> passes, skip, reports, input_files;
  std::optional<int> verify_timeout_seconds, measure_budget_seconds;
  bool no_verify = false, no_measure = false, explain = false;
  OptimizeOptions options;
};

std::string FormatPassList() {
  std::string text;
  for (const Pass& pass : DefaultPipeline()) {
    absl::StrAppendFormat(&text, "%-20s %s\n", pass.name, pass.summary);
  }
  return text;
}

// The name is all but the last two parts, since it may contain colons. An
// omitted name is stored as "".
absl::Status AddLayout(LayoutChangeMap& layouts, const std::string& text) {
  const std::vector<std::string> parts = absl::StrSplit(text, ':');
  if (parts.size() < 2) {
    return absl::InvalidArgumentError("'" + text +
                                      "' is not of the form NAME:nchw:nhwc");
  }
  LayoutChange& change =
      layouts[absl::StrJoin(parts.begin(), parts.end() - 2, ":")];
  change = {.from = parts.end()[-2], .to = parts.back()};
  return change.ComputePermutation().status();
}

bool IsHtml(const std::string& path) {
  return absl::EndsWithIgnoreCase(path, ".html");
}

absl::Status AddReport(std::vector<std::string>& paths,
                       const std::string& path) {
  if (!IsHtml(path) && !absl::EndsWithIgnoreCase(path, ".json"))
    return absl::InvalidArgumentError("the name must end in .json or .html");
  paths.push_back(path);
  return absl::OkStatus();
}

// Reads the files of --input, and fits them to the model's inputs after
// --inputs and --outputs are applied.
absl::StatusOr<Feeds> ReadInputFiles(const Arguments& arguments,
                                     std::vector<std::string>& notes) {
  if (arguments.input_files.empty()) return Feeds();
  ABSL_ASSIGN_OR_RETURN(LoadedModel model,
                        LoadedModel::FromFile(arguments.input, arguments.output,
                                              arguments.options));
  ABSL_RETURN_IF_ERROR(
      CutGraph(model.graph, model.options.inputs, model.options.outputs));
  std::vector<UserInput> inputs;
  for (const std::string& argument : arguments.input_files) {
    ABSL_ASSIGN_OR_RETURN(UserInput input,
                          UserInput::FromArgument(model.graph, argument));
    inputs.push_back(std::move(input));
  }
  return CreateFeeds(inputs, notes);
}

absl::StatusOr<Report> OptimizeWithProgress(const Arguments& arguments) {
  ProgressBar bar;
  OptimizeOptions options = arguments.options;
  options.progress = bar.CreateCallback();
  std::vector<std::string> notes;
  ABSL_ASSIGN_OR_RETURN(options.verification_inputs,
                        ReadInputFiles(arguments, notes));
  ABSL_ASSIGN_OR_RETURN(
      Report report, OptimizeFile(arguments.input, arguments.output, options));
  report.notes.insert(report.notes.begin(), notes.begin(), notes.end());
  return report;
}

absl::Status RunOptimization(Arguments& arguments) {
  OptimizeOptions& options = arguments.options;
  ABSL_ASSIGN_OR_RETURN(options.target, Target::FromName(arguments.target));
  ABSL_ASSIGN_OR_RETURN(options.passes,
                        SelectPasses(arguments.passes, arguments.skip));
  options.measure_host = !arguments.no_measure;
  options.measure_budget_seconds =
      arguments.measure_budget_seconds.value_or(options.measure_budget_seconds);
  options.verify = !arguments.no_verify;
  options.verify_timeout_seconds =
      arguments.verify_timeout_seconds.value_or(options.verify_timeout_seconds);
  // Opened first, so that a bad path fails before any model is written.
  std::vector<std::unique_ptr<AtomicFile>> files;
  for (const std::string& path : arguments.reports) {
    for (const std::string& other :
         {arguments.input, arguments.output, arguments.target}) {
      if (other != path && !IsSameFile(other, path)) continue;
      return absl::InvalidArgumentError(
          path + ": the report would overwrite this file");
    }
    ABSL_ASSIGN_OR_RETURN(files.emplace_back(), AtomicFile::Create(path));
  }
  ABSL_ASSIGN_OR_RETURN(const Report report, OptimizeWithProgress(arguments));
  const std::string title = std::filesystem::path(arguments.input).filename();
  for (size_t i = 0; i < files.size(); ++i) {
    files[i]->Write(IsHtml(arguments.reports[i]) ? report.ToHtml(title)
                                                 : report.ToJson());
    ABSL_RETURN_IF_ERROR(files[i]->Commit());
  }
  if (arguments.explain) std::cout << report.Explanation() << "\n";
  std::cout << report.Summary();
  return absl::OkStatus();
}

absl::Status CheckMeasureFlags(const Arguments& arguments) {
  const OptimizeOptions& options = arguments.options;
  if (options.measure && arguments.no_measure)
    return absl::InvalidArgumentError(
        "--measure and --no-measure exclude each other");
  if (options.measure) return absl::OkStatus();
  if (!options.runner_command.empty())
    return absl::InvalidArgumentError("--runner needs --measure");
  if (arguments.target == "host" && !arguments.no_measure)
    return absl::OkStatus();
  if (!options.runtime_library.empty())
    return absl::InvalidArgumentError("--runtime needs --measure");
  if (arguments.measure_budget_seconds)
    return absl::InvalidArgumentError("--measure-budget needs --measure");
  return absl::OkStatus();
}

int Main(CommandLine& command_line, int argc, char** argv) {
  Arguments arguments;
  OptimizeOptions& options = arguments.options;
  command_line.AddString(
      "IN", arguments.input,
      "The model: ONNX (.onnxtxt for its text syntax), or a frozen "
      "TensorFlow GraphDef");
  command_line.AddString(
      "OUT", arguments.output,
      "Where to write the result: .onnx, .onnxtxt, .pb or .pbtxt; may be IN");
  command_line.AddString(
      "--target", arguments.target,
      "portable (the default), ort, openvino, host, a built-in profile such "
      "as ort-avx2, or FILE.json");
  command_line.AddCount("--threads", options.thread_count,
                        "The threads that will run the result; by default it "
                        "must suit one and many");
  command_line.AddStringList("--passes", arguments.passes,
                             "Run only these passes");
  command_line.AddStringList(
      "--skip", arguments.skip,
      "Skip these passes, or single rewrites as --explain names them");
  command_line.AddInfoFlag("--list-passes", FormatPassList,
                           "List the passes and exit");
  command_line.AddStringList("--inputs", options.inputs,
                             "Cut the graph: these values become its inputs");
  command_line.AddStringList("--outputs", options.outputs,
                             "Cut the graph: these values become its outputs");
  command_line.AddShapes("--input-shape", options.input_shapes,
                         "Fix an input's shape, as NAME:1,3,224,224");
  command_line.AddShapeAlternatives(
      "--typical-shape", options.typical_shapes,
      options.additional_typical_shapes,
      "Estimate costs and verify at this shape; the axes stay dynamic. With "
      "several, as NAME:1,1/1,128, none may get slower");
  command_line.AddRepeated(
      "--input-layout", "[NAME:]FROM:TO",
      std::bind_front(AddLayout, std::ref(options.input_layouts)),
      "Change an input's layout, as NAME:nchw:nhwc");
  command_line.AddRepeated(
      "--output-layout", "[NAME:]FROM:TO",
      std::bind_front(AddLayout, std::ref(options.output_layouts)),
      "Change an output's layout");
  command_line.AddStrings("--allowed-operators", "A,B|@FILE|original",
                          options.allowed_operators,
                          "The only operator types that the result may have");
  command_line.AddCount("--opset", options.opset,
                        "Convert to this opset first");
  command_line.AddStringList(
      "--allow-domain", options.allowed_domains,
      "Permit operators of com.microsoft, which only ONNX Runtime runs");
  command_line.AddSwitch(
      "--keep-initializer-inputs", options.keep_initializer_inputs,
      "Keep weights overridable where all of them are listed as inputs");
  command_line.AddSwitch("--no-verify", arguments.no_verify,
                         "Do not run both models to compare their outputs");
  command_line.AddRepeated(
      "--input", "NAME:FILE",
      [&](const std::string& text) {
        arguments.input_files.push_back(text);
        return absl::OkStatus();
      },
      "Verify on this input: .npy, .pb, PNG or JPEG. Others are seeded");
  command_line.AddString("--samples", options.samples_directory,
                         "A directory of real inputs: .npz or .npy files, or "
                         "test_data_set_N directories");
  command_line.AddDouble("--max-error", options.max_error,
                         "Quantize where that is faster, up to this relative "
                         "error on --samples");
  command_line.AddCount(
      "--verify-timeout", arguments.verify_timeout_seconds,
      "The total timeout of verification in seconds; 45 by default");
  command_line.AddSwitch(
      "--measure", options.measure,
      "Time the result on this machine, and keep only measured speedups");
  command_line.AddSwitch("--no-measure", arguments.no_measure,
                         "Do not time the result of --target=host");
  command_line.AddCount("--measure-budget", arguments.measure_budget_seconds,
                        "The seconds that measuring may take; 15 by default");
  command_line.AddString("--runtime", options.runtime_library,
                         "Measure under this library: your own ONNX Runtime, "
                         "or OpenVINO's C library");
  command_line.AddString("--runner", options.runner_command,
                         "Measure through this command, which starts "
                         "graphlathe-runner on another device");
  command_line.AddConstraint([&] { return CheckMeasureFlags(arguments); });
  command_line.AddSwitch("--explain", arguments.explain,
                         "List each rewrite applied or declined");
  command_line.AddRepeated(
      "--report", "FILE.json|FILE.html",
      std::bind_front(AddReport, std::ref(arguments.reports)),
      "Write the summary and all decisions");
  command_line.AddCount("--max-rewrites", options.max_rewrites,
                        "Stop after this many rewrites, for bisecting");
  return command_line.Run(argc, argv,
                          [&] { return RunOptimization(arguments); });
}

}  // namespace

const Subcommand kOptimize = {
    "optimize", "Makes a model faster on a CPU, with the same outputs.", Main};

}  // namespace lathe
