#ifndef PASSES_DRIVER_REPORT_H_
#define PASSES_DRIVER_REPORT_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "execution/speedup.h"
#include "ir/graph.h"
#include "passes/manager/remark.h"
#include "target/target.h"

namespace lathe {

struct QuantizationReport;  // In passes/driver/quantizing/report.h.

// In Snapshot::ms_by_operator: into and out of the runtime's blocked layout.
inline constexpr char kLayoutChanges[] = "(layout changes)";

// Statistics of a model, before or after optimization. Times and kernels are
// those of one profile of the target, which GetReferenceTarget() selects.
struct Snapshot {
  static Snapshot FromGraph(const Graph& written, const Target& target);

  struct CostlyKernel {
    std::string kernel, op, location;
    double ms;
  };

  int nodes() const;
  int CountOperator(const std::string& op) const;

  std::map<std::string, int> operators;  // Subgraphs included, constants not.
  int64_t bytes = 0;                     // Of its files; 0 if it has none.
  double predicted_ms = 0;
  int unknown_cost_node_count = 0;
  std::vector<CostlyKernel> costliest_kernels;
  std::map<std::string, int> kernels;  // Counts of the unfused kernels.
  // The parts of predicted_ms. A fused kernel counts under its main operator.
  std::map<std::string, double> ms_by_operator;
  // As `predicted_ms`, at each additional typical shape.
  std::vector<double> additional_predicted_ms;
  // The name of the profile that the times are for, and its runtime, CPU and
  // thread count in words.
  std::string profile, platform;
};

// A value whose shape depends on data, and the shape at which it is costed.
struct DataDependentShape {
  std::string value_name;
  Ints shape;
  bool observed = false;  // In the verification run. Otherwise it is assumed.
};

struct Verification {
  enum class Status : uint8_t { kPassed, kNotChecked, kOff };

  Status status = Status::kOff;
  std::string detail;
};

// The timings of --measure and of `host`.
struct Measurement {
  // Similar decisions of one rewrite, inverted and timed.
  struct Trial {
    std::string rewrite;
    bool was_applied;
    int location_count;
    Speedup speedup;
    bool kept;
  };

  // What replaced a result that was not shown to be as fast as the original.
  enum class Fallback : uint8_t { kNone, kPortable, kOriginal };

  std::string runtime;
  std::vector<int> thread_counts;
  // By thread count: of the last rewritten model that was timed, over the
  // original.
  std::vector<Speedup> speedups;
  bool used_regions = false;  // The speed-ups are scaled from changed regions.
  bool conclusive = true;     // Otherwise the times were too noisy to tell.
  bool cached = false;
  Fallback fallback = Fallback::kNone;
  std::vector<Trial> trials;
  // As `speedups`, at each additional typical shape.
  std::vector<std::vector<Speedup>> additional_speedups;
};

struct Report {
  int applied() const;
  int declined() const { return static_cast<int>(remarks.size()) - applied(); }

  // The measured speed-up in one sentence, or "".
  std::string FormatMeasurement() const;
  // The measured speed-up, or else the predicted one, in one sentence.
  std::string FormatHeadline() const;
  // The sentences below the table, before SanitizeForTerminal().
  std::vector<std::string> FormatConclusions() const;
  // The table that the command line prints.
  std::string Summary() const;
  // One line for each remark.
  std::string Explanation() const;
  // docs/command-line.md describes the format.
  std::string ToJson() const;
  // One page that needs no other file.
  std::string ToHtml(std::string_view title) const;

  std::string target;
  Snapshot before, after;
  std::vector<Remark> remarks;
  Verification verification;
  std::optional<Measurement> measurement;
  // For a portable result: how many times as fast `host` would make it, if
  // known.
  std::optional<double> host_gain;
  // Whether the graph differs from the input's: by a rewrite, or on request.
  bool changed = false;
  std::vector<std::string> notes;
  // As `host_gain`, for the targets `ort` and `openvino`.
  std::optional<double> ort_gain, openvino_gain;
  // Null without OptimizeOptions::max_error.
  std::shared_ptr<const QuantizationReport> quantization;
  std::vector<DataDependentShape> data_dependent_shapes;
};

std::string FormatSize(int64_t bytes);
std::string FormatTime(double ms);

// Text from a model, made safe for a terminal: one line, no control characters.
std::string SanitizeForTerminal(std::string_view text);

}  // namespace lathe

#endif  // PASSES_DRIVER_REPORT_H_
