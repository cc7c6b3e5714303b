#ifndef SUPPORT_PROGRESS_H_
#define SUPPORT_PROGRESS_H_

#include <functional>
#include <string_view>

namespace lathe {

// Receives the current `stage` and its completed `fraction`, in [0, 1]. May be
// empty.
using ProgressCallback =
    std::function<void(std::string_view stage, double fraction)>;

}  // namespace lathe

#endif  // SUPPORT_PROGRESS_H_
