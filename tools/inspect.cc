#include "analysis/inspect/inspect.h"

#include <iostream>
#include <string>
#include <utility>

#include "absl/status/status_macros.h"
#include "ir/io/model_io.h"
#include "ir/io/tensorflow/source.h"
#include "target/tensorflow/tensorflow.h"
#include "tools/subcommands.h"

namespace lathe {
namespace {

int Main(CommandLine& command_line, int argc, char** argv) {
  std::string path, target;
  bool json = false;
  InspectOptions options;
  command_line.AddString("MODEL", path, "The model");
  command_line.AddString(
      "--target", target,
      "The target of the cost estimates: host (the default), tensorflow (the "
      "default for a GraphDef), portable, a built-in profile, or FILE.json");
  command_line.AddShapes("--typical-shape", options.typical_shapes,
                         "Estimate costs at this shape, as NAME:1,3,224,224");
  command_line.AddStrings("--allowed-operators", "A,B|@FILE",
                          options.allowed_operators,
                          "List the nodes of other operator types");
  command_line.AddSwitch("--json", json, "Print JSON");
  return command_line.Run(argc, argv, [&]() -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(Graph graph, ReadModel(path));
    if (target.empty())
      target = tf::IsFromGraphDef(graph) ? kTensorFlow : "host";
    ABSL_ASSIGN_OR_RETURN(options.target, Target::FromName(target));
    ABSL_ASSIGN_OR_RETURN(const Inspection inspection,
                          Inspect(std::move(graph), options));
    std::cout << (json ? inspection.ToJson() : inspection.ToText());
    return absl::OkStatus();
  });
}

}  // namespace

const Subcommand kInspect = {
    "inspect", "Shows a model's contents and its bottlenecks.", Main};

}  // namespace lathe
