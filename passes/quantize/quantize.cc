#include "passes/quantize/quantize.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <numeric>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "ir/ops/op_info.h"
#include "passes/manager/gate.h"
#include "passes/quantize/equalization.h"
#include "passes/quantize/error_meter.h"
#include "passes/quantize/gating.h"
#include "passes/quantize/layers.h"
#include "passes/quantize/planner.h"
#include "passes/quantize/sensitivity.h"
#include "passes/quantize/session.h"
#include "passes/quantize/statistics.h"
#include "passes/quantize/variants.h"

namespace lathe {
namespace quantize {
namespace {

// A smaller predicted gain for the whole model is not worth any error.
constexpr double kMinSpeedup = 1.03;
// More checks would fit the result to the held-out samples.
constexpr int kMaxCheckCount = 4;

absl::StatusOr<ErrorMeter> RecordOutputs(const Graph& graph, SampleSet samples,
                                         const ExecutionLimits& limits) {
  ABSL_ASSIGN_OR_RETURN(Session session, Session::FromGraph(graph, limits));
  return ErrorMeter::RecordOutputs(session, std::move(samples));
}

std::string DescribeVariant(const Variant& variant) {
  std::string text =
      absl::StrFormat("%s saves %.1f us", GetMethodName(variant.method),
                      variant.saved_ns / 1e3);
  if (variant.error)
    absl::StrAppendFormat(&text, " for an error of %.2g", *variant.error);
  return text;
}

// Finds the fastest plan within the budget.
class PlanSearch {
 public:
  // All arguments must outlive the search.
  PlanSearch(Graph& graph, std::vector<Layer>& layers,
             const SampleSet& search_samples, const ErrorMeter& search_meter,
             const ErrorMeter& held_out_meter, const QuantizeOptions& options)
      : graph_(graph),
        layers_(layers),
        search_samples_(search_samples),
        search_meter_(search_meter),
        held_out_meter_(held_out_meter),
        options_(options),
        gate_(graph, options.target, {}),
        float_ns_(gate_.cost_model().GetTotalNanoseconds()) {}

  absl::StatusOr<QuantizeResult> FindResult() {
    RemoveUnprofitableVariants();
    const Plan fastest = FindBestPlan(graph_, gate_.cost_model(), layers_, 0);
    Plan plan = fastest;
    double search_budget = options_.max_error;
    for (int check = 0; check < kMaxCheckCount; ++check) {
      ABSL_ASSIGN_OR_RETURN(double error, MeasureSearchError(plan));
      if (error > search_budget) {
        ABSL_ASSIGN_OR_RETURN(plan, BisectPlans(search_budget));
        ABSL_ASSIGN_OR_RETURN(error, MeasureSearchError(plan));
      }
      AppliedPlan applied = ApplyPlan(graph_, options_.target, layers_, plan);
      if (applied.nanoseconds * kMinSpeedup >= float_ns_) break;
      options_.progress("Checking on held-out samples", 0);
      if (options_.run_exact_passes) {
        absl::c_move(options_.run_exact_passes(applied.graph),
                     std::back_inserter(applied.remarks));
      }
      ABSL_ASSIGN_OR_RETURN(const double held_out_error,
                            MeasureError(applied.graph, held_out_meter_));
      if (held_out_error <= options_.max_error) {
        trials_[plan].is_chosen = true;
        QuantizeResult result{std::move(applied.graph),
                              std::move(applied.remarks),
                              DescribeSearch(plan, applied.decline_reasons)};
        result.search.held_out_error = held_out_error;
        result.search.error_resolution = held_out_meter_.resolution();
        return result;
      }
      if (error == 0) break;
      // Assumes that the two errors keep their ratio, within limits.
      search_budget =
          error *
          std::clamp(0.95 * options_.max_error / held_out_error, 0.5, 0.95);
    }
    return QuantizeResult{
        .search = DescribeSearch(Plan(layers_.size()),
                                 std::vector<std::string>(layers_.size()))};
  }

 private:
  // A layer that the fastest plan leaves float is float in every plan.
  void RemoveUnprofitableVariants() {
    ScreenMatrixVariants(gate_, layers_);
    EstimateStaticSavings(graph_, gate_.cost_model(), layers_);
    // A pool can make the gate decline its whole region.
    RemoveDeclinedVariants(/*only_pools=*/true);
    RemoveDeclinedVariants(/*only_pools=*/false);
    const Plan fastest = FindBestPlan(graph_, gate_.cost_model(), layers_, 0);
    for (size_t i = 0; i < layers_.size(); ++i) {
      if (fastest[i] || layers_[i].variants.empty()) continue;
      layers_[i].variants.clear();
      layers_[i].skip_reason = "static is not faster, with its conversions";
    }
  }

  // Of the static layers that the gate declines in the fastest plan.
  void RemoveDeclinedVariants(bool only_pools) {
    Plan plan = FindBestPlan(graph_, gate_.cost_model(), layers_, 0);
    for (const Variant*& variant : plan) {
      if (variant && variant->method != QuantizationMethod::kStatic)
        variant = nullptr;
    }
    const std::vector<std::string> reasons =
        ApplyPlan(graph_, options_.target, layers_, plan).decline_reasons;
    for (size_t i = 0; i < layers_.size(); ++i) {
      if (reasons[i].empty() ||
          (only_pools && !IsPool(graph_.node(layers_[i].node).op)))
        continue;
      layers_[i].variants.clear();
      layers_[i].skip_reason = reasons[i];
    }
  }

  absl::StatusOr<double> MeasureError(const Graph& candidate,
                                      const ErrorMeter& meter) const {
    ABSL_ASSIGN_OR_RETURN(Session session,
                          Session::FromGraph(candidate, options_.limits));
    return meter.MeasureError(session);
  }

