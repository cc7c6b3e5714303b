// Defines ChannelScale of lazy_tensor.h, and the functions that take one.

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <cstdint>
#include <limits>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/functional/function_ref.h"
#include "ir/elements.h"
#include "ir/lazy_storage.h"
#include "ir/lazy_tensor.h"
#include "support/parallel.h"

namespace lathe {
namespace {

// Calls visit(offset, length, channel, channel_step) for runs that cover
// the elements [first, first + count). Along a run the channel advances by
// 0 or by 1.
template <typename Visitor>
void ForEachRun(const ChannelScale& scale, int64_t first, int64_t count,
                const Visitor& visit) {
  const int64_t per_group = std::ssize(scale.factors) / scale.groups;
  for (int64_t done = 0; done < count;) {
    const int64_t index = first + done;
    const int64_t row = index / scale.inner;
    const int64_t channel =
        row / per_group / scale.middle * per_group + row % per_group;
    const int64_t length = std::min(
        count - done, scale.inner == 1 ? per_group - row % per_group
                                       : scale.inner - index % scale.inner);
    visit(done, length, channel, scale.inner == 1 ? 1 : 0);
    done += length;
  }
}

// to[i] = from[i] * factors[i * step], where the step is 0 or 1.
// With nullptr for `from`, it works in place.
template <typename From, typename To, typename Wide>
[[gnu::always_inline]] inline void MultiplyPortably(const char* from, char* to,
                                                    const Wide* factors,
                                                    int step, int64_t count) {
  if (from == nullptr) from = to;
  if (step == 0) {
    const Wide factor = *factors;
    for (int64_t i = 0; i < count; ++i)
      StoreElement(to, i, static_cast<To>(LoadElement<From>(from, i) * factor));
  } else {
    for (int64_t i = 0; i < count; ++i)
      StoreElement(to, i,
                   static_cast<To>(LoadElement<From>(from, i) * factors[i]));
  }
}

// The same with wide vectors, and instructions for float16, where the CPU has
// them. The results are equal.
#if defined(__x86_64__)
template <typename From, typename To, typename... Arguments>
[[gnu::target("avx2,f16c")]] void MultiplyWithAvx2(Arguments... arguments) {
  MultiplyPortably<From, To>(arguments...);
}
#endif
template <typename From, typename To, typename... Arguments>
void MultiplyElements(Arguments... arguments) {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2"))
    return MultiplyWithAvx2<From, To>(arguments...);
#endif
  MultiplyPortably<From, To>(arguments...);
}

template <typename T>
FillFunction CreateScaleFill(const Tensor& tensor, ChannelScale scale) {
  using Wide = std::conditional_t<std::is_same_v<T, double>, double, float>;
  std::vector<Wide> factors(scale.factors.begin(), scale.factors.end());
  return [tensor, scale = std::move(scale), factors = std::move(factors)](
             int64_t first, int64_t count, char* out) {
    ReadElementsInto(tensor, first, count, out);
    ForEachRun(scale, first, count,
               [&](int64_t offset, int64_t length, int64_t channel, int step) {
                 MultiplyElements<T, T>(nullptr, out + offset * sizeof(T),
                                        &factors[channel], step, length);
               });
  };
}

// The largest magnitude in each channel, NaNs aside.
template <typename T>
std::vector<double> ComputeMaxMagnitudes(const Tensor& tensor,
                                         const ChannelScale& scale) {
  // Without its sign, a float is ordered as its bits are, and those vectorize.
  using Bits =
      std::conditional_t<sizeof(T) == 2, int16_t,
                         std::conditional_t<sizeof(T) == 4, int32_t, int64_t>>;
  const auto get_magnitude_bits = [](const char* data, int64_t i) {
    constexpr auto kInfinity = std::bit_cast<Bits>(static_cast<T>(INFINITY));
    const auto bits = static_cast<Bits>(LoadElement<Bits>(data, i) &
                                        std::numeric_limits<Bits>::max());
    return bits > kInfinity ? Bits{0} : bits;
  };
  const auto chunk = static_cast<int64_t>(tensor.chunk_bytes() / sizeof(T));
  const size_t job_count = (tensor.size() + chunk - 1) / chunk;
  std::vector<std::vector<Bits>> maxima_by_thread(
      ChooseThreadCount(job_count, tensor.chunk_bytes()),
      std::vector<Bits>(scale.factors.size()));
  RunInParallel(
      job_count, maxima_by_thread.size(), [&](size_t job, size_t thread) {
        const int64_t first = static_cast<int64_t>(job) * chunk;
        const int64_t count = std::min(chunk, tensor.size() - first);
        const Bytes bytes = ReadElements(tensor, first, count);
        ForEachRun(
            scale, first, count,
            [&](int64_t offset, int64_t length, int64_t channel, int step) {
              const char* data = bytes.view.data() + offset * sizeof(T);
              Bits* __restrict maxima = &maxima_by_thread[thread][channel];
              Bits run_maximum = 0;
              for (int64_t i = 0; step == 0 && i < length; ++i)
                run_maximum =
                    std::max(run_maximum, get_magnitude_bits(data, i));
              for (int64_t i = 0; step != 0 && i < length; ++i)
                maxima[i] = std::max(maxima[i], get_magnitude_bits(data, i));
              *maxima = std::max(*maxima, run_maximum);
            });
      });
  std::vector<double> maxima(scale.factors.size());
  for (const std::vector<Bits>& part : maxima_by_thread) {
    for (size_t c = 0; c < maxima.size(); ++c)
      maxima[c] = std::max<double>(maxima[c], std::bit_cast<T>(part[c]));
  }
  return maxima;
}

// The sum of `count` numbers, in an order that vectorizes.
double SumValues(const double* numbers, int64_t count) {
  constexpr int kLanes = 8;
  double lanes[kLanes] = {};
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    for (int lane = 0; lane < kLanes; ++lane) lanes[lane] += numbers[i + lane];
  }
  for (; i < count; ++i) lanes[0] += numbers[i];
  return absl::c_accumulate(lanes, 0.0);
}

// Calls visit(first, products) for the scaled elements, in batches.
template <typename T>
void ForEachScaledBatch(
    const Tensor& tensor, const ChannelScale& scale,
    absl::FunctionRef<void(int64_t, absl::Span<const double>)> visit) {
  constexpr int64_t kBatch = 2048;
  std::vector<double> products(kBatch);
  int64_t first = 0;
  tensor.ForEachChunk([&](std::string_view chunk) {
    while (!chunk.empty()) {
      const int64_t count =
          std::min(kBatch, static_cast<int64_t>(chunk.size() / sizeof(T)));
      ForEachRun(
          scale, first, count,
          [&](int64_t offset, int64_t length, int64_t channel, int step) {
            MultiplyElements<T, double>(
                chunk.data() + offset * sizeof(T),
                reinterpret_cast<char*>(&products[offset]),
                &scale.factors[channel], step, length);
          });
      visit(first, absl::MakeSpan(products).first(count));
      first += count;
      chunk.remove_prefix(count * sizeof(T));
    }
  });
}

}  // namespace

