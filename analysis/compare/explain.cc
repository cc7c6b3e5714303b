#include "analysis/compare/explain.h"

#include <algorithm>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "analysis/compare/discrepancy.h"
#include "analysis/compare/observation.h"
#include "analysis/compare/output_interpretations.h"
#include "analysis/compare/preprocessing_variants.h"
#include "analysis/compare/runner.h"
#include "passes/driver/report.h"
#include "support/exceptions.h"

namespace lathe {
namespace {

using MatchStatus = Explanation::MatchStatus;

// Image libraries differ in the pixels that resizing produces.
constexpr double kResizedTolerance = 2e-2;
// A hypothesis with a larger error is not reported as a hint.
constexpr double kMaxHintError = 0.1;

struct Hypothesis {
  bool HasAllErrors(const Hypothesis& other) const {
    return absl::c_all_of(other.errors, [&](const std::string& error) {
      return absl::c_linear_search(errors, error);
    });
  }

  size_t variant = 0, resampling = 0;
  std::string output;
  std::vector<std::string> errors;
  MatchScore match_score;
};

bool IsCloser(const Hypothesis& a, const Hypothesis& b) {
  return a.match_score.distance < b.match_score.distance;
}

struct MatchResult {
  MatchStatus status;
  Hypothesis hypothesis;
  bool allows_more_errors = false;  // Additional errors match as well.
};

// One of many hypotheses is always the closest, so that alone proves nothing. A
// hypothesis matches only if all others within `margin` times its distance
// include its errors.
MatchResult ClassifyMatch(const std::vector<Hypothesis>& hypotheses,
                          double margin, double tolerance) {
  const Hypothesis& closest = *absl::c_min_element(hypotheses, IsCloser);
  const bool within_tolerance = closest.match_score.error <= tolerance;
  // A hint is outside the tolerance, so it requires twice the margin.
  const double max_distance =
      closest.match_score.distance * (within_tolerance ? margin : 2 * margin);
  std::vector<Hypothesis> candidates;
  for (const Hypothesis& hypothesis : hypotheses) {
    if (hypothesis.match_score.distance <= max_distance)
      candidates.push_back(hypothesis);
  }
  const auto get_sort_key = [&](const Hypothesis& hypothesis) {
    return std::tuple(
        within_tolerance && hypothesis.match_score.error > tolerance,
        hypothesis.errors.size(), hypothesis.match_score.distance);
  };
  Hypothesis simplest = *absl::c_min_element(
      candidates, [&](const Hypothesis& a, const Hypothesis& b) {
        return get_sort_key(a) < get_sort_key(b);
      });
  const bool is_unambiguous =
      absl::c_all_of(candidates, [&](const Hypothesis& candidate) {
        return candidate.HasAllErrors(simplest);
      });
  if (within_tolerance && is_unambiguous) {
    return {MatchStatus::kMatch, simplest,
            absl::c_any_of(candidates, [&](const Hypothesis& candidate) {
              return candidate.variant != simplest.variant &&
                     candidate.errors != simplest.errors;
            })};
  }
  if (within_tolerance) {
    std::erase_if(simplest.errors, [&](const std::string& error) {
      return absl::c_any_of(candidates, [&](const Hypothesis& candidate) {
        return !absl::c_linear_search(candidate.errors, error);
      });
    });
    return {MatchStatus::kUndecided, simplest};
  }
  if (is_unambiguous && simplest.match_score.error <= kMaxHintError)
    return {MatchStatus::kNoMatch, simplest};
  return {MatchStatus::kNoMatch, {.match_score = closest.match_score}};
}

std::string FormatValues(const std::vector<double>& values) {
  constexpr size_t kMaxShownValues = 6;
  std::string text;
  for (size_t i = 0; i < std::min(values.size(), kMaxShownValues); ++i)
    absl::StrAppendFormat(&text, " %.7g", values[i]);
  return values.size() > kMaxShownValues ? text + " ..." : text;
}

class HypothesisSearch {
 public:
  HypothesisSearch(ProgramRunner& runner,
                   const OutputInterpretations& interpretations,
                   const Observation& observation, Feeds feeds)
      : runner_(runner),
        interpretations_(interpretations),
        observation_(observation),
        feeds_(std::move(feeds)) {}

  const std::vector<Hypothesis>& hypotheses() const { return hypotheses_; }

