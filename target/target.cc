#include "target/target.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "ir/io/file/mapped_file.h"
#include "support/suggest.h"
#include "target/openvino/openvino_profile.h"
#include "target/tensorflow/tensorflow.h"

namespace lathe {
namespace {

std::string GetHostProfileName() {
#if defined(__x86_64__)
  return __builtin_cpu_supports("avx512f") ? "ort-avx512" : "ort-avx2";
#else
  return "ort-neon";
#endif
}

// The AVX-512 rates are those of a CPU with VNNI, and the AVX2 rates of one
// without. Returns the time of an int8 multiply-accumulate on this CPU relative
// to that. It is derived: one VNNI instruction replaces three, two of which
// multiply.
double GetHostIntegerMacScale() {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512f"))
    return __builtin_cpu_supports("avx512vnni") ? 1 : 2;
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx);
  if ((eax & bit_AVXVNNI) != 0) return 0.5;
#endif
  return 1;
}

}  // namespace

Target Target::WithTransposeCostsOnly() const {
  Profile profile = profiles.front();
  profile.runtime = {};
  for (size_t kind = 0; kind < kKernelKindCount; ++kind) {
    if (!kKernelKindNames[kind].starts_with("transpose"))
      profile.rates[kind] = {};
  }
  return {name, {profile}};
}

Target Target::WithThreadCount(int thread_count) const {
  Target target = *this;
  target.thread_count = thread_count;
  return target;
}

int Target::GetThreadCount() const {
  return thread_count.value_or(
      profiles.empty() ? 1 : std::max(profiles.front().threads, 1));
}

absl::StatusOr<Target> Target::WithAllowedDomains(
    const std::vector<std::string>& domains) const {
  if (domains.empty()) return *this;
  const std::vector<std::string> known_domains = {"com.microsoft"};
  for (const std::string& domain : domains) {
    if (!absl::c_linear_search(known_domains, domain))
      return MakeUnknownNameError("domain", domain, known_domains);
  }
  Target target = *this;
  if (name == "portable") {
    const Target ort = Ort();
    target.name = ort.name;
    target.profiles = ort.profiles;
  }
  for (const Profile& profile : target.profiles) {
    if (profile.runtime.name == kTensorFlow ||
        profile.runtime.name.starts_with(kOpenVino)) {
      return absl::InvalidArgumentError(absl::StrCat(
          "the domain '", domains.front(),
          "' requires ONNX Runtime, but the target is '", name, "'"));
    }
  }
  target.allowed_domains = domains;
  return target;
}

bool Target::AllowsDomain(std::string_view domain) const {
  return domain.empty() || absl::c_linear_search(allowed_domains, domain);
}

Target Target::Host() {
  Target target = *FromName(GetHostProfileName());
  target.is_host = true;
  const size_t mac = absl::c_find(kTermNames, "mac") - std::begin(kTermNames);
  for (const KernelKind kind :
       {KernelKind::kQuantizedConv, KernelKind::kQuantizedMatMul,
        KernelKind::kBlockwiseMatMul}) {
    target.profiles[0].rates[static_cast<size_t>(kind)][mac] *=
        GetHostIntegerMacScale();
  }
  return target;
}

Target Target::Portable() {
  Target target{"portable", GetBuiltInProfiles()};
  target.profiles.push_back(CreateOpenVinoProfile());
  return target;
}

Target Target::Ort() { return {"ort", GetBuiltInProfiles()}; }

absl::StatusOr<Target> Target::FromName(const std::string& name) {
  if (name == "portable") return Portable();
  if (name == "ort") return Ort();
  if (name == kOpenVino) return FromProfile(CreateOpenVinoProfile());
  if (absl::EndsWithIgnoreCase(name, ".json")) {
    ABSL_ASSIGN_OR_RETURN(const auto file, MappedFile::Open(name));
    const absl::StatusOr<Profile> profile = ParseProfile(file->bytes());
    if (profile.ok()) return FromProfile(*profile);
    return absl::InvalidArgumentError(
        absl::StrCat(name, ": ", profile.status().message()));
  }
  if (name == "host") return Host();
  if (name == kTensorFlow) return CreateTensorFlowTarget();
  std::vector<std::string> names = {"portable", "ort", kOpenVino, "host",
                                    kTensorFlow};
  for (const Profile& profile : GetBuiltInProfiles()) {
    if (profile.name == name) return FromProfile(profile);
    names.push_back(profile.name);
  }
  return MakeUnknownNameError("target", name, names);
}

Target CreateTensorFlowTarget() {
  return {kTensorFlow, {CreateTensorFlowProfile()}};
}

bool IsTensorFlow(const Target& target) {
  return !target.profiles.empty() &&
         target.profiles.front().runtime.name == kTensorFlow;
}

}  // namespace lathe
