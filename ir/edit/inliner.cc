#include "ir/edit/inliner.h"

#include <cstddef>

#include "ir/edit/copier.h"

namespace lathe {

void InlineCall(const Graph& body, const Node& call, Patch& patch) {
  GraphCopier copier =
      GraphCopier::CreateAcrossGraphs(body, patch.mutable_graph());
  size_t index = 0;
  for (const ValueId input : call.inputs) {
    if (input) copier.MapValue(body.block(Graph::kMain).inputs[index++], input);
  }
  copier.CopyContents(Graph::kMain, call.block, call.position);
  index = 0;
  for (const ValueId output : call.outputs) {
    if (output)
      patch.Replace(output, copier.GetMappedValue(
                                body.GetBlockOutput(Graph::kMain, index++)));
  }
}

}  // namespace lathe
