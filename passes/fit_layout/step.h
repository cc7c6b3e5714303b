#ifndef PASSES_FIT_LAYOUT_STEP_H_
#define PASSES_FIT_LAYOUT_STEP_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "ir/edit/patch.h"

namespace lathe {

// How the channels of an image derive from those of its operands.
struct ChannelStep {
  enum class Kind : uint8_t {
    kDense,        // A dense Conv: it can read and write channels in any order.
    kChannelwise,  // Each channel comes from the same channel of the operands.
    kRouting,      // Each is a copy of some channel, or zero.
  };
  struct Source {
    ValueId value;  // Absent for zeros.
    int64_t channel = 0;
  };

  // The step that produces `y`, or nullopt if no Kind applies.
  static std::optional<ChannelStep> FromOutput(const Graph& graph, ValueId y);

  Kind kind;
  std::vector<ValueId> operands;  // The images that it reads.
  std::vector<NodeId> nodes;      // A shuffle has several.
  std::vector<Source> sources;    // For kRouting, by channel.
};

// The results of the steps that may read `x`.
std::vector<ValueId> GetConsumerImages(const Graph& graph, ValueId x);

// Clones the kChannelwise `node` for the channels in `lanes`, where a negative
// entry is an unused lane. `get_operand` maps its operands.
ValueId CloneForLanes(Patch& patch, const Graph& graph, const Node& node,
                      const Ints& lanes,
                      absl::FunctionRef<ValueId(ValueId)> get_operand);

// Whether the kChannelwise `node` gives zero in lanes that are zero in all its
// operands.
bool PreservesZeros(const Graph& graph, const Node& node);

}  // namespace lathe

#endif  // PASSES_FIT_LAYOUT_STEP_H_
