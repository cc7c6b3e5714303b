#ifndef EXECUTION_NOISE_FLOOR_H_
#define EXECUTION_NOISE_FLOOR_H_

#include <cstdint>

#include "execution/evaluator.h"
#include "ir/graph.h"

namespace lathe {

// How far an output is from the expected one, relative to its magnitude. Both
// are infinite if the shapes or the non-finite elements differ. For other types
// than floats, both are the share of elements that differ.
struct RelativeError {
  static RelativeError FromOutputs(const Output& actual,
                                   const Output& expected);

  double l2_norm = 0;
  double max_norm = 0;
};

// The largest error that an output of a model shows against itself, when the
// inputs and weights change by a few units in the last place.
class NoiseFloor {
 public:
  void AddSample(const RelativeError& error);
  // Whether a correct rewrite of the model could cause `error`.
  bool Covers(const RelativeError& error) const;
  // Whether it covers an error as large as the output itself.
  bool HidesOutput() const;

 private:
  RelativeError noise_;
};

// Moves each element of a float tensor by a few units in the last place, except
// for whole numbers, which have no rounding error. Other tensors are returned
// unchanged.
Tensor PerturbTensor(const Tensor& tensor, uint32_t seed);
// Returns a fork of `graph` with its biases and other small weights perturbed.
Graph PerturbWeights(const Graph& graph, uint32_t seed);

}  // namespace lathe

#endif  // EXECUTION_NOISE_FLOOR_H_
