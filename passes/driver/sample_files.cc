#include "passes/driver/sample_files.h"

#include <filesystem>
#include <set>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "ir/io/data/npz_file.h"
#include "ir/io/data/tensor_file.h"
#include "ir/io/file/mapped_file.h"
#include "passes/driver/interface.h"
#include "support/suggest.h"

namespace lathe {
namespace {

using std::filesystem::path;
using Names = std::vector<std::string>;

absl::Status PrefixPath(const path& file, const absl::Status& status) {
  return {status.code(), absl::StrCat(file.string(), ": ", status.message())};
}

template <typename T>
absl::StatusOr<T> ParseFile(const path& file,
                            absl::StatusOr<T> (*parse)(std::string_view)) {
  ABSL_ASSIGN_OR_RETURN(const auto mapping, MappedFile::Open(file));
  absl::StatusOr<T> result = parse(mapping->bytes());
  if (!result.ok()) return PrefixPath(file, result.status());
  return result;
}

bool IsTestDataSet(const path& sample) {
  return sample.filename().string().starts_with("test_data_set_");
}

absl::StatusOr<Feeds> ReadSample(const path& sample, const Names& input_names) {
  if (absl::EndsWithIgnoreCase(sample.native(), ".npz"))
    return ParseFile(sample, ParseNpz);
  Feeds feeds;
  if (absl::EndsWithIgnoreCase(sample.native(), ".npy")) {
    if (input_names.size() != 1) {
      return PrefixPath(
          sample, absl::InvalidArgumentError(absl::StrCat(
                      "the model has ", input_names.size(),
                      " inputs, so each sample must be an .npz archive")));
    }
    ABSL_ASSIGN_OR_RETURN(Tensor tensor, ParseFile(sample, ParseNpy));
    feeds.emplace(input_names[0], std::move(tensor));
    return feeds;
  }
  for (size_t i = 0; i < input_names.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(auto named,
                          ParseFile(sample / absl::StrCat("input_", i, ".pb"),
                                    ParseNamedTensorProto));
    feeds.emplace(named.first.empty() ? input_names[i] : named.first,
                  std::move(named.second));
  }
  return feeds;
}

absl::Status CheckFeeds(const Graph& graph, const Names& input_names,
                        Feeds feeds) {
  for (const auto& [name, tensor] : feeds) {
    if (!absl::c_linear_search(input_names, name))
      return MakeUnknownNameError("input", name, input_names);
  }
  for (const std::string& name : input_names) {
    if (!feeds.contains(name))
      return absl::InvalidArgumentError("input '" + name + "' is missing");
  }
  // Without layouts, this only checks the shapes and types.
  return ChangeFeedLayouts(graph, {}, feeds);
}

absl::StatusOr<std::set<path>> ListSamplePaths(const path& directory) {
  std::set<path> paths;
  std::error_code error;
  for (const path& entry :
       std::filesystem::directory_iterator(directory, error)) {
    if (!entry.filename().string().starts_with('.') &&
        (absl::EndsWithIgnoreCase(entry.native(), ".npz") ||
         absl::EndsWithIgnoreCase(entry.native(), ".npy") ||
         IsTestDataSet(entry)))
      paths.insert(entry);
  }
  if (!paths.empty()) return paths;
  return PrefixPath(directory, absl::InvalidArgumentError(
                                   error ? error.message()
                                         : "it has no .npz or .npy file, and "
                                           "no test_data_set_N directory"));
}

}  // namespace

absl::StatusOr<SampleSet> LoadSamples(const Graph& graph,
                                      OptimizeOptions& options) {
  SampleSet samples;
  if (options.samples_directory.empty()) return samples;
  if (options.progress) options.progress("Reading the samples", 0);
  Graph fixed_graph = graph;
  ABSL_RETURN_IF_ERROR(SetInputShapes(fixed_graph, options.input_shapes, {}));
  Names input_names;
  for (const ValueId id : graph.block(Graph::kMain).inputs) {
    const Value& input = graph.value(id);
    if (!input.tensor && !input.opaque_proto) input_names.push_back(input.name);
  }
  ABSL_ASSIGN_OR_RETURN(const std::set<path> paths,
                        ListSamplePaths(options.samples_directory));
  std::vector<std::pair<int64_t, size_t>> indices_by_size;
  for (const path& file : paths) {
    ABSL_ASSIGN_OR_RETURN(const Feeds feeds, ReadSample(file, input_names));
    if (const absl::Status status = CheckFeeds(fixed_graph, input_names, feeds);
        !status.ok())
      return PrefixPath(file, status);
    indices_by_size.emplace_back(0, samples.size());
    for (const auto& [name, tensor] : feeds)
      indices_by_size.back().first += tensor.size();
    samples.push_back({file, [=] { return ReadSample(file, input_names); }});
  }
  if (options.verification_inputs.empty()) {
    absl::c_sort(indices_by_size);
    ABSL_ASSIGN_OR_RETURN(
        options.verification_inputs,
        samples[indices_by_size[samples.size() / 2].second].read_feeds());
  }
  return samples;
}

}  // namespace lathe
