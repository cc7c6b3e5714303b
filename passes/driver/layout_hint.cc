#include "passes/driver/layout_hint.h"

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "ir/io/tensorflow/export_graph_def.h"
#include "ir/io/tensorflow/source.h"
#include "passes/driver/target_pipeline.h"

namespace lathe {
namespace {

// Counts the Transposes of the file that `graph` would be written as.
std::optional<int> CountWrittenTransposes(const Graph& graph,
                                          const Target& target) {
  if (!IsTensorFlow(target)) {
    return absl::c_count_if(graph.GetAllNodes(), [&](NodeId id) {
      return graph.node(id).op == Op::kTranspose;
    });
  }
  const absl::StatusOr<tf::GraphDef> written = tf::ExportGraphDef(graph);
  if (!written.ok()) return std::nullopt;
  return tf::CountOperators(*written)["Transpose"];
}

std::optional<int> CountTransposesWithLayouts(
    Graph graph, const OptimizeOptions& options,
    const LayoutChangeMap& output_layouts) {
  OptimizeOptions trial{.target = options.target,
                        .passes = options.passes,
                        .keep_initializer_inputs = true,
                        .verify = false,
                        .output_layouts = output_layouts,
                        .measure_host = false};
  std::erase_if(trial.passes,
                [](const Pass& pass) { return pass.target_specific; });
  VerificationRunner runner({});
  if (!GetTargetPipeline(options.target)
           .OptimizeGraph(graph, std::move(trial), runner)
           .ok())
    return std::nullopt;
  return CountWrittenTransposes(graph, options.target);
}

// Gives each output that has kept its layout the change of an input of its
// rank.
LayoutChangeMap ListCandidateLayouts(const Graph& graph,
                                     const OptimizeOptions& options) {
  LayoutChangeMap layouts;
  for (const NodeId id : graph.block(Graph::kMain).outputs) {
    const Node& output = graph.node(id);
    if (options.output_layouts.contains(output.name)) continue;
    for (const auto& [input, change] : options.input_layouts) {
      if (graph.type(output.input(0)).rank() == std::ssize(change.from))
        layouts.emplace(output.name, change);
    }
  }
  return layouts;
}

std::string QuoteForShell(const std::string& word) {
  const auto is_literal = [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("_-./:", c);
  };
  if (absl::c_all_of(word, is_literal)) return word;
  return absl::StrCat("'", absl::StrReplaceAll(word, {{"'", "'\\''"}}), "'");
}

}  // namespace

std::optional<std::string> SuggestOutputLayouts(
    const Graph& graph, const OptimizeOptions& options) {
  // Each output costs a run of the passes.
  constexpr size_t kMaxOutputCount = 12;
  const LayoutChangeMap candidates = ListCandidateLayouts(graph, options);
  if (candidates.empty() || candidates.size() > kMaxOutputCount)
    return std::nullopt;
  const int count = CountWrittenTransposes(graph, options.target).value_or(0);
  if (count == 0) return std::nullopt;
  // Outputs may share a Transpose, so the search starts from all of them.
  LayoutChangeMap layouts = candidates;
  std::optional<int> best_count =
      CountTransposesWithLayouts(graph, options, layouts);
  for (const auto& [name, change] : candidates) {
    if (!best_count || layouts.size() == 1) break;
    LayoutChangeMap fewer_layouts = layouts;
    fewer_layouts.erase(name);
    const std::optional<int> new_count =
        CountTransposesWithLayouts(graph, options, fewer_layouts);
    if (!new_count || new_count > best_count) continue;
    layouts = std::move(fewer_layouts);
    best_count = new_count;
  }
  if (!best_count || best_count >= count) return std::nullopt;
  std::string text = "Add";
  for (const auto& [name, change] : layouts) {
    absl::StrAppend(
        &text, " --output-layout=",
        QuoteForShell(absl::StrCat(name, ":", change.from, ":", change.to)));
  }
  return absl::StrCat(text, " to remove ",
                      count == 1 ? "the last Transpose."
                                 : absl::StrCat(count - *best_count, " of the ",
                                                count, " Transposes."));
}

}  // namespace lathe
