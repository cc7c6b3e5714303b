#ifndef ANALYSIS_COMPARE_OUTPUT_INTERPRETATIONS_H_
#define ANALYSIS_COMPARE_OUTPUT_INTERPRETATIONS_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "execution/evaluator.h"
#include "ir/graph.h"

namespace lathe {

// Returns the first operand of the `op` node that produces `id`, skipping
// reshapes and casts, or an invalid id.
ValueId FindUpstreamOperand(const Graph& graph, ValueId id, Op op);

// A postprocessing that another engine may have applied to an output before
// printing it.
struct OutputInterpretation {
  std::string output;
  std::vector<std::string>
      errors;  // Each completes "The output matches if ...".
  std::vector<double> values;
};

class OutputInterpretations {
 public:
  // For the output of that name, or for all with "".
  static absl::StatusOr<OutputInterpretations> FromGraph(
      const Graph& graph, const std::string& name);

  // The intermediate values that a run must return after the outputs.
  const std::vector<ValueId>& probes() const { return probes_; }
  bool all_integers() const { return all_integers_; }

  // Keeps the candidates that `count` observed values may belong to, given the
  // sizes in `outputs`: those of exactly that size, if there are any and not
  // `partial`; otherwise those of at least that size.
  absl::Status FilterCandidates(const Outputs& outputs, int64_t count,
                                bool partial);

  // Returns each candidate output unchanged, and then with each possible error.
  std::vector<OutputInterpretation> InterpretOutputs(
      const Outputs& outputs) const;

 private:
  struct Candidate {
    std::string name;
    size_t index;
    bool channels_first;
    std::optional<size_t> logits;  // An index into the outputs of a run.
  };

  std::vector<Candidate> candidates_;
  std::vector<ValueId> probes_;
  bool all_integers_ = true;
};

}  // namespace lathe

#endif  // ANALYSIS_COMPARE_OUTPUT_INTERPRETATIONS_H_
