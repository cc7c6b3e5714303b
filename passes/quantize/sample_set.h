#ifndef PASSES_QUANTIZE_SAMPLE_SET_H_
#define PASSES_QUANTIZE_SAMPLE_SET_H_

#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "execution/evaluator.h"

namespace lathe {

// One real input of a model. It is read for each use, so that memory does not
// grow with the number of samples.
struct Sample {
  std::string name;  // For error messages.
  std::function<absl::StatusOr<Feeds>()> read_feeds;
};

using SampleSet = std::vector<Sample>;

}  // namespace lathe

#endif  // PASSES_QUANTIZE_SAMPLE_SET_H_
