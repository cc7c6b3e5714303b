#include "target/reference_target.h"

#include <string>
#include <string_view>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "target/openvino/openvino_profile.h"
#include "target/tensorflow/tensorflow.h"

namespace lathe {
namespace {

std::string_view DescribeRuntime(const Runtime& runtime) {
  if (runtime.name.starts_with(kOpenVino)) return "OpenVINO";
  if (runtime.name == kTensorFlow) return "TensorFlow";
  return runtime.optimizes ? "ONNX Runtime" : "a runtime without optimizations";
}

std::string DescribeCpu(const Profile& profile) {
  constexpr std::pair<std::string_view, const char*> kBuiltInCpus[] = {
      {"-avx512", "an AVX-512 CPU"},
      {"-avx2", "an AVX2 CPU"},
      {"-neon", "an Arm CPU"}};
  if (profile == CreateOpenVinoProfile()) return "an AVX2 CPU";
  if (profile == CreateTensorFlowProfile()) return "an x86-64 CPU";
  if (absl::c_linear_search(GetBuiltInProfiles(), profile)) {
    for (const auto& [suffix, description] : kBuiltInCpus) {
      if (profile.name.ends_with(suffix)) return description;
    }
  }
  return absl::StrCat("the CPU of profile '", profile.name, "'");
}

}  // namespace

Target GetReferenceTarget(const Target& target) {
  if (target.profiles.size() <= 1) return target;
  const auto host = absl::c_find(target.profiles, Target::Host().profiles[0]);
  Target reference = target;
  reference.profiles = {host != target.profiles.end() ? *host
                                                      : target.profiles[0]};
  reference.specific = true;
  return reference;
}

std::string DescribePlatform(const Target& target) {
  const Profile& profile = target.profiles.front();
  const int thread_count = target.GetThreadCount();
  return absl::StrCat(DescribeRuntime(profile.runtime), " on ", thread_count,
                      thread_count == 1 ? " thread of " : " threads of ",
                      DescribeCpu(profile));
}

}  // namespace lathe
