#ifndef PASSES_DRIVER_LAYOUT_HINT_H_
#define PASSES_DRIVER_LAYOUT_HINT_H_

#include <optional>
#include <string>

#include "ir/graph.h"
#include "passes/driver/optimize.h"

namespace lathe {

// `graph` is the result of `options`. If they changed an input's layout, and
// the same change of some outputs would remove Transposes, returns a sentence
// with the flags for that.
std::optional<std::string> SuggestOutputLayouts(const Graph& graph,
                                                const OptimizeOptions& options);

}  // namespace lathe

#endif  // PASSES_DRIVER_LAYOUT_HINT_H_
