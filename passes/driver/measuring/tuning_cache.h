#ifndef PASSES_DRIVER_MEASURING_TUNING_CACHE_H_
#define PASSES_DRIVER_MEASURING_TUNING_CACHE_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "execution/runner_client.h"
#include "ir/graph.h"
#include "passes/driver/measuring/tuner.h"
#include "passes/driver/optimize.h"

namespace lathe {

// The file that stores the TuningResult of one model, CPU, runtime and set of
// options. docs/cost-model.md describes its location and format.
class TuningCacheEntry {
 public:
  TuningCacheEntry(const Graph& graph, const OptimizeOptions& options,
                   const RuntimeDescription& runtime,
                   const std::vector<int>& thread_counts);

  // Nullopt if the file is missing, corrupt or of another version.
  std::optional<TuningResult> Load() const;
  absl::Status Store(const TuningResult& result) const;

 private:
  std::string path_;  // Empty if the environment names no cache directory.
};

}  // namespace lathe

#endif  // PASSES_DRIVER_MEASURING_TUNING_CACHE_H_
