#include "passes/driver/report.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <iterator>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "cost/cost_model.h"
#include "passes/driver/quantizing/report.h"
#include "passes/driver/target_pipeline.h"
#include "target/reference_target.h"
#include "target/registry.h"

namespace lathe {
namespace {

void AppendRow(std::string& text, std::string_view label,
               const absl::AlphaNum& before, const absl::AlphaNum& after) {
  absl::StrAppendFormat(&text, "%-30s %11s %11s\n", label, before.Piece(),
                        after.Piece());
}

// Every new operator type, then those whose count changed most.
void AppendOperators(std::string& text, const Snapshot& before,
                     const Snapshot& after) {
  constexpr size_t kMaxRowCount = 12;
  struct Row {
    std::string op;
    int before = 0, after = 0;
  };
  std::map<std::string, int> all_operators = before.operators;
  all_operators.insert(after.operators.begin(), after.operators.end());
  std::vector<Row> rows;
  rows.reserve(all_operators.size());
  for (const auto& [op, count] : all_operators)
    rows.push_back({op, before.CountOperator(op), after.CountOperator(op)});
  const auto get_sort_key = [](const Row& row) {
    return std::pair(row.before > 0, -std::abs(row.after - row.before));
  };
  absl::c_stable_sort(rows, [&](const Row& a, const Row& b) {
    return get_sort_key(a) < get_sort_key(b);
  });
  Row others{"others"}, unchanged{"unchanged"};
  for (size_t i = 0; i < rows.size(); ++i) {
    const Row& row = rows[i];
    if (row.before != row.after && (i < kMaxRowCount || row.before == 0)) {
      AppendRow(text,
                absl::StrCat("  ", SanitizeForTerminal(row.op),
                             row.before == 0 ? " (new)" : ""),
                row.before, row.after);
      continue;
    }
    Row& total = row.before == row.after ? unchanged : others;
    total.before += row.before;
    total.after += row.after;
  }
  for (const Row& total : {others, unchanged}) {
    if (total.before > 0)
      AppendRow(text, "  " + total.op, total.before, total.after);
  }
}

std::string FormatDeclineReasons(const std::vector<Remark>& remarks) {
  std::map<std::string_view, int> counts;
  for (const Remark& remark : remarks) {
    if (!remark.applied) ++counts[GetWhyName(remark.declined.why)];
  }
  if (counts.empty()) return "";
  const auto format = [](std::string* out, const auto& entry) {
    absl::StrAppend(out, entry.second, " ", entry.first);
  };
  return absl::StrCat(" (", absl::StrJoin(counts, ", ", format),
                      "; --explain lists them)");
}

// One sentence for each typical shape after the first.
std::vector<std::string> FormatAdditionalShapes(const Report& report) {
  const std::vector<double>& before = report.before.additional_predicted_ms;
  const std::vector<double>& after = report.after.additional_predicted_ms;
  std::vector<std::string> lines;
  for (size_t set = 0; set < std::min(before.size(), after.size()); ++set) {
    std::string& line = lines.emplace_back(absl::StrCat(
        "At typical shape ", set + 2, ": predicted ", FormatTime(before[set]),
        " before, ", FormatTime(after[set]), " after"));
    const std::optional<Measurement>& measurement = report.measurement;
    for (size_t i = 0;
         measurement && set < measurement->additional_speedups.size() &&
         i < measurement->thread_counts.size();
         ++i) {
      const int count = measurement->thread_counts[i];
      absl::StrAppend(&line, i == 0 ? "; measured " : ", ",
                      measurement->additional_speedups[set][i].ToString(),
                      " on ", count, count == 1 ? " thread" : " threads");
    }
    line += ".";
  }
  return lines;
}

std::string GetOperatorLabel(const Graph& graph, const KernelCost& kernel) {
  if (kernel.name.ends_with("_blocked") ||
      kernel.kernel.kind == KernelKind::kBlockedLast)
    return kLayoutChanges;
  // Fusions are named like operators, and kinds of kernel in lower case.
  return absl::ascii_isupper(kernel.name[0])
             ? kernel.name
             : std::string(graph.node(kernel.node).op_type());
}

}  // namespace

Snapshot Snapshot::FromGraph(const Graph& written, const Target& full_target) {
  constexpr size_t kMaxListedKernels = 10;
  const Target target = GetReferenceTarget(full_target);
  const std::optional<Graph> executed_graph =
      GetTargetPipeline(target).PredictExecutedGraph(written, target);
  const Graph& graph = executed_graph ? *executed_graph : written;
  const CostModel cost_model = CreateCostModel(graph, target);
  Snapshot snapshot{
      .predicted_ms = cost_model.GetTotalNanoseconds() / 1e6,
      .unknown_cost_node_count = cost_model.CountUnknownCostNodes(),
      .profile = target.profiles.front().name,
      .platform = DescribePlatform(target)};
  for (int set = 1; set < graph.info().sample_set_count; ++set) {
    const ScopedSampleSet scope(set);
    snapshot.additional_predicted_ms.push_back(
        CreateCostModel(graph, target).GetTotalNanoseconds() / 1e6);
  }
  for (const NodeId id : written.GetAllNodes()) {
    const Node& node = written.node(id);
    if (node.op == Op::kOutput) continue;
    ++snapshot.operators[absl::StrCat(
        node.domain(), node.domain().empty() ? "" : ".", node.op_type())];
  }
  std::vector<KernelCost> kernels;  // The costliest so far, in order.
  cost_model.ForEachKernel(
      graph, [&](size_t /*profile*/, const KernelCost& kernel) {
        snapshot.ms_by_operator[GetOperatorLabel(graph, kernel)] +=
            kernel.nanoseconds / 1e6;
        if (!kernel.kernel.fused) ++snapshot.kernels[kernel.name];
        const auto is_not_slower = [&](const KernelCost& other) {
          return other.nanoseconds <= kernel.nanoseconds;
        };
        kernels.insert(absl::c_find_if(kernels, is_not_slower), kernel);
        if (kernels.size() > kMaxListedKernels) kernels.pop_back();
      });
  for (const KernelCost& kernel : kernels) {
    snapshot.costliest_kernels.push_back(
        {kernel.name, std::string(graph.node(kernel.node).op_type()),
         GetNodeLabel(graph, kernel.node), kernel.nanoseconds / 1e6});
  }
  return snapshot;
}

int Snapshot::nodes() const {
  int total = 0;
  for (const auto& [op, count] : operators) total += count;
  return total;
}

int Snapshot::CountOperator(const std::string& op) const {
  const auto it = operators.find(op);
  return it == operators.end() ? 0 : it->second;
}

int Report::applied() const {
  return static_cast<int>(
      absl::c_count_if(remarks, [](const Remark& r) { return r.applied; }));
}

std::string Report::FormatMeasurement() const {
  if (!measurement) return "";
  std::string text = "Measured: ";
  for (size_t i = 0; i < measurement->speedups.size(); ++i) {
    const int count = measurement->thread_counts[i];
    absl::StrAppend(&text, measurement->speedups[i].ToString(), " on ", count,
                    count == 1 ? " thread, " : " threads, ");
  }
  absl::StrAppend(&text, "under ", measurement->runtime,
                  measurement->used_regions ? ", from the changed regions" : "",
                  measurement->cached ? " (cached)." : ".");
  if (!measurement->conclusive)
    text +=
        " The machine was too busy to tell; --measure-budget allows more time.";
  if (measurement->fallback == Measurement::Fallback::kOriginal)
    return text + " That is slower, so no rewrite was kept.";
  if (measurement->fallback == Measurement::Fallback::kNone) return text;
  return text + (measurement->conclusive
                     ? " The tuned result was slower, so only portable "
                       "rewrites were kept."
                     : " Only portable rewrites were kept.");
}

std::string Report::FormatHeadline() const {
  if (measurement) return FormatMeasurement();
  const double ratio =
      after.predicted_ms > 0 ? before.predicted_ms / after.predicted_ms : 0;
  // The two times then cover different work, partly at assumed sizes.
  if (before.unknown_cost_node_count > after.unknown_cost_node_count) {
    return absl::StrCat("The gain cannot be predicted: the cost of ",
                        before.unknown_cost_node_count,
                        " nodes of the original is unknown.");
  }
  std::string gain = absl::StrFormat("%.2fx as fast", ratio);
  if (after.predicted_ms == 0 && before.predicted_ms > 0) {
    gain = "no work of known cost remains";
  } else if (ratio == 0 || std::abs(ratio - 1) <= Speedup::kTieMargin) {
    gain = "a negligible gain";
  }
  return absl::StrCat("Predicted: ", gain, " under ", after.platform, ".");
}

std::vector<std::string> Report::FormatConclusions() const {
  const bool passed = verification.status == Verification::Status::kPassed;
  std::vector<std::string> lines = {
      "Target: " + target,
      absl::StrCat("Rewrites: ", applied(), " applied, ", declined(),
                   " declined", FormatDeclineReasons(remarks)),
      absl::StrCat("Outputs: ", passed ? "the same " : "not checked: ",
                   verification.detail)};
  if (quantization) lines.push_back(quantization->FormatOutcome());
  constexpr double kMinReportedSpeedup = 1.05;
  if (ort_gain > kMinReportedSpeedup) {
    lines.push_back(absl::StrFormat(
        "With --target=ort, it is predicted to run another %.0f%% faster under "
        "ONNX Runtime, and may be slower under OpenVINO.",
        100 * (*ort_gain - 1)));
  }
  if (host_gain > kMinReportedSpeedup) {
    lines.push_back(
        absl::StrFormat("With --target=host, it is predicted to run another "
                        "%.0f%% faster under ONNX Runtime on this CPU.",
                        100 * (*host_gain - 1)));
  }
  if (openvino_gain > kMinReportedSpeedup) {
    lines.push_back(
        absl::StrFormat("With --target=openvino, it is predicted to run "
                        "another %.0f%% faster under OpenVINO.",
                        100 * (*openvino_gain - 1)));
  }
  if (after.unknown_cost_node_count > 0) {
    lines.push_back(absl::StrCat("The predicted time leaves out ",
                                 after.unknown_cost_node_count,
                                 " nodes whose operator or shape is unknown."));
  }
  absl::c_move(FormatAdditionalShapes(*this), std::back_inserter(lines));
  lines.insert(lines.end(), notes.begin(), notes.end());
  if (!changed) {
    lines.emplace_back(
        "Nothing changed: the result has the same graph, and will run no "
        "faster.");
  }
  return lines;
}

std::string Report::Summary() const {
  std::string text = SanitizeForTerminal(FormatHeadline()) + "\n\n";
  AppendRow(text, "", "before", "after");
  AppendRow(text, "Operators", before.nodes(), after.nodes());
  AppendOperators(text, before, after);
  if (after.bytes > 0)
    AppendRow(text, "Size", FormatSize(before.bytes), FormatSize(after.bytes));
  AppendRow(text, "Predicted time", FormatTime(before.predicted_ms),
            FormatTime(after.predicted_ms));
  text += "\n";
  for (const std::string& line : FormatConclusions())
    absl::StrAppend(&text, SanitizeForTerminal(line), "\n");
  return text;
}

std::string Report::Explanation() const {
  std::string text;
  for (const Remark& remark : remarks)
    absl::StrAppend(&text, SanitizeForTerminal(remark.ToString()), "\n");
  return text;
}

std::string FormatSize(int64_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (size >= 1e9) return absl::StrFormat("%.2f GB", size / 1e9);
  if (size >= 1e6) return absl::StrFormat("%.2f MB", size / 1e6);
  return absl::StrFormat("%.1f KB", size / 1e3);
}

std::string FormatTime(double ms) {
  return ms >= 0.1 ? absl::StrFormat("%.2f ms", ms)
                   : absl::StrFormat("%.1f us", ms * 1e3);
}

std::string SanitizeForTerminal(std::string_view text) {
  std::string result;
  for (const char c : absl::StripTrailingAsciiWhitespace(text)) {
    if (c == '\n') {
      result += ' ';
    } else if (absl::ascii_iscntrl(c)) {
      absl::StrAppendFormat(&result, "\\x%02x", c);
    } else {
      result += c;
    }
  }
  return result;
}

}  // namespace lathe
