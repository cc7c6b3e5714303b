#ifndef IR_IO_TENSORFLOW_WRITTEN_OPERATORS_H_
#define IR_IO_TENSORFLOW_WRITTEN_OPERATORS_H_

#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.h"

namespace lathe::tf {

// Ends the single entry for a node that cannot be written.
inline constexpr std::string_view kUnwritableSuffix = " with no GraphDef form";

// The operators of the NodeDefs that `node` is written as, constants and inputs
// aside. Empty if its users absorb it, as a Reciprocal absorbs a Sqrt.
std::vector<std::string> GetWrittenOperators(const Graph& graph,
                                             const Node& node);

}  // namespace lathe::tf

#endif  // IR_IO_TENSORFLOW_WRITTEN_OPERATORS_H_
