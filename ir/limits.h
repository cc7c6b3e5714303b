#ifndef IR_LIMITS_H_
#define IR_LIMITS_H_

#include <cstdint>

namespace lathe {

// Models past these limits are rejected. docs/command-line.md states them.
inline constexpr int kMaxRank = 64;
inline constexpr int kMaxNesting = 24;  // Subgraphs within subgraphs.
inline constexpr int kMinIrVersion = 3;
inline constexpr int64_t kMaxTensorElements = int64_t{1} << 48;

// In older opsets operators had other semantics. They pass through unchanged.
inline constexpr int kMinOpset = 7;

}  // namespace lathe

#endif  // IR_LIMITS_H_
