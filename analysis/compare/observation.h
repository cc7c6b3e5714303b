#ifndef ANALYSIS_COMPARE_OBSERVATION_H_
#define ANALYSIS_COMPARE_OBSERVATION_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "execution/evaluator.h"
#include "ir/io/data/printed_numbers.h"

namespace lathe {

// How closely computed values match the observed ones.
struct MatchScore {
  // The largest error beyond the rounding of the printed digits, as a fraction
  // of the largest value.
  double error;
  // The largest error in multiples of what printing and rounding explain; at
  // least 1.
  double distance;
};

// The values that another engine produced for an output: all of them, a prefix,
// or a prefix and a suffix.
class Observation {
 public:
  // `argument` is the numbers, or a file of them: text, .npy or .pb.
  static absl::StatusOr<Observation> FromArgument(const std::string& argument,
                                                  bool integers);
  explicit Observation(PrintedNumbers numbers);

  // Drops a first value that may be a column's name, if only then the count of
  // values is the size of one of `outputs`.
  void DropSurplusHeader(const Outputs& outputs);

  const std::vector<double>& values() const { return numbers_.values; }
  bool has_gap() const { return numbers_.ellipsis_index.has_value(); }
  // Whether there are enough digits that nothing matches them all by chance.
  bool IsPrecise() const;
  // The factor by which other hypotheses must be more distant than a match, to
  // rule out chance. It is larger for fewer values.
  double GetRequiredMargin() const;

  // Returns the elements of `output` at the observed indices. `output` must
  // have at least values().size() elements.
  std::vector<double> SelectObservedValues(
      const std::vector<double>& output) const;
  MatchScore ComputeMatchScore(const std::vector<double>& selected) const;

 private:
  PrintedNumbers numbers_;
  double max_value_ = 0;
  bool is_distribution_ = false;
};

}  // namespace lathe

#endif  // ANALYSIS_COMPARE_OBSERVATION_H_
