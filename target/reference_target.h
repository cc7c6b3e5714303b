#ifndef TARGET_REFERENCE_TARGET_H_
#define TARGET_REFERENCE_TARGET_H_

#include <string>

#include "target/target.h"

namespace lathe {

// A mean over several profiles is no time that a user can observe. Returns
// `target` with the one profile that reports give times for: this CPU's under
// ONNX Runtime if `target` has it, and otherwise its first.
Target GetReferenceTarget(const Target& target);

// The runtime, thread count and CPU of the first profile of `target`, as in
// "ONNX Runtime on 1 thread of an AVX2 CPU".
std::string DescribePlatform(const Target& target);

}  // namespace lathe

#endif  // TARGET_REFERENCE_TARGET_H_
