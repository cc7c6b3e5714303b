#ifndef PASSES_DECOMPOSE_ELEMENTARY_FORMS_H_
#define PASSES_DECOMPOSE_ELEMENTARY_FORMS_H_

#include <vector>

#include "ir/edit/patch.h"
#include "ir/graph.h"

namespace lathe {

// Makes `patch` replace `node` by other operators. Returns false if the form
// does not apply to this node.
using ElementaryForm = bool (*)(const Graph& graph, const Node& node,
                                Patch& patch);

// The equivalent forms of `op` that neither ONNX's function bodies nor the
// GraphDef writer have.
std::vector<ElementaryForm> GetElementaryForms(Op op);

}  // namespace lathe

#endif  // PASSES_DECOMPOSE_ELEMENTARY_FORMS_H_
