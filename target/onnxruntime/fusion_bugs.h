#ifndef TARGET_ONNXRUNTIME_FUSION_BUGS_H_
#define TARGET_ONNXRUNTIME_FUSION_BUGS_H_

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "absl/types/span.h"
#include "ir/graph.h"

// Patterns whose results ONNX Runtime 1.26 or 1.32 changes, or that it fails to
// run, with its optimizations on. docs/cost-model-internals.md lists them.

namespace lathe {

// Finds a node's producers as the runtime's fusions do: within one block.
class ProducerFinder {
 public:
  enum class Mode : uint8_t {
    kDirect,
    // Skips the nodes that the runtime may remove before it fuses, and does not
    // count an output as a consumer.
    kSkipNoOps,
  };

  ProducerFinder(const Graph& graph, Mode mode) : graph_(graph), mode_(mode) {}

  const Graph& graph() const { return graph_; }
  bool skips_no_ops() const { return mode_ == Mode::kSkipNoOps; }

  // The producer of input `index` of `node`, if it is an `op`. `node` may be
  // null, so that calls can be chained.
  const Node* Find(const Node* node, int index, Op op) const;
  // The same, if `node` is its only consumer.
  const Node* FindExclusive(const Node* node, int index, Op op) const;
  // The producer, whatever its operator.
  const Node* FindAny(const Node* node, int index, bool exclusive) const;

 private:
  const Graph& graph_;
  Mode mode_;
};

struct FusionBug {
  std::string_view description;
  // Whether the pattern ends in `node`.
  bool (*matches)(const ProducerFinder& finder, const Node& node);
};

absl::Span<const FusionBug> GetFusionBugs();

inline constexpr size_t kMaxFusionBugCount = 29;

// No pattern spans a longer path.
inline constexpr int kMaxFusionBugDepth = 10;

}  // namespace lathe

#endif  // TARGET_ONNXRUNTIME_FUSION_BUGS_H_
