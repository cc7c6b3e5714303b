#include "passes/driver/data_dependent_shapes.h"

#include <algorithm>
#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "passes/driver/measuring/changed_regions.h"
#include "passes/manager/pass_manager.h"
#include "passes/passes.h"

namespace lathe {
namespace {

std::string FormatRemainder(size_t count) {
  return count > 1 ? absl::StrCat(" (and ", count - 1, " more)") : "";
}

}  // namespace

absl::StatusOr<ObservedSizes> ObservedSizes::FromRuns(
    const Graph& graph, absl::Span<const RecordedRun> runs,
    VerificationRunner& runner) {
  ObservedSizes sizes;
  for (const RecordedRun& run : runs) {
    ABSL_ASSIGN_OR_RETURN(ValueSamples samples,
                          ValueSamples::FromRun(graph, run.feeds, runner));
    ObservedValues& values = sizes.values_.emplace_back();
    values.shapes = std::move(samples.shapes);
    for (const auto& [name, tensor] : samples.tensors) {
      if (IsInteger(tensor.dtype()) && CanTrackContents(tensor.dtype()) &&
          tensor.size() <= Type::kMaxContents)
        values.contents[name] = tensor.ToInts();
    }
    ShapeMap& shapes = sizes.input_shapes_.emplace_back();
    for (const auto& [name, tensor] : run.feeds) shapes[name] = tensor.dims();
  }
  return sizes;
}

void ObservedSizes::ApplyToGraph(Graph& graph,
                                 const LayoutChangeMap& skipped_inputs) const {
  std::vector<ShapeMap> shapes = input_shapes_;
  for (ShapeMap& by_name : shapes) {
    std::erase_if(by_name, [&](const auto& entry) {
      return skipped_inputs.contains(entry.first);
    });
  }
  // The model has run at these shapes.
  SetInputShapes(graph, {}, shapes.front(), absl::MakeSpan(shapes).subspan(1))
      .IgnoreError();
  ReplaceAssumedSizes(graph, values_);
}

std::vector<ValueId> FindDataDependentValues(const Graph& graph,
                                             Evaluator* evaluator) {
  if (FindAssumedShapes(graph).empty()) return {};
  Graph folded = graph.Fork();
  RunPasses(folded, {FoldConstants()},
            {.target = Target::Host(), .evaluator = evaluator});
  std::vector<ValueId> values = FindAssumedShapes(folded);
  std::erase_if(values, [&](ValueId id) {
    return id.index() >= graph.value_capacity() || !graph.type(id).shape;
  });
  return values;
}

std::vector<DataDependentShape> GetDataDependentShapes(
    const Graph& graph, absl::Span<const ValueId> values) {
  std::vector<DataDependentShape> shapes;
  for (const ValueId id : values) {
    const Value& value = graph.value(id);
    shapes.push_back({value.name,
                      GetSampleSizes(value.type.shape.value_or(Shape())),
                      !HasAssumedShape(value.type)});
  }
  return shapes;
}

std::vector<std::string> FormatSizeNotes(
    const Graph& graph, absl::Span<const DataDependentShape> shapes) {
  std::vector<std::string> notes;
  for (const bool observed : {true, false}) {
    const auto matches = [&](const DataDependentShape& shape) {
      return shape.observed == observed;
    };
    // The last one is nearest to the outputs.
    const auto last = std::find_if(shapes.rbegin(), shapes.rend(), matches);
    if (last == shapes.rend()) continue;
    notes.push_back(absl::StrCat(
        "The shape of '", last->value_name, "'",
        FormatRemainder(absl::c_count_if(shapes, matches)),
        " is only known at run time. Predicted times ",
        observed ? "use [" : "assume [", absl::StrJoin(last->shape, ","),
        observed
            ? "], from the verification run; --input gives a typical input."
            : "]."));
  }
  if (const std::vector<NodeId> loops = FindAssumedTripCounts(graph);
      !loops.empty()) {
    notes.push_back(
        absl::StrCat("The trip count of '", GetNodeLabel(graph, loops.front()),
                     "'", FormatRemainder(loops.size()),
                     " is only known at run time. Predicted times assume ",
                     Dim::kDefaultSample, "."));
  }
  return notes;
}

}  // namespace lathe
