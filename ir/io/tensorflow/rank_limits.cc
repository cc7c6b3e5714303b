#include "ir/io/tensorflow/rank_limits.h"

#include <optional>
#include <vector>

namespace lathe::tf {

int ComputeBroadcastRank(const Graph& graph, const Node& node) {
  const int rank = graph.type(node.output()).rank().value_or(0);
  int merged_rank = 0;
  // By operand. Empty if it depends on dynamic sizes.
  std::vector<bool> previous_repeats;
  for (int offset = 1; offset <= rank; ++offset) {
    std::vector<bool> repeats;
    std::optional<Dim> size;
    bool is_known = true;
    for (const ValueId input : node.inputs) {
      const std::optional<Shape>& shape = graph.type(input).shape;
      if (!shape) return 0;
      const Dim dim = offset > std::ssize(*shape) ? 1 : shape->end()[-offset];
      repeats.push_back(dim == 1);
      if (dim == 1) continue;
      is_known &= size.value_or(dim) == dim;
      size = dim;
    }
    if (!size) continue;
    if (repeats != previous_repeats || !is_known) ++merged_rank;
    previous_repeats = is_known ? repeats : std::vector<bool>();
  }
  return merged_rank;
}

}  // namespace lathe::tf
