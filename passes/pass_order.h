#ifndef PASSES_PASS_ORDER_H_
#define PASSES_PASS_ORDER_H_

#include <string_view>

namespace lathe {

// In DefaultPipeline(), the pass named `before` precedes the pass named
// `after`.
struct PassOrderConstraint {
  std::string_view before, after, reason;
};

// The constraints are transitive, and pipeline_test.cc checks them. The passes
// repeat to a fixed point, so their order mostly saves rounds, and
// SelectPasses() accepts any order.
inline constexpr PassOrderConstraint kPassOrderConstraints[] = {
    {"strip-unused", "fold-constants",
     "dead nodes count as users, which blocks rewrites"},
    {"fold-constants", "simplify-control-flow",
     "later passes need constant weights and parameters"},
    {"simplify-control-flow", "remove-redundancy",
     "inlining exposes more of the graph to later passes"},
    {"remove-redundancy", "simplify-shapes",
     "no-ops and duplicate nodes hide patterns"},
    {"simplify-shapes", "fuse-operators",
     "a Shape node is an external use of a value inside a pattern"},
    {"fuse-operators", "merge-chains",
     "merging chains would destroy the patterns of fusions"},
    {"fuse-operators", "fold-batch-norms",
     "folding arithmetic would destroy the patterns of fusions"},
    {"fold-batch-norms", "sink-transposes",
     "folding leaves fewer nodes between Transposes"},
    {"merge-chains", "fit-layout", "target-specific output is harder to match"},
    {"sink-transposes", "fit-layout",
     "target-specific output is harder to match"},
    {"reduce-work", "fit-layout", "target-specific output is harder to match"},
    {"merge-chains", "respell-kernels",
     "target-specific output is harder to match"},
    {"sink-transposes", "respell-kernels",
     "target-specific output is harder to match"},
    {"reduce-work", "respell-kernels",
     "target-specific output is harder to match"},
    {"simplify-shapes", "reduce-work",
     "a Shape node is an external use of a value inside a pattern"},
};

}  // namespace lathe

#endif  // PASSES_PASS_ORDER_H_
