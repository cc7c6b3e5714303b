#ifndef PASSES_DRIVER_LOADED_MODEL_H_
#define PASSES_DRIVER_LOADED_MODEL_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/graph.h"
#include "ir/io/model_io.h"
#include "passes/driver/optimize.h"

namespace lathe {

// A model that was read in order to be written in some format, with the options
// that suit both formats.
struct LoadedModel {
  // A GraphDef is cut as it is read, so nodes beyond the cut need not be
  // supported.
  static absl::StatusOr<LoadedModel> FromFile(const std::string& input,
                                              const std::string& output,
                                              const OptimizeOptions& options,
                                              tf::ImportOptions import = {});

  // Completes the report on `graph` with the operators and names of GraphDef
  // files.
  absl::StatusOr<Report> CompleteReport(Report report) const;

  Graph graph;
  OptimizeOptions options;
  Format format;  // Of the output.
  // If the input is a GraphDef.
  std::optional<std::map<std::string, int>> source_operators;
  std::vector<std::string> assumed_outputs;
};

}  // namespace lathe

#endif  // PASSES_DRIVER_LOADED_MODEL_H_
