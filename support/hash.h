#ifndef SUPPORT_HASH_H_
#define SUPPORT_HASH_H_

#include <cstddef>
#include <tuple>

#include "absl/hash/hash.h"

namespace lathe {

// A hash of all `values`. It differs between processes.
template <typename... Values>
size_t ComputeHash(const Values&... values) {
  return absl::Hash<std::tuple<const Values&...>>()(std::tie(values...));
}

}  // namespace lathe

#endif  // SUPPORT_HASH_H_
