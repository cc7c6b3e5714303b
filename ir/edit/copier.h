#ifndef IR_EDIT_COPIER_H_
#define IR_EDIT_COPIER_H_

#include <cstdint>

#include "absl/container/flat_hash_map.h"
#include "ir/graph.h"

namespace lathe {

// Copies nodes, with their subgraphs, within a graph or into another one. The
// types of the copies are inferred from their new operands.
class GraphCopier {
 public:
  // `to` is `from` or a fork of it: values that are not mapped stay as they
  // are.
  static GraphCopier CreateWithinGraph(const Graph& from, Graph& to) {
    return {from, to, true};
  }
  // Constants are copied too. All other outside values must be mapped.
  static GraphCopier CreateAcrossGraphs(const Graph& from, Graph& to) {
    return {from, to, false};
  }

  void MapValue(ValueId original, ValueId copy) { copies_[original] = copy; }
  ValueId GetMappedValue(ValueId original);

  NodeId CopyNode(NodeId id, BlockId into, int64_t position);
  // Copies all nodes of `block` but its outputs.
  void CopyContents(BlockId block, BlockId into, int64_t position);
  // Starts a subgraph like `block`, with those of its inputs that are not
  // mapped.
  BlockId OpenBlock(BlockId block);
  void CopyOutput(NodeId output, BlockId into);

 private:
  GraphCopier(const Graph& from, Graph& to, bool shares_values)
      : from_(from), to_(to), shares_values_(shares_values) {}

  BlockId CopyBlock(BlockId block, int64_t position);

  const Graph& from_;
  Graph& to_;
  bool shares_values_;
  absl::flat_hash_map<ValueId, ValueId> copies_;
};

}  // namespace lathe

#endif  // IR_EDIT_COPIER_H_
