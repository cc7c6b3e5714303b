#ifndef COST_PROFILE_H_
#define COST_PROFILE_H_

#include <array>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "cost/kernel.h"

namespace lathe {

// The terms of the linear cost formula.
inline constexpr std::string_view kTermNames[] = {
    "call", "mac", "idle_mac", "element", "row", "part",
    // Bytes of activations beyond the core's own cache.
    "spilled_byte",
    // Weights are never in that cache: other kernels ran since their last use.
    "weight_byte",
    // Additional cost of weights that exceed the shared cache.
    "far_weight_byte",
    // Additional cost of activations that exceed the shared cache.
    "far_byte",
    // In such a model, the runtime's per-call data misses the cache too.
    "far_call"};
inline constexpr size_t kTermCount = std::size(kTermNames);
using Terms = std::array<double, kTermCount>;

// The parameters from which target/registry.h creates a RuntimeModel.
struct Runtime {
  std::string name;
  // Folds constants, drops no-ops and fuses as ONNX Runtime does at its
  // highest level. Otherwise each node runs as written.
  bool optimizes = false;
  // Channels in a block of the blocked (NCHWc) layout; 0 if it has none.
  int channel_block_size = 0;
  // The positions that a blocked Conv computes at a time.
  int conv_tile_size = 3;
  // HardSigmoid, Gelu, SiLU and Mul by a per-channel constant stay blocked.
  bool blocks_more_operators = false;

  friend bool operator==(const Runtime&, const Runtime&) = default;
};

// One runtime on one CPU.
struct Profile {
  // The count of each term for `kernel`, in a model of `model_bytes` bytes.
  Terms CountTerms(const Kernel& kernel, int64_t model_bytes) const;
  // `split` has no effect if the rates already include several `threads`.
  double EstimateNanoseconds(const Kernel& kernel, int64_t model_bytes = 0,
                             const KernelSplit& split = {}) const;

  friend bool operator==(const Profile&, const Profile&) = default;

  std::string name;
  bool measured = false;  // Otherwise derived from specifications.
  int threads = 1;        // The thread count that `rates` hold for.
  Runtime runtime;
  double cache_bytes = 0, shared_cache_bytes = 0;
  std::array<Terms, kKernelKindCount> rates = {};  // Nanoseconds for each term.
};

// docs/cost-model.md describes the format.
absl::StatusOr<Profile> ParseProfile(std::string_view json);
std::string ProfileToJson(const Profile& profile);

}  // namespace lathe

#endif  // COST_PROFILE_H_
