#ifndef PASSES_UTILS_FOLLOW_UPS_H_
#define PASSES_UTILS_FOLLOW_UPS_H_

#include <algorithm>
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "passes/manager/pass.h"

namespace lathe {

// Returns `pass` with only the rewrites in `names`, as a follow-up for a trial.
inline Pass SelectRewrites(Pass pass, const std::vector<std::string>& names) {
  std::erase_if(pass.rewrites, [&](const Rewrite& rewrite) {
    return !absl::c_linear_search(names, rewrite.name);
  });
  return pass;
}

}  // namespace lathe

#endif  // PASSES_UTILS_FOLLOW_UPS_H_
