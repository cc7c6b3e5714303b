#ifndef PASSES_DRIVER_SAMPLE_FILES_H_
#define PASSES_DRIVER_SAMPLE_FILES_H_

#include "absl/status/statusor.h"
#include "ir/graph.h"
#include "passes/driver/optimize.h"
#include "passes/quantize/sample_set.h"

namespace lathe {

// Lists the samples in `options.samples_directory`, in the order of their
// names, and checks each against the inputs of `graph`. An error names the
// file. Unless `options` has verification inputs, it gets the sample of median
// size as those. Returns no samples if there is no directory.
absl::StatusOr<SampleSet> LoadSamples(const Graph& graph,
                                      OptimizeOptions& options);

}  // namespace lathe

#endif  // PASSES_DRIVER_SAMPLE_FILES_H_
