#ifndef FUZZ_GENERATOR_H_
#define FUZZ_GENERATOR_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "fuzz/builder.h"
#include "fuzz/patterns/patterns.h"
#include "ir/graph.h"

namespace lathe::fuzz {

// Returns a serialized ONNX model, nearly always valid, of a few random
// patterns. Half of them come from `custom_patterns`, if it is not empty. If
// `models` is not empty, half of all graphs extend a prefix of one of them.
absl::StatusOr<std::string> GenerateModel(
    ChoiceSource choices, absl::Span<const Pattern> custom_patterns = {},
    absl::Span<const Graph> models = {});

}  // namespace lathe::fuzz

#endif  // FUZZ_GENERATOR_H_
