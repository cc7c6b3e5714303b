#ifndef IR_OPS_SAMPLE_SIZES_H_
#define IR_OPS_SAMPLE_SIZES_H_

#include <cstdint>
#include <string_view>

#include "absl/strings/match.h"

namespace lathe {

// The size at which costs are estimated for a dynamic input axis, unless the
// user gives one. docs/command-line.md states these.
inline int64_t GetDefaultSampleSize(int rank, int axis,
                                    std::string_view label) {
  if (absl::StrContainsIgnoreCase(label, "batch")) return 1;
  if (axis == 0 && rank > 1) return 1;
  if (rank == 4 && !absl::StrContainsIgnoreCase(label, "seq")) return 224;
  return rank > 4 ? 32 : 128;
}

}  // namespace lathe

#endif  // IR_OPS_SAMPLE_SIZES_H_
