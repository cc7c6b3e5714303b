#ifndef FUZZ_QUANTIZATION_ORACLE_H_
#define FUZZ_QUANTIZATION_ORACLE_H_

#include <string>

#include "absl/status/statusor.h"
#include "fuzz/builder.h"

namespace lathe::fuzz {

// Quantizes `model` on seeded samples, within a budget from `choices`, for a
// target on which that always saves time. Checks the IR verifier, ONNX's
// checker, the interface, and the error of the written model. Returns whether a
// layer was quantized.
absl::StatusOr<bool> CheckQuantization(const std::string& model,
                                       ChoiceSource choices);

}  // namespace lathe::fuzz

#endif  // FUZZ_QUANTIZATION_ORACLE_H_
