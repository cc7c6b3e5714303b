#include "analysis/compare/observation.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "execution/comparison.h"
#include "ir/io/data/tensor_file.h"
#include "ir/io/file/mapped_file.h"

namespace lathe {
namespace {

// The typical difference between two float32 engines, as a fraction of the
// largest value.
constexpr double kRelativeNoise = 1e-5;

absl::StatusOr<PrintedNumbers> ReadNumbersFile(const std::string& path,
                                               bool integers) {
  ABSL_ASSIGN_OR_RETURN(const auto file, MappedFile::Open(path));
  const std::string_view bytes = file->bytes();
  if (!IsNpy(bytes) && !absl::EndsWithIgnoreCase(path, ".pb"))
    return PrintedNumbers::Parse(bytes, integers);
  ABSL_ASSIGN_OR_RETURN(const Tensor tensor, IsNpy(bytes)
                                                 ? ParseNpy(bytes)
                                                 : ParseTensorProto(bytes));
  if (!tensor.IsNumeric() || tensor.size() == 0)
    return absl::InvalidArgumentError("the tensor has no numbers");
  return PrintedNumbers{tensor.ToDoubles(), std::vector<double>(tensor.size())};
}

}  // namespace

absl::StatusOr<Observation> Observation::FromArgument(
    const std::string& argument, bool integers) {
  constexpr size_t kMaxShownLength = 60;
  std::error_code error_code;
  const bool file = std::filesystem::exists(argument, error_code);
  absl::StatusOr<PrintedNumbers> numbers =
      file ? ReadNumbersFile(argument, integers)
           : PrintedNumbers::Parse(argument, integers);
  if (numbers.ok()) return Observation(*std::move(numbers));
  return absl::InvalidArgumentError(
      file ? absl::StrCat(argument, ": ", numbers.status().message())
           : absl::StrCat("'", argument.substr(0, kMaxShownLength),
                          "' is not a file, and ", numbers.status().message()));
}

Observation::Observation(PrintedNumbers numbers)
    : numbers_(std::move(numbers)) {
  constexpr double kSumTolerance = 0.02;
  for (const double value : values()) {
    if (std::isfinite(value))
      max_value_ = std::max(max_value_, std::abs(value));
  }
  is_distribution_ =
      values().size() > 1 &&
      absl::c_all_of(values(), [](double v) { return v >= 0; }) &&
      std::abs(absl::c_accumulate(values(), 0.0) - 1) < kSumTolerance;
}

void Observation::DropSurplusHeader(const Outputs& outputs) {
  const auto has_output_size = [&](int64_t size) {
    return absl::c_any_of(outputs, [&](const Output& output) {
      return output.size() == 1 && output[0].size() == size;
    });
  };
  const int64_t count = std::ssize(values());
  if (!numbers_.may_have_header || has_gap() || count < 2 ||
      has_output_size(count) || !has_output_size(count - 1))
    return;
  numbers_.values.erase(numbers_.values.begin());
  numbers_.rounding_errors.erase(numbers_.rounding_errors.begin());
}

bool Observation::IsPrecise() const {
  // A saturated Softmax carries little information, however many digits are
  // printed.
  const auto is_significant = [&](size_t i) {
    return std::abs(values()[i]) > 1e3 * numbers_.rounding_errors[i];
  };
  size_t count = 0;
  for (size_t i = 0; i < values().size(); ++i)
    count += is_significant(i) ? 1 : 0;
  return count >= (is_distribution_ ? 3 : 2);
}

double Observation::GetRequiredMargin() const {
  // In d dimensions, a margin of k occurs by chance about once in k^d times.
  // Outputs are correlated, so d is limited to 3.
  constexpr double kOdds = 100;
  const auto degrees_of_freedom =
      static_cast<double>(values().size() - (is_distribution_ ? 1 : 0));
  return std::pow(kOdds, 1 / std::min(degrees_of_freedom, 3.0));
}

std::vector<double> Observation::SelectObservedValues(
    const std::vector<double>& output) const {
  const size_t prefix_length =
      numbers_.ellipsis_index.value_or(values().size());
  std::vector<double> selected(output.begin(), output.begin() + prefix_length);
  selected.insert(selected.end(),
                  output.end() - (values().size() - prefix_length),
                  output.end());
  return selected;
}

MatchScore Observation::ComputeMatchScore(
    const std::vector<double>& selected) const {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  // An error in a logit scales its probability, so small ones count too.
  constexpr double kTypicalLogit = 10, kMinScale = 1e-30;
  MatchScore match_score{0, 1};
  for (size_t i = 0; i < selected.size(); ++i) {
    const double observed = values()[i], rounding = numbers_.rounding_errors[i];
    const double error = ComputeElementError(selected[i], observed);
    if (error == 0) continue;
    if (!std::isfinite(error)) return {kInfinity, kInfinity};
    const double scale =
        kMinScale +
        (is_distribution_
             ? std::min(max_value_,
                        kTypicalLogit * std::max(observed, rounding))
             : max_value_);
    match_score.error = std::max(match_score.error, (error - rounding) / scale);
    match_score.distance = std::max(
        match_score.distance, error / (rounding + kRelativeNoise * scale));
  }
  return match_score;
}

}  // namespace lathe
