// The report as one page. It has no script, so a name from a model can at most
// be shown.

#include <algorithm>
#include <cmath>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "nlohmann/json.hpp"
#include "passes/driver/quantizing/report.h"
#include "passes/driver/report.h"

namespace lathe {
namespace {

constexpr char kHead[] = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; --line: #8884; --before: #98a2b3; --after: #1f7ae0 }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.6rem; overflow-wrap: anywhere }
h2 { font-size: 1.15rem; margin: 2rem 0 .5rem }
table { border-collapse: collapse; width: 100% }
th, td { padding: .25rem .6rem; text-align: left; border-bottom: 1px solid var(--line) }
td { overflow-wrap: anywhere; min-width: 4.5rem }
.figures { max-width: 36rem }
.figures :is(th, td) + *, .timed :is(th, td):nth-last-child(-n+2) {
  text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums }
.chart td:nth-child(2) { width: 50% }
.bar { height: .55rem; margin: 2px 0 }
.before { background: var(--before) }
.after { background: var(--after) }
.key { display: inline-block; width: .7em; height: .7em; margin-right: .3em }
details { border-bottom: 1px solid var(--line); padding: .3rem 0 }
details table { font-size: .87rem; margin: .4rem 0 }
summary { cursor: pointer }
</style>
)";

std::string EscapeHtml(std::string_view text) {
  return absl::StrReplaceAll(
      SanitizeForTerminal(text),
      {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}});
}

// Cells are HTML already.
using Cells = std::vector<std::string>;

std::string FormatTable(std::string_view style, const Cells& head,
                        const std::vector<Cells>& rows) {
  std::string html =
      absl::StrCat("<table class=\"", style, "\"><tr><th>",
                   absl::StrJoin(head, "</th><th>"), "</th></tr>\n");
  for (const Cells& row : rows)
    absl::StrAppend(&html, "<tr><td>", absl::StrJoin(row, "</td><td>"),
                    "</td></tr>\n");
  return html + "</table>\n";
}

template <typename T>
struct Change {
  std::string name;
  T before = 0, after = 0;
};

// Largest first.
template <typename T>
std::vector<Change<T>> CollectChanges(const std::map<std::string, T>& before,
                                      const std::map<std::string, T>& after) {
  std::map<std::string, Change<T>> by_name;
  for (const auto& [name, amount] : before) by_name[name].before = amount;
  for (const auto& [name, amount] : after) by_name[name].after = amount;
  std::vector<Change<T>> changes;
  changes.reserve(by_name.size());
  for (const auto& [name, change] : by_name)
    changes.push_back({name, change.before, change.after});
  absl::c_stable_sort(changes, [](const auto& a, const auto& b) {
    return std::max(a.before, a.after) > std::max(b.before, b.after);
  });
  return changes;
}

std::string FormatPercentChange(double before, double after) {
  if (before <= 0) return "";
  const int64_t percent = std::llround(100 * (after / before - 1));
  return percent == 0 ? "0%" : absl::StrFormat("%+d%%", percent);
}

std::string FormatOverview(const Report& report) {
  const Snapshot &before = report.before, &after = report.after;
  std::vector<Cells> rows = {
      {"Predicted time", FormatTime(before.predicted_ms),
       FormatTime(after.predicted_ms),
       FormatPercentChange(before.predicted_ms, after.predicted_ms)},
      {"Operators", absl::StrCat(before.nodes()), absl::StrCat(after.nodes()),
       FormatPercentChange(before.nodes(), after.nodes())}};
  if (after.bytes > 0) {
    rows.push_back({"Size", FormatSize(before.bytes), FormatSize(after.bytes),
                    FormatPercentChange(static_cast<double>(before.bytes),
                                        static_cast<double>(after.bytes))});
  }
  std::string html = "<p>" + EscapeHtml(report.FormatHeadline()) + "</p>\n";
  absl::StrAppend(
      &html, FormatTable("figures", {"", "Before", "After", "Change"}, rows),
      "<ul>");
  for (const std::string& line : report.FormatConclusions())
    absl::StrAppend(&html, "<li>", EscapeHtml(line), "</li>\n");
  return html + "</ul>\n";
}

std::string FormatTimeChart(const Report& report) {
  constexpr size_t kMaxBarCount = 12;
  std::vector<Change<double>> parts =
      CollectChanges(report.before.ms_by_operator, report.after.ms_by_operator);
  for (; parts.size() > kMaxBarCount; parts.pop_back()) {
    Change<double>& rest = parts[kMaxBarCount - 1];
    rest = {"others", rest.before + parts.back().before,
            rest.after + parts.back().after};
  }
  double max_ms = 0;
  for (const auto& part : parts)
    max_ms = std::max({max_ms, part.before, part.after});
  const auto format_bar = [&](std::string_view style, double ms) {
    return absl::StrFormat(R"(<div class="bar %s" style="width:%.2f%%"></div>)",
                           style, max_ms > 0 ? 100 * ms / max_ms : 0);
  };
  std::vector<Cells> rows;
  rows.reserve(parts.size());
  for (const auto& [name, before, after] : parts) {
    rows.push_back({EscapeHtml(name),
                    format_bar("before", before) + format_bar("after", after),
                    FormatTime(before), FormatTime(after)});
  }
  return FormatTable("chart timed",
                     {"Operator", "", R"(<i class="key before"></i>Before)",
                      R"(<i class="key after"></i>After)"},
                     rows);
}

