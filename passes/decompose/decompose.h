#ifndef PASSES_DECOMPOSE_DECOMPOSE_H_
#define PASSES_DECOMPOSE_DECOMPOSE_H_

#include "passes/manager/pass.h"

namespace lathe {

// Replaces nodes outside ModelInfo::allowed_operators by equivalent nodes
// inside it. The driver appends it to the passes when there is such a set.
Pass DecomposeOperators();

}  // namespace lathe

#endif  // PASSES_DECOMPOSE_DECOMPOSE_H_
