#ifndef EXECUTION_SAMPLE_INPUTS_H_
#define EXECUTION_SAMPLE_INPUTS_H_

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "execution/evaluator.h"
#include "ir/graph.h"

namespace lathe {

struct InputGenerationOptions {
  uint32_t seed = 1;
  // Floats are drawn from [min_float, 1). Integers and booleans are 0 or 1,
  // which suits token ids, masks and indices alike; a single one is
  // `scalar_integer`.
  double min_float = -1;
  int scalar_integer = 1;
  // Integers may also be what the graph compares them with, or looks up by
  // them.
  bool use_graph_integers = false;
  // Sizes for dynamic axes whose sample size is 1, and for the others.
  std::optional<int64_t> batch_size, dynamic_axis_size;
  // Shapes that override those sizes.
  std::map<std::string, Ints> shapes;
  // For all inputs together.
  int64_t max_bytes = std::numeric_limits<int64_t>::max();
  // Limits the dynamic axes of token ids and masks, and axes with their labels.
  std::optional<int64_t> max_token_count;
  // Float inputs of a few elements beside larger ones are drawn from [0.75, 1).
  // They are usually factors, such as a speed, that scale sizes and run time.
  bool parameters_near_one = false;
  // Inputs that are used as they are.
  Feeds user_inputs;
};

// Seeded values for the inputs that have no default. The same on every
// platform.
absl::StatusOr<Feeds> GenerateInputs(const Graph& graph,
                                     const InputGenerationOptions& options);

}  // namespace lathe

#endif  // EXECUTION_SAMPLE_INPUTS_H_
