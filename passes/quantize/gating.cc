#include "passes/quantize/gating.h"

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "passes/manager/pass.h"
#include "passes/quantize/emitter.h"

namespace lathe::quantize {
namespace {

// Indices of layers, in ascending order.
using Group = std::vector<size_t>;

// Quantization spends error, so a tie is not enough.
std::optional<Declined> RequireClearGain(const Effect& effect) {
  constexpr double kMaxTimeRatio = 0.95;
  if (effect.after_ns < kMaxTimeRatio * effect.before_ns) return std::nullopt;
  return Decline(Why::kNoGain, "it would save less than 5% of its time");
}

Gate::Policy CreatePolicy() {
  return {RequireClearGain, /*uses_growth_budget=*/false};
}

Gate::Candidate EvaluateGroup(const Gate& gate,
                              const std::vector<Layer>& layers,
                              const Plan& plan, const Group& group) {
  Patch patch(gate.graph());
  Emitter emitter(patch);
  for (const size_t i : group) {
    patch.SetInsertionPoint(layers[i].node);
    patch.Replace(layers[i].output, emitter.AddLayer(layers[i], *plan[i]));
  }
  return gate.EvaluateTrial(
      {}, {std::move(patch)},
      [](Gate&, absl::Span<const Pass>) { return false; });
}

// The connected components of the layers that share a quantized value.
std::vector<Group> GroupLayers(const std::vector<Layer>& layers,
                               const Plan& plan) {
  const auto list_shared_values = [&](size_t i) {
    std::vector<ValueId> values = layers[i].inputs;
    if (plan[i]->method == QuantizationMethod::kStatic)
      values.push_back(layers[i].output);
    return values;
  };
  std::map<std::pair<QuantizationMethod, ValueId>, Group> sharers;
  for (size_t i = 0; i < layers.size(); ++i) {
    if (plan[i] == nullptr) continue;
    for (const ValueId value : list_shared_values(i))
      sharers[{plan[i]->method, value}].push_back(i);
  }
  std::vector<Group> groups;
  std::vector<bool> is_grouped(layers.size());
  for (size_t first = 0; first < layers.size(); ++first) {
    if (plan[first] == nullptr || is_grouped[first]) continue;
    Group& group = groups.emplace_back(1, first);
    is_grouped[first] = true;
    for (size_t next = 0; next < group.size(); ++next) {
      for (const ValueId value : list_shared_values(group[next])) {
        for (const size_t i : sharers[{plan[first]->method, value}]) {
          if (!is_grouped[i]) group.push_back(i);
          is_grouped[i] = true;
        }
      }
    }
    absl::c_sort(group);
  }
  return groups;
}

}  // namespace

void ScreenMatrixVariants(const Gate& gate, std::vector<Layer>& layers) {
  Plan plan(layers.size());
  for (size_t i = 0; i < layers.size(); ++i) {
    Layer& layer = layers[i];
    if (layer.kind != Layer::Kind::kMatrix || layer.variants.empty()) continue;
    std::vector<Variant> profitable;
    std::string reasons;
    for (Variant& variant : layer.variants) {
      plan[i] = &variant;
      const Gate::Candidate candidate = EvaluateGroup(gate, layers, plan, {i});
      if (const auto declined =
              gate.CheckProfitability(candidate, CreatePolicy())) {
        absl::StrAppend(&reasons, reasons.empty() ? "" : "; ",
                        GetMethodName(variant.method), ": ", declined->detail);
        continue;
      }
      variant.saved_ns =
          candidate.effect->before_ns - candidate.effect->after_ns;
      profitable.push_back(std::move(variant));
    }
    layer.variants = std::move(profitable);
    if (layer.variants.empty()) layer.skip_reason = std::move(reasons);
  }
}

AppliedPlan ApplyPlan(const Graph& graph, const Target& target,
                      const std::vector<Layer>& layers, const Plan& plan) {
  AppliedPlan applied{.graph = graph};
  applied.decline_reasons.resize(layers.size());
  Gate gate(applied.graph, target, {});
  for (const Group& group : GroupLayers(layers, plan)) {
    const NodeId first = layers[group[0]].node;
    Gate::Candidate candidate = EvaluateGroup(gate, layers, plan, group);
    const std::optional<Declined> declined =
        gate.CheckProfitability(candidate, CreatePolicy());
    applied.remarks.push_back(
        {.pass = "quantize",
         .rewrite = std::string(GetMethodName(plan[group[0]]->method)),
         .op = std::string(graph.node(first).op_type()),
         .location = GetNodeLabel(graph, first),
         .applied = !declined,
         .declined = declined.value_or(Declined{}),
         .cost_estimated = candidate.effect.has_value(),
         .effect = candidate.effect.value_or(Effect{})});
    if (declined) {
      for (const size_t i : group)
        applied.decline_reasons[i] = declined->detail;
    } else {
      gate.CommitCandidate(std::move(candidate), CreatePolicy());
    }
  }
  gate.RefreshTypes();
  applied.nanoseconds = gate.cost_model().GetTotalNanoseconds();
  ModelInfo info = applied.graph.info();
  info.source_path.clear();
  applied.graph.SetInfo(std::move(info));
  return applied;
}

}  // namespace lathe::quantize
