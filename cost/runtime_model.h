#ifndef COST_RUNTIME_MODEL_H_
#define COST_RUNTIME_MODEL_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "cost/kernel.h"
#include "cost/runtime_bug_tracker.h"
#include "ir/graph.h"

namespace lathe {

// The graph optimizations that a runtime applies when it loads a model.
struct RuntimeCapabilities {
  bool folds_constants = false;
  bool cancels_transposes = false;
  bool fuses_operators = false;
  int channel_block_size = 0;   // 0 if the runtime has no blocked layout.
  bool splits_kernels = false;  // RuntimeModel::SplitKernel is implemented.
  // The blocked layout is channels-last: one block holds all channels, and
  // `channel_block_size` is only the SIMD width.
  bool keeps_channels_last = false;
};

// A pattern of nodes that a runtime executes as one kernel.
struct Fusion {
  std::string_view name;
  // Replaces the kernel of the root, the pattern's last node, if present.
  std::optional<Kernel> kernel;
  // The other nodes, whose cost the fusion eliminates.
  std::vector<NodeId> absorbed_nodes;
  // Set if `kernel` is an activation function of this value.
  ValueId activation_input;
};

// Matches a runtime's multi-node fusions as strictly as the runtime does, so
// that an edit which breaks one increases the cost.
class FusionMatcher {
 public:
  virtual ~FusionMatcher() = default;

  virtual std::optional<Fusion> MatchFusion(const Graph& graph,
                                            NodeId root) const = 0;
  // These two bound the nodes to match again after an edit: the operators that
  // a fusion can contain, and the longest path within one.
  virtual bool MayBeInFusion(Op op) const = 0;
  virtual int GetMaxPathLength() const = 0;
};

// The lowering decisions for a node that the lowering of its users depends on.
struct Placement {
  // What can still be fused into the kernel that produces the node's result.
  enum class Epilogue : uint8_t {
    kNone,
    kScale,             // A MatMul: a scalar factor.
    kBias,              // A MatMul of matrices: a bias, or a factor.
    kActivation,        // A Gemm.
    kSimpleActivation,  // A Conv with a fused sum.
    kAny,               // A Conv: batch norms, then a sum, an activation.
  };

  bool folded_at_load = false;  // Computed once, from constants.
  bool blocked = false;         // The result is in the blocked layout.
  bool reads_blocked = false;
  bool quantized = false;  // Runs on integers, between Q/DQ nodes.
  Epilogue epilogue = Epilogue::kNone;

  friend bool operator==(const Placement&, const Placement&) = default;
};

using Kernels = absl::InlinedVector<Kernel, 1>;

struct LoweredNode {
  Placement placement;
  bool unknown_cost = false;
  Kernels kernels;  // Empty if the runtime eliminates the node.
};

// The inputs for lowering one node.
struct LoweringContext {
  const Graph& graph;
  // The result of EstimateKernel for the node.
  const std::optional<Kernel>& kernel;
  // The fusion rooted at the node, according to the runtime's FusionMatcher.
  const std::optional<Fusion>& fusion;
  // Returns the placement of an operand's producer.
  absl::FunctionRef<Placement(ValueId)> get_placement;
};

using BugTrackerFactory = std::unique_ptr<RuntimeBugTracker> (*)(const Graph&);

// Predicts the kernels that a runtime executes for a graph. Each directory of
// target/ has one implementation.
class RuntimeModel {
 public:
  virtual ~RuntimeModel() = default;

  virtual RuntimeCapabilities GetCapabilities() const = 0;
  virtual LoweredNode LowerNode(const LoweringContext& context,
                                const Node& node) const = 0;

  // Null by default, for a runtime without multi-node fusions. A matcher that
  // several models share runs once per node.
  virtual const FusionMatcher* GetFusionMatcher() const;
  // Returns the kernel that converts a value of `type` to or from the blocked
  // layout. Nullopt by default, and if `type` has no blocked form.
  virtual std::optional<Kernel> EstimateLayoutConversion(const Type& type,
                                                         bool to_blocked) const;
  // Returns how `kernel` runs on a pool of `thread_count` threads. By default,
  // it is a single task.
  virtual KernelSplit SplitKernel(const Kernel& kernel, int thread_count) const;
  // Never null. The default tracker reports no bugs.
  virtual std::unique_ptr<RuntimeBugTracker> CreateBugTracker(
      const Graph& graph) const;
  // Returns the operator types that `node` is written as in the runtime's
  // format, except constants. By default, its own ONNX type.
  virtual std::vector<std::string> GetOperatorTypes(const Graph& graph,
                                                    const Node& node) const;
};

}  // namespace lathe

#endif  // COST_RUNTIME_MODEL_H_
