#ifndef TARGET_TARGET_H_
#define TARGET_TARGET_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "cost/profile.h"

namespace lathe {

// Represents the thread pools of all sizes. It is fixed, so that a result does
// not depend on the machine that computes it.
inline constexpr int kManyThreadCount = 4;

// What a graph is optimized for. No profile may be predicted to slow down, and
// their sum must fall.
struct Target {
  // The profiles of Ort(), and OpenVINO.
  static Target Portable();
  // ONNX Runtime on any CPU, with its optimizations on or off.
  static Target Ort();
  // The built-in profile that is closest to ONNX Runtime on this CPU.
  static Target Host();
  static Target FromProfile(const Profile& profile) {
    return {profile.name, {profile}, true};
  }
  // "portable", "ort", "openvino", "host", the name of a built-in profile, or
  // a JSON file.
  static absl::StatusOr<Target> FromName(const std::string& name);

  // Returns a target on which only Transposes have a cost.
  Target WithTransposeCostsOnly() const;
  // Returns a target that predicts for exactly `thread_count` threads, which
  // must be positive.
  Target WithThreadCount(int thread_count) const;
  // The thread count of predicted times, and of measurements: `thread_count`,
  // or else the one that the first profile was calibrated with.
  int GetThreadCount() const;
  // Returns a target on which rewrites may add the operators of `domains`.
  // "portable" becomes "ort". Fails on an unknown domain, and on a target that
  // is not ONNX Runtime.
  absl::StatusOr<Target> WithAllowedDomains(
      const std::vector<std::string>& domains) const;
  bool AllowsDomain(std::string_view domain) const;

  std::string name;
  std::vector<Profile> profiles;
  // The target is one CPU and runtime. Only then do the target-specific passes
  // run, which may exceed the weight growth budget.
  bool specific = false;
  bool is_host = false;  // Set by Host(): the model will run on this machine.
  // If unset, times are those of each profile's own `threads`, and a one-thread
  // profile may not be predicted to slow down on kManyThreadCount either.
  std::optional<int> thread_count;
  // The operator domains that rewrites may introduce, besides ONNX's default.
  std::vector<std::string> allowed_domains;
};

const std::vector<Profile>& GetBuiltInProfiles();

// Covers any TensorFlow release and CPU, so `specific` is false.
Target CreateTensorFlowTarget();
bool IsTensorFlow(const Target& target);

}  // namespace lathe

#endif  // TARGET_TARGET_H_
