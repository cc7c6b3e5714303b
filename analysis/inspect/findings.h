#ifndef ANALYSIS_INSPECT_FINDINGS_H_
#define ANALYSIS_INSPECT_FINDINGS_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/graph.h"
#include "target/target.h"

namespace lathe {

// A performance bottleneck of a model.
struct Finding {
  std::string kind;  // docs/inspect.md lists them.
  std::string text;
  int count = 0;
  std::string location;  // The costliest node or first input concerned, or "".
  double ms = 0;         // The predicted time that it costs; 0 if not known.
};

struct Findings {
  // The costliest first. They may overlap, so their times do not add up.
  std::vector<Finding> list;
  double optimized_ms = 0;  // The predicted time after Optimize().
};

// Runs the passes on a copy, to see what they would gain.
absl::StatusOr<Findings> FindBottlenecks(Graph graph, const Target& target);

}  // namespace lathe

#endif  // ANALYSIS_INSPECT_FINDINGS_H_