ChannelScale ChannelScale::FromAxis(const Tensor& tensor, int axis,
                                    std::vector<double> factors) {
  const absl::Span<const int64_t> dims = tensor.dims();
  return {.factors = std::move(factors),
          .middle = MultiplySizes(dims.first(axis)),
          .inner = MultiplySizes(dims.subspan(axis + 1))};
}

Tensor ScaleChannels(const Tensor& tensor, ChannelScale scale) {
  if (absl::c_all_of(scale.factors, [](double f) { return f == 1; })) {
    return tensor;
  }
  FillFunction fill;
  VisitFloatType(tensor.dtype(), [&]<typename T>(T) {
    fill = CreateScaleFill<T>(tensor, std::move(scale));
  });
  return CreateTensorFromFill(tensor.dtype(), tensor.dims(), tensor.depth(),
                              std::move(fill), tensor.chunk_bytes());
}

std::vector<double> ComputeScaledSums(const Tensor& tensor,
                                      const ChannelScale& scale, int64_t count,
                                      int64_t inner) {
  std::vector<double> sums(count);
  // The sums are laid out over the elements as a scale's factors are.
  const ChannelScale layout{
      .factors = sums, .middle = tensor.size() + 1, .inner = inner};
  const auto accumulate_batch = [&](int64_t first,
                                    absl::Span<const double> products) {
    ForEachRun(layout, first, std::ssize(products),
               [&](int64_t offset, int64_t length, int64_t sum, int step) {
                 if (step == 0)
                   sums[sum] += SumValues(&products[offset], length);
                 for (int64_t i = 0; step != 0 && i < length; ++i)
                   sums[sum + i] += products[offset + i];
               });
  };
  VisitFloatType(tensor.dtype(), [&]<typename T>(T) {
    ForEachScaledBatch<T>(tensor, scale, accumulate_batch);
  });
  return sums;
}

bool CanScaleSafely(const Tensor& tensor, const ChannelScale& scale) {
  const bool half = tensor.dtype() == DataType::kFloat16;
  const bool single = tensor.dtype() == DataType::kFloat32;
  const double max_finite = half ? 65504 : single ? FLT_MAX : DBL_MAX;
  const double min_normal = half ? 0x1p-14 : single ? FLT_MIN : DBL_MIN;
  // Wide types are not read for moderate factors: a weight that these could
  // overflow would exceed 1e29.
  const auto is_moderate = [](double f) {
    return f == 0 || (std::abs(f) > 0x1p-30 && std::abs(f) < 0x1p30);
  };
  if (!half && absl::c_all_of(scale.factors, is_moderate)) return true;

  std::vector<double> maxima;
  VisitFloatType(tensor.dtype(), [&]<typename T>(T) {
    maxima = ComputeMaxMagnitudes<T>(tensor, scale);
  });
  double max_scaled = 0;
  bool shrinks = false;
  for (size_t c = 0; c < maxima.size(); ++c) {
    const double factor = std::abs(scale.factors[c]);
    const double scaled = maxima[c] * factor;
    if (!(scaled <= max_finite) || factor > FLT_MAX) return false;
    max_scaled = std::max(max_scaled, scaled);
    shrinks |= factor < 1 && scaled != 0 && scaled < min_normal;
  }
  // Trained models have near-zero channels, whose rounding error is negligible
  // beside the other channels.
  constexpr double kMinMagnitudeRatio = 256;
  return !shrinks || max_scaled >= min_normal * kMinMagnitudeRatio;
}

}  // namespace lathe
