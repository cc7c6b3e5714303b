#include "passes/driver/default_names.h"

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"

namespace lathe {
namespace {

// An input with a default is a weight to its user.
std::vector<std::string> ListInputNames(const Graph& graph) {
  std::vector<std::string> names;
  for (const ValueId id : graph.block(Graph::kMain).inputs) {
    const Value& input = graph.value(id);
    if (!input.tensor && !input.opaque_proto) names.push_back(input.name);
  }
  return names;
}

std::vector<std::string> ListOutputNames(const Graph& graph) {
  std::vector<std::string> names;
  for (const NodeId id : graph.block(Graph::kMain).outputs)
    names.push_back(graph.node(id).name);
  return names;
}

template <typename Map>
absl::Status ReplaceEmptyKey(Map& by_name, std::string_view kind,
                             const std::vector<std::string>& names) {
  auto entry = by_name.extract("");
  if (!entry) return absl::OkStatus();
  if (names.size() != 1) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the model has ", names.size(), " ", kind,
        "s, so a shape or layout must begin with a name",
        names.empty() ? "" : absl::StrCat(", such as '", names[0], ":'")));
  }
  entry.key() = names[0];
  if (by_name.insert(std::move(entry)).inserted) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      kind, " '", names[0], "' is given both with and without its name"));
}

}  // namespace

absl::Status ResolveDefaultName(const Graph& graph, ShapeMap& input_shapes) {
  return ReplaceEmptyKey(input_shapes, "input", ListInputNames(graph));
}

absl::Status ResolveDefaultNames(const Graph& graph, OptimizeOptions& options) {
  std::vector<ShapeMap*> shape_maps = {&options.input_shapes,
                                       &options.typical_shapes};
  for (ShapeMap& shapes : options.additional_typical_shapes)
    shape_maps.push_back(&shapes);
  std::erase_if(shape_maps,
                [](const ShapeMap* shapes) { return !shapes->contains(""); });
  if (shape_maps.empty() && !options.input_layouts.contains("") &&
      !options.output_layouts.contains(""))
    return absl::OkStatus();
  Graph cut = graph;
  ABSL_RETURN_IF_ERROR(CutGraph(cut, options.inputs, options.outputs));
  for (ShapeMap* shapes : shape_maps)
    ABSL_RETURN_IF_ERROR(ResolveDefaultName(cut, *shapes));
  ABSL_RETURN_IF_ERROR(
      ReplaceEmptyKey(options.input_layouts, "input", ListInputNames(cut)));
  return ReplaceEmptyKey(options.output_layouts, "output",
                         ListOutputNames(cut));
}

}  // namespace lathe
