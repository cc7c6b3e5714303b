#include "analysis/compare/compare.h"

#include <cmath>
#include <functional>
#include <iostream>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "analysis/compare/explain.h"
#include "analysis/compare/output_listing.h"
#include "ir/io/model_io.h"
#include "passes/driver/default_names.h"
#include "tools/progress_bar.h"
#include "tools/subcommands.h"

namespace lathe {
namespace {

struct Arguments {
  std::string first, second, observed, output;
  std::vector<std::string> inputs;
  std::vector<double> mean, deviation;
  std::optional<int> threads;
  CompareOptions options;
};

absl::Status ParseNumbers(std::vector<double>& numbers,
                          const std::string& text) {
  numbers.clear();
  for (const std::string_view token :
       absl::StrSplit(text, absl::ByAnyChar(", []()"), absl::SkipEmpty())) {
    if (!absl::SimpleAtod(token, &numbers.emplace_back()) ||
        !std::isfinite(numbers.back())) {
      return absl::InvalidArgumentError(
          "'" + text + "' is not of the form 0.485,0.456,0.406");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckUsage(const Arguments& arguments) {
  constexpr int kMaxThreadCount = 4096;
  const CompareOptions& options = arguments.options;
  const bool has_two_models = !arguments.second.empty();
  const std::pair<bool, const char*> constraints[] = {
      {!has_two_models || arguments.observed.empty(),
       "give either a second model or --observed"},
      {has_two_models || !arguments.observed.empty() ||
           !arguments.inputs.empty(),
       "give a second model or --observed, or --input to print the outputs"},
      {has_two_models || !arguments.observed.empty() || !options.tolerance,
       "--tolerance needs a second model or --observed"},
      {has_two_models || (!options.time && options.typical_shapes.empty()),
       "--time and --typical-shape need two models"},
      {!has_two_models || arguments.output.empty(),
       "--output is for one model"},
      {options.time || (options.runtime.library.empty() && !arguments.threads),
       "--runtime and --threads need --time"},
      {options.time || options.runtime.runner_command.empty(),
       "--runner needs --time"},
      {arguments.threads != 0 && arguments.threads <= kMaxThreadCount,
       "--threads is out of range"}};
  for (const auto& [satisfied, message] : constraints) {
    if (!satisfied) return absl::InvalidArgumentError(message);
  }
  const absl::Status scaling = PixelNormalization::FromMeanAndDeviation(
                                   arguments.mean, arguments.deviation)
                                   .status();
  return scaling.ok()
             ? scaling
             : absl::InvalidArgumentError("--mean and --std: " +
                                          std::string(scaling.message()));
}

absl::StatusOr<std::vector<UserInput>> ReadInputs(const Graph& graph,
                                                  const Arguments& arguments) {
  ABSL_ASSIGN_OR_RETURN(const PixelNormalization scaling,
                        PixelNormalization::FromMeanAndDeviation(
                            arguments.mean, arguments.deviation));
  std::vector<UserInput> inputs;
  bool normalization_applied = scaling.name == PixelNormalization().name;
  for (const std::string& argument : arguments.inputs) {
    ABSL_ASSIGN_OR_RETURN(UserInput input,
                          UserInput::FromArgument(graph, argument, scaling));
    normalization_applied |= input.scaling.name == scaling.name;
    inputs.push_back(std::move(input));
  }
  if (normalization_applied) return inputs;
  return absl::InvalidArgumentError(
      "--mean and --std apply only to a PNG or JPEG for an input of floats");
}

absl::StatusOr<Explanation> ExplainWithProgress(const Graph& graph,
                                                const Arguments& arguments) {
  ProgressBar bar;
  return Explain(
      graph, {arguments.options.inputs, arguments.observed, arguments.output,
              arguments.options.tolerance, bar.CreateCallback()});
}

// Returns whether the models agree, or the observed output has a match.
absl::StatusOr<bool> RunComparison(Arguments& arguments) {
  CompareOptions& options = arguments.options;
  options.runtime.thread_count = arguments.threads.value_or(1);
  ABSL_ASSIGN_OR_RETURN(Graph first, ReadModel(arguments.first));
  ABSL_RETURN_IF_ERROR(ResolveDefaultName(first, options.typical_shapes));
  ABSL_ASSIGN_OR_RETURN(options.inputs, ReadInputs(first, arguments));
  if (arguments.second.empty() && arguments.observed.empty()) {
    ABSL_ASSIGN_OR_RETURN(const std::string listing,
                          ListOutputs(first, options.inputs, arguments.output));
    std::cout << listing;
    return true;
  }
  if (arguments.second.empty()) {
    ABSL_ASSIGN_OR_RETURN(const Explanation explanation,
                          ExplainWithProgress(first, arguments));
    std::cout << explanation.ToText();
    return explanation.match_status == Explanation::MatchStatus::kMatch;
  }
  ABSL_ASSIGN_OR_RETURN(Graph second, ReadModel(arguments.second));
  ABSL_ASSIGN_OR_RETURN(const Comparison comparison,
                        Compare(std::move(first), std::move(second), options));
  std::cout << comparison.ToText();
  return !comparison.HasDifference();
}

int Main(CommandLine& command_line, int argc, char** argv) {
  Arguments arguments;
  CompareOptions& options = arguments.options;
  command_line.AddString("A", arguments.first, "A model");
  command_line.AddOptionalString("B", arguments.second,
                                 "The model to compare it with. Without B or "
                                 "--observed, the outputs of A are printed");
  command_line.AddRepeated(
      "--input", "NAME:FILE",
      [&](const std::string& text) {
        arguments.inputs.push_back(text);
        return absl::OkStatus();
      },
      "An input: .npy, .pb, PNG or JPEG. Others are seeded");
  command_line.AddRepeated(
      "--mean", "R,G,B",
      std::bind_front(ParseNumbers, std::ref(arguments.mean)),
      "Subtract this from an image's pixels");
  command_line.AddRepeated(
      "--std", "R,G,B",
      std::bind_front(ParseNumbers, std::ref(arguments.deviation)),
      "Then divide them by this");
  command_line.AddShapes("--typical-shape", options.typical_shapes,
                         "The shape of a seeded input, as NAME:1,3,224,224");
  command_line.AddString(
      "--observed", arguments.observed,
      "Instead of B: the output values of another engine, or a file of them");
  command_line.AddString(
      "--output", arguments.output,
      "The output that --observed holds, or to print in full");
  command_line.AddDouble(
      "--tolerance", options.tolerance,
      "The error allowed, as a fraction of an output's largest value");
  command_line.AddSwitch("--time", options.time, "Also time the two models");
  command_line.AddCount("--threads", arguments.threads,
                        "The number of threads for --time; 1 by default");
  command_line.AddString("--runtime", options.runtime.library,
                         "Your own ONNX Runtime, or OpenVINO's C library, for "
                         "--time; with --runner, a path on the device");
  command_line.AddString(
      "--runner", options.runtime.runner_command,
      "A command that starts graphlathe-runner on a device, for --time");
  command_line.AddConstraint([&] { return CheckUsage(arguments); });
  bool same = true;
  const int status = command_line.Run(argc, argv, [&]() -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(same, RunComparison(arguments));
    return absl::OkStatus();
  });
  return status == 0 && !same ? kModelsDiffer : status;
}

}  // namespace

const Subcommand kCompare = {
    "compare", "Finds why two models, or two engines, give different numbers.",
    Main};

}  // namespace lathe
