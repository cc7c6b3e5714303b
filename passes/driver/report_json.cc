#include <algorithm>
#include <string>
#include <vector>

#include "nlohmann/json.hpp"
#include "passes/driver/quantizing/report.h"
#include "passes/driver/report.h"

namespace lathe {
namespace {

using Json = nlohmann::ordered_json;

Json SerializeRemark(const Remark& remark) {
  Json json = {{"pass", remark.pass},
               {"rewrite", remark.rewrite},
               {"op", remark.op},
               {"place", remark.location},
               {"applied", remark.applied}};
  if (!remark.applied) {
    json["why"] = GetWhyName(remark.declined.why);
    json["detail"] = remark.declined.detail;
  }
  if (remark.cost_estimated) {
    json["predicted_ms"] = {{"before", remark.effect.before_ns / 1e6},
                            {"after", remark.effect.after_ns / 1e6}};
    json["nodes"] = remark.effect.node_delta;
    json["bytes"] = remark.effect.byte_delta();
  }
  return json;
}

Json SerializeKernels(const Snapshot& snapshot) {
  Json list = Json::array();
  for (const Snapshot::CostlyKernel& kernel : snapshot.costliest_kernels) {
    list.push_back({{"kernel", kernel.kernel},
                    {"op", kernel.op},
                    {"place", kernel.location},
                    {"predicted_ms", kernel.ms}});
  }
  return list;
}

Json SerializeSpeedup(const Speedup& speedup) {
  return {{"ratio", speedup.ratio},
          {"low", speedup.low},
          {"high", speedup.high},
          {"measurable", speedup.IsMeasurable()},
          {"ms", {{"before", speedup.before_ms}, {"after", speedup.after_ms}}}};
}

Json SerializeByThreads(const Measurement& measurement,
                        const std::vector<Speedup>& speedups) {
  Json by_threads = Json::array();
  for (size_t i = 0; i < speedups.size(); ++i) {
    by_threads.push_back({{"threads", measurement.thread_counts[i]},
                          {"speedup", SerializeSpeedup(speedups[i])}});
  }
  return by_threads;
}

Json SerializeAdditionalShapes(const Report& report) {
  const std::vector<double>& before = report.before.additional_predicted_ms;
  const std::vector<double>& after = report.after.additional_predicted_ms;
  Json list = Json::array();
  for (size_t set = 0; set < std::min(before.size(), after.size()); ++set) {
    list.push_back(
        {{"predicted_ms", {{"before", before[set]}, {"after", after[set]}}}});
    if (report.measurement &&
        set < report.measurement->additional_speedups.size()) {
      list.back()["by_threads"] = SerializeByThreads(
          *report.measurement, report.measurement->additional_speedups[set]);
    }
  }
  return list;
}

Json SerializeMeasurement(const Measurement& measurement) {
  Json trials = Json::array();
  for (const Measurement::Trial& trial : measurement.trials) {
    trials.push_back({{"rewrite", trial.rewrite},
                      {"was_applied", trial.was_applied},
                      {"places", trial.location_count},
                      {"speedup", SerializeSpeedup(trial.speedup)},
                      {"kept", trial.kept}});
  }
  return {
      {"runtime", measurement.runtime},
      {"speedup", SerializeSpeedup(measurement.speedups.front())},
      {"by_threads", SerializeByThreads(measurement, measurement.speedups)},
      {"regions", measurement.used_regions},
      {"conclusive", measurement.conclusive},
      {"cached", measurement.cached},
      {"portable", measurement.fallback == Measurement::Fallback::kPortable},
      {"dropped", measurement.fallback == Measurement::Fallback::kOriginal},
      {"trials", trials}};
}

Json SerializeQuantization(const QuantizationReport& quantization) {
  const QuantizationSearch& search = quantization.search;
  const bool applied =
      quantization.outcome == QuantizationReport::Outcome::kQuantized;
  Json json = {{"max_error", quantization.max_error},
               {"applied", applied},
               {"error", applied ? search.held_out_error : 0},
               {"samples",
                {{"search", search.search_sample_count},
                 {"held_out", search.held_out_sample_count}}},
               {"exact_predicted_ms", quantization.exact_predicted_ms},
               {"layers", Json::array()},
               {"trials", Json::array()}};
  if (quantization.speedup)
    json["speedup_over_exact"] = SerializeSpeedup(*quantization.speedup);
  for (const auto& [op, location, method, reason] : search.layers) {
    json["layers"].push_back({{"op", op},
                              {"location", location},
                              {"method", GetMethodName(method)},
                              {"reason", reason}});
  }
  for (const auto& [error, predicted_ms, is_chosen] : search.trials) {
    json["trials"].push_back({{"error", error},
                              {"predicted_ms", predicted_ms},
                              {"chosen", is_chosen}});
  }
  return json;
}

const char* GetStatusName(Verification::Status status) {
  if (status == Verification::Status::kPassed) return "passed";
  return status == Verification::Status::kOff ? "off" : "not-checked";
}

}  // namespace

std::string Report::ToJson() const {
  const auto serialize_both = [&](const auto& part) {
    return Json{{"before", std::invoke(part, before)},
                {"after", std::invoke(part, after)}};
  };
  Json json = {
      {"format", "graphlathe-report"},
      {"version", 1},
      {"target", target},
      {"headline", FormatHeadline()},
      {"profile", after.profile},
      {"changed", changed},
      {"nodes", serialize_both(&Snapshot::nodes)},
      {"operators", serialize_both(&Snapshot::operators)},
      {"bytes", serialize_both(&Snapshot::bytes)},
      {"predicted_ms", serialize_both(&Snapshot::predicted_ms)},
      {"unpriced_nodes", serialize_both(&Snapshot::unknown_cost_node_count)},
      {"kernels", serialize_both(&Snapshot::kernels)},
      {"costliest_kernels", serialize_both(SerializeKernels)},
      {"predicted_ms_by_operator", serialize_both(&Snapshot::ms_by_operator)},
      {"verification",
       {{"status", GetStatusName(verification.status)},
        {"detail", verification.detail}}},
      {"notes", notes},
      {"rewrites", {{"applied", applied()}, {"declined", declined()}}},
      {"remarks", Json::array()}};
  if (measurement) json["measured"] = SerializeMeasurement(*measurement);
  if (quantization) json["quantization"] = SerializeQuantization(*quantization);
  if (!after.additional_predicted_ms.empty())
    json["additional_shapes"] = SerializeAdditionalShapes(*this);
  for (const auto& [name, shape, observed] : data_dependent_shapes) {
    json["data_dependent_shapes"].push_back(
        {{"value", name}, {"shape", shape}, {"observed", observed}});
  }
  if (ort_gain) json["ort_gain"] = *ort_gain;
  if (openvino_gain) json["openvino_gain"] = *openvino_gain;
  if (host_gain) json["host_gain"] = *host_gain;
  for (const Remark& remark : remarks)
    json["remarks"].push_back(SerializeRemark(remark));
  // Names in a model need not be UTF-8.
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace lathe
