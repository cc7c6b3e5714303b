#include "passes/driver/quantizing/stage.h"

#include <cmath>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "passes/driver/interface.h"
#include "passes/driver/measuring/measure.h"
#include "passes/driver/quantizing/report.h"
#include "passes/quantize/quantize.h"

namespace lathe {
namespace {

using Outcome = QuantizationReport::Outcome;

// Timing here says nothing about a target that is one other CPU.
bool ShouldTime(const OptimizeOptions& options) {
  return IsMeasuring(options) ||
         (!options.target.specific && options.measure_host);
}

bool IsClearGain(const std::vector<Speedup>& speedups) {
  return absl::c_all_of(speedups,
                        [](const Speedup& s) { return s.ratio >= 1; }) &&
         absl::c_any_of(speedups, [](const Speedup& s) {
           return s.ratio > 1 + Speedup::kTieMargin;
         });
}

// The remarks have the rewrites that were applied before quantization too.
absl::StatusOr<QuantizeResult> OptimizeAndQuantize(
    const Graph& start, const SampleSet& samples,
    const OptimizeOptions& options, const PassOptions& pass_options) {
  // The target-specific passes tune a layer for float kernels, so they run
  // afterwards, on the layers that remain float.
  std::vector<Pass> general_passes = options.passes;
  std::erase_if(general_passes,
                [](const Pass& pass) { return pass.target_specific; });
  Graph graph = start;
  PassResult exact = RunPasses(graph, general_passes, pass_options);
  ABSL_ASSIGN_OR_RETURN(
      QuantizeResult result,
      Quantize(
          start, std::move(graph), samples,
          {.target = options.target,
           .max_error = *options.max_error,
           .limits = ExecutionLimits::FromAvailableMemory(
               options.verify_timeout_seconds),
           .progress = options.progress,
           .run_exact_passes = [&](Graph& quantized) {
             return RunPasses(quantized, options.passes, pass_options).remarks;
           }}));
  result.remarks.insert(result.remarks.begin(), exact.remarks.begin(),
                        exact.remarks.begin() + exact.applied_count);
  absl::c_stable_partition(result.remarks,
                           [](const Remark& remark) { return remark.applied; });
  return result;
}

// Times `quantized` against `exact`. If it is faster, `report` gets its
// speed-up over `start`.
absl::StatusOr<Outcome> ConfirmSpeedup(const Graph& start, const Graph& exact,
                                       const Graph& quantized,
                                       const OptimizeOptions& options,
                                       QuantizationReport& quantization,
                                       Report& report) {
  if (!ShouldTime(options)) return Outcome::kQuantized;
  if (options.progress) options.progress("Timing the quantized model", 0);
  ABSL_ASSIGN_OR_RETURN(Measurement measurement,
                        MeasureGraphs(exact, quantized, options));
  quantization.speedup = measurement.speedups.front();
  if (!IsClearGain(measurement.speedups)) return Outcome::kNotFaster;
  if (report.applied() > 0) {
    ABSL_ASSIGN_OR_RETURN(measurement,
                          MeasureGraphs(start, quantized, options));
  }
  report.measurement = std::move(measurement);
  return Outcome::kQuantized;
}

void DescribeAsFloat(QuantizationSearch& search) {
  for (auto& trial : search.trials) trial.is_chosen = false;
  for (auto& layer : search.layers) {
    if (layer.method == QuantizationMethod::kFloat) continue;
    layer.method = QuantizationMethod::kFloat;
    layer.reason = "the quantized model was not measured to be faster";
  }
}

}  // namespace

absl::Status CheckQuantizationOptions(const OptimizeOptions& options) {
  if (!options.max_error) return absl::OkStatus();
  if (!std::isfinite(*options.max_error) || *options.max_error <= 0 ||
      *options.max_error >= 1) {
    return absl::InvalidArgumentError(
        absl::StrCat("--max-error must be a positive fraction below 1, such as "
                     "0.05, but is ",
                     *options.max_error));
  }
  if (options.samples_directory.empty()) {
    return absl::InvalidArgumentError(
        "--max-error needs --samples: random inputs say nothing about "
        "accuracy");
  }
  if (IsTensorFlow(options.target) ||
      options.target.profiles[0].runtime.name.starts_with("openvino")) {
    return absl::InvalidArgumentError(
        absl::StrCat("--max-error requires ONNX Runtime, but the target is '",
                     options.target.name, "'"));
  }
  return absl::OkStatus();
}

absl::Status RunQuantizationStage(const Graph& start, SampleSet samples,
                                  const OptimizeOptions& options,
                                  const PassOptions& pass_options, Graph& graph,
                                  Report& report) {
  for (Sample& sample : samples) {
    sample.read_feeds = [&,
                         read = sample.read_feeds]() -> absl::StatusOr<Feeds> {
      ABSL_ASSIGN_OR_RETURN(Feeds feeds, read());
      ABSL_RETURN_IF_ERROR(
          ChangeFeedLayouts(start, options.input_layouts, feeds));
      return feeds;
    };
  }
  ABSL_ASSIGN_OR_RETURN(
      QuantizeResult result,
      OptimizeAndQuantize(start, samples, options, pass_options));
  const auto quantization = std::make_shared<QuantizationReport>(
      QuantizationReport{.max_error = *options.max_error,
                         .search = std::move(result.search),
                         .exact_predicted_ms = report.after.predicted_ms});
  report.quantization = quantization;
  std::optional<Snapshot> after;
  if (result.graph) after = Snapshot::FromGraph(*result.graph, options.target);
  if (after && after->predicted_ms < report.after.predicted_ms) {
    ABSL_ASSIGN_OR_RETURN(quantization->outcome,
                          ConfirmSpeedup(start, graph, *result.graph, options,
                                         *quantization, report));
  }
  if (quantization->outcome != Outcome::kQuantized) {
    DescribeAsFloat(quantization->search);
    return absl::OkStatus();
  }
  graph = *std::move(result.graph);
  report.after = *std::move(after);
  report.remarks = std::move(result.remarks);
  report.changed = true;
  report.verification = {
      Verification::Status::kPassed,
      absl::StrFormat("up to an error of %.3g (budget %g), on %d held-out %s",
                      quantization->search.held_out_error, *options.max_error,
                      quantization->search.held_out_sample_count,
                      quantization->search.held_out_sample_count == 1
                          ? "sample"
                          : "samples")};
  return absl::OkStatus();
}

}  // namespace lathe
