#include "target/openvino/openvino_profile.h"

#include <cstddef>
#include <iterator>
#include <string_view>
#include <utility>

#include "absl/algorithm/container.h"

namespace lathe {
namespace {

using enum KernelKind;

// From the performance counters of OpenVINO 2026.5 on one core of an AMD Zen 3.
// The terms are call, mac, idle_mac, element, row and part. The "blocked" kinds
// are the channels-last kernels.
constexpr std::pair<KernelKind, Terms> kRates[] = {
    {kView, {150}},
    {kCopy, {700, 0, 0, 0.15, 3.3, 0}},
    {kConcat, {700, 0, 0, 0.13, 3.3, 60}},
    {kSplit, {700, 0, 0, 0.15, 3.5, 60}},
    {kPad, {700, 0, 0, 0.15, 8}},
    {kGather, {1000, 0, 0, 0.1, 0.8}},
    {kScatter, {1500, 0, 0, 0.15, 3.3, 3}},
    {kTranspose, {900, 0, 0, 1.3}},
    {kTransposeRuns, {900, 0, 0, 0.15, 2}},
    {kTransposeMatrix, {900, 0, 0, 1.1}},
    {kDepthToSpace, {900, 0, 0, 0.8, 2}},
    {kArithmetic, {700, 0, 0, 0.15, 0.7}},
    {kRelu, {700, 0, 0, 0.13, 0.7}},
    {kHardSigmoid, {1000, 0, 0, 0.2}},
    {kDivide, {700, 0, 0, 0.16, 0.7}},
    {kSelect, {700, 0, 0, 0.2, 0.7}},
    {kWhere, {700, 0, 0, 0.25, 0.7}},
    {kSigmoid, {700, 0, 0, 0.5, 0.7}},
    {kSilu, {700, 0, 0, 0.65, 0.7}},
    {kErf, {700, 0, 0, 0.7, 0.7}},
    {kGelu, {700, 0, 0, 0.85, 0.7}},
    {kBiasGelu, {700, 0, 0, 0.85, 0.7}},
    {kScalarMath, {700, 0, 0, 5.7, 0.7}},
    {kBatchNorm, {700, 0, 0, 0.16, 0.7}},
    {kNormalize, {1400, 0, 0, 0.55, 25}},
    {kSkipNormalize, {1400, 0, 0, 0.7, 25}},
    {kInstanceNorm, {1400, 0, 0, 0.3, 6}},
    {kSoftmax, {900, 0, 0, 0.8, 32}},
    {kReduce, {1000, 0, 0, 0.16, 4.5}},
    {kReduceStrided, {1000, 0, 0, 0.23, 0.5}},
    {kMatMul, {1500, 0.023, 0.01, 0.05, 0.5}},
    {kMatMulUnpacked, {1500, 0.026, 0.01, 0.1, 0.5, 130}},
    {kMatMulVector, {1500, 0.06, 0, 0, 8, 130}},
    {kRecurrent, {5000, 0.04, 0, 3, 100, 400}},
    {kGru, {5000, 0.04, 0, 6, 100, 400}},
    {kConv, {2700, 0.03, 0.01, 0.15, 3}},
    {kPointwise, {2700, 0.026, 0.01, 0.1, 0.5}},
    {kDepthwise, {1100, 0.05, 0, 0.1, 3}},
    {kConvTranspose, {8500, 0.027, 0.022, 0.28, 160, 2}},
    {kPool, {1000, 0.05, 0, 0.3, 6}},
    {kResizeNearest, {1000, 0, 0, 0.5, 2}},
    {kResizeLinear, {1000, 0, 0, 1.8, 2}},
    {kResizeLinearLast, {1000, 0, 0, 15, 2}},
    {kBlockedConv, {2700, 0.0215, 0.022, 0.12, 60, 2.7}},
    {kBlockedPointwise, {2500, 0.024, 0.018, 0.08, 0, 3}},
    {kBlockedFromPlain, {2700, 0.0215, 0.022, 0.12, 60, 2.7}},
    {kBlockedDepthwise, {1100, 0.034, 0.017, 0.06, 19}},
    {kBlockedPool, {1000, 0.025, 0, 0.2, 3}},
    {kBlockedResize, {1000, 0, 0, 0.11, 1}},
    {kBlockedResizeLinear, {1000, 0, 0, 0.11, 14.5}},
    {kFusedSum, {0, 0, 0, 0.04, 0.2}},
    {kToBlocked, {1000, 0, 0, 0.3}},
    {kFromBlocked, {1000, 0, 0, 0.5}},
    {kBlockedLast, {1000, 0, 0, 0.3}},
    {kQuantize, {700, 0, 0, 0.15}},
    {kQuantizedConv, {2000, 0.011, 0, 0.1}},
    {kQuantizedMatMul, {2000, 0.011, 0, 0.1}},
    {kBlockwiseMatMul, {1500, 0.023, 0.01, 0.05, 0.5}},
    {kQuantizedDepthwise, {2000, 0.04, 0, 0.2}},
    {kIndexed, {1000, 0, 0, 1.5}},
    {kControl, {2000, 0, 0, 0, 2000}},
};
static_assert(std::size(kRates) == kKernelKindCount);

// The rates of the memory terms, which are equal for all kinds.
constexpr std::pair<std::string_view, double> kMemoryRates[] = {
    {"spilled_byte", 0.004},
    {"weight_byte", 0.015},
    {"far_weight_byte", 0.04},
    {"far_byte", 0.024}};

}  // namespace

Profile CreateOpenVinoProfile() {
  Profile profile{.name = kOpenVino,
                  .measured = true,
                  .runtime = {.name = "openvino 2026.5",
                              .optimizes = true,
                              .channel_block_size = 8},
                  .cache_bytes = 512 << 10,
                  .shared_cache_bytes = 32 << 20};
  for (auto [kind, rates] : kRates) {
    for (const auto& [term, rate] : kMemoryRates)
      rates[absl::c_find(kTermNames, term) - std::begin(kTermNames)] = rate;
    profile.rates[static_cast<size_t>(kind)] = rates;
  }
  return profile;
}

}  // namespace lathe
