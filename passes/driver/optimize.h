#ifndef PASSES_DRIVER_OPTIMIZE_H_
#define PASSES_DRIVER_OPTIMIZE_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "execution/evaluator.h"
#include "ir/graph.h"
#include "ir/io/model_io.h"
#include "passes/driver/interface.h"
#include "passes/driver/report.h"
#include "passes/passes.h"
#include "support/progress.h"
#include "target/target.h"

namespace lathe {

// The flags of the command line; see docs/command-line.md.
struct OptimizeOptions {
  Target target = Target::Portable();
  std::vector<Pass> passes = DefaultPipeline();
  std::vector<std::string> inputs, outputs;  // Where to cut.
  ShapeMap input_shapes, typical_shapes;
  std::optional<int> opset;  // To convert to.
  bool keep_initializer_inputs = false;
  // Runs both models, and leaves out any rewrite that changes the outputs.
  bool verify = true;
  // Times the result on this machine, and keeps only faster variants.
  bool measure = false;
  std::string runtime_library;  // For `measure`; by default the bundled one.
  std::optional<int> max_rewrites;
  ProgressCallback progress;
  // The shapes above are in the layouts that the model had.
  LayoutChangeMap input_layouts, output_layouts;
  // Real inputs for verification and measuring, in those layouts too. Their
  // shapes are the default typical shapes.
  Feeds verification_inputs;
  // For all of verification, bisection included.
  int verify_timeout_seconds = 45;
  // The threads on which the result will run. By default it must not lose on
  // one thread or on many.
  std::optional<int> thread_count;
  // Target::Host() is measured unless this is false.
  bool measure_host = true;
  int measure_budget_seconds = 15;
  // A shell command that starts graphlathe-runner, to measure on another
  // device.
  std::string runner_command;
  // The operator domains that rewrites may introduce; only "com.microsoft" is
  // known. Passes query Target::AllowsDomain().
  std::vector<std::string> allowed_domains;
  // Real inputs; see docs/quantization.md. One of them stands in for
  // `verification_inputs`, if those are empty.
  std::string samples_directory;
  // Allows quantization, up to this relative error on the samples.
  std::optional<double> max_error;
  // The operator types that the result may have; if empty, all. An entry is a
  // comma-separated list of types, `original` and `@FILE`.
  std::vector<std::string> allowed_operators;
  // Typical shapes besides `typical_shapes`, at which the result may not be
  // slower either. An input that one omits keeps its first typical shape.
  std::vector<ShapeMap> additional_typical_shapes;
};

// Optimizes `graph` in place. After a failure it is unchanged.
absl::StatusOr<Report> Optimize(Graph& graph,
                                const OptimizeOptions& options = {});

// Reads, optimizes and writes. The paths may be the same.
absl::StatusOr<Report> OptimizeFile(const std::string& input,
                                    const std::string& output,
                                    const OptimizeOptions& options = {});

}  // namespace lathe

#endif  // PASSES_DRIVER_OPTIMIZE_H_
