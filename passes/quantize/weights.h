#ifndef PASSES_QUANTIZE_WEIGHTS_H_
#define PASSES_QUANTIZE_WEIGHTS_H_

#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "ir/tensor.h"

// Rounds float32 weights of the shape [outputs, inputs per group, taps...].
// The results are empty if a weight is not finite.

namespace lathe::quantize {

bool AreFinite(absl::Span<const float> values);

struct RoundedWeight {
  Tensor values;
  std::vector<float> scales;
  // By output: the mean of what rounding takes from it, to add to its bias.
  std::vector<float> bias_corrections;
};

// To int8, with one scale for each output. `input_means` has an element for
// each input channel, and `min_scales` none, or one for each output.
//
// Without VNNI, x86 kernels add each two adjacent products of a uint8 and an
// int8 in a saturating int16. With `limit_pair_sums`, no two adjacent weights
// have a sum beyond 128, so that no input can saturate. That costs about half a
// bit, where 7-bit weights cost a whole one.
std::optional<RoundedWeight> RoundByOutput(
    const Tensor& weight, absl::Span<const float> input_means,
    bool limit_pair_sums, absl::Span<const float> min_scales = {});

inline constexpr int64_t kBlockSize = 32;

// To uint8 [outputs, blocks, kBlockSize] with a zero point of 128, and one
// scale for each block. There are no bias corrections.
std::optional<RoundedWeight> RoundByBlock(const Tensor& matrix);

}  // namespace lathe::quantize

#endif  // PASSES_QUANTIZE_WEIGHTS_H_
