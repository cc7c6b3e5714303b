#include "passes/driver/quantizing/report.h"

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace lathe {
namespace {

// As in "3 of 5 layers (2 dynamic, 1 static)".
std::string FormatLayerCounts(const QuantizationSearch& search) {
  std::map<QuantizationMethod, int> counts;
  for (const auto& layer : search.layers) ++counts[layer.method];
  const size_t quantized_count =
      search.layers.size() - counts[QuantizationMethod::kFloat];
  counts.erase(QuantizationMethod::kFloat);
  const auto append_count = [](std::string* out, const auto& entry) {
    absl::StrAppend(out, entry.second, " ", GetMethodName(entry.first));
  };
  return absl::StrCat(quantized_count, " of ", search.layers.size(),
                      " layers (", absl::StrJoin(counts, ", ", append_count),
                      ")");
}

std::string FindCommonReason(const QuantizationSearch& search) {
  if (search.layers.empty()) return "the model has no Conv, MatMul or Gemm";
  for (const auto& layer : search.layers) {
    if (layer.reason != search.layers[0].reason)
      return "--report gives each layer's reason";
  }
  return "for each layer: " + search.layers[0].reason;
}

}  // namespace

std::string QuantizationReport::FormatOutcome() const {
  if (outcome == Outcome::kNoGain) {
    return absl::StrFormat(
        "Not quantized: nothing is faster within an error of %g, so this is "
        "the exact result (%s).",
        max_error, FindCommonReason(search));
  }
  if (outcome == Outcome::kNotFaster) {
    return absl::StrFormat(
        "Not quantized: within an error of %g, quantizing gave no clear gain "
        "on each thread count (on the first: %s), so this is the exact result.",
        max_error, speedup->ToString());
  }
  return absl::StrCat(
      "Quantized: ", FormatLayerCounts(search), " for ONNX Runtime",
      speedup ? "; against the exact result, " + speedup->ToString() : "", ".",
      search.error_resolution > max_error
          ? absl::StrFormat(
                " An integer output has too few held-out elements to show an "
                "error below %.2g; give more samples to check its budget.",
                search.error_resolution)
          : "");
}

std::string QuantizationReport::FormatPlot() const {
  constexpr double kLeft = 50, kWidth = 560, kBottom = 250, kHeight = 230;
  constexpr int kTickCount = 4;
  // Trials with a larger error are drawn at the right edge.
  const double error_limit = 2 * max_error;
  const auto compute_speedup = [&](double ms) {
    return ms > 0 ? exact_predicted_ms / ms : 1;
  };
  double speedup_limit = 2;
  for (const auto& trial : search.trials)
    speedup_limit =
        std::max(speedup_limit, compute_speedup(trial.predicted_ms));
  const auto get_x = [&](double error) {
    return kLeft + kWidth * std::min(error / error_limit, 1.0);
  };
  const auto get_y = [&](double ratio) {
    return kBottom - kHeight * ratio / speedup_limit;
  };
  std::string svg = absl::StrFormat(
      R"svg(<svg viewBox="0 0 640 295" role="img" font-size="12" fill="currentColor" text-anchor="middle" style="max-width:44rem">
<title>Predicted speed-up against measured error</title>
<path d="M%g %gv%gh%g" fill="none" stroke="currentColor"/>
<path d="M%g %gv%g" stroke="currentColor" stroke-dasharray="4"/>
<text x="%g" y="12">budget</text><text x="%g" y="288">Error</text>
<text x="%g" y="12">Speed-up</text>
)svg",
      kLeft, kBottom - kHeight, kHeight, kWidth, get_x(max_error), kBottom,
      -kHeight, get_x(max_error), get_x(max_error), kLeft);
  for (int tick = 0; tick <= kTickCount; ++tick) {
    const double error = error_limit * tick / kTickCount,
                 ratio = speedup_limit * tick / kTickCount;
    absl::StrAppendFormat(&svg,
                          R"(<text x="%.1f" y="268">%s%.3g</text>)"
                          R"(<text x="26" y="%.1f">%.1fx</text>)",
                          get_x(error), tick == kTickCount ? "&ge; " : "",
                          error, get_y(ratio) + 4, ratio);
  }
  std::vector trials = search.trials;
  trials.push_back({0, exact_predicted_ms, outcome != Outcome::kQuantized});
  for (const auto& [error, predicted_ms, is_chosen] : trials) {
    const double ratio = compute_speedup(predicted_ms);
    absl::StrAppendFormat(
        &svg,
        R"svg(<circle cx="%.1f" cy="%.1f" r="%d" fill="var(--%s)">)svg"
        "<title>%.2fx at an error of %.3g</title></circle>\n",
        get_x(error), get_y(ratio), is_chosen ? 6 : 4,
        is_chosen ? "after" : "before", ratio, error);
  }
  return svg + "</svg>\n";
}

}  // namespace lathe
