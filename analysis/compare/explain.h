#ifndef ANALYSIS_COMPARE_EXPLAIN_H_
#define ANALYSIS_COMPARE_EXPLAIN_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "analysis/compare/user_inputs.h"
#include "ir/graph.h"
#include "support/progress.h"

namespace lathe {

// The flags of `graphlathe compare MODEL --observed`; see docs/compare.md.
struct ExplainOptions {
  std::vector<UserInput> inputs;  // One for each required input.
  std::string observed;           // Numbers, or a file of them.
  std::string output;             // By default, any output whose size matches.
  std::optional<double> tolerance;
  ProgressCallback progress;
};

struct Explanation {
  enum class MatchStatus : uint8_t {
    kMatch,
    kUndecided,  // Unrelated hypotheses match about equally well.
    kNoMatch,
  };

  std::string ToText() const;

  std::vector<std::string> notes;
  MatchStatus match_status = MatchStatus::kNoMatch;
  // For kMatch, the errors of the match; empty if the observed numbers are
  // correct. For kUndecided, those common to the closest hypotheses. For
  // kNoMatch, those of a hypothesis that is much closer than any other, if
  // there is one.
  std::vector<std::string> preprocessing_errors;
  std::string output;
  double error = 0;       // As a fraction of the largest value.
  int variant_count = 0;  // The number of hypotheses tested.
};

// Finds the input preprocessing and output interpretation with which `graph`
// produces the observed numbers.
absl::StatusOr<Explanation> Explain(const Graph& graph,
                                    const ExplainOptions& options);

}  // namespace lathe

#endif  // ANALYSIS_COMPARE_EXPLAIN_H_