  void AddHypotheses(const Outputs& outputs, const Hypothesis& preprocessing) {
    for (const OutputInterpretation& interpretation :
         interpretations_.InterpretOutputs(outputs)) {
      if (interpretation.values.size() < observation_.values().size()) continue;
      Hypothesis& hypothesis = hypotheses_.emplace_back(preprocessing);
      hypothesis.output = interpretation.output;
      absl::c_copy(interpretation.errors,
                   std::back_inserter(hypothesis.errors));
      hypothesis.match_score = observation_.ComputeMatchScore(
          observation_.SelectObservedValues(interpretation.values));
    }
  }

  // Tests the variants in order of their error count, until one explains every
  // digit. Only the closest variants are also tested with resamplings other
  // than `default_resampling`.
  absl::Status TestVariants(const std::string& input,
                            PreprocessingVariants& variant_set,
                            size_t default_resampling, double tolerance,
                            const ProgressCallback& progress) {
    const auto& variants = variant_set.variants();
    const auto test_variant = [&](size_t variant,
                                  size_t resampling) -> absl::Status {
      if (!tried_.emplace(variant, resampling).second) return absl::OkStatus();
      ABSL_ASSIGN_OR_RETURN(feeds_.at(input),
                            variant_set.CreateInputTensor(
                                variants[variant].preprocessing, resampling));
      const absl::StatusOr<Outputs> outputs = runner_.Run(feeds_);
      if (outputs.ok())
        AddHypotheses(*outputs,
                      {variant, resampling, "", variants[variant].errors});
      // The model may reject an incorrectly preprocessed input.
      return absl::IsFailedPrecondition(outputs.status()) ? absl::OkStatus()
                                                          : outputs.status();
    };
    for (size_t variant = 0; variant < variants.size(); ++variant) {
      if (progress) {
        progress("Trying preprocessing variants",
                 static_cast<double>(variant) /
                     static_cast<double>(variants.size()));
      }
      ABSL_RETURN_IF_ERROR(test_variant(variant, default_resampling));
      if (variant + 1 < variants.size() &&
          variants[variant + 1].errors.size() ==
              variants[variant].errors.size())
        continue;
      for (const size_t close_variant :
           FindClosestVariants(variant_set.requires_resize() ? 6 : 0)) {
        for (size_t other = 0; other < std::size(kResamplings); ++other)
          ABSL_RETURN_IF_ERROR(test_variant(close_variant, other));
      }
      const MatchResult best = ClassifyMatch(
          hypotheses_, observation_.GetRequiredMargin(), tolerance);
      if (best.status == MatchStatus::kMatch &&
          best.hypothesis.match_score.distance <= 1 && observation_.IsPrecise())
        break;
    }
    return absl::OkStatus();
  }

 private:
  std::set<size_t> FindClosestVariants(size_t count) {
    absl::c_stable_sort(hypotheses_, IsCloser);
    std::set<size_t> variants;
    for (auto it = hypotheses_.begin();
         it != hypotheses_.end() && variants.size() < count; ++it)
      variants.insert(it->variant);
    return variants;
  }

