#include "passes/fold_batch_norms/precision.h"

#include <optional>

#include "absl/strings/str_cat.h"
#include "passes/manager/numerics/value_facts.h"
#include "passes/manager/pass.h"

namespace lathe {

std::optional<Declined> CheckCancellation(const Graph& graph,
                                          const AffineChain& chain) {
  if (chain.affine.max_cancelled_shift <=
      GetLargeShift(graph.type(chain.y).dtype))
    return std::nullopt;
  return Decline(
      Why::kImprecise,
      absl::StrCat("adding and subtracting the shift ",
                   chain.affine.max_cancelled_shift, " rounds intentionally"));
}

std::optional<Declined> CheckShift(const Graph& graph,
                                   const AffineChain& chain) {
  if (chain.affine.GetMaxShift() <= GetLargeShift(graph.type(chain.y).dtype)) {
    return CheckCancellation(graph, chain);
  }
  return Decline(Why::kImprecise,
                 absl::StrCat("the large shift ", chain.affine.GetMaxShift(),
                              " would cancel after rounding"));
}

}  // namespace lathe
