#ifndef FUZZ_ONNX_CHECKS_H_
#define FUZZ_ONNX_CHECKS_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

// Checks of serialized models that use ONNX's and protobuf's own code.

namespace lathe::fuzz {

// ONNX's checker, with strict shape inference.
absl::Status CheckWithOnnx(const std::string& model);

// The declarations of the required inputs and of the outputs, the opsets and
// the metadata, as bytes to compare.
// The imports of `ignored_domains` are left out.
std::string SerializeInterface(
    const std::string& model,
    const std::vector<std::string>& ignored_domains = {});

// Returns `model` without value_info, so that the runtime does not use
// GraphLathe's inferred types.
std::string StripValueInfo(const std::string& model);

// Fails unless the zero-copy parser accepts the same inputs as protobuf, and
// produces the same message.
absl::Status CheckParsersAgree(std::string_view bytes);

}  // namespace lathe::fuzz

#endif  // FUZZ_ONNX_CHECKS_H_
