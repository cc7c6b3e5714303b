#include "execution/noise_floor.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>
#include <vector>

#include "execution/comparison.h"

namespace lathe {
namespace {

// A rewrite changes the rounding of many nodes, and a sample only that of the
// inputs and some weights.
constexpr double kNoiseMargin = 10;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

RelativeError ComputeTensorError(const Tensor& actual, const Tensor& expected) {
  if (actual == expected) return {};
  if (actual.dtype() != expected.dtype() || actual.dims() != expected.dims() ||
      !expected.IsNumeric())
    return {kInfinity, kInfinity};
  const std::vector<double> lhs = actual.ToDoubles(),
                            rhs = expected.ToDoubles();
  double differing_count = 0, error_sum = 0, signal_sum = 0, max_error = 0,
         max_signal = 0;
  for (size_t i = 0; i < rhs.size(); ++i) {
    if (std::isfinite(rhs[i])) {
      signal_sum += rhs[i] * rhs[i];
      max_signal = std::max(max_signal, std::abs(rhs[i]));
    }
    const double error = ComputeElementError(lhs[i], rhs[i]);
    if (error == 0) continue;
    if (!std::isfinite(error)) return {kInfinity, kInfinity};
    ++differing_count;
    error_sum += error * error;
    max_error = std::max(max_error, error);
  }
  const double share = differing_count / static_cast<double>(rhs.size());
  if (share == 0 || !IsFloat(expected.dtype())) return {share, share};
  if (signal_sum == 0) return {kInfinity, kInfinity};
  return {std::sqrt(error_sum / signal_sum), max_error / max_signal};
}

RelativeError GetLargerError(const RelativeError& lhs,
                             const RelativeError& rhs) {
  return {std::max(lhs.l2_norm, rhs.l2_norm),
          std::max(lhs.max_norm, rhs.max_norm)};
}

}  // namespace

RelativeError RelativeError::FromOutputs(const Output& actual,
                                         const Output& expected) {
  if (actual.size() != expected.size()) return {kInfinity, kInfinity};
  RelativeError error;
  for (size_t i = 0; i < actual.size(); ++i)
    error = GetLargerError(error, ComputeTensorError(actual[i], expected[i]));
  return error;
}

void NoiseFloor::AddSample(const RelativeError& error) {
  noise_ = GetLargerError(noise_, error);
}

bool NoiseFloor::Covers(const RelativeError& error) const {
  return HidesOutput() || (error.l2_norm <= kNoiseMargin * noise_.l2_norm &&
                           error.max_norm <= kNoiseMargin * noise_.max_norm);
}

bool NoiseFloor::HidesOutput() const {
  return kNoiseMargin * noise_.l2_norm >= 1;
}

Tensor PerturbTensor(const Tensor& tensor, uint32_t seed) {
  if (!IsFloat(tensor.dtype())) return tensor;
  const int bit_width = GetBitWidth(tensor.dtype());
  const double step = bit_width == 16   ? 0x1p-10
                      : bit_width == 32 ? 0x1p-21
                                        : 0x1p-50;
  std::mt19937 random(seed);
  std::vector<double> values = tensor.ToDoubles();
  for (double& value : values) {
    if (value != std::round(value))
      value *= random() % 2 == 0 ? 1 + step : 1 - step;
  }
  return Tensor::FromDoubles(tensor.dtype(), tensor.dims(), values);
}

Graph PerturbWeights(const Graph& graph, uint32_t seed) {
  // Shorter lists are parameters such as the scales of a Resize.
  constexpr int64_t kMinWeightSize = 9, kMaxWeightSize = 1 << 16;
  Graph fork = graph.Fork();
  for (size_t i = 0; i < graph.value_capacity(); ++i) {
    const Tensor* constant = graph.constant(ValueId(i));
    if (constant && constant->size() >= kMinWeightSize &&
        constant->size() <= kMaxWeightSize)
      fork.GetMutableValue(ValueId(i)).tensor = PerturbTensor(*constant, seed);
  }
  return fork;
}

}  // namespace lathe
