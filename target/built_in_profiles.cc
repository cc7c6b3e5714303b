#include <array>
#include <string>
#include <vector>

#include "target/target.h"

namespace lathe {
namespace {

using enum KernelKind;

struct KernelRates {
  KernelKind kind;
  Terms rates;
};

// What `calibrate` fits for ONNX Runtime 1.26 on one AVX-512 core (AMD Zen 5),
// in the order of kTermNames.
constexpr KernelRates kAvx512Rates[] = {
    {kView, {179, 0, 0, 0, 0, 1.4, 0.007, 0.007, 0.021, 0.0134, 1680}},
    {kCopy,
     {402, 0, 0, 0.0486, 2.19, 0.212, 0.00373, 0.007, 0.021, 0.0134, 1680}},
    {kConcat,
     {147, 0, 0, 0.0473, 1.3, 63.5, 0.00299, 0.007, 0.021, 0.0134, 1680}},
    {kSplit,
     {24.8, 0, 0, 0.0535, 0.999, 181, 0.00615, 0.007, 0.021, 0.0134, 1680}},
    {kPad, {497, 0, 0, 0.0367, 5.8, 1.4, 0.00479, 0.007, 0.021, 0.0134, 1680}},
    {kGather,
     {175, 0, 0, 0.0462, 2.39, 1.4, 0.00291, 0.014, 0.021, 0.0134, 1680}},
    {kScatter,
     {237, 0, 0, 0.0341, 4.18, 3.16, 0.007, 0.007, 0.021, 0.0134, 1680}},
    {kTranspose,
     {274, 0, 0, 0.855, 0.00134, 1.4, 0.0256, 0.007, 0.021, 0.0134, 1680}},
    {kTransposeRuns,
     {213, 0, 0, 0.0792, 1.65, 1.4, 0.00668, 0.007, 0.021, 0.0134, 1680}},
    {kTransposeMatrix,
     {168, 0, 0, 0.0864, 0.0817, 6.71, 0.00873, 0.007, 0.021, 0.0134, 1680}},
    {kDepthToSpace, {59.4, 0, 0, 0.849, 0, 1.4, 0, 0.007, 0.021, 0.0134, 1680}},
    {kArithmetic,
     {191, 0, 0, 0.0765, 7.37, 1.4, 0.00337, 0.007, 0.021, 0.0134, 1680}},
    {kRelu, {134, 0, 0, 0.0672, 8.3, 1.4, 0.00172, 0.007, 0.021, 0.0134, 1680}},
    {kHardSigmoid,
     {120, 0, 0, 0.0918, 20.3, 180, 0.000922, 0.007, 0.021, 0.0134, 1680}},
    {kDivide,
     {179, 0, 0, 0.15, 6.59, 1.4, 0.000389, 0.007, 0.021, 0.0134, 1680}},
    {kSelect,
     {204, 0, 0, 0.156, 7.7, 1.4, 0.00795, 0.007, 0.021, 0.0134, 1680}},
    {kWhere,
     {624, 0, 0, 0.0439, 8.48, 1.91, 0.0025, 0.007, 0.021, 0.0134, 1680}},
    {kSigmoid,
     {132, 0, 0, 0.219, 0.000233, 1.4, 0, 0.007, 0.021, 0.0134, 1680}},
    {kSilu,
     {131, 0, 0, 0.135, 0.000267, 1.4, 0.000413, 0.007, 0.021, 0.0134, 1680}},
    {kErf,
     {151, 0, 0, 0.599, 0.000494, 1.4, 0.00239, 0.007, 0.021, 0.0134, 1680}},
    {kGelu, {125, 0, 0, 0.395, 0, 1.4, 0.00133, 0.007, 0.021, 0.0134, 1680}},
    {kBiasGelu, {306, 0, 0, 0.78, 0.00563, 0, 0.00722, 0, 0, 0.0134, 1680}},
    {kScalarMath,
     {99.9, 0, 0, 5.65, 11.2, 1.4, 0.007, 0.007, 0.021, 0.0134, 1680}},
    {kBatchNorm,
     {220, 0, 0, 0.0686, 1.88, 1.4, 0.00192, 0.007, 0.021, 0.0134, 1680}},
    {kNormalize,
     {291, 0, 0, 0.63, 7.13, 1.4, 0.0075, 0.007, 0.021, 0.0134, 1680}},
    {kSkipNormalize,
     {210, 0, 0, 0.648, 3.48, 1.4, 0.00348, 0.007, 0.021, 0.0134, 1680}},
    {kInstanceNorm,
     {170, 0, 0, 0.238, 11.2, 1.4, 0, 0.007, 0.021, 0.0134, 1680}},
    {kSoftmax, {235, 0, 0, 0.168, 16.1, 1.4, 0, 0.007, 0.021, 0.0134, 1680}},
    {kReduce,
     {233, 0, 0, 0.0453, 1.35, 1.4, 0.00408, 0.007, 0.021, 0.0134, 1680}},
    {kReduceStrided,
     {330, 0, 0, 0.224, 0.866, 0.3, 0.0183, 0.007, 0.021, 0.0134, 1680}},
    {kMatMul,
     {145, 0.00717, 0.00907, 0.0817, 0.507, 33.5, 0.00388, 0.00248, 0.045,
      0.0134, 1680}},
    {kMatMulUnpacked,
     {360, 0.00764, 0.0147, 0.067, 0.15, 20.8, 0, 0.00165, 0.0252, 0.0134,
      1680}},
    {kMatMulVector,
     {232, 0.0408, 0.0108, 0.0369, 0.0763, 20.2, 0.00163, 0, 0.0147, 0.0134,
      1680}},
    {kRecurrent,
     {1910, 0.00846, 0.00774, 0.245, 96.4, 23.6, 0.007, 0.00326, 0.021, 0.0134,
      1680}},
    {kGru,
     {1680, 0.00872, 0.00699, 1.13, 51.4, 49.6, 0.007, 0.00365, 0.021, 0.0134,
      1680}},
    {kConv,
     {415, 0.00842, 0.00427, 0.141, 1.53, 33.8, 0.0137, 0.0157, 0.021, 0.0134,
      1680}},
    {kPointwise,
     {375, 0.0077, 0, 0.0796, 0.657, 34.2, 0.00127, 0.0132, 0.021, 0.0134,
      1680}},
    {kDepthwise,
     {206, 0, 0.0225, 0.101, 1.68, 7, 0.00734, 0.0555, 0.021, 0.0134, 1680}},
    {kConvTranspose,
     {303, 0.00759, 0.0101, 0.344, 0.0752, 33.9, 0.0207, 0.0246, 0.021, 0.0134,
      1680}},
    {kPool,
     {246, 0.0148, 0.0675, 0.148, 6.36, 35, 0.00633, 0.014, 0.021, 0.0134,
      1680}},
    {kResizeNearest,
     {0, 0, 0, 0.0413, 0.992, 1.4, 0.000183, 0.007, 0.021, 0.0134, 1680}},
    {kResizeLinear,
     {771, 0, 0, 1.08, 0.878, 1.4, 0.00695, 0.007, 0.021, 0.0134, 1680}},
    {kResizeLinearLast,
     {289, 0, 0, 0.169, 5.05, 1.4, 0.00214, 0.007, 0.021, 0.0134, 1680}},
    {kBlockedConv,
     {0, 0.00808, 0.00345, 0, 0, 35, 0.00758, 0.00668, 0.0241, 0.0134, 1680}},
    {kBlockedPointwise,
     {328, 0.00754, 0.00326, 0.0335, 0.0978, 35, 0.00388, 0.00286, 0.031,
      0.0134, 1680}},
    {kBlockedFromPlain,
     {424, 0.00758, 0.00382, 0.0177, 9.05, 35, 0.00882, 0, 0.021, 0.0134,
      1680}},
    {kBlockedDepthwise,
     {249, 0.00798, 0.0214, 0.0531, 0, 35, 0.00519, 0.025, 0.0226, 0.0134,
      1680}},
    {kBlockedPool,
     {71.6, 0.00912, 0.0195, 0.0253, 0.295, 35, 0, 0.014, 0.021, 0.0134, 1680}},
    {kBlockedResize, {0, 0, 0, 0.0573, 0, 1.4, 0, 0.007, 0.021, 0.0134, 1680}},
    {kBlockedResizeLinear,
     {179, 0, 0, 0.285, 1.19, 1.4, 0.000503, 0.007, 0.021, 0.0134, 1680}},
    {kFusedSum,
     {280, 0, 0, 0.0257, 0.059, 1.4, 0.00743, 0.007, 0.021, 0.0134, 1680}},
    {kToBlocked,
     {207, 0, 0, 0.111, 0.0791, 1.4, 0.00263, 0.007, 0.021, 0.0134, 1680}},
    {kFromBlocked,
     {179, 0, 0, 0.0502, 0.489, 1.4, 0.0102, 0.007, 0.021, 0.0134, 1680}},
    {kBlockedLast,
     {192, 0, 0, 0.0711, 0.00692, 0, 0.00779, 0, 0, 0.0134, 1680}},
    {kQuantize,
     {156, 0, 0, 0.0682, 0.000657, 1.4, 0, 0.007, 0.021, 0.0134, 1680}},
    {kQuantizedConv,
     {703, 0.00239, 0.0072, 0.0525, 0, 35, 0.007, 0, 0.021, 0.0134, 1680}},
    {kQuantizedDepthwise,
     {628, 0.0142, 0.0072, 0.354, 0, 35, 0.007, 0.00306, 0.021, 0.0134, 1680}},
    {kIndexed,
     {152, 0, 0, 0.416, 0.00039, 1.4, 0.007, 0.007, 0.021, 0.0134, 1680}},
    {kControl, {595, 0, 0, 0, 224, 1.4, 0.007, 0.007, 0.021, 0.0134, 1680}},
};
static_assert(std::size(kAvx512Rates) == kKernelKindCount);

struct Cpu {
  const char* name;
  int channel_block_size, conv_tile_size;
  // The time of a multiply-accumulate and of other work, relative to
  // kAvx512Rates.
  double mac_scale, other_scale;
  double cache_bytes;
};

// AVX2 has multipliers half as wide, and NEON a quarter, on slower cores.
constexpr Cpu kCpus[] = {
    {"avx512", 16, 6, 1, 1, 1 << 20},
    {"avx2", 8, 3, 2.6, 1.8, 512 << 10},
    {"neon", 0, 3, 4.5, 2.2, 1 << 20},
};

Profile MakeProfile(const Cpu& cpu, bool is_ort) {
  Profile profile{.name = std::string(is_ort ? "ort-" : "plain-") + cpu.name,
                  .measured = cpu.mac_scale == 1,
                  .runtime = {.name = "plain"},
                  .cache_bytes = cpu.cache_bytes,
                  .shared_cache_bytes = 32 << 20};
  if (is_ort)
    profile.runtime = {"onnxruntime 1.32", true, cpu.channel_block_size,
                       cpu.conv_tile_size, true};
  for (const auto& [kind, rates] : kAvx512Rates) {
    for (size_t term = 0; term < kTermCount; ++term) {
      profile.rates[static_cast<size_t>(kind)][term] =
          rates[term] *
          (kTermNames[term].ends_with("mac") ? cpu.mac_scale : cpu.other_scale);
    }
  }
  return profile;
}

}  // namespace

const std::vector<Profile>& GetBuiltInProfiles() {
  static const auto* const kProfiles = [] {
    auto* profiles = new std::vector<Profile>;
    for (const bool is_ort : {true, false}) {
      for (const Cpu& cpu : kCpus)
        profiles->push_back(MakeProfile(cpu, is_ort));
    }
    return profiles;
  }();
  return *kProfiles;
}

}  // namespace lathe
