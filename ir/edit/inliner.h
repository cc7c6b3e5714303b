#ifndef IR_EDIT_INLINER_H_
#define IR_EDIT_INLINER_H_

#include "ir/edit/patch.h"
#include "ir/graph.h"

namespace lathe {

// Makes `patch` replace `call` by the nodes of `body`, which is the result of
// ExpandCall().
void InlineCall(const Graph& body, const Node& call, Patch& patch);

}  // namespace lathe

#endif  // IR_EDIT_INLINER_H_
