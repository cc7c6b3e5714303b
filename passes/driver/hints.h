#ifndef PASSES_DRIVER_HINTS_H_
#define PASSES_DRIVER_HINTS_H_

#include <optional>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "passes/driver/optimize.h"
#include "passes/driver/report.h"

namespace lathe {

// What other flags would gain over a result.
struct Hints {
  // `graph` and `remarks` are the result of `options`. A hint that cannot be
  // computed is left out.
  static Hints FromResult(const Graph& graph, const OptimizeOptions& options,
                          const std::vector<Remark>& remarks);

  void AddToReport(Report& report) const;

  std::optional<double> ort_gain, host_gain, openvino_gain;
  std::optional<std::string> layout_note;
};

}  // namespace lathe

#endif  // PASSES_DRIVER_HINTS_H_
