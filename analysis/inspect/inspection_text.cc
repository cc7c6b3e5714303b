#include <algorithm>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/types/span.h"
#include "analysis/inspect/inspect.h"
#include "analysis/inspect/numbered_rows.h"

namespace lathe {
namespace {

// Formats `rows` as a table under `title`. `alignment` has 'l' or 'r' for each
// column.
std::string FormatSection(std::string_view title, std::string_view alignment,
                          std::vector<Row> rows) {
  constexpr size_t kMaxColumnWidth = 48;
  std::vector<size_t> widths(alignment.size());
  for (Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      row[i] = SanitizeForTerminal(row[i]);
      widths[i] = std::clamp(row[i].size(), widths[i], kMaxColumnWidth);
    }
  }
  std::string text = absl::StrCat("\n", SanitizeForTerminal(title), "\n");
  for (const Row& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const int width = static_cast<int>(widths[i]);
      absl::StrAppendFormat(&line, "  %*s",
                            alignment[i] == 'l' ? -width : width, row[i]);
    }
    absl::StrAppend(&text, absl::StripTrailingAsciiWhitespace(line), "\n");
  }
  return rows.empty() ? text + "  none\n" : text;
}

std::string FormatPorts(std::string_view title,
                        const std::vector<Inspection::Port>& ports) {
  std::vector<Row> rows;
  rows.reserve(ports.size());
  for (const auto& [name, type, layout] : ports) {
    rows.push_back(
        {name, type.ToString(),
         layout.empty() ? "" : "likely " + absl::AsciiStrToUpper(layout)});
  }
  return FormatSection(title, "lll", MergeNumberedRows(rows));
}

template <typename T>
std::vector<std::pair<std::string, T>> SortByValueDescending(
    const std::map<std::string, T>& amounts) {
  std::vector<std::pair<std::string, T>> sorted(amounts.begin(), amounts.end());
  absl::c_stable_sort(
      sorted, [](const auto& a, const auto& b) { return a.second > b.second; });
  return sorted;
}

std::string FormatTimePercentage(double ms, const Snapshot& snapshot) {
  return absl::StrFormat("%.0f%%", snapshot.predicted_ms > 0
                                       ? 100 * ms / snapshot.predicted_ms
                                       : 0);
}

std::string FormatOperators(const Snapshot& snapshot) {
  std::vector<Row> rows;
  for (const auto& [op, count] : SortByValueDescending(snapshot.operators))
    rows.push_back({op, absl::StrCat(count)});
  return FormatSection(absl::StrCat("Operators: ", snapshot.nodes()), "lr",
                       std::move(rows));
}

std::string FormatOperatorCheck(const Inspection::OperatorCheck& check) {
  constexpr size_t kMaxNameCount = 4;  // The JSON has all.
  std::map<std::string, std::vector<std::string>> nodes;
  for (const auto& [type, node] : check.violations) nodes[type].push_back(node);
  std::vector<Row> rows;
  rows.reserve(nodes.size());
  for (const auto& [type, names] : nodes) {
    const auto shown = absl::MakeSpan(names).subspan(0, kMaxNameCount);
    rows.push_back({type, absl::StrCat(names.size()),
                    absl::StrCat(absl::StrJoin(shown, ", "),
                                 shown.size() < names.size() ? ", ..." : "")});
  }
  const std::string text =
      FormatSection("Outside the allowed operators", "lrl", std::move(rows));
  if (nodes.empty()) return text;
  return absl::StrCat(
      text,
      check.error.empty()
          ? "  optimize replaces them all."
          : "  optimize fails: " + SanitizeForTerminal(check.error),
      "\n");
}

std::string FormatPredictedTimes(const Inspection& inspection) {
  constexpr size_t kMaxOperatorRows = 8, kMaxKernelRows = 5;
  const Snapshot& snapshot = inspection.snapshot;
  std::vector<Row> operators, kernels;
  for (const auto& [op, ms] : SortByValueDescending(snapshot.ms_by_operator)) {
    if (operators.size() < kMaxOperatorRows)
      operators.push_back(
          {op, FormatTime(ms), FormatTimePercentage(ms, snapshot)});
  }
  for (const auto& [kernel, op, location, ms] : snapshot.costliest_kernels) {
    if (kernels.size() < kMaxKernelRows)
      kernels.push_back({FormatTime(ms), op, kernel, location});
  }
  std::string text = FormatSection(
      absl::StrCat("Predicted time on ", SanitizeForTerminal(snapshot.profile),
                   ": ", FormatTime(snapshot.predicted_ms)),
      "lrr", std::move(operators));
  std::vector<Row> shapes;
  for (const auto& [name, type, layout] : inspection.inputs) {
    if (type.shape && !type.GetStaticShape())
      shapes.push_back({name, absl::StrJoin(GetSampleSizes(*type.shape), ",")});
  }
  for (const Row& row : MergeNumberedRows(shapes)) {
    absl::StrAppend(&text, "  Estimated at --typical-shape=",
                    SanitizeForTerminal(row[0]), ":", row[1], "\n");
  }
  for (const std::string& note : inspection.notes)
    absl::StrAppend(&text, "  ", SanitizeForTerminal(note), "\n");
  if (snapshot.unknown_cost_node_count > 0) {
    absl::StrAppend(&text, "  This leaves out ",
                    snapshot.unknown_cost_node_count,
                    " nodes whose operator or shape is unknown.\n");
  }
  return text + FormatSection("Costliest kernels", "rlll", std::move(kernels));
}

std::string FormatBottlenecks(const Inspection& inspection) {
  std::string text = "\nBottlenecks\n";
  for (const Finding& finding : inspection.findings.list) {
    absl::StrAppend(&text, "  - ", SanitizeForTerminal(finding.text), "\n    ",
                    finding.count,
                    finding.count == 1 ? " location" : " locations");
    if (!finding.location.empty()) {
      absl::StrAppend(&text, finding.count == 1 ? ", '" : ", such as '",
                      SanitizeForTerminal(finding.location), "'");
    }
    if (finding.ms > 0) {
      absl::StrAppend(&text, ": ", FormatTime(finding.ms), ", ",
                      FormatTimePercentage(finding.ms, inspection.snapshot));
    }
    text += "\n";
  }
  if (inspection.findings.list.empty()) text += "  Nothing was found.\n";
  return absl::StrCat(text, "\nPredicted time after optimize for ",
                      SanitizeForTerminal(inspection.target), ": ",
                      FormatTime(inspection.findings.optimized_ms), "\n");
}

}  // namespace

std::string Inspection::ToText() const {
  const std::string format =
      opsets.empty()
          ? "A TensorFlow GraphDef"
          : absl::StrCat("Opsets: ",
                         SanitizeForTerminal(absl::StrJoin(
                             opsets, ", ", absl::PairFormatter(" "))),
                         "; IR version ", ir_version);
  return absl::StrCat(
      "Size: ", FormatSize(snapshot.bytes), ", with ", parameter_count,
      " parameters in ", FormatSize(weight_bytes), "\n", format, "\n",
      FormatPorts("Inputs", inputs), FormatPorts("Outputs", outputs),
      FormatOperators(snapshot),
      operator_check ? FormatOperatorCheck(*operator_check) : "",
      FormatPredictedTimes(*this), FormatBottlenecks(*this));
}

}  // namespace lathe
