#include "analysis/compare/output_listing.h"

#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "analysis/compare/runner.h"
#include "passes/driver/report.h"
#include "support/suggest.h"

namespace lathe {
namespace {

// An abridged tensor shows this many elements at each end.
constexpr int64_t kEdgeCount = 10;

std::vector<std::string> FormatElements(const Tensor& tensor) {
  std::vector<std::string> elements;
  if (tensor.dtype() == DataType::kString) {
    for (const std::string& element : tensor.strings())
      elements.push_back(absl::StrCat("\"", element, "\""));
  } else if (tensor.IsNumeric() && IsFloat(tensor.dtype())) {
    for (const double element : tensor.ToDoubles())
      elements.push_back(absl::StrFormat("%.7g", element));
  } else if (tensor.IsNumeric()) {
    for (const int64_t element : tensor.ToInts()) {
      elements.push_back(IsUnsigned(tensor.dtype())
                             ? absl::StrCat(static_cast<uint64_t>(element))
                             : absl::StrCat(element));
    }
  }
  return elements;
}

// What an abridged list hides: the range, the argmax and any NaNs.
std::string FormatStatistics(const Tensor& tensor) {
  if (!tensor.IsNumeric()) return "";
  const std::vector<double> values = tensor.ToDoubles();
  const auto min = absl::c_min_element(values, [](double a, double b) {
    return a < b || (std::isnan(b) && !std::isnan(a));
  });
  const auto max = absl::c_max_element(values, [](double a, double b) {
    return a < b || (std::isnan(a) && !std::isnan(b));
  });
  const auto nan_count =
      absl::c_count_if(values, [](double v) { return std::isnan(v); });
  return absl::StrFormat(
      ", from %.7g to %.7g, largest at flat index %d%s", *min, *max,
      max - values.begin(),
      nan_count > 0 ? absl::StrCat(", with ", nan_count, " NaNs") : "");
}

void AppendTensor(const std::string& name, const Tensor& tensor,
                  bool may_abridge, std::vector<std::string>& lines) {
  std::vector<std::string> elements = FormatElements(tensor);
  const bool abridged = may_abridge && std::ssize(elements) > 2 * kEdgeCount;
  if (abridged) {
    elements.insert(elements.erase(elements.begin() + kEdgeCount,
                                   elements.end() - kEdgeCount),
                    "...");
  }
  lines.push_back(absl::StrCat("Output '", name,
                               "': ", Type::FromTensor(tensor).ToString(),
                               abridged ? FormatStatistics(tensor) : ""));
  lines.push_back(std::ssize(elements) == 0 && tensor.size() > 0
                      ? "  (elements of this type cannot be printed)"
                      : absl::StrCat("  [", absl::StrJoin(elements, " "), "]"));
}

}  // namespace

absl::StatusOr<std::string> ListOutputs(const Graph& graph,
                                        absl::Span<const UserInput> inputs,
                                        const std::string& output_name) {
  std::vector<std::string> names, lines;
  for (const NodeId id : graph.block(Graph::kMain).outputs)
    names.push_back(graph.node(id).name);
  if (!output_name.empty() && !absl::c_linear_search(names, output_name))
    return MakeUnknownNameError("output", output_name, names);
  ABSL_ASSIGN_OR_RETURN(const Feeds feeds, CreateFeeds(inputs, lines));
  ABSL_RETURN_IF_ERROR(CheckRequiredInputs(graph, feeds));
  ABSL_ASSIGN_OR_RETURN(const Outputs outputs, RunGraphOnce(graph, feeds));
  for (size_t i = 0; i < names.size() && i < outputs.size(); ++i) {
    if (!output_name.empty() && names[i] != output_name) continue;
    if (outputs[i].empty())
      lines.push_back(absl::StrCat("Output '", names[i], "': empty"));
    for (const Tensor& tensor : outputs[i])
      AppendTensor(names[i], tensor, output_name.empty(), lines);
  }
  std::string text;
  for (const std::string& line : lines)
    absl::StrAppend(&text, SanitizeForTerminal(line), "\n");
  return text;
}

}  // namespace lathe
