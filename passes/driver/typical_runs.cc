#include "passes/driver/typical_runs.h"

#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "execution/execution_error.h"
#include "passes/driver/decoder_shapes.h"
#include "target/registry.h"

namespace lathe {
namespace {

// Models predicted to take less are verified on a further set of inputs.
constexpr double kMaxSecondRunNs = 50e6;

}  // namespace

std::vector<ShapeMap> InferTypicalShapes(const Graph& graph,
                                         const OptimizeOptions& options) {
  const bool has_shapes = !options.typical_shapes.empty() ||
                          !options.additional_typical_shapes.empty() ||
                          !options.input_layouts.empty();
  return has_shapes ? std::vector<ShapeMap>() : InferDecoderShapes(graph);
}

TypicalRuns::TypicalRuns(const Graph& graph, const OptimizeOptions& options,
                         VerificationRunner& runner)
    : graph_(graph),
      options_(options),
      runner_(runner),
      shapes_(InferTypicalShapes(graph, options)),
      has_inferred_shapes_(!shapes_.empty()) {
  if (!has_inferred_shapes_) {
    shapes_ = options.additional_typical_shapes;
    shapes_.insert(shapes_.begin(), options.typical_shapes);
  }
  shapes_.resize(graph.info().sample_set_count);
}

absl::StatusOr<Reference>& TypicalRuns::GetReference() {
  if (reference_) return *reference_;
  if (options_.progress) options_.progress("Running the original", 0);
  return reference_.emplace(RecordReference());
}

absl::StatusOr<std::vector<RecordedRun>> TypicalRuns::GetRuns() {
  ABSL_RETURN_IF_ERROR(GetReference().status());
  std::vector<RecordedRun> runs = {GetReference()->first_run()};
  for (const absl::StatusOr<RecordedRun>& run : additional_runs_) {
    if (!has_inferred_shapes_) ABSL_RETURN_IF_ERROR(run.status());
    runs.push_back(run.ok() ? *run : runs.front());
  }
  return runs;
}

std::vector<std::string> TypicalRuns::FormatUncheckedShapes() const {
  std::vector<std::string> notes;
  for (size_t index = 0; index < additional_runs_.size(); ++index) {
    if (additional_runs_[index].ok()) continue;
    notes.push_back(absl::StrCat(
        "Typical shape ", index + 2, " was not checked: ",
        FormatRunError("the original", additional_runs_[index].status())));
  }
  return notes;
}

// Must be called within `sample_set`.
InputSearchOptions TypicalRuns::GetAdditionalSearchOptions(
    int sample_set) const {
  InputSearchOptions search{.shapes = shapes_[sample_set]};
  for (const ValueId id : graph_.block(Graph::kMain).inputs) {
    const Value& input = graph_.value(id);
    if (!input.type.shape) continue;
    // These follow a change of the input's layout.
    const Ints sizes = GetSampleSizes(*input.type.shape);
    if (search.shapes.contains(input.name)) search.shapes[input.name] = sizes;
    const auto given = options_.verification_inputs.find(input.name);
    if (given != options_.verification_inputs.end() &&
        given->second.dims() == sizes)
      search.user_inputs.insert(*given);
  }
  return search;
}

absl::StatusOr<Reference> TypicalRuns::RecordReference() {
  const bool add_second_run =
      options_.verify &&
      CreateCostModel(graph_, options_.target).GetTotalNanoseconds() <
          kMaxSecondRunNs;
  const InputSearchOptions default_search{.add_second_run = add_second_run};
  absl::StatusOr<Reference> reference = Reference::RecordRuns(
      graph_,
      {.user_inputs = options_.verification_inputs,
       .shapes = shapes_[0],
       .add_second_run = add_second_run && !has_inferred_shapes_},
      runner_);
  if (has_inferred_shapes_) {
    if (!reference.ok() && !IsResourceError(reference.status())) {
      reference = Reference::RecordRuns(graph_, default_search, runner_);
    } else if (reference.ok() && add_second_run) {
      reference->AddRuns(default_search).IgnoreError();
    }
  }
  for (int set = 1; reference.ok() && set < graph_.info().sample_set_count;
       ++set) {
    const ScopedSampleSet scope(set);
    additional_runs_.push_back(
        reference->AddRuns(GetAdditionalSearchOptions(set)));
  }
  return reference;
}

}  // namespace lathe
