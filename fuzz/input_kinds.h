#ifndef FUZZ_INPUT_KINDS_H_
#define FUZZ_INPUT_KINDS_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "execution/evaluator.h"

namespace lathe::fuzz {

// The values of floating-point inputs.
enum class InputKind : uint8_t {
  kUniform,    // From -1 to 1.
  kIntegers,   // From -4 to 4, so that scaled values lie on thresholds.
  kConstant,   // One value for each input, so that all windows are equal.
  kNonFinite,  // As kUniform, with a few infinities and NaNs.
};

// The name in the `inputs` directive of a text case.
std::string_view GetInputKindName(InputKind kind);
std::optional<InputKind> ParseInputKind(std::string_view name);

// Converts `feeds`, whose floats are of kind kUniform, to `kind`.
Feeds ConvertFeeds(Feeds feeds, InputKind kind);

}  // namespace lathe::fuzz

#endif  // FUZZ_INPUT_KINDS_H_
