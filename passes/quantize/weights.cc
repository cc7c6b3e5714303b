#include "passes/quantize/weights.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "ir/lazy_tensor.h"

namespace lathe::quantize {
namespace {

constexpr float kMaxLevel = 127;
// Keeps the product of two scales a normal float.
constexpr float kMinScale = 1e-18f;

// Inlined, unlike std::round().
int RoundToLevel(float x) { return static_cast<int>(x + 128.5f) - 128; }

float ComputeScale(const float* values, int64_t count, bool limit_pair_sums) {
  float limit = 0, previous = 0;
  for (int64_t i = 0; i < count; ++i) {
    limit =
        std::max({limit, std::abs(values[i]), std::abs(values[i] + previous)});
    if (limit_pair_sums) previous = values[i];
  }
  return std::max(limit / kMaxLevel, kMinScale);
}

}  // namespace

bool AreFinite(absl::Span<const float> values) {
  return absl::c_all_of(values, [](float x) { return std::isfinite(x); });
}

std::optional<RoundedWeight> RoundByOutput(const Tensor& weight,
                                           absl::Span<const float> input_means,
                                           bool limit_pair_sums,
                                           absl::Span<const float> min_scales) {
  const int64_t output_count = weight.dims()[0], group_size = weight.dims()[1],
                row_size = weight.size() / output_count,
                tap_count = row_size / group_size,
                group_count = std::ssize(input_means) / group_size;
  const Floats values = ReadFloats(weight);
  if (!AreFinite(values) || !AreFinite(min_scales)) return std::nullopt;
  std::string levels(values.size(), 0);
  Floats scales, corrections, channels_last(row_size);
  for (int64_t output = 0; output < output_count; ++output) {
    const float* row = &values[output * row_size];
    // The kernels sum over the channels of one tap after another.
    for (int64_t tap = 0; tap < tap_count; ++tap) {
      for (int64_t c = 0; c < group_size; ++c)
        channels_last[tap * group_size + c] = row[c * tap_count + tap];
    }
    const float scale = scales.emplace_back(
        std::max(ComputeScale(channels_last.data(), row_size, limit_pair_sums),
                 min_scales.empty() ? 0 : min_scales[output]));
    const float* means =
        &input_means[output / (output_count / group_count) * group_size];
    char* row_levels = &levels[output * row_size];
    float correction = 0;
    for (int64_t c = 0, i = 0; c < group_size; ++c) {
      for (int64_t tap = 0; tap < tap_count; ++tap, ++i) {
        const int level = RoundToLevel(row[i] / scale);
        row_levels[i] = static_cast<char>(level);
        correction += (row[i] - scale * static_cast<float>(level)) * means[c];
      }
    }
    corrections.push_back(correction);
  }
  return RoundedWeight{
      Tensor::FromBytes(DataType::kInt8, weight.dims(), std::move(levels)),
      std::move(scales), std::move(corrections)};
}

std::optional<RoundedWeight> RoundByBlock(const Tensor& matrix) {
  constexpr int kZeroPoint = 128;
  const int64_t output_count = matrix.dims()[0], row_size = matrix.dims()[1],
                block_count = (row_size + kBlockSize - 1) / kBlockSize;
  const Floats values = ReadFloats(matrix);
  if (!AreFinite(values)) return std::nullopt;
  std::string levels(output_count * block_count * kBlockSize,
                     static_cast<char>(kZeroPoint));
  Floats scales(output_count * block_count);
  for (int64_t block = 0; block < std::ssize(scales); ++block) {
    const int64_t column = block % block_count * kBlockSize,
                  count = std::min(kBlockSize, row_size - column);
    const float* source = &values[block / block_count * row_size + column];
    const float scale = scales[block] =
        ComputeScale(source, count, /*limit_pair_sums=*/false);
    char* block_levels = &levels[block * kBlockSize];
    for (int64_t i = 0; i < count; ++i) {
      block_levels[i] =
          static_cast<char>(RoundToLevel(source[i] / scale) + kZeroPoint);
    }
  }
  return RoundedWeight{
      Tensor::FromBytes(DataType::kUint8,
                        {output_count, block_count, kBlockSize},
                        std::move(levels)),
      std::move(scales)};
}

}  // namespace lathe::quantize
