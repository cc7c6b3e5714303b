#ifndef FUZZ_REDUCER_H_
#define FUZZ_REDUCER_H_

#include <string>

#include "absl/functional/function_ref.h"

namespace lathe::fuzz {

// Reduces the serialized `model` while `is_failing` holds: drops outputs, ends
// the graph at an earlier value, turns values into inputs, and bypasses nodes.
std::string ReduceModel(std::string model,
                        absl::FunctionRef<bool(const std::string&)> is_failing);

}  // namespace lathe::fuzz

#endif  // FUZZ_REDUCER_H_
