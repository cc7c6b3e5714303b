#ifndef IR_OPS_ASSUMED_SIZES_H_
#define IR_OPS_ASSUMED_SIZES_H_

#include <map>
#include <string>
#include <vector>

#include "ir/graph.h"

// Sizes that depend on data have the sample Dim::kDefaultSample, until a run of
// the model shows a better one.

namespace lathe {

bool HasAssumedShape(const Type& type);

// The values at which assumed sizes enter the shapes, in order of execution.
std::vector<ValueId> FindAssumedShapes(const Graph& graph);

// The loops whose trip count is assumed.
std::vector<NodeId> FindAssumedTripCounts(const Graph& graph);

// The values of a graph's main block in one run, by name.
struct ObservedValues {
  std::map<std::string, Ints> shapes;
  std::map<std::string, Ints> contents;  // Of small integer tensors.
};

// Infers all types again, with the samples of `runs`, one for each sample set,
// in place of assumed ones. The sizes stay dynamic. An empty axis shows nothing
// of typical data, so its size remains assumed.
void ReplaceAssumedSizes(Graph& graph, const std::vector<ObservedValues>& runs);

}  // namespace lathe

#endif  // IR_OPS_ASSUMED_SIZES_H_
