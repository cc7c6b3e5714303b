#ifndef EXAMPLES_OWN_PASS_H_
#define EXAMPLES_OWN_PASS_H_

#include "passes/manager/pass.h"

// Abs(Neg(x)) => Abs(x). The pass only proposes: the gate works out whether the
// Neg dies, and whether the result is faster.
inline lathe::Pass DropSignBeforeAbs() {
  using lathe::Op;
  const auto propose = [](const lathe::Site& site) -> lathe::Proposal {
    const lathe::Node* negation =
        site.graph.Producer(site.node.input(0), Op::kNeg);
    if (negation == nullptr) return lathe::NoMatch();
    lathe::Patch patch = site.NewPatch();
    patch.Replace(site.node.output(),
                  patch.Add(Op::kAbs, {negation->input(0)}));
    return patch;
  };
  return {"drop-sign",
          "Drops a Neg before an Abs",
          {{"neg-abs", {Op::kAbs}, propose}}};
}

#endif  // EXAMPLES_OWN_PASS_H_
