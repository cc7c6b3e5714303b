#ifndef PASSES_QUANTIZE_QUANTIZE_H_
#define PASSES_QUANTIZE_QUANTIZE_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "execution/evaluator.h"
#include "ir/graph.h"
#include "passes/manager/remark.h"
#include "passes/quantize/sample_set.h"
#include "support/progress.h"
#include "target/target.h"

// Quantization within an error budget; see docs/quantization.md.

namespace lathe {

enum class QuantizationMethod : uint8_t {
  kFloat,
  kDynamic,    // MatMulInteger, on an input that is quantized in each run.
  kBlockwise,  // MatMulNBits.
  kStatic,     // Part of a region of QLinearConvs, with fixed scales.
};

// A stable identifier such as "dynamic", as reports give it.
std::string_view GetMethodName(QuantizationMethod method);

// One for the search, and one for the check.
inline constexpr size_t kMinSampleCount = 2;

struct QuantizeOptions {
  Target target;
  double max_error = 0;
  ExecutionLimits limits;  // For each run on a sample.
  ProgressCallback progress;
  // Runs exact passes on a quantized graph before its check, and returns their
  // remarks. May be empty.
  std::function<std::vector<Remark>(Graph&)> run_exact_passes;
};

// What the search tried, and what it chose.
struct QuantizationSearch {
  struct LayerChoice {
    std::string op, location;
    QuantizationMethod method;
    std::string reason;
  };
  // A model that was run on the search samples.
  struct Trial {
    double error, predicted_ms;
    bool is_chosen = false;
  };

  int search_sample_count = 0, held_out_sample_count = 0;
  std::vector<LayerChoice> layers;  // The Convs, MatMuls and Gemms.
  std::vector<Trial> trials;
  double held_out_error = 0;  // Of the chosen trial.
  // The error of one differing element in the smallest integer output.
  double error_resolution = 0;
};

struct QuantizeResult {
  std::optional<Graph> graph;  // Empty if nothing is faster within the budget.
  std::vector<Remark> remarks;
  QuantizationSearch search;
};

// Quantizes `graph` where that saves the most time for the error that it
// causes. The error is relative to `original`, which computes the same as
// `graph`. Every third sample, starting with the second, is held out from the
// search, and the result is within the budget on both parts.
absl::StatusOr<QuantizeResult> Quantize(const Graph& original, Graph graph,
                                        const SampleSet& samples,
                                        QuantizeOptions options);

}  // namespace lathe

#endif  // PASSES_QUANTIZE_QUANTIZE_H_
