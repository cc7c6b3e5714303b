#include "transform_graph/transform_graph.h"

#include <iostream>
#include <string>

#include "absl/status/status_macros.h"
#include "tools/progress_bar.h"
#include "tools/subcommands.h"

namespace lathe {
namespace {

absl::StatusOr<Report> TransformWithProgress(const std::string& input,
                                             const std::string& output,
                                             TransformOptions options) {
  ProgressBar bar;
  options.progress = bar.CreateCallback();
  return TransformGraph(input, output, options);
}

int Main(CommandLine& command_line, int argc, char** argv) {
  std::string input, output;
  bool no_verify = false, explain = false;
  TransformOptions options;
  command_line.AddString("--in_graph", input,
                         "A frozen GraphDef, binary or text, or an ONNX model");
  command_line.AddString("--out_graph", output, "Where to write the result");
  command_line.AddStringList("--inputs", options.inputs,
                             "The tensors that will be fed");
  command_line.AddStringList("--outputs", options.outputs,
                             "The tensors that will be fetched");
  command_line.AddRepeated(
      "--transforms", "'A B(KEY=VALUE)'",
      [&](const std::string& text) -> absl::Status {
        ABSL_ASSIGN_OR_RETURN(options.transforms, ParseTransforms(text));
        return absl::OkStatus();
      },
      "The transforms to apply, such as 'fold_constants fold_batch_norms'");
  command_line.AddSwitch("--output_as_text", options.output_as_text,
                         "Write the text format");
  command_line.AddSwitch("--no-verify", no_verify,
                         "Do not run both models to compare their outputs");
  command_line.AddSwitch("--explain", explain,
                         "List each rewrite applied or declined");
  command_line.AddConstraint([&] {
    return input.empty() || output.empty() || options.transforms.empty()
               ? absl::InvalidArgumentError(
                     "--in_graph, --out_graph and --transforms are required")
               : absl::OkStatus();
  });
  return command_line.Run(argc, argv, [&]() -> absl::Status {
    options.verify = !no_verify;
    ABSL_ASSIGN_OR_RETURN(const Report report,
                          TransformWithProgress(input, output, options));
    if (explain) std::cout << report.Explanation() << "\n";
    std::cout << report.Summary();
    return absl::OkStatus();
  });
}

}  // namespace

const Subcommand kTransformGraph = {
    "transform_graph",
    "Takes the command line of TensorFlow's tool of that name.", Main};

}  // namespace lathe