  ProgramRunner& runner_;
  const OutputInterpretations& interpretations_;
  const Observation& observation_;
  Feeds feeds_;
  std::vector<Hypothesis> hypotheses_;
  // (variant, resampling) pairs. The caller has run the correct preprocessing.
  std::set<std::pair<size_t, size_t>> tried_ = {{0, 0}};
};

bool HasFloat16Values(const Graph& graph) {
  return absl::c_any_of(graph.GetAllNodes(), [&](NodeId id) {
    return graph.type(graph.node(id).output()).dtype == DataType::kFloat16;
  });
}

}  // namespace

absl::StatusOr<Explanation> Explain(const Graph& graph,
                                    const ExplainOptions& options) try {
  Explanation result;
  ABSL_ASSIGN_OR_RETURN(const Feeds feeds,
                        CreateFeeds(options.inputs, result.notes));
  ABSL_RETURN_IF_ERROR(CheckRequiredInputs(graph, feeds));
  ABSL_ASSIGN_OR_RETURN(
      OutputInterpretations interpretations,
      OutputInterpretations::FromGraph(graph, options.output));
  ABSL_ASSIGN_OR_RETURN(Observation observation,
                        Observation::FromArgument(
                            options.observed, interpretations.all_integers()));
  ABSL_ASSIGN_OR_RETURN(Program program,
                        CreateProgram(graph, interpretations.probes()));
  ProgramRunner runner(std::move(program));
  ABSL_ASSIGN_OR_RETURN(const Outputs expected_outputs, runner.Run(feeds));
  observation.DropSurplusHeader(expected_outputs);
  const int64_t count = std::ssize(observation.values());
  ABSL_RETURN_IF_ERROR(interpretations.FilterCandidates(expected_outputs, count,
                                                        observation.has_gap()));
  result.notes.push_back("Observed:" + FormatValues(observation.values()));
  for (const OutputInterpretation& interpretation :
       interpretations.InterpretOutputs(expected_outputs)) {
    if (!interpretation.errors.empty()) continue;
    result.notes.push_back(absl::StrCat(
        "Expected:",
        FormatValues(observation.SelectObservedValues(interpretation.values)),
        " (",
        count < std::ssize(interpretation.values)
            ? absl::StrCat(count, " of ", interpretation.values.size(),
                           " numbers in ")
            : "",
        "'", interpretation.output, "')"));
  }

  HypothesisSearch search(runner, interpretations, observation, feeds);
  search.AddHypotheses(expected_outputs, {});
  double tolerance = GetDefaultTolerance(
      HasFloat16Values(graph) ? DataType::kFloat16 : DataType::kFloat32);
  std::optional<PreprocessingVariants> variant_set;
  const auto image =
      absl::c_find_if(options.inputs, [&](const UserInput& input) {
        return (variant_set = PreprocessingVariants::FromInput(graph, input))
            .has_value();
      });
  const bool resizes = variant_set && variant_set->requires_resize();
  if (resizes) tolerance = std::max(tolerance, kResizedTolerance);
  tolerance = options.tolerance.value_or(tolerance);
  if (variant_set) {
    // Antialiasing can change the numbers as much as a preprocessing error.
    for (size_t default_resampling = 0; default_resampling < (resizes ? 2 : 1);
         ++default_resampling) {
      ABSL_RETURN_IF_ERROR(search.TestVariants(image->name, *variant_set,
                                               default_resampling, tolerance,
                                               options.progress));
      if (ClassifyMatch(search.hypotheses(), observation.GetRequiredMargin(),
                        tolerance)
              .status == MatchStatus::kMatch)
        break;
    }
  } else {
    result.notes.emplace_back(
        "No input is an image, so only the output's interpretation was "
        "varied.");
  }
  auto [status, hypothesis, allows_more_errors] = ClassifyMatch(
      search.hypotheses(), observation.GetRequiredMargin(), tolerance);
  if (resizes && status == MatchStatus::kMatch) {
    result.notes.push_back(
        absl::StrCat("Resized by: ", kResamplings[hypothesis.resampling].name));
    const size_t framing =
        variant_set->variants()[hypothesis.variant].preprocessing.framing;
    if (framing > 0)
      result.notes.push_back(
          absl::StrCat("Framing: ", kFramings[framing].name));
  }
  if (allows_more_errors) {
    result.notes.emplace_back(
        "Further preprocessing errors would give about the same numbers, so "
        "they are not ruled out.");
  }
  result.match_status = status;
  result.preprocessing_errors = std::move(hypothesis.errors);
  result.output = std::move(hypothesis.output);
  result.error = hypothesis.match_score.error;
  result.variant_count = static_cast<int>(search.hypotheses().size());
  return result;
} catch (const std::exception& error) {
  return ConvertToStatus(error);
}

std::string Explanation::ToText() const {
  const std::string condition = absl::StrJoin(preprocessing_errors, ", and ");
  const std::string error_text =
      error < 1e-5 ? "" : absl::StrFormat(" (off by %.2g%%)", 100 * error);
  std::string answer;
  if (match_status == MatchStatus::kMatch) {
    answer = absl::StrCat(
        "Output '", output, "' matches ",
        preprocessing_errors.empty() ? "as given" : "if " + condition,
        error_text, ".");
  } else if (match_status == MatchStatus::kUndecided) {
    answer = absl::StrCat(
        "No match stands out: unrelated preprocessing variants are equally "
        "close",
        preprocessing_errors.empty() ? "" : ". In all of them ", condition,
        ". Give more numbers or digits, or take another image.");
  } else {
    answer =
        absl::StrCat("No match, in ", variant_count,
                     " variants of preprocessing and output interpretation. ");
    if (output.empty()) {
      answer +=
          "Check that the input file and the model are the same, and look for "
          "another crop or colour space.";
    } else {
      absl::StrAppend(
          &answer, "The output is by far the closest ",
          preprocessing_errors.empty() ? "as given" : "if " + condition,
          error_text,
          ", but something else differs too, such as the precision "
          "or the resizing.");
    }
  }
  std::string text;
  for (const std::string& line : notes)
    absl::StrAppend(&text, SanitizeForTerminal(line), "\n");
  return absl::StrCat(text, SanitizeForTerminal(answer), "\n");
}

}  // namespace lathe