std::string FormatCostliestKernels(const Snapshot& snapshot) {
  std::vector<Cells> rows;
  rows.reserve(snapshot.costliest_kernels.size());
  for (const auto& [kernel, op, location, ms] : snapshot.costliest_kernels)
    rows.push_back({EscapeHtml(location), EscapeHtml(op), EscapeHtml(kernel),
                    FormatTime(ms)});
  return FormatTable("timed", {"Node", "Operator", "Kernel", "Time"}, rows);
}

std::string FormatOperatorCounts(const Report& report) {
  std::vector<Cells> rows;
  for (const auto& [op, before, after] :
       CollectChanges(report.before.operators, report.after.operators))
    rows.push_back({EscapeHtml(op), absl::StrCat(before), absl::StrCat(after)});
  return FormatTable("figures", {"Operator", "Before", "After"}, rows);
}

std::string FormatTrials(const Report& report) {
  if (!report.measurement || report.measurement->trials.empty()) return "";
  std::vector<Cells> rows;
  for (const Measurement::Trial& trial : report.measurement->trials) {
    rows.push_back({EscapeHtml(trial.rewrite),
                    absl::StrCat(trial.location_count),
                    trial.was_applied ? "without it" : "with it",
                    trial.speedup.ToString(), trial.kept ? "yes" : "no"});
  }
  return "<h2>Decisions timed the other way</h2>\n" +
         FormatTable("",
                     {"Rewrite", "Locations", "Tried", "Measured", "Adopted"},
                     rows);
}

std::string FormatQuantization(const Report& report) {
  if (!report.quantization) return "";
  std::vector<Cells> rows;
  for (const auto& [op, location, method, reason] :
       report.quantization->search.layers) {
    rows.push_back({EscapeHtml(location), EscapeHtml(op),
                    std::string(GetMethodName(method)), EscapeHtml(reason)});
  }
  return absl::StrCat(
      "<h2>Quantization</h2>\n<p>Each point is a model that was tried: its "
      "predicted speed-up over the exact result, and its error on the search "
      "samples. The large point was chosen.</p>\n",
      report.quantization->FormatPlot(),
      "<details><summary>Each layer's choice</summary>\n",
      FormatTable("", {"Node", "Operator", "Method", "Reason"}, rows),
      "</details>\n");
}

// Folded by rewrite, since a large model has thousands.
std::string FormatDecisions(const Report& report, bool applied) {
  struct Group {
    std::vector<Cells> rows;
    double saved_ms = 0;
  };
  std::map<std::string, Group> groups;
  for (const Remark& remark : report.remarks) {
    if (remark.applied != applied) continue;
    std::string name = absl::StrCat(remark.pass, "/", remark.rewrite);
    if (!applied) absl::StrAppend(&name, ": ", GetWhyName(remark.declined.why));
    Group& group = groups[name];
    const Effect& effect = remark.effect;
    const auto format_cost = [&](double ns) {
      return remark.cost_estimated ? FormatTime(ns / 1e6) : "&ndash;";
    };
    group.rows.push_back(
        {remark.location.empty() ? "the whole graph"
                                 : EscapeHtml(remark.location),
         EscapeHtml(remark.op),
         applied ? absl::StrFormat("%+d nodes, %+d bytes", effect.node_delta,
                                   effect.byte_delta())
                 : EscapeHtml(remark.declined.detail),
         format_cost(effect.before_ns), format_cost(effect.after_ns)});
    if (applied) group.saved_ms += (effect.before_ns - effect.after_ns) / 1e6;
  }
  std::vector<std::pair<std::string, Group>> sorted(groups.begin(),
                                                    groups.end());
  absl::c_stable_sort(sorted, [](const auto& a, const auto& b) {
    return a.second.saved_ms > b.second.saved_ms;
  });
  std::string html;
  for (const auto& [name, group] : sorted) {
    absl::StrAppend(
        &html, "<details><summary><b>", EscapeHtml(name), "</b> &times; ",
        group.rows.size(),
        group.saved_ms > 0 ? ", saves " + FormatTime(group.saved_ms) : "",
        "</summary>\n",
        FormatTable("timed",
                    {"Node", "Operator", applied ? "Effect" : "Reason",
                     "Without it", "With it"},
                    group.rows),
        "</details>\n");
  }
  return html.empty() ? "<p>None.</p>\n" : html;
}

}  // namespace

std::string Report::ToHtml(std::string_view title) const {
  using Json = nlohmann::json;
  const Json page = absl::StrCat(
      kHead, "<title>", EscapeHtml(title),
      " - GraphLathe</title></head><body>\n<h1>", EscapeHtml(title), "</h1>\n",
      FormatOverview(*this), FormatQuantization(*this),
      "<h2>Where the time goes</h2>\n<p>Predicted, not measured, for ",
      EscapeHtml(after.platform),
      ". A fused "
      "kernel counts under its main operator.</p>\n",
      FormatTimeChart(*this), "<h2>Applied rewrites</h2>\n",
      FormatDecisions(*this, true), "<h2>Declined rewrites</h2>\n",
      FormatDecisions(*this, false), FormatTrials(*this),
      "<h2>The costliest kernels that remain</h2>\n",
      FormatCostliestKernels(after), "<h2>Operators</h2>\n",
      FormatOperatorCounts(*this), "</body></html>\n");
  // Names in a model need not be UTF-8; this replaces the bytes that are not.
  return Json::parse(page.dump(-1, ' ', false, Json::error_handler_t::replace));
}

}  // namespace lathe
