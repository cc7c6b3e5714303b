#include <array>
#include <iterator>
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "passes/passes.h"
#include "support/suggest.h"

namespace lathe {
namespace {

// The names by which a user may refer to `rewrite`.
std::array<std::string, 2> ListNames(const Pass& pass, const Rewrite& rewrite) {
  return {rewrite.name, absl::StrCat(pass.name, "/", rewrite.name)};
}

void SkipRewrites(Pass& pass, absl::Span<const std::string> skip) {
  const auto is_skipped = [&](const Rewrite& rewrite) {
    return absl::c_find_first_of(skip, ListNames(pass, rewrite)) != skip.end();
  };
  for (const Rewrite& rewrite : pass.rewrites) {
    if (is_skipped(rewrite)) pass.skipped_rewrites.push_back(rewrite.name);
  }
  std::erase_if(pass.rewrites, is_skipped);
}

}  // namespace

std::vector<Pass> DefaultPipeline() {
  // pass_order.h gives the reasons for this order.
  return {StripUnused(),      FoldConstants(),  SimplifyControlFlow(),
          RemoveRedundancy(), SimplifyShapes(), FuseOperators(),
          MergeChains(),      FoldBatchNorms(), SinkTransposes(),
          ReduceWork(),       FitLayout(),      RespellKernels()};
}

absl::StatusOr<std::vector<Pass>> SelectPasses(
    absl::Span<const std::string> only, absl::Span<const std::string> skip) {
  std::vector<Pass> pipeline = DefaultPipeline();
  std::vector<std::string> pass_names, rewrite_names;
  for (const Pass& pass : pipeline) {
    pass_names.push_back(pass.name);
    for (const Rewrite& rewrite : pass.rewrites)
      absl::c_copy(ListNames(pass, rewrite), std::back_inserter(rewrite_names));
  }
  for (const std::string& name : only) {
    if (absl::c_linear_search(pass_names, name)) continue;
    if (!absl::c_linear_search(rewrite_names, name))
      return MakeUnknownNameError("pass", name, pass_names);
    return absl::InvalidArgumentError(absl::StrCat(
        "'", name, "' is a rewrite, not a pass; only --skip takes rewrites"));
  }
  std::vector<std::string> all_names = pass_names;
  absl::c_copy(rewrite_names, std::back_inserter(all_names));
  for (const std::string& name : skip) {
    if (!absl::c_linear_search(all_names, name))
      return MakeUnknownNameError("pass or rewrite", name, all_names);
  }
  for (Pass& pass : pipeline) SkipRewrites(pass, skip);
  std::vector<Pass> selected;
  for (const std::string& name : only.empty() ? pass_names : only) {
    if (absl::c_linear_search(skip, name)) continue;
    selected.push_back(
        pipeline[absl::c_find(pass_names, name) - pass_names.begin()]);
  }
  return selected;
}

}  // namespace lathe