  absl::StatusOr<double> MeasureSearchError(const Plan& plan) {
    if (plan == Plan(layers_.size())) return 0;
    if (trials_.contains(plan)) return trials_[plan].error;
    const auto trial_count = static_cast<double>(trials_.size());
    // A bisection takes about eight trials.
    options_.progress("Trying quantized models",
                      std::min(trial_count / 8, 1.0));
    const AppliedPlan applied =
        ApplyPlan(graph_, options_.target, layers_, plan);
    ABSL_ASSIGN_OR_RETURN(const double error,
                          MeasureError(applied.graph, search_meter_));
    trials_[plan] = {error, applied.nanoseconds / 1e6};
    return error;
  }

  // The layers' errors only order the plans; each step measures a whole one.
  absl::StatusOr<Plan> BisectPlans(double budget) {
    if (efficient_plans_.empty()) {
      ABSL_RETURN_IF_ERROR(MeasureSensitivities(graph_, search_samples_,
                                                float_ns_, options_.limits,
                                                options_.progress, layers_));
      efficient_plans_ =
          ListEfficientPlans(graph_, gate_.cost_model(), layers_);
    }
    size_t passing_index = 0, failing_index = efficient_plans_.size();
    while (failing_index - passing_index > 1) {
      const size_t index = std::midpoint(passing_index, failing_index);
      ABSL_ASSIGN_OR_RETURN(const double error,
                            MeasureSearchError(efficient_plans_[index]));
      (error <= budget ? passing_index : failing_index) = index;
    }
    return efficient_plans_[passing_index];
  }

  QuantizationSearch DescribeSearch(
      const Plan& plan, const std::vector<std::string>& decline_reasons) const {
    QuantizationSearch search;
    for (size_t i = 0; i < layers_.size(); ++i) {
      const Layer& layer = layers_[i];
      if (layer.kind == Layer::Kind::kConnector) continue;
      QuantizationSearch::LayerChoice& choice = search.layers.emplace_back(
          std::string(graph_.node(layer.node).op_type()),
          GetNodeLabel(graph_, layer.node), QuantizationMethod::kFloat,
          layer.skip_reason + decline_reasons[i]);
      if (!choice.reason.empty()) continue;
      if (plan[i]) {
        choice.method = plan[i]->method;
        choice.reason = DescribeVariant(*plan[i]);
        continue;
      }
      choice.reason = "not worth its error";
      for (const Variant& variant : layer.variants)
        absl::StrAppend(&choice.reason, "; ", DescribeVariant(variant));
    }
    for (const auto& [tried_plan, trial] : trials_)
      search.trials.push_back(trial);
    absl::c_sort(search.trials, [](const auto& a, const auto& b) {
      return std::pair(a.error, a.predicted_ms) <
             std::pair(b.error, b.predicted_ms);
    });
    return search;
  }

  const Graph& graph_;
  std::vector<Layer>& layers_;
  const SampleSet& search_samples_;
  const ErrorMeter &search_meter_, &held_out_meter_;
  const QuantizeOptions& options_;
  Gate gate_;  // It only costs; ApplyPlan() commits on copies of the graph.
  double float_ns_;
  std::vector<Plan> efficient_plans_;
  std::map<Plan, QuantizationSearch::Trial> trials_;
};

absl::StatusOr<QuantizeResult> SearchAndCheck(const Graph& original,
                                              Graph& graph,
                                              const SampleSet& search_samples,
                                              const SampleSet& held_out_samples,
                                              const QuantizeOptions& options) {
  options.progress("Running the samples", 0);
  ABSL_ASSIGN_OR_RETURN(
      const ErrorMeter search_meter,
      RecordOutputs(original, search_samples, options.limits));
  ABSL_ASSIGN_OR_RETURN(
      const ErrorMeter held_out_meter,
      RecordOutputs(original, held_out_samples, options.limits));
  options.progress("Running the samples", 0.5);
  std::vector<Layer> layers = FindLayers(graph);
  ABSL_ASSIGN_OR_RETURN(
      Statistics statistics,
      CollectStatistics(graph, layers, search_samples, options.limits));
  EqualizeConvs(graph, layers, statistics);
  AddVariants(graph, statistics, options.target, options.progress, layers);
  return PlanSearch(graph, layers, search_samples, search_meter, held_out_meter,
                    options)
      .FindResult();
}

}  // namespace
}  // namespace quantize

std::string_view GetMethodName(QuantizationMethod method) {
  constexpr std::string_view kNames[] = {"float", "dynamic", "blockwise",
                                         "static"};
  return kNames[static_cast<size_t>(method)];
}

absl::StatusOr<QuantizeResult> Quantize(const Graph& original, Graph graph,
                                        const SampleSet& samples,
                                        QuantizeOptions options) {
  if (samples.size() < kMinSampleCount) {
    return absl::InvalidArgumentError(
        absl::StrCat("quantization needs at least ", kMinSampleCount,
                     " samples, to check on one that the search did not see, "
                     "but got ",
                     samples.size()));
  }
  if (!options.progress) options.progress = [](std::string_view, double) {};
  SampleSet search_samples, held_out_samples;
  for (size_t i = 0; i < samples.size(); ++i)
    (i % 3 == 1 ? held_out_samples : search_samples).push_back(samples[i]);
  ABSL_ASSIGN_OR_RETURN(
      QuantizeResult result,
      quantize::SearchAndCheck(original, graph, search_samples,
                               held_out_samples, options));
  result.search.search_sample_count = static_cast<int>(search_samples.size());
  result.search.held_out_sample_count =
      static_cast<int>(held_out_samples.size());
  return result;
}

}  // namespace lathe
