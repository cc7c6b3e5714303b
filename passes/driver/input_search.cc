#include "passes/driver/input_search.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <ranges>
#include <set>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/time/clock.h"
#include "execution/execution_error.h"
#include "execution/sample_inputs.h"
#include "execution/shape_solver.h"
#include "ir/elements.h"
#include "passes/manager/pass_manager.h"
#include "passes/passes.h"

namespace lathe {
namespace {

// Enough to show a wrong order of tokens. Speech models turn each into
// thousands of samples.
constexpr int64_t kTokenCount = 16;
// For all inputs together, at sizes other than the sample sizes.
constexpr int64_t kMaxRetryInputBytes = int64_t{4} << 20;

// Whether the model loaded, so that other inputs may help.
bool IsInputError(const absl::Status& status) {
  const std::optional<ExecutionError> error = GetExecutionError(status);
  return error == ExecutionError::kRunFailed ||
         error == ExecutionError::kCrashed;
}

// Whether some input is a sequence of floats of dynamic length, as audio is.
bool HasSignalInput(const Graph& graph) {
  return absl::c_any_of(graph.block(Graph::kMain).inputs, [&](ValueId id) {
    const Type& type = graph.type(id);
    return IsFloat(type.dtype) && type.shape && type.rank() <= 3 &&
           !type.shape->empty() && !type.shape->back().is_constant();
  });
}

class InputSearch {
 public:
  InputSearch(const Graph& graph, const Program& program,
              VerificationRunner& runner)
      : graph_(graph), program_(program), runner_(runner) {}

  // Runs the program on inputs from `input_options`, at sizes that satisfy the
  // constraints of the graph.
  absl::StatusOr<RecordedRun> RunOnGeneratedInputs(
      InputGenerationOptions input_options) {
    ABSL_ASSIGN_OR_RETURN(Feeds feeds, GenerateInputs(graph_, input_options));
    for (const auto& [name, tensor] : input_options.user_inputs)
      input_options.shapes[name] = tensor.dims();
    input_options.shapes = SolveInputShapes(
        folded_graph_ ? *folded_graph_ : graph_, feeds, input_options.shapes,
        absl::Now() + runner_.GetRemainingTime() / 4);
    if (absl::c_any_of(feeds, [&](const auto& feed) {
          return feed.second.dims() != input_options.shapes[feed.first];
        })) {
      ABSL_ASSIGN_OR_RETURN(feeds, GenerateInputs(graph_, input_options));
    }
    if (absl::c_linear_search(attempted_feeds_, feeds))
      return absl::FailedPreconditionError("these inputs were run before");
    attempted_feeds_.push_back(feeds);
    const absl::Time start = absl::Now();
    ABSL_ASSIGN_OR_RETURN(
        Outputs outputs,
        runner_.RunProgram(program_, feeds, OptimizationLevel::kNone));
    return RecordedRun{std::move(feeds), std::move(outputs),
                       absl::ToDoubleSeconds(absl::Now() - start)};
  }

  // Tries variations of `input_options`, and leaves the one that ran in it.
  absl::StatusOr<RecordedRun> SearchInputOptions(
      InputGenerationOptions& input_options) {
    absl::StatusOr<RecordedRun> first_run = RunOnGeneratedInputs(input_options);
    if (!IsInputError(first_run.status())) return first_run;
    // Exporters compute pads and shapes from constants, which hides
    // constraints.
    RunPasses(folded_graph_.emplace(graph_), {FoldConstants()},
              {.evaluator = &runner_.evaluator()});
    // For constraints that depend on data or lie behind unknown operators:
    // sizes that suit images, audio frames, single tokens and a second of
    // audio.
    std::vector<std::optional<int64_t>> extents = {std::nullopt, 256, 512, 1};
    if (HasSignalInput(graph_)) extents.emplace_back(16000);
    for (const std::optional<int64_t> extent : extents) {
      if (extent)
        input_options.max_bytes =
            std::min(input_options.max_bytes, kMaxRetryInputBytes);
      input_options.dynamic_axis_size = extent;
      for (const bool meaningful_integers : {true, false}) {
        input_options.use_graph_integers = meaningful_integers;
        absl::StatusOr<RecordedRun> run = RunOnGeneratedInputs(input_options);
        if (run.ok()) return run;
        if (IsResourceError(run.status())) return first_run;
      }
    }
    return first_run;
  }

 private:
  const Graph& graph_;
  const Program& program_;
  VerificationRunner& runner_;
  std::optional<Graph> folded_graph_;
  std::vector<Feeds> attempted_feeds_;
};

}  // namespace

bool IsAllNonFinite(const Output& output) {
  return !output.empty() && absl::c_all_of(output, [](const Tensor& tensor) {
    bool all_non_finite = false;
    VisitFloatType(tensor.dtype(), [&]<typename T>(T) {
      const Bytes bytes = tensor.Read();
      for (const int64_t i : std::views::iota(int64_t{0}, tensor.size())) {
        if (std::isfinite(
                static_cast<double>(LoadElement<T>(bytes.view.data(), i))))
          return;
      }
      all_non_finite = tensor.size() > 0;
    });
    return all_non_finite;
  });
}

absl::StatusOr<std::vector<RecordedRun>> FindAcceptedInputs(
    const Graph& graph, const Program& program,
    const InputSearchOptions& options, VerificationRunner& runner) {
  const VerificationRunner::ScopedTimer timer(runner);
  InputGenerationOptions input_options{
      .use_graph_integers = true,
      .shapes = options.shapes,
      // Two sets of inputs are kept, and the runtime copies one.
      .max_bytes = runner.memory_bytes() / 4,
      .parameters_near_one = true,
      .user_inputs = options.user_inputs};
  if (options.shapes.empty() && options.user_inputs.empty())
    input_options.max_token_count = kTokenCount;
  InputSearch search(graph, program, runner);
  std::vector<RecordedRun> runs;
  ABSL_ASSIGN_OR_RETURN(runs.emplace_back(),
                        search.SearchInputOptions(input_options));
  if (!options.add_second_run &&
      absl::c_none_of(runs[0].outputs, IsAllNonFinite))
    return runs;
  // Positive values keep Log and Sqrt finite; a zero takes the other branch.
  input_options.seed = 2;
  input_options.min_float = 0.01;
  input_options.scalar_integer = 0;
  input_options.use_graph_integers = false;
  for (const int64_t batch : {2, 1}) {
    input_options.batch_size = batch;
    absl::StatusOr<RecordedRun> run =
        search.RunOnGeneratedInputs(input_options);
    if (IsInputError(run.status())) continue;
    if (run.ok()) runs.push_back(*std::move(run));
    break;
  }
  return runs;
}

}  // namespace lathe
